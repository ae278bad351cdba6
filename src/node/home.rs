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

use rustix::process::{Uid, geteuid};
use tokio::net::UnixStream;

use crate::model::{Code, Error, Identity, Result};

#[derive(Clone, Debug)]
pub struct Home {
    folder: PathBuf,
    /// A bound socket, for a client from which the folder is hidden.
    tether: Option<PathBuf>,
}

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

/// `sun_path` holds 104 bytes on macOS and 108 on Linux, with its closing zero.
const MAX_SOCKET_PATH_BYTES: usize = 103;

/// Refuses a socket whose other end is not `user`'s, whichever end this is.
pub fn check_owner(stream: UnixStream, user: Uid) -> io::Result<UnixStream> {
    match stream.peer_cred()?.uid() {
        other if other != user.as_raw() => {
            Err(io::Error::other(format!("it runs as another user ({other})")))
        }
        _ => Ok(stream),
    }
}

impl SocketPath {
    pub(super) fn to(path: &Path) -> io::Result<Self> {
        let is_long = path.as_os_str().len() > MAX_SOCKET_PATH_BYTES;
        if is_long && !cfg!(target_os = "linux") {
            return Err(io::Error::other(format!(
                "a socket's path has at most {MAX_SOCKET_PATH_BYTES} bytes; shorten `--home` or TMPDIR"
            )));
        }
        let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| is_long) else {
            return Ok(Self { path: path.to_owned(), _folder: None });
        };
        let folder = File::open(folder)?;
        let path = Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name);
        Ok(Self { path, _folder: Some(folder) })
    }
}

impl Home {
    /// The home at `given`, or else `~/.pairtask`. Nothing is created yet.
    pub fn locate(given: Option<PathBuf>) -> Result<Self> {
        let user_home = || {
            std::env::home_dir().ok_or_else(|| {
                Error::new(Code::InvalidConfig, "HOME is not set", "set PAIRTASK_HOME or `--home`")
            })
        };
        let path = match given.filter(|path| !path.is_empty()) {
            None => user_home()?.join(".pairtask"),
            // No shell expands the `~` in an MCP client's configuration.
            Some(path) => match path.strip_prefix("~") {
                Ok(rest) => user_home()?.join(rest),
                Err(_) => path,
            },
        };
        let folder = std::path::absolute(&path).map_err(|e| Error::io("finding the home", e))?;
        Ok(Self { folder, tether: None })
    }

    /// The home of a client that reaches its node through this bound socket alone.
    pub fn behind(socket: PathBuf) -> Self {
        Self { folder: PathBuf::new(), tether: Some(socket) }
    }

    pub fn tether(&self) -> Option<&Path> {
        self.tether.as_deref()
    }

    /// Creates the home if need be, and makes sure that it is this user's alone.
    pub fn prepare(&self) -> Result<()> {
        let prepare = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let metadata = fs::metadata(&self.folder)?;
            if metadata.uid() != geteuid().as_raw() {
                return Err(io::Error::other("it belongs to another user"));
            }
            // A sticky folder such as /tmp is everyone's, and not ours to close.
            if metadata.mode() & 0o1000 != 0 {
                return Err(io::Error::other("it is a shared folder; name one inside it"));
            }
            fs::set_permissions(&self.folder, fs::Permissions::from_mode(0o700))
        };
        prepare()
            .map_err(|e| Error::io(format_args!("using {} as the home", self.folder.display()), e))
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    pub fn config(&self) -> PathBuf {
        self.folder.join("config.toml")
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("node.log")
    }

    pub(super) fn store(&self) -> PathBuf {
        self.folder.join("store.redb")
    }

    pub(super) fn reviews(&self) -> PathBuf {
        self.folder.join("reviews")
    }

    pub(super) fn files(&self) -> PathBuf {
        self.folder.join("files")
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
        SocketPath::to(self.tether().unwrap_or(&self.folder.join(name)))
    }

    /// The workspace's key, made on first use.
    pub fn identity(&self) -> Result<Identity> {
        let path = self.folder.join("identity.key");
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
        let mut aside = tempfile::NamedTempFile::new_in(&self.folder)?;
        writeln!(aside, "{}", hex::encode(rand::random::<[u8; 32]>()))?;
        aside.as_file().sync_all()?;
        aside.persist(path)?;
        File::open(&self.folder)?.sync_all()
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let file = File::options().create(true).append(true).open(self.folder.join(name));
        file.map_err(|e| Error::io(format_args!("opening {name}"), e))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_socket_of_another_user_is_turned_away() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        assert!(check_owner(ours, geteuid()).is_ok());
        assert!(check_owner(theirs, Uid::from_raw(geteuid().as_raw() + 1)).is_err());
    }
}
