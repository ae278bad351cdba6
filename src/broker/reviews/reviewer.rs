//! The reviewer's side, from a request that arrives to its verdict.

use super::{record, requester::UNDECIDED, tell, view};
use crate::{
    broker::{
        Cx, Effect, Member, Rule, addresses,
        approvals::{self, Suspects},
        grants,
        link::clip,
        lists,
        mail::messages,
        runs,
    },
    model::{
        Code, Endpoint, Error, MessageId, Name, Place, Result, ReviewId,
        attestation::{Attestation, Party},
        code::Content,
        limits::{MAX_NOTE_BYTES, check_size},
        ops::{DeclineReview, Requests},
        review::{Assessment, Context, ReviewState, ReviewView, Severity, Side, Verdict},
        wire::{Location, Report, ReviewOp, ReviewRequest},
    },
    store::{
        records::{ContextState, Message, Review, ReviewKey, Subject, Topic, Workspace},
        tables::{REVIEW_LISTS, WORKSPACES},
    },
};

/// Accepts the review, or declines it if its branch has moved.
pub struct Accept {
    pub review_id: String,
    pub location: Location,
}

/// A verdict whose comments the node has checked against the code.
pub struct Submit {
    pub review_id: String,
    pub assessment: Assessment,
    pub location: Location,
}

/// The reviewer is still at work.
pub struct Touch(pub ReviewId);

const AWAY: &str = "the reviewer accepted and then stayed away (`review_idle_seconds`)";

impl Rule for Accept {
    type By = Member;
    type Reply = ReviewView;

    fn apply(self, cx: &mut Cx, Member(member): Member) -> Result<ReviewView> {
        let mut review = own(cx, &member, &self.review_id, self.location)?;
        match (review.state, review.moved_to.clone()) {
            (ReviewState::Offered, moved_to @ Some(_)) => {
                let reason = "the branch has moved".to_owned();
                finish(cx, &mut review, Report::Declined { reason, moved_to })?;
            }
            (ReviewState::Offered | ReviewState::Accepted, _) => {
                step(cx, &mut review, ReviewState::Accepted, Report::Accepted)?;
                runs::review_moved_on(cx, &review)?;
            }
            (ReviewState::Declined, Some(_)) => {}
            _ => return Err(record::wrong_state(&review, "accepted")),
        }
        view(cx, &review)
    }
}

impl Rule for DeclineReview {
    type By = Member;
    type Reply = ReviewView;

    fn apply(self, cx: &mut Cx, Member(member): Member) -> Result<ReviewView> {
        check_size("`reason`", self.reason.len(), MAX_NOTE_BYTES)?;
        let mut review = record::find(cx, &member, Side::Reviewer, &self.review_id)?;
        if review.state.is_open() {
            finish(cx, &mut review, Report::Declined { reason: self.reason, moved_to: None })?;
            if member != review.request.to {
                notify_end(cx, &review, Endpoint::here(member))?;
            }
        } else if review.state != ReviewState::Declined {
            return Err(record::wrong_state(&review, "declined"));
        }
        view(cx, &review)
    }
}

impl Rule for Submit {
    type By = Member;
    type Reply = ReviewView;

    fn apply(self, cx: &mut Cx, Member(member): Member) -> Result<ReviewView> {
        let mut review = own(cx, &member, &self.review_id, self.location)?;
        if review.assessment.as_ref() == Some(&self.assessment) {
            return view(cx, &review);
        }
        if review.state != ReviewState::Accepted {
            return Err(record::wrong_state(&review, "given a verdict"));
        }
        self.assessment.check_size(cx.limits.text_bytes)?;
        let has_blocker =
            self.assessment.comments.iter().any(|comment| comment.severity == Severity::Blocker);
        if has_blocker && self.assessment.verdict == Verdict::Approved {
            let hint = "give `changes_requested`, or lower that comment's severity";
            return Err(Error::new(
                Code::InvalidArgument,
                "an approval cannot have a blocker",
                hint,
            ));
        }
        let ReviewRequest { from, to, manifest, scope, .. } = review.request.clone();
        let here = cx.setting.key;
        let attestation = Attestation {
            review_id: review.key.id,
            requester: Party { workspace: review.place.workspace().unwrap_or(here), agent: from },
            reviewer: Party { workspace: here, agent: to },
            pins: manifest.pins,
            scope,
            withheld: manifest.withheld,
            assessment: self.assessment.clone(),
            reviewed_at: cx.now,
        };
        let envelope = attestation.sign(&cx.setting.identity)?;
        (review.assessment, review.envelope) = (Some(self.assessment), Some(envelope.clone()));
        finish(cx, &mut review, Report::Completed(envelope))?;
        view(cx, &review)
    }
}

impl Rule for Touch {
    type By = Member;
    type Reply = ();

    fn apply(self, cx: &mut Cx, Member(member): Member) -> Result<()> {
        let mut review = record::load(cx, ReviewKey::reviewer(self.0))?;
        if member != review.request.to {
            return Ok(());
        }
        runs::review_moved_on(cx, &review)?;
        if review.state != ReviewState::Accepted {
            return Ok(());
        }
        record::enter(cx, &mut review, ReviewState::Accepted)?;
        record::save(cx, &review)
    }
}

/// The operator approved an inbound request.
pub(in crate::broker) fn let_in(cx: &mut Cx, id: ReviewId) -> Result<()> {
    let mut review = record::load(cx, ReviewKey::reviewer(id))?;
    (review.approval, review.approved) = (None, Some(cx.stamp()?));
    offer(cx, review)
}

/// The operator denied an inbound request.
pub(in crate::broker) fn turn_away(cx: &mut Cx, id: ReviewId, reason: String) -> Result<()> {
    let mut review = record::load(cx, ReviewKey::reviewer(id))?;
    finish(cx, &mut review, Report::Declined { reason, moved_to: None })
}

/// The operator decided on a held report: `approved` is that report, or none if it was denied.
pub(in crate::broker) fn let_out(
    cx: &mut Cx,
    id: ReviewId,
    approved: Option<Report>,
) -> Result<()> {
    let mut review = record::load(cx, ReviewKey::reviewer(id))?;
    review.approval = None;
    if let Some(report) = approved {
        record::save(cx, &review)?;
        return tell(cx, &review, ReviewOp::Report { review: id, report });
    }
    let reason = "the reviewer's operator withheld its answer".to_owned();
    finish(cx, &mut review, Report::Failed { reason })?;
    notify_end(cx, &review, Endpoint::operator(Place::Here))
}

/// The reviewer's answer is revoked before it is confirmed. Gives the report to send in its place.
/// The answer may have arrived all the same, so the record waits for the requester's word on that.
pub(in crate::broker) fn withdraw_answer(cx: &mut Cx, id: ReviewId) -> Result<Report> {
    let reason = "the reviewer is no longer shared".to_owned();
    let mut review = record::load(cx, ReviewKey::reviewer(id))?;
    let is_paired = review
        .place
        .workspace()
        .map(|key| addresses::paired(cx, &key))
        .transpose()?
        .flatten()
        .is_some();
    if !is_paired {
        record::end(cx, &mut review, ReviewState::Failed, Some(reason.clone()))?;
    }
    Ok(Report::Failed { reason })
}

/// Takes in a request. It is offered only once its code is here, so that never blocks the log.
pub(super) fn arrive(
    cx: &mut Cx,
    place: Place,
    key: ReviewKey,
    mut request: ReviewRequest,
) -> Result<()> {
    if let Place::There(workspace) = place {
        let workspace = cx.expect(WORKSPACES, &workspace)?;
        request.to = addresses::admit(cx, &workspace, &request.to)?;
        grants::check_requests(&workspace, &request.to, "reviews")?;
        check_size("`scope`", request.scope.as_ref().map_or(0, String::len), MAX_NOTE_BYTES)?;
        request.branch.iter_mut().for_each(clip);
        record::check_open_count(cx, place, Side::Reviewer)?;
        lists::add(cx, REVIEW_LISTS, Name::operator(), key)?;
    }
    let mut review = record::new(cx, key, place, request);
    review.checked_at = review.checked_at.min(review.request.sent_at);
    if place != Place::Here && review.request.context == Context::Full {
        review.context = ContextState::Preparing;
    }
    record::enter(cx, &mut review, ReviewState::Queued)?;
    cx.effect(Effect::Fetch(key.id, Content::Change));
    record::save(cx, &review)
}

/// The code has passed quarantine: offers the review, or puts it before the operator.
pub(super) fn present(cx: &mut Cx, mut review: Review) -> Result<()> {
    let Place::There(key) = review.place else { return offer(cx, review) };
    let branch = &review.request.branch;
    let previous = record::previous(cx, &review)?;
    if let Some(earlier) =
        previous.filter(|round| branch.is_some() && round.request.branch == *branch)
    {
        review.approved = record::lasting_approval(cx, &earlier)?;
    }
    if review.approved.is_some()
        || policy(&cx.expect(WORKSPACES, &key)?, &review.request.to) == Requests::Auto
    {
        return offer(cx, review);
    }
    let suspects = Suspects::because(grants::ASKS_FIRST);
    review.approval = approvals::hold(cx, key, Subject::InboundReview(review.key.id), suspects)?;
    step(cx, &mut review, ReviewState::AwaitingApproval, Report::AwaitingApproval)
}

pub(super) fn hear_end(
    cx: &mut Cx,
    mut review: Review,
    state: ReviewState,
    mut reason: Option<String>,
) -> Result<()> {
    use ReviewState::{Cancelled, Expired, Failed, Superseded};
    // Anything else is the reviewer's to say. An ending that has been overridden once stays.
    let ends_it = |state| matches!(state, Cancelled | Superseded | Expired | Failed);
    if !ends_it(state) || state == review.state || matches!(review.state, Cancelled | Superseded) {
        return Ok(());
    }
    let was_told = ends_it(review.state);
    reason.iter_mut().for_each(clip);
    record::end(cx, &mut review, state, reason)?;
    if was_told { Ok(()) } else { notify_end(cx, &review, review.requester()) }
}

pub(super) fn timed_out(cx: &mut Cx, mut review: Review) -> Result<()> {
    let is_accepted = review.state == ReviewState::Accepted;
    let report = if is_accepted { Report::Failed { reason: AWAY.into() } } else { Report::Expired };
    finish(cx, &mut review, report)?;
    notify_end(cx, &review, review.requester())
}

pub(super) fn enforce_grants(
    cx: &mut Cx,
    mut review: Review,
    workspace: &Workspace,
    revoked: Option<&str>,
) -> Result<()> {
    let is_waiting = review.state < ReviewState::Offered;
    let is_off = is_waiting && policy(workspace, &review.request.to) == Requests::Off;
    let Some(reason) = revoked.or(is_off.then_some("the reviewer takes no reviews now")) else {
        return Ok(());
    };
    if addresses::paired(cx, &workspace.key)?.is_some() {
        finish(cx, &mut review, Report::Failed { reason: reason.into() })?;
    } else {
        record::end(cx, &mut review, ReviewState::Cancelled, Some(reason.into()))?;
    }
    notify_end(cx, &review, Endpoint::operator(Place::Here))
}

/// Ends the review here and reports that, unless its words must first pass the operator.
pub(super) fn finish(cx: &mut Cx, review: &mut Review, report: Report) -> Result<()> {
    let (state, reason) = match &report {
        Report::Completed(_) => (ReviewState::Completed, None),
        Report::Declined { reason, moved_to } => {
            review.moved_to.clone_from(moved_to);
            (ReviewState::Declined, Some(reason.clone()))
        }
        Report::Failed { reason } => (ReviewState::Failed, Some(reason.clone())),
        _ => (ReviewState::Expired, Some(UNDECIDED.to_owned())),
    };
    record::end(cx, review, state, reason)?;
    let id = review.key.id;
    if let Place::There(workspace) = review.place
        && matches!(state, ReviewState::Completed | ReviewState::Declined)
    {
        let words = own_words(review);
        let suspects =
            Suspects::scan(cx, workspace, words.iter().map(|(at, text)| (&at[..], *text)))?;
        review.approval =
            approvals::hold(cx, workspace, Subject::Report(id, report.clone()), suspects)?;
    }
    match review.approval {
        Some(_) => record::save(cx, review),
        None => tell(cx, review, ReviewOp::Report { review: id, report }),
    }
}

/// The review that `member` itself was asked for, with what is now known of its branch.
fn own(cx: &mut Cx, member: &Name, id: &str, location: Location) -> Result<Review> {
    let mut review = record::find(cx, member, Side::Reviewer, id)?;
    let reviewer = &review.request.to;
    if reviewer != member {
        let why = format!("review {id} was asked of `{reviewer}`");
        return Err(Error::new(Code::Forbidden, why, format!("act for it with `--as {reviewer}`")));
    }
    match location {
        _ if !review.state.is_open() => {}
        Location::Unmoved => (review.moved_to, review.checked_at) = (None, cx.now),
        Location::Moved(range) => (review.moved_to, review.checked_at) = (Some(range), cx.now),
        Location::Unknown => {}
    }
    Ok(review)
}

fn offer(cx: &mut Cx, mut review: Review) -> Result<()> {
    let (id, to) = (review.key.id, review.reviewer());
    let is_listed = to.name.is_operator() && review.place != Place::Here;
    if !is_listed {
        lists::add(cx, REVIEW_LISTS, to.name.clone(), review.key)?;
    }
    let text = format!(
        "{} asks for a review of {}. Accept or decline review {id}.",
        addresses::display(cx, &review.requester())?,
        review.request.manifest.pins.range(),
    );
    let draft = messages::draft(cx, MessageId::Offer(id), review.requester(), to, &text);
    messages::notify(cx, Message { topic: Some(Topic::Review(review.key)), ..draft }, &text)?;
    step(cx, &mut review, ReviewState::Offered, Report::Offered)
}

fn step(cx: &mut Cx, review: &mut Review, state: ReviewState, report: Report) -> Result<()> {
    record::enter(cx, review, state)?;
    record::save(cx, review)?;
    tell(cx, review, ReviewOp::Report { review: review.key.id, report })
}

/// A reviewer that never heard of the review need not hear of its end.
fn notify_end(cx: &mut Cx, review: &Review, cause: Endpoint) -> Result<()> {
    if record::was_offered(cx, review)? { record::notify_end(cx, review, cause) } else { Ok(()) }
}

fn policy(workspace: &Workspace, reviewer: &Name) -> Requests {
    workspace.grants.agents.get(reviewer).copied().unwrap_or_default()
}

/// Everything that the reviewer wrote, each with where it stands.
fn own_words(review: &Review) -> Vec<(String, &str)> {
    let mut words: Vec<_> = review.reason.iter().map(|text| ("reason".into(), &text[..])).collect();
    let Some(assessment) = &review.assessment else { return words };
    words.push(("summary".into(), &assessment.summary));
    for (number, comment) in (1..).zip(&assessment.comments) {
        words.push((format!("comment {number}"), &comment.comment));
        words.extend(
            comment.suggestion.iter().map(|text| (format!("suggestion {number}"), &text[..])),
        );
    }
    words
}
