//! Who may fetch, locate or read a review's code. The node does the I/O that these rules allow.

use std::collections::BTreeSet;

use super::{record, reviewer};
use crate::{
    broker::{Counterpart, Cx, Effect, Member, Node, Query, Rule, link},
    model::{
        Code, CodeId, Error, Place, Result, ReviewId, Timestamp,
        code::{Content, Fence, FilePath, Followed, Manifest, Part, Range, RepoId},
        frame::Origin,
        review::{Assessment, ReviewState, Side},
        wire::Report,
    },
    store::{
        records::{ContextState, Review, ReviewKey},
        tables::{KEPT, REVIEW_PATHS, REVIEWS},
    },
};

/// What the reviewer's node should fetch, if it still should.
pub struct Wanted(pub ReviewId, pub Content);

pub struct FetchOrder {
    pub from: Place,
    pub part: Part,
    /// Whether the pack leaves out objects that `beside` is believed to have.
    pub builds_on: bool,
    pub manifest: Manifest,
    /// For a change, the previous round's folder; for a context, the review's own.
    pub beside: Option<CodeId>,
    pub max_bytes: u64,
}

/// The change has passed quarantine, or cannot.
pub struct Admitted(pub ReviewId, pub Result<Arrival>);

pub struct Arrival {
    pub code: CodeId,
    pub bytes: u64,
    pub paths: Vec<FilePath>,
    pub whole: bool,
}

/// The reviewer's node asks for a pack. The reply is the folder, its manifest and its exclusions.
pub struct Serve(pub ReviewId, pub Content);

/// The reviewer's node asks where the branch is. The reply is none if the request follows none.
pub struct Locate(pub ReviewId);

/// A member asks to read a review's code, on the side given or else on whichever it has.
pub struct Open<'a>(pub &'a str, pub Option<Side>);

#[derive(Clone)]
pub struct Ticket {
    pub key: ReviewKey,
    pub state: ReviewState,
    pub place: Place,
    /// The origin of the code.
    pub origin: Origin,
    pub manifest: Manifest,
    /// Why not, once it has been given back or before it has arrived.
    pub code: Result<CodeId>,
    /// For a local review, the repository that has the untouched files.
    pub beside: Option<RepoId>,
    /// The fence around that repository.
    pub fence: Option<Fence>,
    pub context: ContextState,
    pub checked_at: Timestamp,
    /// The last round before it that has a verdict.
    pub previous: Option<(Manifest, Assessment)>,
    /// Whether a run's time, or enough of the review's, is at stake to be worth a commit that renews it.
    pub wants_touch: bool,
}

/// The bytes that an export of this review may take.
pub struct ExportRoom(pub ReviewId);

pub struct Exported(pub ReviewId, pub CodeId, pub u64);

/// The folders in use, and the work that a node which has just started must take up again.
pub struct Unfinished;

impl Query for Wanted {
    type By = Node;
    type Reply = Option<FetchOrder>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        let Self(id, content) = self;
        let review = record::load(cx, ReviewKey::reviewer(id))?;
        let (beside, whole) = match content {
            Content::Change if review.state == ReviewState::Queued => {
                let earlier = record::previous(cx, &review)?.filter(|round| round.code.is_some());
                let builds_on = review.request.builds_on;
                let lacks = builds_on.is_some() && builds_on != earlier.as_ref().map(|r| r.key.id);
                (earlier.and_then(|round| round.code), lacks)
            }
            Content::Context if review.context == ContextState::Ready && review.arrived => {
                (review.code, review.whole)
            }
            _ => return Ok(None),
        };
        Ok(Some(FetchOrder {
            from: review.place,
            part: Part { content, whole },
            builds_on: content == Content::Change && !whole && review.request.builds_on.is_some(),
            beside,
            max_bytes: record::free_bytes(cx, review.place)? + review.code_bytes,
            manifest: review.request.manifest,
        }))
    }
}

impl Rule for Admitted {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let mut review = record::load(cx, ReviewKey::reviewer(self.0))?;
        let code = self.1.as_ref().ok().map(|arrival| arrival.code);
        if review.state == ReviewState::Queued {
            let kept =
                self.1.and_then(|arrival| cx.attempt(|cx| keep(cx, review.clone(), arrival)));
            let Err(error) = kept else { return Ok(()) };
            // A failure of this machine names its paths, which are nothing to the requester.
            let reason = match error.code {
                Code::Io => "the reviewer's node could not store the code".to_owned(),
                _ => format!("the code was not admitted: {error}"),
            };
            reviewer::finish(cx, &mut review, Report::Failed { reason })?;
        }
        code.into_iter().for_each(|code| cx.effect(Effect::DiscardCode(code)));
        Ok(())
    }
}

impl Query for Serve {
    type By = Counterpart;
    type Reply = (CodeId, Manifest, Vec<String>);

    fn answer(self, cx: &Cx, Counterpart(place): Counterpart) -> Result<Self::Reply> {
        let ask = under_way(cx, place, self.0)?;
        let is_ready = self.1 == Content::Change || ask.context == ContextState::Ready;
        match (ask.code, ask.source) {
            (Some(code), Some(source)) if is_ready => {
                Ok((code, ask.request.manifest, source.exclude))
            }
            _ => Err(record::not_found(&self.0.to_string())),
        }
    }
}

impl Query for Locate {
    type By = Counterpart;
    type Reply = Option<(RepoId, Followed, Range, Option<Fence>)>;

    fn answer(self, cx: &Cx, Counterpart(place): Counterpart) -> Result<Self::Reply> {
        let ask = under_way(cx, place, self.0)?;
        let pinned = ask.request.manifest.pins.range();
        Ok(ask
            .source
            .and_then(|source| Some((source.repo, source.followed?, pinned, source.fence))))
    }
}

impl Query for Open<'_> {
    type By = Member;
    type Reply = Ticket;

    fn answer(self, cx: &Cx, Member(member): Member) -> Result<Ticket> {
        let review = match self.1 {
            Some(side) => record::find(cx, &member, side, self.0)?,
            None => super::listing::either_side(cx, &member, self.0)?,
        };
        let is_readable = review.state.is_open() || review.state == ReviewState::Completed;
        let local = if review.place == Place::Here {
            cx.get(REVIEWS, &ReviewKey::requester(review.key.id))?.and_then(|ask| ask.source)
        } else {
            None
        };
        let baseline = review.baseline.map(|id| record::load(cx, ReviewKey { id, ..review.key }));
        let renew_by = cx.after(record::patience(cx, &review).mul_f64(0.9));
        Ok(Ticket {
            key: review.key,
            state: review.state,
            place: review.place,
            origin: Origin::of(&review.requester()),
            code: review
                .code
                .filter(|_| is_readable)
                .ok_or_else(|| record::wrong_state(&review, "read")),
            fence: local.as_ref().and_then(|source| source.fence.clone()),
            beside: local.map(|source| source.repo),
            context: review.context,
            checked_at: review.checked_at,
            previous: baseline.transpose()?.and_then(|r| Some((r.request.manifest, r.assessment?))),
            wants_touch: review.key.side == Side::Reviewer
                && review.state.is_open()
                && (review.request.run.is_some()
                    || review.deadline.is_some_and(|deadline| deadline < renew_by)),
            manifest: review.request.manifest,
        })
    }
}

impl Query for ExportRoom {
    type By = Node;
    type Reply = u64;

    fn answer(self, cx: &Cx, _: Node) -> Result<u64> {
        let review = record::load(cx, ReviewKey::reviewer(self.0))?;
        Ok(record::free_bytes(cx, review.place)? + review.export_bytes)
    }
}

impl Rule for Exported {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let Self(id, code, export_bytes) = self;
        let review = Review { export_bytes, ..record::load(cx, ReviewKey::reviewer(id))? };
        if !review.state.is_open() || review.code != Some(code) {
            return Err(record::wrong_state(&review, "checked out"));
        }
        record::save(cx, &review)?;
        record::make_room(cx, review.place)
    }
}

impl Query for Unfinished {
    type By = Node;
    type Reply = (BTreeSet<CodeId>, Vec<Effect>);

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        let (mut in_use, mut work) = (BTreeSet::new(), Vec::new());
        for kept in cx.all(KEPT, &())? {
            let review = record::load(cx, kept.review)?;
            in_use.extend(review.code);
            let id = review.key.id;
            work.extend(match (review.key.side, review.state, review.context) {
                (Side::Reviewer, ReviewState::Queued, _) => {
                    Some(Effect::Fetch(id, Content::Change))
                }
                (Side::Reviewer, _, ContextState::Ready) => {
                    Some(Effect::Fetch(id, Content::Context))
                }
                (Side::Requester, _, ContextState::Preparing) => Some(Effect::CaptureContext(id)),
                _ => review.code.filter(|_| !kept.open).map(Effect::DiscardExport),
            });
        }
        Ok((in_use, work))
    }
}

fn keep(cx: &mut Cx, mut review: Review, arrival: Arrival) -> Result<()> {
    (review.code, review.code_bytes) = (Some(arrival.code), arrival.bytes);
    cx.put(REVIEW_PATHS, &review.key, &arrival.paths)?;
    (review.arrived, review.whole) = (true, arrival.whole);
    // The new folder has links of its own to whatever it needs of the earlier round.
    if let Some(mut earlier) = record::previous(cx, &review)?.filter(|r| !r.state.is_open()) {
        review.baseline = record::baseline_after(&earlier);
        record::give_back_code(cx, &mut earlier)?;
    }
    record::save(cx, &review)?;
    record::make_room(cx, review.place)?;
    if review.context == ContextState::Ready {
        cx.effect(Effect::Fetch(review.key.id, Content::Context));
    }
    reviewer::present(cx, review)
}

/// A request that has left for `place` and has not ended. Revoking a grant ends it, so this is
/// also the check of the grants at the moment when code leaves.
fn under_way(cx: &Cx, place: Place, id: ReviewId) -> Result<Review, Error> {
    place.workspace().map_or(Ok(()), |workspace| link::check_running(cx, workspace))?;
    let ask = record::with(cx, place, ReviewKey::requester(id))?;
    ask.filter(|ask| ask.state.is_open() && ask.state != ReviewState::Held)
        .ok_or_else(|| record::not_found(&id.to_string()))
}
