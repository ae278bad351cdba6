//! Any agent that speaks the Agent Client Protocol. It is offered no files and no terminal, is
//! refused every tool but the review's, and is stopped if it runs another without asking.

use std::{collections::BTreeSet, io, process::Stdio, sync::Arc};

use agent_client_protocol::{
    self as acp, Agent, Lines, UntypedMessage,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo,
        schema::{
            InitializeRequest, McpServer, McpServerStdio, NewSessionRequest, PermissionOptionKind,
            PromptRequest, RequestPermissionOutcome, RequestPermissionRequest,
            RequestPermissionResponse, SelectedPermissionOutcome, SessionNotification,
            SessionUpdate, ToolCallStatus, ToolCallUpdate, ToolKind,
        },
    },
};
use futures::{SinkExt, TryStreamExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};

use super::{
    engine::{Brief, Engine},
    report::{Report, sum},
};
use crate::model::{
    Error, Result, excerpt,
    local::MAX_LINE_BYTES,
    ops::{Failure, TOOLS_OF_ONE_REVIEW},
};

/// The calls under way that are the review's. An update names its call by ID alone.
#[derive(Default)]
struct Allowed(BTreeSet<Arc<str>>);

/// Far more than any agent has under way, and it bounds what one can make us keep.
const MAX_CALLS: usize = 1_000;

pub async fn prompt(engine: &Engine, brief: &Brief<'_>) -> Result<Report> {
    let mut group = engine.start(engine.command(brief.scratch), Stdio::piped(), brief.scratch)?;
    let (Some(input), Some(output)) = (group.child().stdin.take(), group.child().stdout.take())
    else {
        return Err(Error::io("starting the agent", "it has no pipes"));
    };
    let transport = Lines::new(
        SinkExt::<String>::sink_map_err(
            FramedWrite::new(input, LinesCodec::new()),
            io::Error::other,
        ),
        FramedRead::new(output, LinesCodec::new_with_max_length(MAX_LINE_BYTES))
            .map_err(io::Error::other),
    );
    let allowed = Arc::new(Mutex::new(Allowed::default()));
    let (asked, (strays, mut strayed)) = (Arc::clone(&allowed), tokio::sync::mpsc::channel(1));
    let talk = acp::Client
        .v1()
        .on_receive_notification(
            async move |notice: SessionNotification, _| {
                if let Some(title) = allowed.lock().stray_in(notice.update) {
                    strays.try_send(title).ok();
                }
                Ok(())
            },
            acp::on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                responder.respond(asked.lock().answer(request))
            },
            acp::on_receive_request!(),
        )
        .connect_with(transport, async |agent: ConnectionTo<Agent>| converse(agent, brief).await);
    let stderr = group.child().stderr.take();
    let listen = async {
        brief.scratch.listen(stderr).await;
        std::future::pending().await
    };
    Ok(tokio::select! {
        biased;
        Some(title) = strayed.recv() => {
            Report::failed(Failure::Strayed, format!("it ran `{}`", excerpt(&title)))
        }
        never = listen => never,
        ended = talk => match ended {
            Ok(reply) => Report { tokens: tokens(&reply), ..Report::failed(Failure::NoVerdict, "") },
            Err(error) => Report::failed(Failure::Crashed, error),
        },
    })
}

async fn converse(agent: ConnectionTo<Agent>, brief: &Brief<'_>) -> acp::Result<Value> {
    agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
    let servers = brief.servers.iter().map(|server| {
        McpServerStdio::new(server.name, &server.program).args(server.arguments.clone())
    });
    let session = NewSessionRequest::new(brief.scratch.work())
        .mcp_servers(servers.map(McpServer::Stdio).collect());
    let session = agent.send_request(session).block_task().await?.session_id;
    let prompt = PromptRequest::new(session, vec![brief.prompt.clone().into()]);
    // Untyped, since the place of usage in the reply is not yet stable.
    agent.send_request(UntypedMessage::new("session/prompt", prompt)?).block_task().await
}

fn tokens(reply: &Value) -> Option<u64> {
    let of_gemini =
        || sum(&reply["_meta"]["quota"]["token_count"], &["/input_tokens", "/output_tokens"]);
    sum(reply, &["/usage/totalTokens"]).or_else(of_gemini).filter(|tokens| *tokens > 0)
}

impl Allowed {
    fn answer(&mut self, request: RequestPermissionRequest) -> RequestPermissionResponse {
        let wanted = if self.admits(&request.tool_call) {
            PermissionOptionKind::AllowOnce
        } else {
            PermissionOptionKind::RejectOnce
        };
        let option = request.options.into_iter().find(|option| option.kind == wanted);
        RequestPermissionResponse::new(option.map_or(RequestPermissionOutcome::Cancelled, |it| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(it.option_id))
        }))
    }

    /// The title of a call that is running, or has run, and is not the review's.
    fn stray_in(&mut self, update: SessionUpdate) -> Option<String> {
        let call = match update {
            SessionUpdate::ToolCall(call) => call.into(),
            SessionUpdate::ToolCallUpdate(call) => call,
            _ => return None,
        };
        let (is_allowed, status) = (self.admits(&call), call.fields.status);
        if matches!(status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
            self.0.remove(&call.tool_call_id.0);
        }
        let runs = matches!(status, Some(ToolCallStatus::InProgress | ToolCallStatus::Completed));
        (runs && !is_allowed).then(|| call.fields.title.unwrap_or_else(|| "a tool".to_owned()))
    }

    fn admits(&mut self, call: &ToolCallUpdate) -> bool {
        let (id, fields) = (&call.tool_call_id.0, &call.fields);
        let title = fields.name.as_ref().or(fields.title.as_ref());
        // Gemini lets the model choose a title, and gives the truth beside it.
        let is_ours = match call.meta.as_ref().and_then(|meta| meta.get("gemini-cli")?.get("mcp")) {
            Some(source) => source["server_name"] == "pairtask",
            None => self.0.contains(id) || title.is_some_and(|title| names_our_tool(title)),
        };
        let is_allowed = match fields.kind {
            Some(ToolKind::Think) => true,
            // A shell command's title is the model's to choose, but its kind is not.
            None | Some(ToolKind::Other | ToolKind::Read) => is_ours,
            Some(_) => false,
        };
        if is_allowed && self.0.len() < MAX_CALLS {
            self.0.insert(Arc::clone(id));
        } else if !is_allowed {
            self.0.remove(id);
        }
        is_allowed
    }
}

/// Agents write `mcp__pairtask__read_review`, `read_review(review_id: …)`, and the like.
fn names_our_tool(title: &str) -> bool {
    let title = title.split('(').next().unwrap_or_default().to_lowercase();
    let words = title.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !["", "mcp", "server", "tool", "pairtask"].contains(word));
    TOOLS_OF_ONE_REVIEW.contains(&words.collect::<Vec<_>>().join("_").as_str())
}
