//! Questions that only the local operator can answer.

use super::{
    Agent, Cx, Rule,
    mail::{
        inbox,
        messages::{self, Histories},
    },
};
use crate::{
    model::{
        Code, Endpoint, Error, MessageId, Name, Place, Result, excerpt,
        limits::{MAX_NOTE_BYTES, MAX_TITLE_BYTES, check_size},
        ops::{DecisionView, Delivery, OpenDecision, RequestDecision},
        page::fitting,
    },
    store::{
        records::{Decision, Message, Topic},
        tables::{DECISIONS, MESSAGES, OPEN_DECISIONS, TEXTS},
    },
};

impl Rule for RequestDecision {
    type By = Agent;
    type Reply = DecisionView;

    /// The key alone says which decision is meant, since a model rarely words it twice alike.
    fn apply(self, cx: &mut Cx, Agent(agent): Agent) -> Result<DecisionView> {
        if self.key.is_empty() {
            return Err(Error::new(
                Code::InvalidArgument,
                "`key` is empty",
                "name the decision, as in merge-pr-12",
            ));
        }
        check_size("`key`", self.key.len(), MAX_TITLE_BYTES)?;
        let key = (agent.clone(), self.key);
        let decision = match cx.get(DECISIONS, &key)? {
            Some(decision) => decision,
            None => ask(cx, &key, &self.summary)?,
        };
        let answer_id = decision.answer.map(MessageId::Sent);
        let answer = answer_id.map(|id| cx.expect(TEXTS, &id)).transpose()?;
        let question = decision.question;
        Ok(DecisionView {
            message_id: MessageId::Sent(question),
            delivery: decision.delivery,
            answer: answer.map(|text| fitting(&text, cx.page_bytes - 500).to_owned()),
            answer_id,
            waiting_on: answer_id.is_none().then(|| {
                format!("your operator: `pairtask send {agent} ANSWER --reply-to {question}`")
            }),
        })
    }
}

/// Remembers how alerting the operator to the decision with this key went.
pub struct Alerted(pub String, pub Delivery);

impl Rule for Alerted {
    type By = Agent;
    type Reply = ();

    fn apply(self, cx: &mut Cx, Agent(agent): Agent) -> Result<()> {
        let key = (agent, self.0);
        let decision = Decision { delivery: self.1, ..cx.expect(DECISIONS, &key)? };
        cx.put(DECISIONS, &key, &decision)
    }
}

/// Takes `reply` as the answer, if it is the operator's to the agent that asked.
pub fn note_reply(cx: &mut Cx, parent: &Message, reply: &Message) -> Result<()> {
    let Some(Topic::Decision(key)) = &parent.topic else { return Ok(()) };
    let is_heard = reply.to == parent.from || reply.audience.is_some();
    if !reply.from.is(&Name::operator()) || !is_heard {
        return Ok(());
    }
    let (agent, question) = (parent.from.name.clone(), parent.id.id());
    cx.delete(OPEN_DECISIONS, &(agent.clone(), question));
    let key = (agent, key.clone());
    let answered = Decision { answer: Some(reply.id.id()), ..cx.expect(DECISIONS, &key)? };
    cx.put(DECISIONS, &key, &answered)
}

/// The unanswered decisions of an agent; for the operator, everyone's.
pub fn open(cx: &Cx, member: &Name) -> Result<Vec<OpenDecision>> {
    let ids = if member.is_operator() {
        cx.all(OPEN_DECISIONS, &())?
    } else {
        cx.all(OPEN_DECISIONS, member)?
    };
    let view = |id| {
        let question = cx.expect(MESSAGES, &MessageId::Sent(id))?;
        let summary = excerpt(&cx.expect(TEXTS, &question.id)?).to_owned();
        let key = if let Some(Topic::Decision(key)) = question.topic { key } else { String::new() };
        Ok(OpenDecision { message_id: question.id, agent: question.from.name, key, summary })
    };
    ids.into_iter().map(view).collect()
}

fn ask(cx: &mut Cx, key: &(Name, String), summary: &str) -> Result<Decision> {
    messages::check_text(cx, summary)?;
    check_size("`summary`", summary.len(), MAX_NOTE_BYTES)?;
    messages::spend_allowance(cx, &key.0)?;
    let (question, from) = (cx.mint()?, Endpoint::here(key.0.clone()));
    let mut message = Message {
        topic: Some(Topic::Decision(key.1.clone())),
        ..messages::draft(
            cx,
            MessageId::Sent(question),
            from,
            Endpoint::operator(Place::Here),
            summary,
        )
    };
    inbox::check_space(cx, &message)?;
    cx.put(TEXTS, &message.id, &summary.to_owned())?;
    messages::deliver(cx, &mut message, Histories::Both)?;
    cx.put(OPEN_DECISIONS, &(key.0.clone(), question), &question)?;
    let decision = Decision { question, answer: None, delivery: Delivery::NotConfigured };
    cx.put(DECISIONS, key, &decision).map(|()| decision)
}
