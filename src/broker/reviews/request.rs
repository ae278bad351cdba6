//! Making a request: authorised first, then captured outside the transaction, then authorised again.

use super::{record, requester, view};
use crate::{
    broker::{
        Cx, Effect, Member, Query, Rule, addresses,
        approvals::{self, Suspects},
        credentials, lists,
        mail::messages::{self, Histories},
        retries::RetryKey,
    },
    model::{
        Code, CodeId, Endpoint, Error, Id, MessageId, Name, Place, Result, ReviewId, WorkspaceKey,
        code::{Capture, Fence, FilePath, Finding, ObjectId, RepoId},
        frame::Stage,
        limits::{MAX_NOTE_BYTES, check_size},
        ops::{Grants, RequestReview},
        review::{Context, ReviewState, ReviewView, Side},
        wire::ReviewRequest,
    },
    store::{
        records::{ContextState, Message, Review, ReviewKey, Source, Subject, Topic},
        tables::{ASK_LISTS, REVIEW_LISTS, REVIEW_PATHS, WORKSPACES},
    },
};

/// Asks on what terms a request's code may be captured.
pub struct Prepare<'a>(pub &'a RequestReview, pub &'a RepoId);

pub enum Prepared {
    /// The retry key has been used, and this is the review that it made.
    Again(Box<ReviewView>),
    Capture(Terms),
}

#[derive(Clone, Debug)]
pub struct Terms {
    pub is_remote: bool,
    pub exclude: Vec<String>,
    pub earlier: Option<EarlierRound>,
    /// The base of the round that is superseded.
    pub previous_base: Option<ObjectId>,
    pub max_bytes: u64,
}

/// A round whose objects the reviewer already has.
#[derive(Clone, Copy, Debug)]
pub struct EarlierRound {
    pub id: ReviewId,
    pub code: CodeId,
    pub with_context: bool,
}

/// The code is in the node's own folder `code`; now the request can be made.
pub struct Captured {
    pub request: RequestReview,
    pub terms: Terms,
    pub capture: Capture,
    pub paths: Vec<FilePath>,
    /// Whether it carries on the previous round's branch, so that an approval of that can cover it.
    pub continues: bool,
    pub fence: Option<Fence>,
    pub code: CodeId,
}

/// More withheld paths than this would not fit a request, nor the verdict that names them.
const MAX_WITHHELD_BYTES: usize = 256 << 10;

impl Query for Prepare<'_> {
    type By = Member;
    type Reply = Prepared;

    fn answer(self, cx: &Cx, Member(requester): Member) -> Result<Prepared> {
        let Self(request, repo) = self;
        let retry = RetryKey::new(&requester, request.key.as_deref(), request)?;
        if let Some(first) = first_result(cx, &retry)? {
            return Ok(Prepared::Again(Box::new(first)));
        }
        let (to, previous) = authorise(cx, &requester, request)?;
        let previous_base = previous.as_ref().map(|round| round.request.manifest.pins.base.clone());
        let earlier = previous.filter(|round| round.arrived && is_from(round, repo));
        Ok(Prepared::Capture(Terms {
            is_remote: to.place != Place::Here,
            exclude: grants_of(cx, to.place)?.exclude,
            earlier: earlier.and_then(|round| {
                let with_context = round.context == ContextState::Arrived;
                round.code.map(|code| EarlierRound { id: round.key.id, code, with_context })
            }),
            previous_base,
            max_bytes: record::free_bytes(cx, to.place)?,
        }))
    }
}

impl Rule for Captured {
    type By = Member;
    type Reply = ReviewView;

    fn apply(self, cx: &mut Cx, Member(requester): Member) -> Result<ReviewView> {
        let retry = RetryKey::new(&requester, self.request.key.as_deref(), &self.request)?;
        if let Some(first) = first_result(cx, &retry)? {
            cx.effect(Effect::DiscardCode(self.code));
            return Ok(first);
        }
        let id = self.make(cx, requester, None)?;
        retry.remember(cx, id.0)?;
        view(cx, &record::load(cx, ReviewKey::requester(id))?)
    }
}

impl Captured {
    /// Makes the request, as a round of `run` if one is given.
    pub(in crate::broker) fn make(
        self,
        cx: &mut Cx,
        requester: Name,
        run: Option<Id>,
    ) -> Result<ReviewId> {
        let (to, previous) = authorise(cx, &requester, &self.request)?;
        let grants = grants_of(cx, to.place)?;
        self.check_terms(&grants)?;
        messages::spend_allowance(cx, &requester)?;

        let key = ReviewKey::requester(ReviewId(cx.mint()?));
        let mut ask = self.to_record(cx, key, requester, to, &grants);
        ask.request.run = run;
        cx.put(REVIEW_PATHS, &key, &self.paths)?;
        if let Some(previous) = previous {
            ask.source.iter_mut().for_each(|source| source.supersedes = Some(previous.key.id));
            let is_known_there = previous.arrived.then_some(previous.key.id);
            ask.request.supersedes = is_known_there.or(previous.request.supersedes);
            ask.baseline = record::baseline_after(&previous);
            if self.continues {
                inherit_approval(cx, &mut ask, &previous)?;
            }
            requester::supersede(cx, previous)?;
        }
        if let Place::There(workspace) = ask.place {
            let suspects = suspects(cx, workspace, &ask, self.capture, &grants)?;
            ask.approval = approvals::hold(cx, workspace, Subject::Code(key.id), suspects)?;
        }
        register(cx, &ask)?;
        let place = ask.place;
        if ask.approval.is_some() {
            record::enter(cx, &mut ask, ReviewState::Held)?;
            record::save(cx, &ask)?;
        } else {
            requester::send(cx, ask)?;
        }
        record::make_room(cx, place).map(|()| key.id)
    }

    fn check_terms(&self, grants: &Grants) -> Result<()> {
        if grants.exclude.iter().any(|glob| !self.terms.exclude.contains(glob)) {
            let why = "the operator changed the grants while the code was being copied";
            return Err(Error::new(Code::NotShared, why, "ask again"));
        }
        let withheld = self.capture.manifest.withheld.iter().map(|path| path.0.len() + 4).sum();
        check_size("the list of withheld paths", withheld, MAX_WITHHELD_BYTES)
    }

    fn to_record(
        &self,
        cx: &Cx,
        key: ReviewKey,
        from: Name,
        to: Endpoint,
        grants: &Grants,
    ) -> Review {
        let Capture { repo, manifest, followed, branch, bytes, .. } = self.capture.clone();
        let request = ReviewRequest {
            from,
            to: to.name,
            manifest,
            branch: branch.as_deref().map(|name| name.trim_start_matches("refs/heads/").to_owned()),
            scope: self.request.scope.clone().filter(|scope| !scope.is_empty()),
            supersedes: None,
            builds_on: self.terms.earlier.map(|round| round.id),
            context: if to.place == Place::Here {
                Context::Full
            } else {
                context_for(grants, &repo)
            },
            run: None,
            sent_at: cx.now,
        };
        let exclude = self.terms.exclude.clone();
        Review {
            code: Some(self.code),
            code_bytes: bytes,
            source: Some(Source {
                repo,
                fence: self.fence.clone(),
                followed,
                branch,
                supersedes: None,
                exclude,
                released: Vec::new(),
                released_at: 0,
                is_loose: self.capture.off_branch || !self.capture.untracked.is_empty(),
            }),
            ..record::new(cx, key, to.place, request)
        }
    }
}

pub(super) fn context_for(grants: &Grants, repo: &RepoId) -> Context {
    grants.repos.get(repo).copied().unwrap_or(grants.context)
}

pub(super) fn not_granted(repo: &RepoId) -> String {
    format!("the repository {repo} is not granted")
}

fn first_result(cx: &Cx, retry: &RetryKey) -> Result<Option<ReviewView>> {
    let key = retry.first_result(cx)?.map(|id| ReviewKey::requester(ReviewId(id)));
    key.map(|key| view(cx, &record::load(cx, key)?)).transpose()
}

/// The reviewer, and the round that the request supersedes.
fn authorise(
    cx: &Cx,
    requester: &Name,
    request: &RequestReview,
) -> Result<(Endpoint, Option<Review>)> {
    let to = addresses::resolve(cx, &request.to, request.workspace.as_deref(), Place::Here)?;
    let to = addresses::authorise(cx, requester, to)?;
    if to.is(requester) {
        let why = "nobody reviews their own request";
        return Err(Error::new(Code::InvalidArgument, why, "`workspaces` lists whom you can ask"));
    }
    check_size("`scope`", request.scope.as_ref().map_or(0, String::len), MAX_NOTE_BYTES)?;
    let Some(id) = request.supersedes.as_deref().filter(|id| !id.is_empty()) else {
        return record::check_open_count(cx, to.place, Side::Requester).map(|()| (to, None));
    };
    let previous = record::find(cx, requester, Side::Requester, id)?;
    if previous.reviewer() != to || !previous.requester().is(requester) {
        let (from, to) =
            (previous.request.from.clone(), addresses::display(cx, &previous.reviewer())?);
        return Err(Error::new(
            Code::InvalidArgument,
            format!("review {id} is from {from} to {to}, and a new round has the same parties"),
            "leave out `supersedes` to ask someone else",
        ));
    }
    if !previous.state.is_open() {
        record::check_open_count(cx, to.place, Side::Requester)?;
    }
    Ok((to, Some(previous)))
}

fn grants_of(cx: &Cx, place: Place) -> Result<Grants> {
    let workspace = place.workspace().map(|key| cx.expect(WORKSPACES, &key)).transpose()?;
    Ok(workspace.map(|workspace| workspace.grants).unwrap_or_default())
}

fn is_from(ask: &Review, repo: &RepoId) -> bool {
    ask.source.as_ref().is_some_and(|source| source.repo == *repo)
}

/// An approval covers later rounds on the same branch, with no more context than it showed.
fn inherit_approval(cx: &Cx, ask: &mut Review, previous: &Review) -> Result<()> {
    let (Some(now), Some(before)) = (&mut ask.source, &previous.source) else { return Ok(()) };
    if now.repo == before.repo && now.branch.is_some() && now.branch == before.branch {
        let grew =
            (previous.request.context, ask.request.context) == (Context::Touched, Context::Full);
        ask.approved = record::lasting_approval(cx, previous)?.filter(|_| !grew);
        if let Place::There(key) = previous.place
            && !before.has_lapsed_release(&cx.expect(WORKSPACES, &key)?)
        {
            (now.released, now.released_at) = (before.released.clone(), before.released_at);
        }
    }
    Ok(())
}

fn suspects(
    cx: &Cx,
    workspace: WorkspaceKey,
    ask: &Review,
    capture: Capture,
    grants: &Grants,
) -> Result<Suspects> {
    let words = [("scope", &ask.request.scope), ("branch", &ask.request.branch)];
    let in_words = words.into_iter().flat_map(|(name, text)| -> Vec<Finding> {
        credentials::scan(name, 1, text.as_deref().unwrap_or_default().as_bytes())
    });
    let findings = capture.findings.into_iter().chain(in_words).collect();
    let mut suspects = Suspects::unreleased(cx, workspace, findings)?;
    if ask.approved.is_none() && !grants.repos.contains_key(&capture.repo) {
        suspects.reasons.push(not_granted(&capture.repo));
    }
    if capture.off_branch {
        suspects.reasons.push("an end of the range is on no branch".to_owned());
    }
    let released = ask.source.as_ref().map(|source| &source.released[..]).unwrap_or_default();
    suspects.untracked = capture.untracked;
    suspects.untracked.retain(|path| released.binary_search(path).is_err());
    if !suspects.untracked.is_empty() {
        suspects.reasons.push("it has untracked files".to_owned());
    }
    if !suspects.reasons.is_empty() && ask.request.context == Context::Full {
        suspects.reasons.push("the head's other files would follow (`--context full`)".to_owned());
    }
    Ok(suspects)
}

/// Lists the request, and records the message that its outcome will answer.
fn register(cx: &mut Cx, ask: &Review) -> Result<()> {
    let requester = ask.requester();
    lists::add(cx, REVIEW_LISTS, requester.name.clone(), ask.key)?;
    lists::add(cx, ASK_LISTS, requester.name.clone(), ask.key)?;
    if !requester.name.is_operator() && !ask.reviewer().is(&Name::operator()) {
        lists::add(cx, REVIEW_LISTS, Name::operator(), ask.key)?;
    }
    let text = format!("Please review {}.", ask.request.manifest.pins.range());
    let mut message = Message {
        stage: Stage::Held,
        topic: Some(Topic::Review(ask.key)),
        ..messages::draft(cx, MessageId::Sent(ask.key.id.0), requester, ask.reviewer(), &text)
    };
    messages::record(cx, &mut message, &text, Histories::Sender)
}
