//! A command that keeps running, and the JSON lines that it prints.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::mpsc,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{PATIENCE, eventually};

pub struct Background {
    pub process: Child,
    lines: mpsc::Receiver<String>,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (process.stdout.take().unwrap(), mpsc::channel());
        let mut printed = BufReader::new(output).lines().map_while(Result::ok);
        std::thread::spawn(move || printed.try_for_each(|line| sender.send(line)));
        Self { process, lines }
    }

    #[track_caller]
    pub fn line(&self) -> Value {
        serde_json::from_str(&self.text().unwrap()).unwrap()
    }

    /// The next line as it is, unless the output has ended or none comes.
    pub fn text(&self) -> Option<String> {
        self.lines.recv_timeout(PATIENCE).ok()
    }

    /// The next line whose `event` is this one.
    #[track_caller]
    pub fn event(&self, event: &str) -> Value {
        loop {
            let line = self.line();
            if line["event"] == event {
                return line;
            }
        }
    }

    /// Sends `signal`, and gives the exit code.
    pub fn end(&mut self, signal: Signal) -> Option<i32> {
        if self.process.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.process), signal).unwrap();
        }
        eventually("the command ends", || self.process.try_wait().unwrap()).code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.end(Signal::TERM);
    }
}
