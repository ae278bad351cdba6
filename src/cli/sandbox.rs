//! `sandbox`.

use super::Cli;
use crate::model::{Code, Error, Result};

#[derive(clap::Args)]
pub struct Sandbox {}

impl Sandbox {
    pub async fn run(self, _: &Cli) -> Result<()> {
        Err(Error::new(Code::Unsupported, "this command is being built", "see `pairtask --help`"))
    }
}
