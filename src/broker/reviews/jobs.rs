//! A worker's queue: which review is next, how often it is tried, and what its process may do.

use super::{record, reviewer, view};
use crate::{
    broker::{
        Cx, Operator, Query, Rule, addresses, budgets,
        mail::inbox,
        wakes::{self, stalls},
    },
    model::{
        Code, Error, Place, Result, ReviewId, Timestamp,
        ops::{AwaitJob, AwaitReviewEnd, EndJob, Failure, Job, Request, StartJob},
        review::{ReviewState, ReviewView, Side},
        wake::{Stall, Wake},
        wire::Report,
    },
    store::{
        records::{Budget, Review, ReviewKey},
        tables::KEPT,
    },
};

impl Rule for AwaitJob {
    type By = Operator;
    /// The job, or else when a spent budget renews.
    type Reply = Result<Job, Option<Timestamp>>;

    /// Workspaces take turns, and within one the oldest request comes first.
    fn apply(self, cx: &mut Cx, _: Operator) -> Result<Self::Reply> {
        wakes::update(cx, &self.worker, |agent| agent.route = Wake::Worker)?;
        inbox::clear_review_notices(cx, &self.worker)?;
        let paired = addresses::all_paired(cx)?.into_iter().map(|paired| Place::There(paired.key));
        let mut places: Vec<_> = [Place::Here].into_iter().chain(paired).collect();
        let served = places.iter().position(|place| Some(*place) == self.after);
        places.rotate_left(served.map_or(0, |at| at + 1));

        let (budgets, mut renewal) = (budgets::all(cx)?, None::<Timestamp>);
        for place in places {
            for kept in cx.all(KEPT, &(place, Side::Reviewer))? {
                let id = kept.review.id;
                if !kept.open
                    || self.in_hand.contains(&id)
                    || self.only.is_some_and(|only| only != id)
                {
                    continue;
                }
                let review = record::load(cx, kept.review)?;
                if review.request.to != self.worker || review.state < ReviewState::Offered {
                    continue;
                }
                let Some(spent) = spent_budget(&budgets, &review) else {
                    let from = addresses::display(cx, &review.requester())?;
                    return Ok(Ok(Job { review_id: id, place, from }));
                };
                renewal = renewal.into_iter().chain(spent.renews_at).min();
                hold_back(cx, review)?;
            }
        }
        Ok(Err(renewal))
    }
}

impl Rule for StartJob {
    type By = Operator;
    type Reply = ReviewView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<ReviewView> {
        let mut review = find(cx, self.review_id)?;
        if !review.state.is_open() {
            return view(cx, &review);
        }
        // Its last try ended with the worker itself.
        if review.tries >= self.tries {
            return fail(cx, review, Failure::Crashed);
        }
        if let Some(spent) = spent_budget(&budgets::all(cx)?, &review) {
            let why = format!("the budget {} is spent", spent.name);
            return Err(Error::new(Code::RateLimited, why, "see `pairtask budget`"));
        }
        let is_first = review.tries == 0;
        // Unknown until its end says otherwise, which a crash may keep it from.
        budgets::charge(cx, &review.request.to, review.place, |used| {
            (used.reviews, used.unknown) = (used.reviews + u64::from(is_first), used.unknown + 1);
        })?;
        review.tries += 1;
        set_held_back(cx, &mut review, false)?;
        view(cx, &review)
    }
}

impl Rule for EndJob {
    type By = Operator;
    type Reply = ReviewView;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<ReviewView> {
        let review = find(cx, self.review_id)?;
        if let Some(tokens) = self.tokens {
            budgets::charge(cx, &review.request.to, review.place, |used| {
                used.tokens = used.tokens.saturating_add(tokens);
                used.unknown = used.unknown.saturating_sub(1);
            })?;
        }
        let is_hopeless = review.tries >= self.tries || self.failure == Failure::Strayed;
        if review.state.is_open() && is_hopeless {
            return fail(cx, review, self.failure);
        }
        view(cx, &review)
    }
}

impl Query for AwaitReviewEnd {
    type By = Operator;
    type Reply = Option<ReviewView>;

    fn answer(self, cx: &Cx, _: Operator) -> Result<Self::Reply> {
        let review = Some(find(cx, self.review_id)?).filter(|review| !review.state.is_open());
        review.map(|review| view(cx, &review)).transpose()
    }
}

/// Refuses all but the steps of the one review that a process was started for.
pub fn check_scope(review: ReviewId, request: &Request) -> Result<()> {
    let named = match request {
        Request::AcceptReview(accept) if accept.checkout != Some(true) => &accept.review_id,
        Request::ReadReview(read) => &read.review_id,
        Request::ShowReview(show) => &show.id,
        Request::DeclineReview(decline) => &decline.review_id,
        Request::SubmitReview(submit) => &submit.review_id,
        _ => {
            let why = format!("this process serves review {review} and nothing else");
            let hint = "accept it without `checkout`, read it, and submit or decline it";
            return Err(Error::new(Code::Forbidden, why, hint));
        }
    };
    if named.parse() == Ok(review) {
        return Ok(());
    }
    Err(Error { hint: format!("your review is {review}"), ..record::not_found(named) })
}

fn find(cx: &Cx, id: ReviewId) -> Result<Review> {
    let review = cx.get(crate::store::tables::REVIEWS, &ReviewKey::reviewer(id))?;
    review.ok_or_else(|| record::not_found(&id.to_string()))
}

fn spent_budget<'a>(budgets: &'a [Budget], review: &Review) -> Option<&'a Budget> {
    let mut own = budgets.iter().filter(|budget| budget.covers(&review.request.to, review.place));
    own.find(|budget| budget.is_spent(review.tries > 0))
}

fn hold_back(cx: &mut Cx, mut review: Review) -> Result<()> {
    if review.was_held_back {
        return Ok(());
    }
    set_held_back(cx, &mut review, true)?;
    stalls::tell(cx, &review.request.to, review.place, review.key.id.0, Stall::Budget)
}

/// Stores `review`. While it waits for a budget, its reviewer has not stayed away.
fn set_held_back(cx: &mut Cx, review: &mut Review, is_held_back: bool) -> Result<()> {
    review.was_held_back = is_held_back;
    if review.state == ReviewState::Accepted {
        record::enter(cx, review, ReviewState::Accepted)?;
    }
    record::save(cx, review)
}

fn fail(cx: &mut Cx, mut review: Review, failure: Failure) -> Result<ReviewView> {
    reviewer::finish(cx, &mut review, Report::Failed { reason: failure.explained().to_owned() })?;
    view(cx, &review)
}
