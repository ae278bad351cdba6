//! Attachments: when they may leave, the space that they take, and how long they stay.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use super::{messages, stages, threads};
use crate::{
    broker::{
        Cx, Effect, Node, Peer, Query, Rule, addresses, approvals::Suspects, grants, link, outbox,
        timers,
    },
    model::{
        Code, CodeId, Error, Id, MessageId, Name, Place, Result, WorkspaceKey,
        attachment::Attachment,
        audit::Direction,
        code::{Finding, RepoId},
        frame::{Origin, Stage},
        limits::{MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS},
        wire::Op,
    },
    store::{
        records::{Files, Item, KeptFiles, Message, Timer},
        tables::{KEPT_FILES, MESSAGES, QUEUES, WORKSPACES},
    },
};

/// A message's files, as the node copied them into `folder`.
pub struct Staged {
    pub folder: CodeId,
    pub files: Vec<StagedFile>,
    pub findings: Vec<Finding>,
    /// The exclusions that they were checked against.
    pub exclude: Vec<String>,
}

pub struct StagedFile {
    pub attachment: Attachment,
    pub source: PathBuf,
    /// The repository that it is a file of, unless git ignores it or it is excluded.
    pub repo: Option<RepoId>,
}

/// A peer asks for one file of a message. The reply is its folder and its path there.
pub struct ServeFile(pub Id, pub usize);

/// The files of an inbound message, while they are still to be fetched.
pub struct WantedFiles(pub Id);

/// They have been fetched and checked, and are at these paths; or they cannot be.
pub struct FilesFetched(pub Id, pub Result<Vec<PathBuf>>);

/// The folders in use, and the messages whose files a node that has just started must fetch.
pub struct UnfinishedFiles;

/// How long files stay after their recipient is done with the message.
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

impl Query for ServeFile {
    type By = Peer;
    type Reply = (CodeId, PathBuf);

    fn answer(self, cx: &Cx, Peer(key): Peer) -> Result<Self::Reply> {
        let unknown = || Error::new(Code::NotFound, "there is no such attachment", "send it again");
        let workspace = addresses::paired(cx, &key)?.ok_or_else(unknown)?;
        link::check_running(cx, key)?;
        let message = stages::sent_to(cx, key, self.0)?.filter(|message| {
            message.stage == Stage::Accepted
                && message.refusal.is_none()
                && grants::is_shared(&workspace, &message.from.name)
        });
        let granted = &workspace.grants;
        let files = message.and_then(|message| message.files).filter(|files| {
            files.exclude.as_ref().is_none_or(|checked| {
                let is_granted = || files.repos.iter().all(|repo| granted.repos.contains_key(repo));
                granted.exclude.iter().all(|glob| checked.contains(glob))
                    && files.approved_at.map_or_else(is_granted, |at| at > workspace.narrowed)
            })
        });
        files
            .and_then(|files| Some((files.folder, files.list.get(self.1)?.path.clone()?)))
            .ok_or_else(unknown)
    }
}

impl Query for WantedFiles {
    type By = Node;
    type Reply = Option<(WorkspaceKey, CodeId, Vec<Attachment>)>;

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        let message = cx.expect(MESSAGES, &MessageId::Sent(self.0))?;
        let from = message
            .from
            .place
            .workspace()
            .filter(|_| message.waits_in.is_some() && !are_here(&message));
        Ok(from.zip(message.files).map(|(from, files)| (from, files.folder, files.list)))
    }
}

impl Rule for FilesFetched {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let Self(id, fetched) = self;
        let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
        let (Place::There(workspace), Some(files)) = (message.from.place, &mut message.files)
        else {
            return Ok(());
        };
        let Some(thread) = message.waits_in.map(|thread| threads::inbound(workspace, thread))
        else {
            cx.effect(Effect::DiscardFiles(files.folder));
            return Ok(());
        };
        match fetched {
            Ok(paths) => {
                files.list.iter_mut().zip(paths).for_each(|(file, path)| file.path = Some(path))
            }
            Err(error) => {
                // A failure of this machine names its paths, which are nothing to the sender.
                let cause = if error.code == Code::Io {
                    "the recipient's node could not store it"
                } else {
                    &error.message
                };
                let why = Error::new(
                    error.code,
                    format!("an attachment did not arrive: {cause}"),
                    "send it again",
                );
                return threads::turn_away(cx, thread, id, &why);
            }
        }
        cx.put(MESSAGES, &message.id, &message)?;
        outbox::push(cx, workspace, &Op::Receipts { ids: vec![id], stage: Stage::Delivered })?;
        threads::drain(cx, thread)
    }
}

impl Query for UnfinishedFiles {
    type By = Node;
    type Reply = (BTreeSet<CodeId>, Vec<Effect>);

    fn answer(self, cx: &Cx, _: Node) -> Result<Self::Reply> {
        let in_use = cx.all(KEPT_FILES, &())?.into_iter().map(|kept| kept.folder).collect();
        let inbound = cx
            .all(QUEUES, &())?
            .into_iter()
            .filter(|queued| queued.thread.direction == Direction::In);
        let fetches = inbound.filter_map(|queued| match queued.item {
            Item::Message(id) => Some(Effect::FetchFiles(id)),
            _ => None,
        });
        Ok((in_use, fetches.collect()))
    }
}

pub(in crate::broker) fn check_count(count: usize) -> Result<()> {
    if count <= MAX_ATTACHMENTS {
        return Ok(());
    }
    let why = format!("a message takes at most {MAX_ATTACHMENTS} attachments, not {count}");
    Err(Error::new(Code::TooLarge, why, "send them in several messages, or as one archive"))
}

/// Gives an outbound or local message the files that the node has copied for it.
pub(super) fn adopt(cx: &mut Cx, message: &mut Message, staged: &Staged) -> Result<()> {
    let files = Files {
        folder: staged.folder,
        stamp: cx.stamp()?,
        list: staged.files.iter().map(|file| file.attachment.clone()).collect(),
        repos: staged.files.iter().filter_map(|file| file.repo.clone()).collect(),
        exclude: Some(staged.exclude.clone()),
        approved_at: None,
    };
    keep(cx, message, files)
}

/// Sets space aside for the files of an inbound message, and has them fetched.
pub(super) fn expect(cx: &mut Cx, message: &mut Message, mut list: Vec<Attachment>) -> Result<()> {
    check_count(list.len())?;
    for file in &mut list {
        file.path = None;
        if file.bytes > MAX_ATTACHMENT_BYTES || file.sha256.len() != 64 {
            return Err(Error::new(
                Code::TooLarge,
                "an attachment is over 1 GiB, or has no hash",
                "split it",
            ));
        }
    }
    let stamp = cx.stamp()?;
    cx.effect(Effect::FetchFiles(message.id.id()));
    keep(
        cx,
        message,
        Files {
            folder: CodeId(stamp),
            stamp,
            list,
            repos: Vec::new(),
            exclude: None,
            approved_at: None,
        },
    )
}

/// Why the files may not go to `workspace` without its operator's word.
pub(super) fn suspects(cx: &Cx, workspace: WorkspaceKey, staged: Staged) -> Result<Suspects> {
    let granted = cx.expect(WORKSPACES, &workspace)?.grants.repos;
    let mut suspects = Suspects::unreleased(cx, workspace, staged.findings)?;
    for StagedFile { source, repo, .. } in staged.files {
        let source = source.display();
        suspects.reasons.extend(match repo {
            Some(repo) if granted.contains_key(&repo) => None,
            Some(repo) => Some(format!("{source} is in {repo}, which is not granted")),
            None => Some(format!("{source} is in no repository, ignored by git, or excluded")),
        });
    }
    Ok(suspects)
}

/// Files that the operator approved need no grant, until one is taken back.
pub(super) fn approve(cx: &mut Cx, id: Id) -> Result<()> {
    let mut message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    let Some(files) = &mut message.files else { return Ok(()) };
    files.approved_at = Some(cx.stamp()?);
    cx.put(MESSAGES, &message.id, &message)
}

/// Refuses the messages of revoked senders that `workspace` has taken, but not yet their files.
pub(in crate::broker) fn revoke(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    is_revoked: impl Fn(&Name) -> bool,
    why: &Error,
) -> Result<()> {
    for kept in cx.all(KEPT_FILES, &Place::There(workspace))? {
        if stages::sent_to(cx, workspace, kept.message)?
            .is_some_and(|sent| is_revoked(&sent.from.name))
        {
            messages::refuse(cx, kept.message, Origin::Operator, why.clone())?;
        }
    }
    Ok(())
}

pub(super) fn are_here(message: &Message) -> bool {
    message.files.iter().flat_map(|files| &files.list).all(|file| file.path.is_some())
}

/// The attachments as a frame shows them: with their paths for as long as they are on this disk.
pub(in crate::broker) fn listed(cx: &Cx, message: &Message) -> Result<Vec<Attachment>> {
    let Some(files) = &message.files else { return Ok(Vec::new()) };
    let folder = kept(cx, message)?.map(|kept| cx.setting.files.join(kept.folder.to_string()));
    let locate = |file: &Attachment| Attachment {
        path: folder.as_ref().zip(file.path.as_ref()).map(|(folder, path)| folder.join(path)),
        ..file.clone()
    };
    Ok(files.list.iter().map(locate).collect())
}

/// Follows a change of stage: the sender's copy goes once the message is delivered, and the
/// recipient's time starts once it is done with the message.
pub(super) fn follow_stage(cx: &mut Cx, message: &Message) -> Result<()> {
    if message.to.place != Place::Here {
        return if message.stage >= Stage::Delivered { discard(cx, message) } else { Ok(()) };
    }
    let last =
        if message.ack_requested { Stage::AgentAcknowledged } else { Stage::AdapterReceived };
    let Some(mut kept) =
        kept(cx, message)?.filter(|kept| message.stage >= last && kept.until.is_none())
    else {
        return Ok(());
    };
    kept.until = Some(cx.after(KEPT_FOR));
    timers::set(cx, Timer::Files(kept.place, kept.stamp), None, kept.until)?;
    cx.put(KEPT_FILES, &(kept.place, kept.stamp), &kept)
}

pub(super) fn discard(cx: &mut Cx, message: &Message) -> Result<()> {
    message.files.as_ref().map_or(Ok(()), |files| give_back(cx, message.place(), files.stamp))
}

pub(in crate::broker) fn give_back(cx: &mut Cx, place: Place, stamp: u64) -> Result<()> {
    let Some(kept) = cx.get(KEPT_FILES, &(place, stamp))? else { return Ok(()) };
    cx.delete(KEPT_FILES, &(place, stamp));
    cx.effect(Effect::DiscardFiles(kept.folder));
    timers::set(cx, Timer::Files(place, stamp), kept.until, None)
}

fn kept(cx: &Cx, message: &Message) -> Result<Option<KeptFiles>> {
    let key = message.files.as_ref().map(|files| (message.place(), files.stamp));
    Ok(key.map(|key| cx.get(KEPT_FILES, &key)).transpose()?.flatten())
}

/// Counts the files against their workspace's space; the oldest that are done with make way.
fn keep(cx: &mut Cx, message: &mut Message, files: Files) -> Result<()> {
    /// What a folder costs, so that empty files are not free.
    const OVERHEAD_BYTES: u64 = 64 << 10;
    let (place, bytes) =
        (message.place(), files.list.iter().map(|file| file.bytes).sum::<u64>() + OVERHEAD_BYTES);
    let others = cx.all(KEPT_FILES, &place)?;
    let mut total = bytes + others.iter().map(|kept| kept.bytes).sum::<u64>();
    for oldest in others.iter().filter(|kept| kept.until.is_some()) {
        if total > cx.limits.workspace_bytes {
            give_back(cx, place, oldest.stamp)?;
            total -= oldest.bytes;
        }
    }
    if total > cx.limits.workspace_bytes {
        let why = "there is no room for the attachments (`workspace_bytes`)";
        return Err(Error::new(
            Code::TooLarge,
            why,
            "send them once earlier ones have been acknowledged",
        ));
    }
    let kept = KeptFiles {
        message: message.id.id(),
        place,
        stamp: files.stamp,
        folder: files.folder,
        bytes,
        until: None,
    };
    message.files = Some(Box::new(files));
    cx.put(KEPT_FILES, &(place, kept.stamp), &kept)
}
