//! Listing reviews, newest first, and showing one.

use std::cmp::Reverse;

use super::{record, view, views::view_from};
use crate::{
    broker::{Cx, Member, Query},
    model::{
        Name, Place, Result,
        ops::{ListReviews, ReviewDetail, ReviewList, ReviewsAsked},
        review::Side,
        room::{Room, parse_cursor},
    },
    store::{
        Table,
        records::{Review, ReviewKey},
        tables::{ASK_LISTS, REVIEW_LISTS},
    },
};

/// One review, on whichever side the caller has it. The node adds the files.
pub struct Show<'a>(pub &'a str);

/// Each listed review costs the node a look at its branch.
const MAX_LISTED: usize = 50;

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

fn page(
    cx: &Cx,
    list: Table<(Name, Reverse<u64>), (u64, ReviewKey)>,
    owner: &Name,
    cursor: Option<&str>,
) -> Result<ReviewList> {
    let from = Reverse(parse_cursor(cursor)?.unwrap_or(u64::MAX));
    let (mut room, mut reviews) = (Room::new(cx.page_bytes), Vec::new());
    for (stamp, key) in cx.list(list, owner, &from, MAX_LISTED + 1)? {
        let view = view(cx, &record::load(cx, key)?)?;
        if reviews.len() == MAX_LISTED || !room.take(&view) {
            return Ok(ReviewList { reviews, next_cursor: Some(stamp.to_string()) });
        }
        reviews.push(view);
    }
    Ok(ReviewList { reviews, next_cursor: None })
}
