//! Turning the folders that the operator names into repositories.

use std::path::PathBuf;

use crate::{
    broker::{Operator, Role},
    git,
    model::{Result, code::RepoId, ops::Grant},
    node::{Access, blocking},
};

pub async fn resolve_grant(access: &Access, grant: Grant) -> Result<Grant<RepoId>> {
    Operator::admit(&access.caller)?;
    let Grant { agents, requests, repos, context, exclude } = grant;
    blocking(move || {
        git::check_globs(&exclude)?;
        let repos = repos.iter().map(|folder| git::repo_id(folder)).collect::<Result<_>>()?;
        Ok(Grant { agents, requests, repos, context, exclude })
    })
    .await
}

/// A repository that has since been deleted is named by the folder that it was in.
pub async fn resolve_granted(access: &Access, folders: Vec<PathBuf>) -> Result<Vec<RepoId>> {
    Operator::admit(&access.caller)?;
    let resolve = |folder: PathBuf| git::repo_id(&folder).unwrap_or(RepoId(folder));
    blocking(move || Ok(folders.into_iter().map(resolve).collect())).await
}
