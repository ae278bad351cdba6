//! The I/O of attachments: copying them in when a message is sent, serving them, and fetching them.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Access, Node,
    backoff::Backoff,
    bindings, blocking,
    session::Session,
    transfer::{Cargo, Download, Tracker, upload},
};
use crate::{
    broker::{
        credentials,
        mail::{
            attachments::{FilesFetched, ServeFile, Staged, StagedFile, WantedFiles},
            post::{Composed, Post, Route, Routed},
        },
    },
    files::{self, Reach, Scan},
    git,
    model::{
        Code, CodeId, Error, Id, Result, WorkspaceKey,
        attachment::{Attachment, FileName},
        code::Fence,
        ops::Sent,
        wire::Opening,
    },
    net::Channel,
};

pub async fn post(session: &Session, composed: Composed) -> Result<Sent> {
    let mut sent = copy_and_post(session, composed).await?;
    if sent.link.is_some_and(|key| session.node.peers.path(&key).is_some()) {
        sent.waiting_on = sent.beyond_link.take();
    }
    Ok(sent)
}

/// A message's files are copied first, so that it no longer depends on them once sent.
async fn copy_and_post(session: &Session, composed: Composed) -> Result<Sent> {
    let Session { node, access, project, .. } = session;
    if composed.attachments().is_empty() {
        return access.submit(Post::new(composed, None)).await;
    }
    let exclude = match access.ask(Route(&composed))? {
        Routed::Again(first) => return Ok(*first),
        Routed::Here => None,
        Routed::Away(exclude) => Some(exclude),
    };
    let sources: Vec<_> = composed.attachments().iter().map(|path| project.join(path)).collect();
    let (folder, home) = (CodeId(rand::random()), node.home.path().to_owned());
    let (into, fence) = (node.folders.files(folder), session.fence());
    let sent = async {
        let staged =
            blocking(move || stage(&sources, folder, &into, exclude, &home, fence.as_ref()))
                .await?;
        access.submit(Post::new(composed, Some(staged))).await
    };
    sent.await.inspect_err(|_| node.folders.discard_files(folder))
}

pub async fn serve(
    node: &Node,
    access: &Access,
    channel: Channel,
    message: Id,
    index: usize,
    offset: u64,
) -> io::Result<()> {
    let allowed = || access.ask(ServeFile(message, index));
    let file = file(node, access, message, index);
    upload(channel, file, offset, node.transfers.serving(message, Cargo::Attachment), || {
        allowed().map(drop)
    })
    .await
}

pub fn file(node: &Node, access: &Access, message: Id, index: usize) -> Result<PathBuf> {
    access
        .ask(ServeFile(message, index))
        .map(|(folder, path)| node.folders.files(folder).join(path))
}

/// Fetches a message's files until they are here or refused, or the message no longer waits.
pub async fn fetch(node: Arc<Node>, message: Id) -> Result<()> {
    let Some(tracker) = node.transfers.fetching(message, Cargo::Attachment) else { return Ok(()) };
    let mut backoff = Backoff::new();
    while let Some((from, folder, list)) = node.access.ask(WantedFiles(message))? {
        let fetch = Fetch {
            node: &node,
            message,
            from,
            folder: node.folders.files(folder),
            tracker: &tracker,
        };
        let unwanted =
            node.until(|| Ok(node.access.ask(WantedFiles(message))?.is_none().then_some(())));
        let fetched = tokio::select! {
            fetched = fetch.all(list) => fetched,
            _ = unwanted => Ok(Vec::new()),
        };
        if node.access.submit(FilesFetched(message, fetched)).await.is_err() {
            backoff.wait().await;
        }
    }
    Ok(())
}

struct Fetch<'a> {
    node: &'a Node,
    message: Id,
    from: WorkspaceKey,
    folder: PathBuf,
    tracker: &'a Tracker<'a>,
}

impl Fetch<'_> {
    async fn all(&self, list: Vec<Attachment>) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for (index, attachment) in list.into_iter().enumerate() {
            let relative = place_of(index, &attachment.name);
            let path = self.folder.join(&relative);
            // Bytes from before a crash may be spoilt, or whole already and read-only.
            let is_resumed = path.exists();
            if let Err(error) = self.one(index, &attachment, &path).await {
                if !is_resumed || std::fs::remove_file(&path).is_err() {
                    return Err(error);
                }
                self.one(index, &attachment, &path).await?;
            }
            paths.push(relative);
        }
        Ok(paths)
    }

    async fn one(&self, index: usize, attachment: &Attachment, path: &Path) -> Result<()> {
        files::make_folder_for(path).map_err(|e| Error::io("storing an attachment", e))?;
        if attachment.bytes == 0 && !path.exists() {
            // A mailbox has no chunk for it.
            std::fs::write(path, []).map_err(|e| Error::io("storing an attachment", e))?;
        }
        if path.metadata().map_or(true, |there| there.len() < attachment.bytes) {
            let opening = |offset| Opening::Attachment { message: self.message, index, offset };
            let download = Download {
                from: self.from,
                opening: &opening,
                path,
                max_bytes: attachment.bytes,
                tracker: self.tracker,
            };
            download.run(self.node).await?;
        }
        let (path, attachment) = (path.to_owned(), attachment.clone());
        blocking(move || files::check_fetched(&path, &attachment)).await
    }
}

/// Copies the files. With `exclude` they are going to another workspace, and are looked into.
fn stage(
    sources: &[PathBuf],
    folder: CodeId,
    into: &Path,
    exclude: Option<Vec<String>>,
    home: &Path,
    fence: Option<&Fence>,
) -> Result<Staged> {
    let scan: Scan = if exclude.is_some() { &credentials::scan } else { &|_, _, _| Vec::new() };
    let home = home.canonicalize().map_err(|e| Error::io("finding the home", e))?;
    let (mut files, mut findings) = (Vec::new(), Vec::new());
    for (index, given) in sources.iter().enumerate() {
        // A link counts as the file that it leads to.
        let source = match fence {
            Some(fence) => bindings::resolve_within(given, [&*fence.project])?,
            None => given.canonicalize().map_err(|cause| {
                let why = format!("{} cannot be attached: {cause}", given.display());
                let hint = "give a path from your project folder, or a whole one";
                Error::new(Code::InvalidArgument, why, hint)
            })?,
        };
        let name = FileName::try_from(
            given.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        )?;
        let path = place_of(index, &name);
        let (bytes, sha256, found) = {
            let copy = || files::take_copy(&source, &into.join(&path), scan);
            fence.map_or_else(copy, |fence| copy_within(fence, into, copy))?
        };
        findings.extend(found);
        // The home holds the key and other workspaces' code, even where a repository surrounds it.
        let exclude = exclude.as_ref().filter(|_| !source.starts_with(&home));
        let repo = match exclude {
            Some(exclude) => git::fenced(fence, &[], || Ok(git::repo_of_file(&source, exclude)))?,
            None => None,
        };
        files.push(StagedFile {
            attachment: Attachment { name, bytes, sha256, path: Some(path) },
            source,
            repo,
        });
    }
    files::sync_name(into).map_err(|e| Error::io("storing an attachment", e))?;
    Ok(Staged { folder, files, findings, exclude: exclude.unwrap_or_default() })
}

/// Lets `copy` reach only the project and `into`, whatever its path has become since it was checked.
fn copy_within<T: Send>(
    fence: &Fence,
    into: &Path,
    copy: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    std::fs::create_dir_all(into).map_err(|e| Error::io("storing an attachment", e))?;
    let (shared, write) = (vec![fence.project.clone()], vec![into.to_owned()]);
    Reach { shared, write, ..Reach::default() }.confine(copy)
}

/// Each file has a folder to itself, so that two of one name do not clash.
fn place_of(index: usize, name: &FileName) -> PathBuf {
    Path::new(&index.to_string()).join(git::inert_name(name))
}
