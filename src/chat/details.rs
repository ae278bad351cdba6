//! Fetching and wording all there is to see of one item.

use super::{
    board::Item,
    diff,
    rows::{Row, report},
};
use crate::{
    client::Client,
    model::{
        Result,
        code::View,
        frame::Frame,
        label,
        ops::{AgentView, ApprovalKind, ApprovalView, GetTask, History, ReadReview, ShowReview},
        review::Comment,
        run::{Phase, RunView},
    },
    render::{self, ago, fields, paint::Tone, quoted, reviews},
};

pub async fn of(client: &Client, item: &Item) -> Result<Vec<Row>> {
    Ok(match item {
        Item::Approval(held) => approval(client, held).await,
        Item::Decision(decision) => {
            let history =
                History { message_id: Some(decision.message_id.to_string()), ..History::default() };
            let Some(Frame::Msg(question)) = client.call(history).await?.messages.pop() else {
                return Ok(Vec::new());
            };
            report(&format!(
                "{} asks you, {}:\n{}\n`y` answers yes, `n` answers no, and `r` answers in your words.",
                decision.agent,
                ago(question.sent_at),
                quoted(&question.text)
            ))
        }
        Item::Review(_) => {
            let mut detail = client.call(ShowReview { id: item.key() }).await?;
            let mut none = Vec::new();
            let comments =
                detail.review.assessment.as_mut().map_or(&mut none, |found| &mut found.comments);
            let change = change(client, item.key(), comments).await;
            [report(&(reviews::full(&detail.review) + &reviews::files(&detail.files))), change]
                .concat()
        }
        Item::Task(_) => {
            let task = client.call(GetTask { task_id: item.key(), cursor: None }).await?;
            let rest = task
                .next_cursor
                .as_ref()
                .map(|_| format!("\n`pairtask task show {}` has the rest.", item.key()));
            report(&(render::tasks::detail(&task) + &rest.unwrap_or_default()))
        }
        Item::Run(run) => report(&rounds(client, run).await),
        Item::Agent(view) => report(&agent(view)),
        Item::Workspace(workspace) => report(&render::workspaces::full(workspace)),
    })
}

async fn approval(client: &Client, held: &ApprovalView) -> Vec<Row> {
    let mut rows =
        vec![Row::of(Tone::Strong, &format!("Approve to {}.", held.summary)), Row::default()];
    rows.extend(report(&render::approvals::particulars(held)));
    let has_code = matches!(held.kind, ApprovalKind::InboundReview | ApprovalKind::OutboundCode);
    if let Some(id) = held.review.as_ref().and_then(|review| review.id()).filter(|_| has_code) {
        rows.extend(change(client, id.to_string(), &mut Vec::new()).await);
    }
    if let Some(id) = held
        .review
        .as_ref()
        .and_then(|review| review.id())
        .filter(|_| held.kind == ApprovalKind::OutboundContext)
    {
        let tree = client
            .call(ReadReview {
                review_id: id.to_string(),
                view: Some(View::Tree),
                ..ReadReview::default()
            })
            .await;
        let tree = tree.map_or_else(|error| error.message, |reading| reading.page.text);
        rows.extend(report(&format!(
            "\nEvery file of the head would then be there, but for what is excluded:\n{}",
            quoted(&tree)
        )));
    }
    rows
}

async fn change(client: &Client, id: String, comments: &mut Vec<Comment>) -> Vec<Row> {
    let page =
        match client.call(ReadReview { review_id: id.clone(), ..ReadReview::default() }).await {
            Ok(reading) => reading.page,
            Err(error) => {
                return vec![Row::default(), Row::of(Tone::Faint, &format!("No diff: {error}."))];
            }
        };
    let mut rows = diff::rows(&page.text, comments);
    if page.next_cursor.is_some() {
        let cut = format!("The diff goes on. `pairtask review show {id} --diff` prints all of it.");
        rows.insert(0, Row::of(Tone::Wary, &cut));
    }
    rows
}

async fn rounds(client: &Client, run: &RunView) -> String {
    let (mut rounds, mut next) = (Vec::new(), run.review_id);
    while let Some(id) = next.take() {
        let Ok(round) = client.call(ShowReview { id: id.to_string() }).await else { break };
        // A peer names the rounds, and might name them in a ring.
        next = round.review.supersedes.filter(|_| rounds.len() < 100);
        rounds.push(round.review);
    }
    let mut text = render::runs::full(run);
    if run.phase == Phase::Escalated {
        text += &format!(
            "\n`y` gives it more rounds, and `n` stops it. Launched roles come back only with \
             `pairtask pair-program extend {}`.\n",
            run.run_id
        );
    }
    for (index, round) in rounds.iter().rev().enumerate() {
        let found = round.assessment.as_ref().map(reviews::assessment).unwrap_or_default();
        text += &format!(
            "\nRound {}: {}, {}\n{found}",
            index + 1,
            reviews::state(round),
            round.range()
        );
    }
    text
}

fn agent(agent: &AgentView) -> String {
    let said = agent.status.as_ref().map(|status| &status.declared);
    let rows = fields([
        ("about", agent.about.clone()),
        ("waking", Some(agent.wake.explained().to_owned())),
        (
            "status",
            agent
                .status
                .as_ref()
                .map(|it| format!("{}, {}", label(&it.declared.state), ago(it.at))),
        ),
        ("task", said.and_then(|said| said.task.clone())),
        ("step", said.and_then(|said| said.step.clone())),
        ("waiting on", said.and_then(|said| said.waiting_on.clone())),
        ("ref", said.and_then(|said| said.reference.clone())),
    ]);
    format!("{}: {}\n{rows}", agent.id, if agent.connected { "connected" } else { "away" })
}
