//! Takes a client's request to the broker, and adds to the reply what only the node knows.

use super::{
    Access, Node, alerts, attachments, bindings, blocking, introductions, pairing, reviews, runs,
    session::Session, waking,
};
use crate::{
    broker::{
        Operator, Query, Role,
        directory::{Waiting, Workload},
        mail::{post::Composed, prune::Batch},
        reviews::jobs,
    },
    model::{
        Error, Result,
        frame::Frame,
        local::Json,
        ops::{
            Directory, Health, Messages, NodeStatus, Prune, Pruned, Request, Revision, Scope,
            Share, Stopping, Unshare, WorkspaceView, Workspaces,
        },
    },
};

pub async fn answer(session: &Session, request: Request) -> Result<Json> {
    let Session { node, access, .. } = session;
    match session.binding.as_ref().map(|binding| &binding.scope) {
        Some(Scope::Review(review)) => jobs::check_scope(*review, &request)?,
        Some(Scope::Run(run)) => crate::broker::runs::turns::check_scope(*run, &request)?,
        Some(Scope::Project(_)) | None => {}
    }
    match request {
        Request::SendMessage(send) => {
            json(attachments::post(session, Composed::Message(send)).await?)
        }
        Request::Acknowledge(acknowledge) => json(access.submit(acknowledge).await?),
        Request::Receive(receive) => {
            let at_most = receive.wait();
            let mut received = access.wait(receive, at_most, |received| received.timed_out).await?;
            freshen_frames(session, &mut received.messages).await?;
            json(received)
        }
        Request::Inbox(inbox) => {
            fresh(session, access.wait(inbox.clone(), inbox.wait(), is_empty).await?).await
        }
        Request::Watch(watch) => {
            fresh(session, access.wait(watch.clone(), watch.wait(), is_empty).await?).await
        }
        Request::WaitReply(wait) => {
            let at_most = wait.wait();
            let mut answer = access.wait(wait, at_most, |answer| answer.timed_out).await?;
            freshen_frames(session, answer.message.as_mut_slice()).await?;
            json(answer)
        }
        Request::History(history) => fresh(session, ask_aside(access, history).await?).await,
        Request::Workspaces(page) => json(directory(node, access, page)?),
        Request::Conversations(list) => json(access.ask(list)?),
        Request::ReadConversation(read) => json(ask_aside(access, read).await?),
        Request::AwaitChange(wait) => {
            Operator::admit(&access.caller)?;
            access.revision.subscribe().wait_for(|now| Some(*now) != wait.seen).await.ok();
            let revision = *access.revision.borrow();
            json(Revision { revision })
        }
        Request::TestAlert(_) => {
            Operator::admit(&access.caller)?;
            json(alerts::test(node).await?)
        }
        Request::Backup(backup) => {
            Operator::admit(&access.caller)?;
            json(super::backup::write(node, backup.file).await?)
        }
        Request::Prune(old) => json(prune(node, access, old).await?),
        Request::AllMessages(page) => json(ask_aside(access, page).await?),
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
        Request::Decide(decide) => json(introductions::decide(session, decide).await?),
        Request::Rename(rename) => json(connected(node, access.submit(rename).await?)),
        Request::Pause(pause) => json(access.submit(pause).await?),
        Request::Audit(audit) => json(ask_aside(access, audit).await?),
        Request::GeneratePairingCode(ask) => {
            json(introductions::ask(session, None, ask.again).await?)
        }
        Request::ConnectWithAgent(ask) => {
            json(introductions::ask(session, Some(ask.code.parse()?), ask.again).await?)
        }

        Request::Bind(bind) => json(bindings::bind(session, bind).await?),
        Request::Enrol(enrol) => json(access.submit(enrol).await?),
        Request::Hook(hook) => json(access.submit(hook).await?),
        Request::AwaitWake(wait) => json(waking::await_wake(session, wait).await?),
        Request::AwaitJob(wait) => json(waking::await_job(session, wait).await?),
        Request::StartJob(start) => json(access.submit(start).await?),
        Request::EndJob(end) => json(access.submit(end).await?),
        Request::AwaitReviewEnd(wait) => json(node.until(|| access.ask(wait.clone())).await?),
        Request::Budgets(budgets) => json(access.submit(budgets).await?),

        Request::DeclareStatus(status) => json(access.submit(status).await?),
        Request::RequestDecision(request) => {
            json(alerts::request_decision(session, request).await?)
        }
        Request::Claim(claim) => json(access.submit(claim).await?),
        Request::SetRoom(room) => json(access.submit(room).await?),
        Request::Checkpoint(checkpoint) => json(ask_aside(access, checkpoint).await?),

        Request::CreateTask(task) => json(attachments::post(session, Composed::Task(task)).await?),
        Request::SendInTask(send) => {
            json(attachments::post(session, Composed::InTask(send)).await?)
        }
        Request::UpdateTask(update) => json(access.submit(update).await?),
        Request::GetTask(get) => {
            let mut task = access.ask(get)?;
            session.lend_all(&mut task.messages, &mut task.attachments).await;
            json(task)
        }
        Request::ListTasks(list) => json(access.ask(list)?),

        Request::StartRun(start) => json(runs::start(session, start).await?),
        Request::ShowRun(show) => json(runs::show(session, show).await?),
        Request::ListRuns(list) => json(access.ask(list)?),
        Request::ExtendRun(extend) => json(access.submit(extend).await?),
        Request::StopRun(stop) => json(access.submit(stop).await?),
        Request::Broadcast(broadcast) => json(runs::broadcast(session, broadcast).await?),
        Request::ReadBroadcasts(read) => json(access.ask(read)?),
        Request::Heartbeat(heartbeat) => json(access.submit(heartbeat).await?),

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
    let Workload { unread, approvals, decisions, claims } = access.ask(Waiting)?;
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
        relays: if is_operator { node.peers.relays.views() } else { Vec::new() },
        unread,
        approvals,
        decisions,
        claims,
        rooms: here.rooms,
        transfers: if is_operator { node.transfers.all() } else { Vec::new() },
        problem: node.peers.problem(),
    })
}

pub fn connected(node: &Node, mut workspace: WorkspaceView) -> WorkspaceView {
    let Some(link) = node.peers.link(&workspace.key) else { return workspace };
    let path = link.connection();
    workspace.connected = path.is_some();
    if workspace.shared.is_some() {
        let health = link.health(node);
        let last_contact = health.last_contact.or(workspace.health.last_contact);
        workspace.health = Health { last_contact, ..health };
        workspace.path = path.map(|path| path.to_string());
    }
    workspace
}

async fn prune(node: &Node, access: &Access, Prune { older_than }: Prune) -> Result<Pruned> {
    let _alone = node.pruning.lock().await;
    let before = super::commit::now().checked_sub(older_than).unwrap_or_default();
    let (mut next, mut messages) = (Some(Batch::Mark { before, from: None, has_marked: false }), 0);
    while let Some(batch) = next {
        let deleted;
        (deleted, next) = access.submit(batch).await?;
        messages += deleted;
    }
    Ok(Pruned { messages })
}

fn directory(node: &Node, access: &Access, page: Workspaces) -> Result<Directory> {
    let mut directory = access.ask(page)?;
    for agent in &mut directory.here.agents {
        agent.connected = node.presence.is_connected(&agent.id);
    }
    directory.workspaces = directory.workspaces.into_iter().map(|w| connected(node, w)).collect();
    Ok(directory)
}

/// For reads that may go through much of the store, and must not hold up the node's thread.
async fn ask_aside<Q: Query<Reply: Send + 'static> + Send + 'static>(
    access: &Access,
    query: Q,
) -> Result<Q::Reply> {
    let access = access.clone();
    blocking(move || access.ask(query)).await
}

fn is_empty(listed: &Messages) -> bool {
    listed.messages.is_empty()
}

async fn fresh(session: &Session, mut listed: Messages) -> Result<Json> {
    freshen_frames(session, &mut listed.messages).await?;
    json(listed)
}

async fn freshen_frames(session: &Session, frames: &mut [Frame]) -> Result<()> {
    session.lend_all(frames, &mut []).await;
    reviews::freshen(&session.node, frames.iter_mut().filter_map(Frame::review_mut).collect()).await
}

fn json(reply: impl serde::Serialize) -> Result<Json> {
    serde_json::value::to_raw_value(&reply).map_err(|e| Error::io("encoding the reply", e))
}
