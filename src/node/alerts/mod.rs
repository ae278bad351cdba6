//! Telling an operator who is away. A decision is told at once, since its agent hears how that
//! went; everything else in bursts, so that a flood of mail is no flood of alerts.

mod routes;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
pub use routes::Routes;

use super::{Node, session::Session};
use crate::{
    broker::{alerts::Cause, decisions::Alerted, directory::OwnProfile},
    model::{
        Result,
        alert::{Alert, Event},
        frame::Origin,
        ops::{AlertOutcomes, DecisionView, Delivery, RequestDecision},
    },
};

pub struct Alerts {
    routes: Routes,
    /// What waits for the next burst, or none while no burst is running.
    due: Mutex<Option<Vec<Cause>>>,
    /// Two calls for one decision must not alert twice.
    deciding: tokio::sync::Mutex<()>,
}

const BETWEEN_BURSTS: Duration = Duration::from_secs(5);
/// Messages past this many in one burst are not counted.
const MAX_DUE: usize = 1_000;

impl Alerts {
    pub fn new(routes: Routes) -> Self {
        Self { routes, due: Mutex::default(), deciding: tokio::sync::Mutex::default() }
    }
}

pub fn raise(node: &Arc<Node>, cause: Cause) {
    if node.alerts.routes.is_empty() {
        return;
    }
    let mut due = node.alerts.due.lock();
    if due.is_none() {
        node.spawn("alerting the operator", keep_telling);
    }
    let due = due.get_or_insert_default();
    if due.len() < MAX_DUE || matches!(cause, Cause::Approval(_)) {
        due.push(cause);
    }
}

/// One that has not gone out is tried again with each call.
pub async fn request_decision(session: &Session, request: RequestDecision) -> Result<DecisionView> {
    let Session { node, access, .. } = session;
    if !node.alerts.routes.tells_of(Event::Decision) {
        return access.submit(request).await;
    }
    let _alone = node.alerts.deciding.lock().await;
    let mut view = access.submit(request.clone()).await?;
    if view.delivery != Delivery::Notified
        && view.answer_id.is_none()
        && let Some(alert) = node.access.ask(Cause::Message(view.message_id))?
    {
        let has_gone =
            node.alerts.routes.send(&alert).await.iter().any(|route| route.failure.is_none());
        view.delivery = if has_gone { Delivery::Notified } else { Delivery::Failed };
        access.submit(Alerted(request.key, view.delivery)).await?;
    }
    Ok(view)
}

pub async fn test(node: &Node) -> Result<AlertOutcomes> {
    let alert = Alert {
        event: Event::Test,
        workspace: node.access.ask(OwnProfile)?.name,
        id: String::new(),
        title: "A test".to_owned(),
        text: "Alerts reach you here.".to_owned(),
        origin: Origin::Operator,
        more: 0,
    };
    Ok(AlertOutcomes { routes: node.alerts.routes.send(&alert).await })
}

async fn keep_telling(node: Arc<Node>) -> Result<()> {
    let Alerts { routes, due, .. } = &node.alerts;
    loop {
        let causes = {
            let mut due = due.lock();
            let Some(causes) = due.take().filter(|causes| !causes.is_empty()) else {
                return Ok(());
            };
            *due = Some(Vec::new());
            causes
        };
        let access = node.access.clone();
        let describe =
            move || Ok(causes.into_iter().filter_map(|cause| access.ask(cause).ok()?).collect());
        let mut alerts: Vec<Alert> = super::blocking(describe).await.unwrap_or_default();
        alerts.retain(|alert| alert.event != Event::Decision && routes.tells_of(alert.event));
        let more = alerts.len().saturating_sub(1);
        if let Some(most_urgent) = alerts.into_iter().min_by_key(|alert| alert.event) {
            routes.send(&Alert { more, ..most_urgent }).await;
            tokio::time::sleep(BETWEEN_BURSTS).await;
        }
    }
}
