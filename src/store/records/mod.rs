//! What is stored. Field names are part of the format: a new field needs a default, and any other
//! change a migration.

mod mail;
mod reviews;
mod team;
mod workspaces;

pub use mail::*;
pub use reviews::*;
use serde::{Deserialize, Serialize};
pub use team::*;
pub use workspaces::*;

use crate::model::{Id, Place, WorkspaceKey, invitation::Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timer {
    Invitation(Slot),
    Workspace(WorkspaceKey),
    Review(ReviewKey),
    Files(Place, u64),
    Run(Id),
}
