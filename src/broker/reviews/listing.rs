//! Listing reviews, newest first, and showing one.

use super::{record, view, views::view_from};
use crate::{
    broker::{
        Cx, Member, Query, addresses,
        lists::{self, List},
    },
    model::{
        Name, Place, Result,
        ops::{ListReviews, OpenReview, ReviewDetail, ReviewList, ReviewsAsked},
        page::parse_cursor,
        review::Side,
    },
    store::{
        records::{Review, ReviewKey},
        tables::{ASK_LISTS, KEPT, REVIEW_LISTS},
    },
};

/// One review, on whichever side the caller has it. The node adds the files.
pub struct Show<'a>(pub &'a str);

impl Query for ReviewsAsked {
    type By = Member;
    type Reply = ReviewList;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<ReviewList> {
        let Some(id) = self.ask_id.filter(|id| !id.is_empty()) else {
            return page(cx, ASK_LISTS, &member, self.cursor.as_deref());
        };
        let ask = record::find(cx, &member, Side::Requester, &id)?;
        let view = view_from(cx, &ask, parse_cursor(self.cursor.as_deref())?)?;
        Ok(ReviewList { next_cursor: view.next_cursor.clone(), reviews: vec![view] })
    }
}

impl Query for ListReviews {
    type By = Member;
    type Reply = ReviewList;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<ReviewList> {
        page(cx, REVIEW_LISTS, &member, self.cursor.as_deref())
    }
}

impl Query for Show<'_> {
    type By = Member;
    type Reply = ReviewDetail;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<ReviewDetail> {
        let review = either_side(cx, &member, self.0)?;
        // A verdict that the operator still holds has not been given.
        let attestation = review.envelope.clone().filter(|_| review.approval.is_none());
        Ok(ReviewDetail { review: view(cx, &review)?, files: Vec::new(), attestation })
    }
}

/// The reviewer's record if the caller is the reviewer or there is no other, else the requester's.
pub(super) fn either_side(cx: &Cx, member: &Name, id: &str) -> Result<Review> {
    let as_reviewer = record::visible(cx, member, Side::Reviewer, id)?;
    match as_reviewer.filter(|review| review.place != Place::Here || review.request.to == *member) {
        Some(review) => Ok(review),
        None => record::find(cx, member, Side::Requester, id),
    }
}

/// The open reviews that `agent` has asked for or been offered.
pub fn open_of(cx: &Cx, agent: &Name) -> Result<Vec<OpenReview>> {
    let mut open = Vec::new();
    for kept in cx.all(KEPT, &())?.into_iter().filter(|kept| kept.open) {
        let ReviewKey { side, id } = kept.review;
        if let Some(review) = record::visible(cx, agent, side, &id.to_string())? {
            let (with, is_asked) =
                (addresses::display(cx, &review.parties().1)?, side == Side::Requester);
            open.push(OpenReview {
                ask_id: is_asked.then_some(id),
                review_id: (!is_asked).then_some(id),
                with,
                state: review.state,
            });
        }
    }
    Ok(open)
}

fn page(cx: &Cx, list: List<ReviewKey>, owner: &Name, cursor: Option<&str>) -> Result<ReviewList> {
    let listed = |key| view(cx, &record::load(cx, key)?).map(Some);
    lists::page(cx, list, owner, cursor, listed)
        .map(|(reviews, next_cursor)| ReviewList { reviews, next_cursor })
}
