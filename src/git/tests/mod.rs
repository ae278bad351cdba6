use std::{path::Path, process::Command};

/// Keeps the machine's configuration away from a process that a test starts.
pub fn isolate(command: &mut Command, home: &Path) {
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", home).env("GIT_CONFIG_NOSYSTEM", "1");
}
