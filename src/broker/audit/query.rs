//! Reading the audit record.

use super::{REQUEST, WITHDRAWN};
use crate::{
    broker::{Cx, Operator, Query, addresses},
    model::{
        Name, Result, ReviewId, WorkspaceKey,
        audit::{AuditKind, AuditRecord, Direction},
        ops::{Audit, AuditPage},
        page::{Space, parse_cursor},
    },
    store::{
        records::ReviewKey,
        tables::{AUDIT, AUDIT_KINDS, LOCAL_NAMES, REVIEW_PATHS, REVIEWS},
    },
};

/// Bounds the time of one call; the CLI follows the cursor.
const MAX_VISITED: usize = 5_000;

impl Query for Audit {
    type By = Operator;
    type Reply = AuditPage;

    fn answer(self, cx: &Cx, _: Operator) -> Result<AuditPage> {
        let keys = self.workspace.as_ref().map(|name| ever_called(cx, name)).transpose()?;
        let since = self.since.and_then(|since| u64::try_from(since.as_microsecond()).ok());
        let from = parse_cursor(self.cursor.as_deref())?.or(since).unwrap_or(0);
        let (mut space, mut records) = (Space::new(cx.page_bytes), Vec::new());
        let stored = match self.kind.filter(|kind| *kind != AuditKind::Message) {
            None => cx.list(AUDIT, &(), &from, MAX_VISITED + 1)?,
            Some(kind) => {
                let stamps = cx.list(AUDIT_KINDS, &kind, &from, MAX_VISITED + 1)?;
                stamps.iter().map(|stamp| cx.expect(AUDIT, stamp)).collect::<Result<_>>()?
            }
        };
        for (visited, (stamp, mut record)) in stored.into_iter().enumerate() {
            let is_candidate =
                keys.as_ref().is_none_or(|keys| record.key.is_some_and(|key| keys.contains(&key)))
                    && self.kind.is_none_or(|kind| record.kind == kind)
                    && self.direction.is_none_or(|direction| record.direction == Some(direction))
                    && self.agent.as_ref().is_none_or(|agent| record.agents.contains(agent));
            if is_candidate {
                complete(cx, &mut record)?;
            }
            let is_kept =
                is_candidate && self.query.as_ref().is_none_or(|query| mentions(&record, query));
            if visited == MAX_VISITED || (is_kept && !space.take(&record)) {
                return Ok(AuditPage { records, next_cursor: Some(stamp.to_string()) });
            }
            records.extend(is_kept.then_some(record));
        }
        Ok(AuditPage { records, next_cursor: None })
    }
}

/// Adds what is stored once, elsewhere: the workspace's name, and a request's paths.
fn complete(cx: &Cx, record: &mut AuditRecord) -> Result<()> {
    record.workspace = record.key.map(|key| addresses::local_name_of(cx, &key)).transpose()?;
    let is_request = record.kind == AuditKind::Review && record.summary.starts_with(REQUEST);
    // Whoever finds a request by its paths or commits must also find that it was taken back.
    let is_withdrawal = record.kind == AuditKind::Refusal && record.summary == WITHDRAWN;
    let Some(id) = record.id.filter(|_| is_request || is_withdrawal).map(ReviewId) else {
        return Ok(());
    };
    let key = if record.direction == Some(Direction::Out) {
        ReviewKey::requester(id)
    } else {
        ReviewKey::reviewer(id)
    };
    if let Some(manifest) = cx.get(REVIEWS, &key)?.map(|review| review.request.manifest) {
        (record.base, record.head) = (Some(manifest.pins.base), Some(manifest.pins.head));
        record.withheld = manifest.withheld.into_iter().map(|path| path.0).collect();
        record.withheld.sort();
    }
    let paths = cx.get(REVIEW_PATHS, &key)?.unwrap_or_default().into_iter().map(|path| path.0);
    record.files = paths.filter(|path| record.withheld.binary_search(path).is_err()).collect();
    Ok(())
}

fn mentions(record: &AuditRecord, query: &str) -> bool {
    let commits = record.base.iter().chain(&record.head).map(|commit| commit.as_str());
    let id = record.id.map(|id| id.to_string());
    let paths = record.files.iter().chain(&record.withheld).chain(&id).chain([&record.summary]);
    commits.chain(paths.map(String::as_str)).any(|text| text.contains(query))
}

/// The workspace of that name or key, and each that had the name when it was unpaired.
fn ever_called(cx: &Cx, name: &Name) -> Result<Vec<WorkspaceKey>> {
    let mut keys = Vec::from_iter(name.as_str().parse().ok().or(cx.get(LOCAL_NAMES, name)?));
    for retired in name.retired().and_numbered().take(cx.all(LOCAL_NAMES, &())?.len()) {
        keys.extend(cx.get(LOCAL_NAMES, &retired)?);
    }
    if keys.is_empty() { Ok(vec![addresses::workspace(cx, name)?.key]) } else { Ok(keys) }
}
