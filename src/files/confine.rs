//! Work on paths that someone else can change meanwhile. A check of a path can be overtaken, so the
//! kernel (Landlock) holds the work to what it may reach.

use std::path::PathBuf;

use crate::model::{Code, Error, Result};

/// All that a piece of work, and whatever it starts, can open.
#[derive(Clone, Default)]
pub struct Reach {
    /// Folders to read and write that someone else writes too. No link may lead to them.
    pub shared: Vec<PathBuf>,
    /// What to read and write besides. Here and below, what is missing is left out.
    pub write: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub run: Vec<PathBuf>,
}

impl Reach {
    /// Does `work` on a thread of its own, since a thread never regains what it has given up.
    pub fn confine<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        std::thread::scope(|scope| {
            let done = scope.spawn(|| self.restrict().and_then(|()| work())).join();
            done.map_err(|_| Error::io("confined work", "it crashed"))?
        })
    }

    #[cfg(target_os = "linux")]
    fn restrict(&self) -> Result<()> {
        use landlock::{
            ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, Ruleset,
            RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
        };
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

        /// Before this, a confined thread cannot move a file to another folder.
        const OLDEST: ABI = ABI::V2;
        /// Sockets and signals are closed too, as far as the kernel can.
        const NEWEST: ABI = ABI::V9;

        let open = |folder: &PathBuf| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
                .map_err(|e| Error::io(format_args!("opening {}", folder.display()), e))
        };
        let read = AccessFs::ReadFile | AccessFs::ReadDir;
        let write = AccessFs::from_all(ABI::V3) & !AccessFs::Execute;
        let restrict = |shared: Vec<_>| -> Result<_, RulesetError> {
            let shared = shared.into_iter().map(|folder| PathBeneath::new(folder, write));
            Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(AccessFs::from_all(OLDEST))?
                .set_compatibility(CompatLevel::BestEffort)
                .handle_access(AccessFs::from_all(NEWEST))?
                .handle_access(AccessNet::from_all(NEWEST))?
                .scope(Scope::from_all(NEWEST))?
                .create()?
                .add_rules(shared.map(Ok::<_, RulesetError>))?
                .add_rules(path_beneath_rules(&self.write, write))?
                .add_rules(path_beneath_rules(&self.read, read))?
                .add_rules(path_beneath_rules(&self.run, read | AccessFs::Execute))?
                .restrict_self()
        };
        restrict(self.shared.iter().map(open).collect::<Result<_>>()?).map(drop).map_err(missing)
    }

    #[cfg(not(target_os = "linux"))]
    fn restrict(&self) -> Result<()> {
        Err(missing("this is not Linux"))
    }
}

fn missing(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::Unsupported,
        format!("the node needs Landlock to touch a sandboxed agent's files: {cause}"),
        "run the node on Linux 5.19 or later, with `landlock` among its security modules",
    )
}
