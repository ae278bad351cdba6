//! The ways to read a change, a page at a time.

mod diff;
mod file;
mod list;
mod page;
mod search;
mod since;

use self::page::Pager;
use super::{change::Change, path::TreePath};
use crate::model::{
    Code, Error, Result,
    code::{Manifest, Page, View},
};

pub struct ReadRequest<'a> {
    pub view: View,
    /// The file to show, or the file or folder to narrow the view to.
    pub path: Option<&'a str>,
    pub query: Option<&'a str>,
    pub cursor: Option<&'a str>,
    /// The round that this one supersedes.
    pub previous: Option<&'a Manifest>,
}

pub fn read(change: &Change, request: &ReadRequest, budget: usize) -> Result<Page> {
    let pager = Pager::new(&change.record.manifest.pins, request, budget)?;
    let within = TreePath::parse(request.path.unwrap_or_default());
    match request.view {
        View::Diff => diff::read(change, &within, pager),
        View::SincePrevious => since::read(change, request.previous, &within, pager),
        View::Files => list::changed_files(change, &within, pager),
        View::Log => list::log(change, pager),
        View::Tree => list::tree(change, &within, pager),
        View::File => file::read(change, required(request.path, "file", "path")?, pager),
        View::Search => {
            search::read(change, required(request.query, "search", "query")?, &within, pager)
        }
    }
}

fn required<'a>(value: Option<&'a str>, view: &str, name: &str) -> Result<&'a str> {
    let missing = || invalid(format!("the `{view}` view needs `{name}`"), &format!("add `{name}`"));
    value.filter(|value| !value.is_empty()).ok_or_else(missing)
}

fn invalid(message: String, hint: &str) -> Error {
    Error::new(Code::InvalidArgument, message, hint)
}
