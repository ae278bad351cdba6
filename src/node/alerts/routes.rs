//! `[notify]` in the settings, and sending an alert by each of its routes. On none of them can
//! someone's text become markup, an option or a command.

use std::{io, process::Stdio, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncWriteExt, process::Command};
use ureq::http::Uri;

use crate::model::{
    alert::{Alert, Event},
    ops::AlertOutcome,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Routes {
    desktop: bool,
    /// A program and its arguments.
    command: Vec<String>,
    webhook: Option<Webhook>,
    slack: Option<Webhook>,
    /// By default, all.
    on: Option<Vec<Event>>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Webhook(Uri);

const PATIENCE: Duration = Duration::from_secs(10);

impl Routes {
    pub fn is_empty(&self) -> bool {
        !self.desktop && self.command.is_empty() && self.webhook.is_none() && self.slack.is_none()
    }

    pub fn tells_of(&self, event: Event) -> bool {
        !self.is_empty() && self.on.as_ref().is_none_or(|events| events.contains(&event))
    }

    pub async fn send(&self, alert: &Alert) -> Vec<AlertOutcome> {
        let whole = json!(alert).to_string();
        let more =
            if alert.more > 0 { format!(" (and {} more)", alert.more) } else { String::new() };
        let title = format!("pairtask {}: {}{more}", alert.workspace, alert.title);
        let mut sends: Vec<(&str, BoxFuture<io::Result<()>>)> = Vec::new();
        if self.desktop {
            sends.push(("desktop", run(desktop(&title, &alert.text), String::new()).boxed()));
        }
        if let [program, arguments @ ..] = &self.command[..] {
            let mut command = Command::new(program);
            command.args(arguments);
            sends.push(("command", run(command, format!("{whole}\n")).boxed()));
        }
        sends.extend(self.webhook.iter().map(|hook| ("webhook", hook.post(whole.clone()).boxed())));
        if let Some(hook) = &self.slack {
            let text = without_markup(&format!("{title}\n{}", alert.text));
            let body = json!({ "text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false });
            sends.push(("slack", hook.post(body.to_string()).boxed()));
        }
        futures::future::join_all(sends.into_iter().map(|(route, send)| outcome(route, send))).await
    }
}

impl Webhook {
    async fn post(&self, body: String) -> io::Result<()> {
        let request = ureq::post(&self.0).content_type("application/json");
        let request =
            request.config().timeout_global(Some(PATIENCE)).max_redirects(0).proxy(None).build();
        let status = tokio::task::spawn_blocking(move || request.send(body))
            .await?
            .map_err(io::Error::other)?
            .status();
        status
            .is_success()
            .then_some(())
            .ok_or_else(|| io::Error::other(format!("http status: {status}")))
    }
}

impl TryFrom<String> for Webhook {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = text
            .trim()
            .parse()
            .ok()
            .filter(|it: &Uri| matches!(it.scheme_str(), Some("http" | "https")));
        address.map(Self).ok_or("write the whole address, from https:// on")
    }
}

async fn outcome(route: &str, send: BoxFuture<'_, io::Result<()>>) -> AlertOutcome {
    let failure = match tokio::time::timeout(PATIENCE, send).await {
        Ok(outcome) => outcome.err().map(|error| error.to_string()),
        Err(_) => Some(format!("no answer within {} seconds", PATIENCE.as_secs())),
    };
    failure.iter().for_each(|failure| tracing::warn!(route, failure, "an alert did not go out"));
    AlertOutcome { route: route.to_owned(), failure }
}

fn desktop(title: &str, text: &str) -> Command {
    if cfg!(target_os = "macos") {
        let mut command = Command::new("osascript");
        let show = "display notification (item 2 of argv) with title (item 1 of argv)";
        command.args(["-e", "on run argv", "-e", show, "-e", "end run", title, text]);
        return command;
    }
    let mut command = Command::new("notify-send");
    // It reads backslash escapes in the body, and the desktop then reads markup there.
    command.args(["--app-name=pairtask", "--", title, &without_markup(text).replace('\\', "\\\\")]);
    // A client that started the node may have kept the bus's address from it.
    command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", rustix::process::getuid().as_raw()));
    command
}

async fn run(mut command: Command, input: String) -> io::Result<()> {
    let program = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let mut child =
        command.spawn().map_err(|error| io::Error::other(format!("{program}: {error}")))?;
    if let Some(mut stdin) = child.stdin.take() {
        // A program need not read it.
        stdin.write_all(input.as_bytes()).await.ok();
    }
    let status = child.wait().await?;
    status.success().ok_or_else(|| io::Error::other(format!("{program}: {status}")))
}

/// Slack and the desktop both give a meaning to just these three.
fn without_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
