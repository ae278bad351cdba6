//! A program in a terminal, on a tmux server of its own.

use std::process::Command;

use tempfile::TempDir;

use crate::support::{eventually, isolated};

/// Dropping it closes the terminal, as closing its window would.
pub struct Terminal(TempDir);

impl Terminal {
    /// Runs `command` with only the variables that are set on it.
    pub fn open(command: &Command) -> Self {
        let terminal = Self(tempfile::tempdir().unwrap());
        let mut tmux = terminal.tmux();
        tmux.args(["start-server", ";", "set", "-g", "remain-on-exit", "on", ";"]);
        tmux.args(["new-session", "-d", "-x", "160", "-y", "50", "-c"]);
        tmux.arg(command.get_current_dir().unwrap()).args(["env", "-i", "TERM=xterm-256color"]);
        for (name, value) in command.get_envs() {
            tmux.arg(format!("{}={}", name.display(), value.unwrap().display()));
        }
        assert!(
            tmux.arg(command.get_program()).args(command.get_args()).status().unwrap().success()
        );
        terminal
    }

    pub fn screen(&self) -> String {
        let output = self.tmux().args(["capture-pane", "-p", "-J"]).output().unwrap();
        String::from_utf8_lossy_owned(output.stdout)
    }

    /// Waits until `words` are on the screen.
    #[track_caller]
    pub fn shows(&self, words: &str) {
        eventually(words, || self.glance().contains(words).then_some(()));
    }

    #[track_caller]
    pub fn hides(&self, words: &str) {
        eventually(&format!("no {words}"), || (!self.glance().contains(words)).then_some(()));
    }

    /// Waits until nothing moves, as a client's spinner does for as long as its turn lasts.
    #[track_caller]
    pub fn settles(&self) {
        eventually("the screen settles", || {
            let before = self.screen();
            (0..5).all(|_| self.glance() == before).then_some(())
        });
    }

    /// The screen after a moment, so that a loop which watches it leaves the cores to the client.
    pub fn glance(&self) -> String {
        std::thread::sleep(std::time::Duration::from_millis(100));
        self.screen()
    }

    /// Presses a key, by tmux's name for it.
    pub fn press(&self, key: &str) {
        assert!(self.tmux().args(["send-keys", key]).status().unwrap().success());
    }

    /// Types `line` and presses Enter.
    #[track_caller]
    pub fn enter(&self, line: &str) {
        assert!(self.tmux().args(["send-keys", "-l", line]).status().unwrap().success());
        self.shows(line);
        // The clients take an Enter that follows other keys closely for part of a paste.
        std::thread::sleep(std::time::Duration::from_millis(200));
        self.press("Enter");
    }

    fn tmux(&self) -> Command {
        let mut tmux = isolated("tmux", self.0.path());
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path().join("tmux.sock"));
        tmux
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the screen\n{}", self.screen().trim_end());
        }
        self.tmux().arg("kill-server").output().ok();
    }
}
