//! Inviting or joining for an agent, once that is approved.

use std::{sync::Arc, time::Duration};

use super::{Node, pairing, session::Session};
use crate::{
    broker::{
        Caller,
        introductions::{AskToPair, Errand, ErrandDone, Standing},
        pairing::Terms,
    },
    model::{
        Result,
        invitation::Invitation,
        limits::INVITATION_LASTS,
        ops::{ConnectionState, ConnectionView, Decide, Decided, Grant, Requests},
    },
    store::records::Asker,
};

/// Longer than an attempt to join can take, and shorter than any client's patience.
const SETTLE_WAIT: Duration = Duration::from_secs(25);

pub async fn ask(
    session: &Session,
    invitation: Option<Invitation>,
    again: Option<bool>,
) -> Result<ConnectionView> {
    let asker = session.access.submit(AskToPair { invitation, again: again == Some(true) }).await?;
    settled(&session.node, &asker).await
}

/// Any decision of the operator's. One that lets an agent pair also says what came of that.
pub async fn decide(session: &Session, decide: Decide) -> Result<Decided> {
    let mut decided = session.access.submit(decide).await?;
    if let Some((agent, invites)) = decided.asker.take().filter(|_| decided.approved) {
        decided.connection = Some(settled(&session.node, &Asker { agent, invites }).await?);
    }
    Ok(decided)
}

/// The operator's word is what gives this the operator's rights.
pub async fn run_errand(node: Arc<Node>, asker: Asker) -> Result<()> {
    let Some(errand) = node.access.ask(Errand(&asker))? else { return Ok(()) };
    let operator = node.access.as_caller(Caller::Operator);
    let grant = Grant {
        agents: vec![asker.agent.clone()],
        requests: Some(Requests::Auto),
        ..Grant::default()
    };
    let terms = Terms { grant, asker: Some(asker.clone()) };
    let outcome = match errand {
        None => pairing::open_invitation(&node, &operator, INVITATION_LASTS, None, terms).await,
        Some(invitation) => {
            match pairing::confirm_code(&node, &operator, invitation, terms).await {
                Ok(_) => return Ok(()),
                Err(error) => Err(error),
            }
        }
    };
    node.access.submit(ErrandDone(asker, outcome)).await
}

async fn settled(node: &Node, asker: &Asker) -> Result<ConnectionView> {
    let standing = || node.access.ask(Standing(asker));
    let settled = node
        .until(|| Ok(Some(standing()?).filter(|view| view.state != ConnectionState::Connecting)));
    tokio::time::timeout(SETTLE_WAIT, settled).await.unwrap_or_else(|_| standing())
}
