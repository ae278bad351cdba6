//! The folder that a workspace lives in.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use crate::model::{Code, Error, Identity, Result};

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// The operator and the agents come in by different sockets, so that one can be given away alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    Operator,
    Agents,
}

/// A path to a socket that is short enough to bind or connect to, for as long as this lives.
pub struct SocketPath {
    pub path: PathBuf,
    _folder: Option<File>,
}

/// `sun_path` holds 104 bytes on macOS and 108 on Linux.
const MAX_SOCKET_PATH_BYTES: usize = 100;

impl Home {
    /// The home at `given`, or else `~/.pairtask`. Nothing is created yet.
    pub fn locate(given: Option<PathBuf>) -> Result<Self> {
        let user_home = || {
            std::env::home_dir().ok_or_else(|| {
                Error::new(Code::InvalidConfig, "HOME is not set", "set PAIRTASK_HOME or `--home`")
            })
        };
        let path = match given.filter(|path| !path.as_os_str().is_empty()) {
            None => user_home()?.join(".pairtask"),
            // No shell expands the `~` in an MCP client's configuration.
            Some(path) => match path.strip_prefix("~") {
                Ok(rest) => user_home()?.join(rest),
                Err(_) => path,
            },
        };
        std::path::absolute(&path).map(Self).map_err(|e| Error::io("finding the home", e))
    }

    /// Creates the home if need be, and makes sure that it is this user's alone.
    pub fn prepare(&self) -> Result<()> {
        let prepare = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            let metadata = fs::metadata(&self.0)?;
            if metadata.uid() != rustix::process::geteuid().as_raw() {
                return Err(io::Error::other("it belongs to another user"));
            }
            // A sticky folder such as /tmp is everyone's, and not ours to close.
            if metadata.mode() & 0o1000 != 0 {
                return Err(io::Error::other("it is a shared folder; name one inside it"));
            }
            fs::set_permissions(&self.0, fs::Permissions::from_mode(0o700))
        };
        prepare().map_err(|e| Error::io(format_args!("using {} as the home", self.0.display()), e))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("node.log")
    }

    pub(super) fn store(&self) -> PathBuf {
        self.0.join("store.redb")
    }

    pub(super) fn reviews(&self) -> PathBuf {
        self.0.join("reviews")
    }

    pub(super) fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    /// The node holds this lock while it runs, and the system frees it however the node ends.
    pub fn node_lock(&self) -> Result<File> {
        self.lock_file("node.lock")
    }

    /// Whoever starts the node holds this lock, so that the others wait for that one.
    pub fn start_lock(&self) -> Result<File> {
        self.lock_file("start.lock")
    }

    pub fn socket(&self, door: Door) -> io::Result<SocketPath> {
        let name = if door == Door::Operator { "operator.sock" } else { "agent.sock" };
        let path = self.0.join(name);
        if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES || !cfg!(target_os = "linux") {
            return Ok(SocketPath { path, _folder: None });
        }
        let folder = File::open(&self.0)?;
        let path = format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into();
        Ok(SocketPath { path, _folder: Some(folder) })
    }

    /// The workspace's key, made on first use.
    pub(super) fn identity(&self) -> Result<Identity> {
        let path = self.0.join("identity.key");
        if !path.exists() && !self.store().exists() {
            self.create_identity(&path).map_err(|e| Error::io("writing the key", e))?;
        }
        let seed =
            fs::read(&path).ok().and_then(|text| hex::FromHex::from_hex(text.trim_ascii()).ok());
        seed.map(Identity::from_seed).ok_or_else(|| {
            Error::new(
                Code::InvalidConfig,
                format!("the key {} is missing or damaged", path.display()),
                "restore it from a copy; a new home has a new key and must pair again",
            )
        })
    }

    fn create_identity(&self, path: &Path) -> io::Result<()> {
        let mut aside = tempfile::NamedTempFile::new_in(&self.0)?;
        writeln!(aside, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
        aside.as_file().sync_all()?;
        aside.persist(path)?;
        File::open(&self.0)?.sync_all()
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let file = File::options().create(true).append(true).open(self.0.join(name));
        file.map_err(|e| Error::io(format_args!("opening {name}"), e))
    }
}
