//! What only Codex needs in order to be woken: trusted hooks, and its `queue` command.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Checks;
use crate::{
    harness::{
        Wiring,
        setup::{Layout, OwnHook, Plan, own_hooks, real_path},
    },
    model::Result,
};

/// Printing its help takes Codex well under a second.
const HELP_PATIENCE: Duration = Duration::from_secs(15);

pub async fn check(
    checks: &mut Checks,
    layout: &Layout,
    wiring: &Wiring,
    plan: &mut Plan,
) -> Result<()> {
    check_queue(checks).await;
    let Some(file) = &layout.hooks else { return Ok(()) };
    let (hooks, states) =
        (plan.document(file)?, plan.document(&layout.servers)?.get("/hooks/state"));
    let (mut untrusted, mut changed) = (Vec::new(), Vec::new());
    for OwnHook { event, group, handler, .. } in own_hooks(&hooks, wiring) {
        let name = snake_case(&event);
        let is_its_key = |key: &str| {
            let source = key.strip_suffix(&format!(":{name}:{group}:{handler}"));
            source.is_some_and(|source| real_path(source.as_ref()) == real_path(file))
        };
        let state = states.as_object().into_iter().flatten().find(|(key, _)| is_its_key(key));
        let state = state.map_or(&Value::Null, |(_, state)| state);
        let fields = hooks.get(&format!("/hooks/{event}/{group}/hooks/{handler}"));
        if state["enabled"] == false || state["trusted_hash"].is_null() {
            untrusted.push(event);
        } else if state["trusted_hash"] != fingerprint(&name, &fields) {
            changed.push(event);
        }
    }
    let fix = "start codex and trust them when it asks, or under /hooks";
    if !untrusted.is_empty() {
        checks
            .fault(format!("its hooks are not trusted, or are off: {}", untrusted.join(", ")), fix);
    }
    // Codex does not document its hash, so a difference is not proof.
    if !changed.is_empty() {
        let why = format!("its hooks seem changed since they were trusted: {}", changed.join(", "));
        checks.warn(why, fix);
    }
    Ok(())
}

async fn check_queue(checks: &mut Checks) {
    let mut codex = tokio::process::Command::new("codex");
    let help = codex.args(["queue", "--help"]).stdin(Stdio::null()).kill_on_drop(true).output();
    match tokio::time::timeout(HELP_PATIENCE, help).await {
        // A version without it takes the word for a prompt, and prints its general help.
        Ok(Ok(help)) if String::from_utf8_lossy(&help.stdout).contains("--thread") => {}
        Ok(Ok(_)) => checks.fault("has no `codex queue`, so it cannot be woken", "update Codex"),
        _ => checks.warn("`codex queue`, which wakes it, could not be run", "put codex on PATH"),
    }
}

/// What Codex stores for a hook that its user has trusted.
fn fingerprint(event: &str, fields: &Value) -> String {
    let seconds = if matches!(event, "session_end" | "interrupt") { 1 } else { 600 };
    let mut handler = json!({ "async": false, "timeout": seconds });
    fields.as_object().into_iter().flatten().for_each(|(key, value)| handler[key] = value.clone());
    handler.sort_all_objects();
    let hook = json!({ "event_name": event, "hooks": [handler] });
    format!("sha256:{}", hex::encode(Sha256::digest(hook.to_string())))
}

fn snake_case(event: &str) -> String {
    let letters =
        event.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c]));
    letters.collect::<String>().trim_start_matches('_').to_lowercase()
}
