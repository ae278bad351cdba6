//! The folder of a bound socket that the operator gives to a container.

use std::{
    fs,
    os::unix::{
        fs::{DirBuilderExt, FileTypeExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
};

use super::real_path;
use crate::{
    model::{Code, Error, Result},
    node::{Door, Home, RECEIVED},
};

pub struct SocketFolder(PathBuf);

impl SocketFolder {
    /// Takes a folder that is new, empty, or left by a holder that was killed. The container sees
    /// all that is in it, and [`Self::clear`] deletes there.
    pub fn prepare(folder: &Path) -> Result<Self> {
        let failed = |cause| Error::io(format_args!("using {}", folder.display()), cause);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed)?;
        let folder = Self(real_path(folder)?);
        let socket = folder.socket();
        let was_ours = socket.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
        let is_ours = |entry: &fs::DirEntry| {
            was_ours && (entry.path() == socket || entry.file_name() == RECEIVED)
        };
        let way_in = Home::behind(socket.clone()).socket(Door::Agents);
        let why = if way_in.and_then(|way| UnixStream::connect(&way.path)).is_ok() {
            "holds a socket that is in use"
        } else if !fs::read_dir(&folder.0).map_err(failed)?.flatten().all(|entry| is_ours(&entry)) {
            "is not empty"
        } else {
            return Ok(folder);
        };
        let why = format!("{} {why}", folder.0.display());
        Err(Error::new(Code::InvalidArgument, why, "give the socket a folder of its own"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folder itself stays, since a container may still have it mounted.
    pub fn clear(self) {
        fs::remove_dir_all(self.0.join(RECEIVED)).ok();
        fs::remove_file(self.socket()).ok();
    }

    fn socket(&self) -> PathBuf {
        self.0.join(crate::harness::Tether::SOCKET)
    }
}
