//! The MCP server through which a launched writer reads and edits its worktree, and nothing else.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema;
use crate::model::{Code, Error, Result, limits::AGENT_PAGE_BYTES};

struct Worktree(PathBuf);

/// Gemini drops a tool that is named as one of its own, such as `read_file` or `write_file`.
#[derive(Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
enum Call {
    ListFiles(Reading),
    SearchFiles(Search),
    ViewFile(Reading),
    SaveFile(Writing),
    EditFile(Edit),
    DeleteFile(Target),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reading {
    /// From the project's root, which is the default
    path: Option<PathBuf>,
    cursor: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// Plain text
    query: String,
    /// A file or folder to narrow to
    path: Option<PathBuf>,
    cursor: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Writing {
    path: PathBuf,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    path: PathBuf,
    /// Must occur exactly once
    old: String,
    new: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Target {
    path: PathBuf,
}

/// Beyond any file that is written by hand.
const MAX_FILE_BYTES: u64 = 8 << 20;
/// Enough of a line to tell whether it is the one.
const MATCH_BYTES: usize = 200;

/// Serves until the client closes standard input.
pub async fn serve(folder: &Path) -> Result<()> {
    let root = folder.canonicalize().map_err(|e| Error::io("finding the worktree", e))?;
    let service = Worktree(root).serve(rmcp::transport::io::stdio_pipes()).await;
    let ended = service.map_err(|e| Error::io("serving MCP", e))?.waiting().await;
    ended.map(drop).map_err(|e| Error::io("serving MCP", e))
}

impl ServerHandler for Worktree {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![
            Tool::new("list_files", "The project's files, or a folder's.", schema::of::<Reading>()),
            Tool::new("search_files", "The lines that hold a text.", schema::of::<Search>()),
            Tool::new("view_file", "A file's text; follow next_cursor.", schema::of::<Reading>()),
            Tool::new("save_file", "Create or replace a file.", schema::of::<Writing>()),
            Tool::new("edit_file", "Replace one piece of a file.", schema::of::<Edit>()),
            Tool::new("delete_file", "Remove a file.", schema::of::<Target>()),
        ]))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = json!({ "tool": call.name, "arguments": call.arguments.unwrap_or_default() });
        let outcome = serde_json::from_value(call).map_err(io::Error::other);
        Ok(CallToolResponse::from(match outcome.and_then(|call| self.answer(call)) {
            Ok(result) => CallToolResult::structured(result),
            Err(why) => {
                let hint = "paths start at the project's root; `list_files` shows them";
                let error = Error::new(Code::InvalidArgument, why.to_string(), hint);
                CallToolResult::structured_error(json!({ "error": error }))
            }
        }))
    }
}

impl Worktree {
    fn answer(&self, call: Call) -> io::Result<Value> {
        match call {
            Call::ListFiles(Reading { path, cursor }) => {
                let files = self.files(&path.unwrap_or_default())?.into_iter();
                Ok(page(files.map(|file| format!("{}\n", file.display())), cursor))
            }
            Call::SearchFiles(Search { query, path, cursor }) => {
                let matches = self.files(&path.unwrap_or_default())?.into_iter().flat_map(|file| {
                    let text = self.read(&file).unwrap_or_default();
                    let lines = text.lines().zip(1..).filter(|(line, _)| line.contains(&query));
                    let shown = lines.map(|(line, number)| {
                        let line = &line[..line.floor_char_boundary(MATCH_BYTES)];
                        format!("{}:{number}:{line}\n", file.display())
                    });
                    shown.collect::<Vec<_>>()
                });
                Ok(page(matches, cursor))
            }
            Call::ViewFile(Reading { path, cursor }) => {
                Ok(page(self.read(&path.unwrap_or_default())?.chars().map(String::from), cursor))
            }
            Call::SaveFile(Writing { path, content }) => self.write(&path, &content),
            Call::EditFile(Edit { path, mut old, mut new }) => {
                let text = self.read(&path)?;
                // Models write LF whatever the file has.
                if text.contains("\r\n") && (old.contains('\n') != text.contains(&old)) {
                    [old, new] =
                        [old, new].map(|it| it.replace("\r\n", "\n").replace('\n', "\r\n"));
                }
                match text.matches(&old).count() {
                    1 => self.write(&path, &text.replacen(&old, &new, 1)),
                    count => Err(io::Error::other(format!("`old` occurs {count} times, not once"))),
                }
            }
            Call::DeleteFile(Target { path }) => {
                // A link is removed, and not what it leads to.
                let folder = self.resolve(path.parent().unwrap_or(&path))?;
                fs::remove_file(self.confine(folder.join(path.file_name().unwrap_or_default()))?)?;
                Ok(json!({ "deleted": path }))
            }
        }
    }

    fn read(&self, path: &Path) -> io::Result<String> {
        let path = self.resolve(path)?;
        if path.metadata()?.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!(
                "the file is too large to read as text: the limit is {MAX_FILE_BYTES} bytes"
            )));
        }
        fs::read_to_string(path)
    }

    fn write(&self, path: &Path, content: &str) -> io::Result<Value> {
        let file = self.resolve(path)?;
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(file, content).map(|()| json!({ "written": path }))
    }

    /// The files at or under `path`, from the root and in order. No link is followed.
    fn files(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let (mut files, mut open) = (Vec::new(), vec![self.resolve(path)?]);
        while let Some(path) = open.pop() {
            if !path.symlink_metadata()?.is_dir() {
                files.extend(path.strip_prefix(&self.0).map(Path::to_owned));
                continue;
            }
            for entry in fs::read_dir(path)? {
                open.extend(self.confine(entry?.path()));
            }
        }
        files.sort();
        Ok(files)
    }

    /// Where `path` really leads. The writer can make no link, so the answer stays true.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let whole = self.0.join(path);
        let known =
            whole.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&whole);
        let mut real = known.canonicalize()?;
        real.extend(whole.strip_prefix(known).map_err(io::Error::other)?);
        self.confine(real)
    }

    /// Git's own files can name commands, so they count as outside.
    fn confine(&self, path: PathBuf) -> io::Result<PathBuf> {
        let is_plain =
            |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        if path.strip_prefix(&self.0).is_ok_and(|inside| inside.components().all(is_plain)) {
            return Ok(path);
        }
        Err(io::Error::other("that path leads out of the project's files"))
    }
}

/// As many of `pieces` as fit, from the one that `cursor` counts to.
fn page(pieces: impl Iterator<Item = String>, cursor: Option<usize>) -> Value {
    let mut text = String::new();
    for (index, piece) in pieces.enumerate().skip(cursor.unwrap_or(0)) {
        // A quarter is left for what JSON adds.
        if !text.is_empty() && text.len() + piece.len() > AGENT_PAGE_BYTES / 4 * 3 {
            return json!({ "text": text, "next_cursor": index });
        }
        text += &piece;
    }
    json!({ "text": text })
}
