//! The head's untouched files, which follow a request where the operator granted full context.

use super::{record, request::context_for, tell};
use crate::{
    broker::{
        Cx, Effect, Node, Query, Rule,
        approvals::{self, Suspects},
        audit,
    },
    model::{
        Code, CodeId, Place, Result, ReviewId,
        code::{Content, Fence, Finding, Manifest, RepoId},
        ops::Grants,
        review::Context,
        wire::{Op, Report, ReviewOp},
    },
    store::{
        records::{ContextState, Review, ReviewKey, Subject},
        tables::APPROVALS,
    },
};

/// What to copy for a request's context, if that is still to be done.
pub struct Uncaptured(pub ReviewId);

pub struct ContextOrder {
    pub repo: RepoId,
    pub fence: Option<Fence>,
    pub code: CodeId,
    pub manifest: Manifest,
    pub exclude: Vec<String>,
    pub max_bytes: u64,
}

/// The requester's node has copied the context, with what it found and the bytes that it took.
pub struct ContextCaptured(pub ReviewId, pub Result<(Vec<Finding>, u64)>);

/// The reviewer's node has admitted the context, and the review's folder now has this size.
pub struct ContextAdmitted(pub ReviewId, pub Result<u64>);

impl Query for Uncaptured {
    type By = Node;
    type Reply = Option<ContextOrder>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        let ask = record::load(cx, ReviewKey::requester(self.0))?;
        let (ContextState::Preparing, Some(code), Some(source)) =
            (ask.context, ask.code, ask.source)
        else {
            return Ok(None);
        };
        let (manifest, max_bytes) = (ask.request.manifest, record::free_bytes(cx, ask.place)?);
        Ok(Some(ContextOrder {
            repo: source.repo,
            fence: source.fence,
            code,
            manifest,
            exclude: source.exclude,
            max_bytes,
        }))
    }
}

impl Rule for ContextCaptured {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let mut ask = record::load(cx, ReviewKey::requester(self.0))?;
        let (ContextState::Preparing, Place::There(workspace)) = (ask.context, ask.place) else {
            return Ok(());
        };
        let Ok((findings, bytes)) = self.1 else { return announce(cx, ask, ContextState::Absent) };
        ask.code_bytes += bytes;
        let suspects = Suspects::unreleased(cx, workspace, findings)?;
        ask.approval = approvals::hold(cx, workspace, Subject::Context(self.0), suspects)?;
        let state = if ask.approval.is_some() { ContextState::Held } else { ContextState::Ready };
        announce(cx, ask, state)?;
        make_what_room_there_is(cx, Place::There(workspace))
    }
}

impl Rule for ContextAdmitted {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let mut review = record::load(cx, ReviewKey::reviewer(self.0))?;
        if review.context != ContextState::Ready {
            return Ok(());
        }
        let Ok(bytes) = self.1 else {
            review.context = ContextState::Absent;
            return record::save(cx, &review);
        };
        (review.context, review.code_bytes) = (ContextState::Arrived, bytes);
        record::save(cx, &review)?;
        tell(cx, &review, ReviewOp::Report { review: self.0, report: Report::ContextArrived })?;
        make_what_room_there_is(cx, review.place)
    }
}

/// The operator decided on a context that was held. The review goes on either way.
pub(in crate::broker) fn decide(cx: &mut Cx, id: ReviewId, approved: bool) -> Result<()> {
    let ask = Review { approval: None, ..record::load(cx, ReviewKey::requester(id))? };
    announce(cx, ask, if approved { ContextState::Ready } else { ContextState::Absent })
}

/// Starts copying the context of a request that is leaving. A local review reads it in place.
pub(super) fn begin(cx: &mut Cx, ask: &mut Review) {
    if ask.place != Place::Here && ask.request.context == Context::Full {
        ask.context = ContextState::Preparing;
        cx.effect(Effect::CaptureContext(ask.key.id));
    }
}

pub(super) fn hear(cx: &mut Cx, mut review: Review, ready: bool) -> Result<()> {
    if !review.state.is_open() || review.context == ContextState::Arrived {
        return Ok(());
    }
    review.context = if ready { ContextState::Ready } else { ContextState::Absent };
    if ready && review.arrived {
        cx.effect(Effect::Fetch(review.key.id, Content::Context));
    }
    record::save(cx, &review)
}

/// Stops a context that has not arrived and that the grants no longer allow.
pub(super) fn enforce_grants(
    cx: &mut Cx,
    mut ask: Review,
    grants: &Grants,
    may_leave: bool,
) -> Result<()> {
    let granted = ask.source.as_ref().map(|source| context_for(grants, &source.repo));
    if may_leave && granted == Some(Context::Full) {
        return Ok(());
    }
    match ask.context {
        ContextState::Arrived => Ok(()),
        // A request that is still held then leaves without it.
        ContextState::Absent => {
            ask.request.context = Context::Touched;
            record::save(cx, &ask)
        }
        _ => {
            if let Some(approval) = ask.approval.take() {
                cx.delete(APPROVALS, &approval);
            }
            if let (ContextState::Ready, Place::There(key)) = (ask.context, ask.place) {
                let offer = Op::Review(ReviewOp::Context { review: ask.key.id, ready: true });
                audit::withdrawn(cx, key, ask.key.id.0, None, Some(&offer))?;
            }
            announce(cx, ask, ContextState::Absent)
        }
    }
}

fn announce(cx: &mut Cx, mut ask: Review, state: ContextState) -> Result<()> {
    ask.context = state;
    record::save(cx, &ask)?;
    tell(cx, &ask, ReviewOp::Context { review: ask.key.id, ready: state == ContextState::Ready })
}

/// The pack was made within the space that was free, so there is nothing left to refuse.
fn make_what_room_there_is(cx: &mut Cx, place: Place) -> Result<()> {
    record::make_room(cx, place).or_else(|e| if e.code == Code::TooLarge { Ok(()) } else { Err(e) })
}
