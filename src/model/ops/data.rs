//! The operator's data as a whole: backing it up, pruning it and taking it out.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::{MessageId, frame::MessageFrame};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backup {
    pub file: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BackedUp {
    pub file: PathBuf,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prune {
    pub older_than: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pruned {
    pub messages: usize,
}

/// Everyone's messages, each once and whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AllMessages {
    pub cursor: Option<MessageId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MessagePage {
    pub messages: Vec<MessageFrame>,
    pub next_cursor: Option<MessageId>,
}
