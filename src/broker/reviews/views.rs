//! A review's record as its party reads it.

use crate::{
    broker::{Cx, addresses, link, mail::stages},
    model::{
        MessageId, Place, Result,
        frame::Origin,
        page::Space,
        review::{Assessment, ReviewState, ReviewView, Side},
    },
    store::{records::Review, tables::MESSAGES},
};

pub fn view(cx: &Cx, review: &Review) -> Result<ReviewView> {
    view_from(cx, review, None)
}

/// The review with as many of its comments as fit a page. A `cursor` counts those already shown.
pub fn view_from(cx: &Cx, review: &Review, cursor: Option<usize>) -> Result<ReviewView> {
    let (id, request) = (review.key.id, &review.request);
    let is_asked = review.key.side == Side::Requester;
    let all_withheld = &request.manifest.withheld;
    let withheld = Space::new(cx.page_bytes / 10).fill(all_withheld.iter().cloned());
    let mut view = ReviewView {
        ask_id: is_asked.then_some(id),
        review_id: (!is_asked).then_some(id),
        message_id: is_asked.then_some(MessageId::Sent(id.0)),
        state: review.state,
        from: addresses::display(cx, &review.requester())?,
        to: addresses::display(cx, &review.reviewer())?,
        origin: Origin::of(&review.parties().1),
        base: request.manifest.pins.base.clone(),
        head: request.manifest.pins.head.clone(),
        branch: request.branch.clone(),
        scope: request.scope.clone().filter(|_| cursor.is_none()),
        supersedes: review.source.as_ref().map_or(request.supersedes, |source| source.supersedes),
        more_withheld: all_withheld.len() - withheld.len(),
        withheld,
        assessment: None,
        next_cursor: None,
        moved_to: review.moved_to.clone(),
        reason: review.reason.clone(),
        stale: review.moved_to.is_some(),
        waiting_on: waiting_on(cx, review)?,
        transfer: None,
        requested_at: request.sent_at,
        follows: review
            .source
            .clone()
            .and_then(|source| Some((source.repo, source.followed?, source.fence))),
    };
    if let Some(all) = &review.assessment {
        let summary = if cursor.is_none() { all.summary.clone() } else { String::new() };
        // A later page starts empty, so that a comment of any size fits it.
        let mut space = Space::new(cx.page_bytes * if cursor.is_none() { 9 } else { 7 } / 10);
        if cursor.is_none() {
            space.take(&(&view, &summary));
        }
        let first = cursor.unwrap_or(0);
        let comments = space.fill(all.comments.iter().skip(first).cloned());
        let next = first + comments.len();
        view.next_cursor = (next < all.comments.len()).then(|| next.to_string());
        view.assessment = Some(Assessment { verdict: all.verdict, summary, comments });
    }
    Ok(view)
}

/// Who must act before the review goes further, and how.
pub fn waiting_on(cx: &Cx, review: &Review) -> Result<Option<String>> {
    if let Some(approval) = review.approval {
        let what = if review.arrived && review.key.side == Side::Requester {
            ", to send the untouched files"
        } else {
            ""
        };
        return Ok(Some(format!("your operator{what}: `pairtask approve {approval}`")));
    }
    let (id, reviewer) = (review.key.id, addresses::display(cx, &review.reviewer())?);
    let workspace = match review.place {
        Place::Here => "this workspace".to_owned(),
        Place::There(key) => addresses::local_name_of(cx, &key)?.to_string(),
    };
    if review.key.side == Side::Requester
        && review.state.is_open()
        && review.state != ReviewState::AwaitingApproval
    {
        let request = cx.get(MESSAGES, &MessageId::Sent(id.0))?;
        if let Some(why) =
            request.map(|request| stages::unattended(cx, &request)).transpose()?.flatten()
        {
            return Ok(Some(why));
        }
    }
    let is_person = review.request.to.is_operator();
    Ok(Some(match review.state {
        ReviewState::Queued => match review.place {
            Place::Here => "this node, to check the code".to_owned(),
            Place::There(key) => link::waiting_on(cx, key)?,
        },
        ReviewState::AwaitingApproval => {
            format!("the operator of {workspace}: `pairtask approve {id}`")
        }
        ReviewState::Offered if is_person => format!("{reviewer}: `pairtask review accept {id}`"),
        ReviewState::Accepted if is_person => format!("{reviewer}: `pairtask review submit {id}`"),
        ReviewState::Offered => format!("{reviewer}: `accept_review` or `decline_review`"),
        ReviewState::Accepted => format!("{reviewer}: `submit_review`"),
        _ => return Ok(None),
    }))
}
