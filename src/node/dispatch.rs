//! Takes a client's request to the broker, and adds to the reply what only the node knows.

use serde_json::Value;

use super::{Access, Node, blocking, pairing, reviews, session::Session};
use crate::{
    broker::{Operator, Role, directory::Waiting},
    model::{
        Error, Result,
        frame::Frame,
        ops::{
            Directory, NodeStatus, Request, Share, Stopping, Unshare, WorkspaceView, Workspaces,
        },
    },
};

pub async fn answer(session: &Session, request: Request) -> Result<Value> {
    let Session { node, access, .. } = session;
    match request {
        Request::SendMessage(send) => json(access.submit(send).await?),
        Request::Acknowledge(acknowledge) => json(access.submit(acknowledge).await?),
        Request::Receive(receive) => {
            let at_most = receive.wait();
            let mut received = access.wait(receive, at_most, |received| received.timed_out).await?;
            freshen_frames(node, &mut received.messages).await?;
            json(received)
        }
        Request::Inbox(inbox) => {
            let at_most = inbox.wait();
            let mut listed =
                access.wait(inbox, at_most, |listed| listed.messages.is_empty()).await?;
            freshen_frames(node, &mut listed.messages).await?;
            json(listed)
        }
        Request::WaitReply(wait) => {
            let at_most = wait.wait();
            let mut answer = access.wait(wait, at_most, |answer| answer.timed_out).await?;
            freshen_frames(node, answer.message.as_mut_slice()).await?;
            json(answer)
        }
        Request::History(history) => {
            let access = access.clone();
            let mut listed = blocking(move || access.ask(history)).await?;
            freshen_frames(node, &mut listed.messages).await?;
            json(listed)
        }
        Request::Workspaces(page) => json(directory(node, access, page)?),
        Request::Status(_) => json(status(node, access)?),
        Request::Stop(_) => {
            Operator::admit(&access.caller)?;
            node.stopping.cancel();
            json(Stopping { pid: std::process::id() })
        }

        Request::Invite(invite) => json(pairing::invite(node, access, invite).await?),
        Request::AwaitPairing(wait) => json(pairing::await_joiner(node, access, wait).await?),
        Request::Withdraw(withdraw) => json(access.submit(withdraw).await?),
        Request::Join(join) => json(pairing::join(node, access, join).await?),
        Request::Share(Share { workspace, grant }) => {
            let grant = reviews::resolve_grant(access, grant).await?;
            json(connected(node, access.submit(Share { workspace, grant }).await?))
        }
        Request::Unshare(Unshare { workspace, agents, repos, exclude }) => {
            let repos = reviews::resolve_granted(access, repos).await?;
            json(connected(
                node,
                access.submit(Unshare { workspace, agents, repos, exclude }).await?,
            ))
        }
        Request::Unpair(unpair) => json(access.submit(unpair).await?),
        Request::Approvals(list) => json(reviews::approvals(session, list).await?),
        Request::Decide(decide) => json(access.submit(decide).await?),

        Request::RequestReview(request) => json(reviews::request(session, request).await?),
        Request::ReviewsAsked(page) => json(reviews::freshen_list(node, access.ask(page)?).await?),
        Request::ListReviews(page) => json(reviews::freshen_list(node, access.ask(page)?).await?),
        Request::ShowReview(show) => json(reviews::show(session, show).await?),
        Request::CancelReview(cancel) => json(access.submit(cancel).await?),
        Request::AcceptReview(accept) => json(reviews::accept(session, accept).await?),
        Request::ReadReview(read) => json(reviews::read(session, read).await?),
        Request::DeclineReview(decline) => json(access.submit(decline).await?),
        Request::SubmitReview(submit) => json(reviews::submit(session, submit).await?),
    }
}

pub fn status(node: &Node, access: &Access) -> Result<NodeStatus> {
    let Directory { here, workspaces, .. } = directory(node, access, Workspaces::default())?;
    let (unread, approvals) = access.ask(Waiting)?;
    let is_operator = here.you.is_operator();
    Ok(NodeStatus {
        name: here.name,
        key: here.key,
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        home: node.home.path().to_owned(),
        listening: node.peers.bound(),
        agents: here.agents,
        workspaces,
        unread,
        approvals,
        transfers: if is_operator { node.transfers.all() } else { Vec::new() },
        problem: node.peers.problem(),
    })
}

pub fn connected(node: &Node, mut workspace: WorkspaceView) -> WorkspaceView {
    let path = node.peers.path(&workspace.key);
    workspace.connected = path.is_some();
    workspace.path = path.filter(|_| workspace.shared.is_some());
    workspace
}

fn directory(node: &Node, access: &Access, page: Workspaces) -> Result<Directory> {
    let mut directory = access.ask(page)?;
    for agent in &mut directory.here.agents {
        agent.connected = node.presence.is_connected(&agent.id);
    }
    directory.workspaces = directory.workspaces.into_iter().map(|w| connected(node, w)).collect();
    Ok(directory)
}

async fn freshen_frames(node: &Node, frames: &mut [Frame]) -> Result<()> {
    reviews::freshen(node, frames.iter_mut().filter_map(Frame::review_mut).collect()).await
}

fn json(reply: impl serde::Serialize) -> Result<Value> {
    serde_json::to_value(reply).map_err(|e| Error::io("encoding the reply", e))
}
