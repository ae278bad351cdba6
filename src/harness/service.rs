//! Having the system keep a node running: a systemd user unit, or a launchd agent.

use std::{
    os::unix::net::UnixStream,
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::setup::{config_home, require_text, user_home};
use crate::{
    client,
    model::{Code, Error, Result},
    node::{Door, ENVIRONMENT, Home},
};

pub struct Service {
    pub manager: Manager,
    /// Each home has its own.
    pub name: String,
    pub file: PathBuf,
    home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Systemd,
    Launchd,
}

/// A node answers within a fraction of this, unless it is repairing a large store.
const START_PATIENCE: Duration = Duration::from_secs(5);

impl Service {
    pub fn of(home: &Home) -> Result<Self> {
        require_text(home.path())?;
        let name = if Home::locate(None)?.path() == home.path() {
            "pairtask".to_owned()
        } else {
            let path: PathBuf = home.path().components().collect();
            format!("pairtask-{}", hex::encode(&Sha256::digest(&*path.to_string_lossy())[..4]))
        };
        let (manager, file) = if cfg!(target_os = "macos") {
            (Manager::Launchd, user_home()?.join(format!("Library/LaunchAgents/{name}.plist")))
        } else {
            (Manager::Systemd, config_home()?.join(format!("systemd/user/{name}.service")))
        };
        Ok(Self { manager, name, file, home: home.clone() })
    }

    /// The text of [`Self::file`]. The node gets the variables that one started on demand would.
    pub fn definition(&self, program: &str) -> Result<String> {
        let variables = ENVIRONMENT.map(|name| Some((name, std::env::var(name).ok()?)));
        let variables: Vec<_> = variables.into_iter().flatten().collect();
        let home = self.home.path().to_string_lossy();
        match self.manager {
            Manager::Systemd => unit(program, &home, &variables),
            Manager::Launchd => agent(&self.name, program, &home, &variables),
        }
    }

    /// Fails, saying why, where the user has no service manager, as in most containers.
    pub async fn reload(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => run(&systemctl(&["daemon-reload"])).await,
            Manager::Launchd => run(&launchctl(&["print", &domain()])).await,
        }
    }

    pub async fn is_active(&self) -> bool {
        match self.manager {
            Manager::Systemd => run(&systemctl(&["is-active", &self.name])).await.is_ok(),
            Manager::Launchd => self.job().await.is_some_and(|job| job.contains("state = running")),
        }
    }

    /// The commands that start it now and at each login.
    pub fn starting(&self) -> [Vec<String>; 2] {
        match self.manager {
            Manager::Systemd => ["enable", "restart"].map(|verb| systemctl(&[verb, &self.name])),
            Manager::Launchd => [
                launchctl(&["enable", &self.target()]),
                launchctl(&["bootstrap", &domain(), &self.file.to_string_lossy()]),
            ],
        }
    }

    /// Takes over from whichever node is running, unless that is this service as it now stands.
    /// Says whether the node answers yet.
    pub async fn start(&self, has_changed: bool) -> Result<bool> {
        let [enable, start] = self.starting();
        run(&enable).await?;
        if !has_changed && self.is_active().await && self.answers() {
            return Ok(true);
        }
        if self.manager == Manager::Launchd {
            self.stop().await?;
        }
        client::stop(&self.home).await?;
        // While this is held, no adapter starts a node of its own in the gap.
        self.home.prepare()?;
        let starting = self.home.start_lock()?;
        if starting.try_lock().is_ok() && self.answers() {
            // One was quicker. The unit stops it, and needs the lock for that.
            starting.unlock().ok();
        }
        run(&start).await?;
        let started = Instant::now();
        while !self.answers() && started.elapsed() < START_PATIENCE {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        if self.answers() || self.is_active().await {
            return Ok(self.answers());
        }
        let why = format!("the service {} is installed, but its node ended", self.name);
        Err(Error::new(Code::NodeUnavailable, why, "`pairtask doctor` says why"))
    }

    pub async fn stop(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => run(&systemctl(&["disable", "--now", &self.name])).await,
            Manager::Launchd if self.job().await.is_none() => Ok(()),
            Manager::Launchd => {
                run(&launchctl(&["bootout", &self.target()])).await?;
                // It returns before the job is gone, and until then `bootstrap` fails.
                let asked = Instant::now();
                while asked.elapsed().as_secs() <= EXIT_SECONDS && self.job().await.is_some() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                Ok(())
            }
        }
    }

    /// What launchd says of it while it is loaded, whether it runs or not.
    async fn job(&self) -> Option<String> {
        output(&launchctl(&["print", &self.target()])).await.ok()
    }

    fn answers(&self) -> bool {
        self.home.socket(Door::Operator).and_then(|door| UnixStream::connect(&door.path)).is_ok()
    }

    fn target(&self) -> String {
        format!("{}/{}", domain(), self.name)
    }
}

/// A node that stops may spend 20 seconds on its mailboxes.
const EXIT_SECONDS: u64 = 30;

fn unit(program: &str, home: &str, variables: &[(&str, String)]) -> Result<String> {
    if program.contains(['"', '\'', '\\']) {
        let why =
            format!("systemd runs no program with quotes or backslashes in its path: {program}");
        return Err(Error::new(Code::InvalidArgument, why, "move the binary to another folder"));
    }
    // A JSON string is a systemd one, once `%` is doubled. The `:` below turns off `$`.
    let quote = |text: &str| json!(text.replace('%', "%%")).to_string();
    let (program, home) = (quote(program), quote(home));
    let variables: String = variables
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))))
        .collect();
    Ok(format!(
        "[Unit]\nDescription=pairtask node\n\n[Service]\n{variables}\
         # A client may have started a node on demand.\n\
         ExecStartPre=-:{program} down --home {home}\n\
         ExecStart=:{program} node --home {home}\n\
         UnsetEnvironment=PAIRTASK_CLIENT PAIRTASK_AGENT PAIRTASK_SOCKET\n\
         Restart=on-failure\nRestartSec=3\n\n[Install]\nWantedBy=default.target\n"
    ))
}

fn agent(name: &str, program: &str, home: &str, variables: &[(&str, String)]) -> Result<String> {
    let agent = json!({
        "Label": name,
        // A client may have started a node on demand.
        "ProgramArguments":
            ["/bin/sh", "-c", r#""$0" down --home "$1"; exec "$0" node --home "$1""#, program, home],
        "ExitTimeOut": EXIT_SECONDS,
        // Otherwise its disk and processor time are throttled.
        "ProcessType": "Interactive",
        "EnvironmentVariables": variables.iter().cloned().collect::<Value>(),
        "RunAtLoad": true,
        // So that `pairtask down` is not undone.
        "KeepAlive": { "SuccessfulExit": false },
    });
    let mut text = Vec::new();
    plist::to_writer_xml(&mut text, &agent).map_err(|e| Error::io("writing the agent", e))?;
    Ok(String::from_utf8_lossy_owned(text) + "\n")
}

fn systemctl(arguments: &[&str]) -> Vec<String> {
    ["systemctl", "--user"].iter().chain(arguments).map(|word| word.to_string()).collect()
}

fn launchctl(arguments: &[&str]) -> Vec<String> {
    ["launchctl"].iter().chain(arguments).map(|word| word.to_string()).collect()
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

async fn run(words: &[String]) -> Result<()> {
    output(words).await.map(drop)
}

async fn output(words: &[String]) -> Result<String> {
    let Some((program, arguments)) = words.split_first() else { return Ok(String::new()) };
    let mut command = tokio::process::Command::new(program);
    let why = match command.args(arguments).stdin(Stdio::null()).output().await {
        Ok(output) if output.status.success() => {
            return Ok(String::from_utf8_lossy_owned(output.stdout));
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    let why = format!("`{}` failed: {why}", shell_words::join(words));
    Err(Error::new(Code::Io, why, "put that right, then run the command again"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_launchd_agent_reads_back_with_its_paths_as_they_were() {
        let home = "/Users/a & b/<home>";
        let text = super::agent("pairtask", "/bin/pairtask", home, &[("PATH", "/bin".into())]);
        let agent: serde_json::Value = plist::from_bytes(text.unwrap().as_bytes()).unwrap();
        assert_eq!(agent["ProgramArguments"][4], home);
        assert_eq!(agent["EnvironmentVariables"]["PATH"], "/bin");
        assert_eq!(agent["KeepAlive"]["SuccessfulExit"], false);
    }
}
