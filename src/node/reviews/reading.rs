//! The reviewer's steps that need the code or the requester's node: accept, read and submit.

use std::{path::PathBuf, time::Duration};

use tokio::time::timeout;

use super::serve;
use crate::{
    broker::reviews::{
        code::{ExportRoom, Exported, Open, Ticket},
        reviewer::{Accept, Submit, Touch},
    },
    git::{self, Change, ReadRequest},
    model::{
        Code, Error, Place, Result,
        code::{Page, View},
        label,
        ops::{AcceptReview, Acceptance, ReadReview, Reading, SubmitReview},
        page::{Space, bad_cursor, fitting},
        review::{Assessment, Context, ReviewState, ReviewView, Side},
        wire::{Location, Opening},
    },
    net::Connection,
    node::{Node, blocking, commit::now, session::Session},
    store::records::ContextState,
};

/// How long the requester's node has to say where the branch is.
const LOCATE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a read that may need the untouched files waits for those that are on their way.
const CONTEXT_WAIT: Duration = Duration::from_secs(20);
/// About what the lightest entry in a list of files weighs.
const FILE_ENTRY_BYTES: usize = 60;
/// Starts the cursors of the earlier findings, which come before the `since_previous` view.
const FINDINGS_CURSOR: &str = "findings:";

pub async fn accept(session: &Session, accept: AcceptReview) -> Result<Acceptance> {
    let Session { node, access, .. } = session;
    let open = || access.ask(Open(&accept.review_id, Some(Side::Reviewer)));
    let location = locate(node, &open()?).await;
    let was_asked = location != Location::Unknown;
    let review = access.submit(Accept { review_id: accept.review_id.clone(), location }).await?;
    let accepted = review.state == ReviewState::Accepted;
    let wants_checkout = accepted && accept.checkout == Some(true);
    let ticket = if wants_checkout { with_context(node, open).await? } else { open()? };

    let age = now().duration_since(ticket.checked_at).as_secs();
    let mut acceptance = Acceptance {
        accepted,
        review,
        files: Vec::new(),
        more_files: 0,
        context: if has_context(&ticket) { Context::Full } else { Context::Touched },
        context_pending: is_pending(&ticket),
        checkout: None,
        pins_checked_at: ticket.checked_at,
        note: (accepted && !was_asked).then(|| {
            format!("the requester's node did not answer, so its report of {age} s ago stands")
        }),
        previous: None,
    };
    if !accepted {
        return Ok(acceptance);
    }
    if wants_checkout {
        acceptance.checkout = Some(session.lend(export(node, &ticket).await?).await?);
    }
    let mut space = Space::new(access.page_bytes);
    space.take(&acceptance);
    acceptance.previous = findings(&ticket).map(|all| abridged(all, space.left() / 2));
    space.take(&acceptance.previous);
    let limit = space.left() / FILE_ENTRY_BYTES;
    let (files, count) = with_change(node, ticket, move |change, _| change.files(limit)).await?;
    acceptance.files = space.fill(files);
    acceptance.more_files = count - acceptance.files.len();
    Ok(acceptance)
}

pub async fn read(session: &Session, read: ReadReview) -> Result<Reading> {
    let Session { node, access, .. } = session;
    let open = || access.ask(Open(&read.review_id, None));
    let needs_context = matches!(read.view, Some(View::File | View::Tree | View::Search));
    let ticket = if needs_context { with_context(node, open).await? } else { open()? };
    if ticket.wants_touch {
        drop(access.submit(Touch(ticket.key.id)));
    }
    let (origin, budget) = (ticket.origin, access.page_bytes);
    let page = with_change(node, ticket, move |change, ticket| page(change, ticket, &read, budget));
    Ok(Reading { origin, page: page.await? })
}

pub async fn submit(session: &Session, submit: SubmitReview) -> Result<ReviewView> {
    let Session { node, access, .. } = session;
    let SubmitReview { review_id, verdict, summary, comments } = submit;
    let assessment = Assessment { verdict, summary, comments: comments.unwrap_or_default() };
    assessment.check_size(access.setting.limits.text_bytes)?;
    let ticket = access.ask(Open(&review_id, Some(Side::Reviewer)))?;
    // A verdict does not wait for a requester that is known to be away.
    let is_near = ticket.place.workspace().is_none_or(|key| node.peers.path(&key).is_some());
    let location = if is_near { locate(node, &ticket).await } else { Location::Unknown };
    if ticket.state == ReviewState::Accepted && !assessment.comments.is_empty() {
        let comments = assessment.comments.clone();
        with_change(node, ticket, move |change, _| {
            comments.iter().try_for_each(|comment| change.check_place(&comment.file, comment.line))
        })
        .await?;
    }
    access.submit(Submit { review_id, assessment, location }).await
}

pub async fn with_change<T: Send + 'static>(
    node: &Node,
    ticket: Ticket,
    work: impl FnOnce(&Change, &Ticket) -> Result<T> + Send + 'static,
) -> Result<T> {
    let folders = node.folders.clone();
    let code = folders.code(ticket.code.clone()?);
    blocking(move || {
        git::fenced(ticket.fence.as_ref(), &[&code], || work(&folders.change(&ticket)?, &ticket))
    })
    .await
}

/// Asks the requester's node where the branch is now.
async fn locate(node: &Node, ticket: &Ticket) -> Location {
    let review = ticket.key.id;
    let link = match ticket.place {
        _ if !ticket.state.is_open() => None,
        Place::Here => return serve::locate(&node.access, review).await,
        Place::There(workspace) => node.peers.link(&workspace),
    };
    let Some(link) = link else { return Location::Unknown };

    // Makes a link that is down dial now.
    link.wake();
    let ask = async |connection: &Connection| {
        let mut channel = connection.open().await.ok()?;
        channel.sink.send(&Opening::Locate { review }).await.ok()?;
        channel.frames.next().await.ok()
    };
    let on_best = async {
        let mut connection = link.paths.other_than(None).await;
        loop {
            connection = tokio::select! {
                Some(location) = ask(&connection) => return location,
                better = link.paths.other_than(Some(&connection)) => better,
            }
        }
    };
    timeout(LOCATE_TIMEOUT, on_best).await.unwrap_or(Location::Unknown)
}

async fn with_context(node: &Node, open: impl Fn() -> Result<Ticket>) -> Result<Ticket> {
    let settled = node.until(|| Ok(Some(open()?).filter(|ticket| !is_pending(ticket))));
    timeout(CONTEXT_WAIT, settled).await.unwrap_or_else(|_| open())
}

fn is_pending(ticket: &Ticket) -> bool {
    ticket.key.side == Side::Reviewer
        && matches!(ticket.context, ContextState::Preparing | ContextState::Ready)
}

fn has_context(ticket: &Ticket) -> bool {
    ticket.place == Place::Here || ticket.context != ContextState::Absent
}

async fn export(node: &Node, ticket: &Ticket) -> Result<PathBuf> {
    let (code, review) = (ticket.code.clone()?, ticket.key.id);
    let (folder, room) = (node.folders.export(code), node.access.ask(ExportRoom(review))?);
    let (into, folders, ticket) = (folder.clone(), node.folders.clone(), ticket.clone());
    let bytes = blocking(move || {
        git::fenced_making(ticket.fence.as_ref(), &[&folders.code(code)], &into, |into| {
            folders.change(&ticket)?.export(into, room)
        })
    })
    .await?;
    let exported = node.access.submit(Exported(review, code, bytes)).await;
    exported.inspect_err(|_| node.folders.discard_export(code)).map(|()| folder)
}

fn page(change: &Change, ticket: &Ticket, read: &ReadReview, budget: usize) -> Result<Page> {
    fn given(text: &Option<String>) -> Option<&str> {
        text.as_deref().filter(|text| !text.is_empty())
    }
    let mut request = ReadRequest {
        view: read.view.unwrap_or_default(),
        path: given(&read.path),
        query: given(&read.query),
        cursor: given(&read.cursor),
        previous: ticket.previous.as_ref().map(|(manifest, _)| manifest),
    };
    if request.view == View::SincePrevious && request.previous.is_none() {
        let why = "no earlier round of this review has a verdict, so none of it has been reviewed";
        return Err(Error::new(Code::InvalidArgument, why, "read the `diff` view"));
    }
    let offset = request.cursor.map_or(Some("0"), |cursor| cursor.strip_prefix(FINDINGS_CURSOR));
    let (View::SincePrevious, Some(all), Some(offset)) = (request.view, findings(ticket), offset)
    else {
        return change.read(&request, budget);
    };
    let (all, offset) = (findings_text(all), offset.parse::<usize>().map_err(|_| bad_cursor())?);
    let rest = all.get(offset..).ok_or_else(bad_cursor)?;
    let text = fitting(rest, budget / 2);
    if text.len() < rest.len() {
        let next_cursor = Some(format!("{FINDINGS_CURSOR}{}", offset + text.len()));
        return Ok(Page { text: text.to_owned(), next_cursor });
    }
    request.cursor = None;
    // The findings are worth having even where the earlier code is no longer here.
    let first = change.read(&request, budget / 2).or_else(|error| match error {
        Error { code: Code::Io, .. } => Err(error),
        Error { message, hint, .. } => {
            Ok(Page { text: format!("[{message}; {hint}]\n"), next_cursor: None })
        }
    })?;
    Ok(Page { text: format!("{text}{}", first.text), ..first })
}

fn findings(ticket: &Ticket) -> Option<&Assessment> {
    ticket.previous.as_ref().map(|(_, found)| found)
}

fn findings_text(all: &Assessment) -> String {
    let comments = all.comments.iter().map(|comment| {
        let line = comment.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("- {}{line} ({}): {}\n", comment.file, label(&comment.severity), comment.comment)
    });
    let comments: String = comments.collect();
    format!("The previous round was {}: {}\n{comments}\n", label(&all.verdict), all.summary)
}

fn abridged(all: &Assessment, bytes: usize) -> Assessment {
    let summary = fitting(&all.summary, bytes / 2).to_owned();
    let mut space = Space::new(bytes);
    space.take(&summary);
    Assessment { verdict: all.verdict, summary, comments: space.fill(all.comments.iter().cloned()) }
}
