//! Waking Claude Code through a channel, for users whose account and organisation have them.

use rmcp::{
    Peer, RoleServer,
    model::{CustomNotification, ServerCapabilities, ServerNotification},
};
use serde_json::json;

use crate::{
    client::Client,
    harness::waiter,
    model::wake::{NUDGE, Wake},
};

pub fn declare(capabilities: &mut ServerCapabilities) {
    capabilities.experimental = Some([("claude/channel".to_owned(), Default::default())].into());
}

pub async fn serve(client: &Client, peer: Peer<RoleServer>) {
    while waiter::await_nudge(client, Wake::Channel).await == Ok(true) {
        let params = json!({ "content": NUDGE, "meta": {} });
        let nudge = CustomNotification::new("notifications/claude/channel", Some(params));
        peer.send_notification(ServerNotification::CustomNotification(nudge)).await.ok();
    }
}
