//! Running a program under bubblewrap, where only what has been listed exists.

mod folder;
mod seal;

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    io::Read,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::mpsc,
};

pub use folder::SocketFolder;
use tokio::process::{Child, Command};

use crate::{
    git,
    model::{Code, Error, Name, Result},
    node::{Home, keep_apart},
};

/// These paths inside never change, since Codex asks to trust a hook again when its command does.
const HOME: &str = "/sandbox/home";
const PROGRAMS: &str = "/sandbox/bin";
const NODE: &str = "/sandbox/node";

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];
/// What programs need to start, find hosts and check certificates, and the clients' own policies.
const ETC: &str = "alternatives ld.so.cache localtime os-release passwd group terminfo \
    hosts resolv.conf nsswitch.conf gai.conf services protocols \
    ca-certificates crypto-policies ssl/certs ssl/cert.pem ssl/openssl.cnf pki/ca-trust pki/tls/certs \
    claude-code codex gemini-cli";
const VARIABLES: &str = "TERM COLORTERM TERM_PROGRAM NO_COLOR LANG LANGUAGE LC_ALL LC_CTYPE TZ \
    USER LOGNAME HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy";

pub struct Sandbox {
    bubblewrap: PathBuf,
    node_home: PathBuf,
    /// By the path inside, so that a folder is mounted before what lies in it.
    mounts: BTreeMap<PathBuf, Mount>,
    variables: BTreeMap<OsString, OsString>,
}

/// A program in its sandbox, which ends when this is dropped.
pub struct Confined {
    pub child: Child,
    _parent: mpsc::Sender<()>,
}

enum Mount {
    Read(PathBuf),
    Write(PathBuf),
    Link(PathBuf),
}

impl Sandbox {
    /// One with the system's folders and nothing of the user's. `home` must exist.
    pub fn new(home: &Home) -> Result<Self> {
        let bubblewrap = which::which("bwrap").ok().filter(|_| cfg!(target_os = "linux"));
        let bubblewrap = bubblewrap.ok_or_else(|| {
            let why = "a sandbox needs Linux, and `bwrap` on PATH";
            Error::new(Code::Unsupported, why, "install the package bubblewrap")
        })?;
        let (node_home, mounts) = (real_path(home.path())?, BTreeMap::new());
        let mut sandbox = Self { bubblewrap, node_home, mounts, variables: BTreeMap::new() };
        let etc = ETC.split(' ').map(|name| Path::new("/etc").join(name));
        for path in SYSTEM.iter().map(PathBuf::from).chain(etc).filter(|path| path.exists()) {
            match real_path(&path)? {
                real if real != path && real.starts_with("/usr") => {
                    sandbox.mounts.insert(path, Mount::Link(real));
                }
                real => sandbox.mount(path, real, Mount::Read)?,
            }
        }
        VARIABLES.split(' ').for_each(|name| sandbox.pass(name));
        let mut path = OsString::from(format!("{PROGRAMS}:/usr/local/bin:/usr/bin:/bin"));
        path.extend(std::env::var_os("PATH").into_iter().flat_map(|own| [":".into(), own]));
        sandbox.set("PATH", path);
        sandbox.set("HOME", HOME);
        Ok(sandbox)
    }

    /// Shows `path` read-only, where it really is.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        let real = real_path(path)?;
        self.mount(real.clone(), real, Mount::Read)
    }

    /// Lets a folder of pairtask's own be changed, where it really is.
    pub fn write(&mut self, folder: &Path) -> Result<()> {
        let real = real_path(folder)?;
        self.mount(real.clone(), real, Mount::Write)
    }

    /// Lets the project be changed, all but what the user's own git would run unasked.
    pub fn project(&mut self, project: &Path) -> Result<()> {
        let fence = git::fence_around(real_path(project)?);
        let user_home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        if user_home.is_some_and(|home| home.starts_with(&fence.project)) {
            let why = format!("{} holds all of your home folder", fence.project.display());
            return Err(Error::new(Code::Forbidden, why, "start from a project's own folder"));
        }
        fence.folders().try_for_each(|own| self.mount(own.into(), own.into(), Mount::Write))?;
        let link = fence.project.join(".git");
        if link.is_dir() {
            // A mount point cannot be moved aside and replaced.
            self.pin(&link, Mount::Write)?;
        } else {
            self.pin(&link, Mount::Read)?;
        }
        let repository = fence.repository.unwrap_or(link);
        if repository.is_dir() {
            fs::create_dir(repository.join("hooks")).ok();
            for name in ["config", "config.worktree", "hooks"] {
                self.pin(&repository.join(name), Mount::Read)?;
            }
        }
        Ok(())
    }

    /// Gives `agent` a home folder that it keeps. Whatever it wrote into the user's own settings
    /// would later run outside.
    pub fn keep_home(&mut self, agent: &Name) -> Result<PathBuf> {
        let name = format!("{}.home", agent.as_str().to_lowercase());
        let folder = self.node_home.join("sandboxes").join(name);
        let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.map_err(|e| Error::io("making the sandbox's home", e))?;
        self.mounts.insert(HOME.into(), Mount::Write(folder.clone()));
        Ok(folder)
    }

    /// Shows a bound socket's folder, and gives the socket's path inside.
    pub fn socket(&mut self, socket: &Path) -> Result<PathBuf> {
        let folder = real_path(socket.parent().unwrap_or(socket))?;
        // The node names the files that it puts there by their paths outside.
        self.read(&folder)?;
        self.mount(NODE.into(), folder, Mount::Read)?;
        Ok(Path::new(NODE).join(socket.file_name().unwrap_or_default()))
    }

    /// Puts `program` on PATH as `name`, with its npm packages and its interpreter. Gives its path.
    pub fn install(&mut self, name: &str, program: &Path) -> Result<PathBuf> {
        let (real, inside) = (real_path(program)?, Path::new(PROGRAMS).join(name));
        let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        self.read(packages.unwrap_or(&real))?;
        if let Some(node) = which::which("node").ok().filter(|_| is_for_node(&real)) {
            self.install("node", &node)?;
        }
        self.mounts.insert(inside.clone(), Mount::Link(real));
        Ok(inside)
    }

    /// Lets one of this process's variables in, if it is set.
    pub fn pass(&mut self, name: &str) {
        self.variables.extend(std::env::var_os(name).map(|value| (name.into(), value)));
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().into());
    }

    /// Starts `program` in `folder`, once `prepare` has given it arguments, variables and streams.
    pub fn spawn(
        &self,
        program: &Path,
        folder: &Path,
        prepare: impl FnOnce(&mut Command),
    ) -> Result<Confined> {
        let mut command = self.command(folder);
        prepare(command.arg(program));
        let (runtime, (parent, dropped)) = (tokio::runtime::Handle::current(), mpsc::channel());
        let (report, started) = mpsc::channel();
        // Only this thread is sealed. It stays, because the sandbox dies with it.
        std::thread::spawn(move || {
            let _runtime = runtime.enter();
            let spawn = |()| command.spawn().map_err(|e| Error::io("starting bubblewrap", e));
            report.send(seal::seal_thread().and_then(spawn)).ok();
            dropped.recv().ok();
        });
        let child = started.recv().map_err(|e| Error::io("starting bubblewrap", e))??;
        Ok(Confined { child, _parent: parent })
    }

    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.bubblewrap);
        command.env_clear().envs(&self.variables);
        command.args(["--unshare-all", "--share-net", "--die-with-parent", "--cap-drop", "ALL"]);
        command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", HOME]);
        for (inside, mount) in &self.mounts {
            let (flag, outside) = match mount {
                Mount::Read(outside) => ("--ro-bind", outside),
                Mount::Write(outside) => ("--bind", outside),
                Mount::Link(target) => ("--symlink", target),
            };
            command.arg(flag).arg(outside).arg(inside);
        }
        command.arg("--chdir").arg(folder).arg("--");
        command
    }

    /// A read-only mount does not stop a connection, so the operator's socket must be in none.
    fn mount(&mut self, inside: PathBuf, real: PathBuf, how: fn(PathBuf) -> Mount) -> Result<()> {
        let hint = "a sandbox must not see the home; name a folder that is apart from it";
        keep_apart(&real, &self.node_home, "the node's home", hint)?;
        self.mounts.insert(inside, how(real));
        Ok(())
    }

    /// Mounts a part of the repository on itself. An earlier sandbox may have made it a link.
    fn pin(&mut self, path: &Path, how: fn(PathBuf) -> Mount) -> Result<()> {
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => {
                let why = format!("{} is a link, which a sandbox could replace", path.display());
                Err(Error::new(
                    Code::Forbidden,
                    why,
                    "look at where it leads, and put a copy there",
                ))
            }
            Ok(_) => self.mount(path.into(), path.into(), how),
            Err(_) => Ok(()),
        }
    }
}

pub fn real_path(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| {
        let why = format!("{} cannot be used: {cause}", path.display());
        Error::new(Code::InvalidArgument, why, "name a file or folder that exists")
    })
}

fn is_for_node(program: &Path) -> bool {
    let mut start = Vec::new();
    fs::File::open(program).and_then(|file| file.take(256).read_to_end(&mut start)).ok();
    let start = String::from_utf8_lossy(&start);
    let line = start.lines().next().filter(|line| line.starts_with("#!"));
    line.is_some_and(|line| line.split_whitespace().any(|word| word == "node"))
}
