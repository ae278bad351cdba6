//! The user's repository, as a source of objects.

use std::{
    collections::BTreeSet,
    io::{Cursor, Read},
    path::Path,
    sync::Once,
};

use git2::{ErrorCode, ObjectType, Odb, OdbLookupFlags, Oid, Repository, RepositoryOpenFlags};

use super::{
    failure::Doing,
    fence::{self, Inside},
    object::{Header, Kind, Objects},
    pack,
    program::Git,
    tree::{Mode, Tree},
};
use crate::model::{
    Code, Error, Result,
    code::{Content, RepoId},
};

/// libgit2 holds an object in memory whole, so `git` streams the larger ones.
const MAX_UNSTREAMED_BYTES: u64 = 16 << 20;
/// Up to here, compressing objects again is quicker than starting `git` to copy them.
const SMALL_PACK_OBJECTS: usize = 200;
const SMALL_PACK_BYTES: u64 = 1 << 20;
/// How much of the repository's packs libgit2 maps at once, and in all.
const MAPPED_WINDOW_BYTES: usize = 1 << 20;
const MAX_MAPPED_BYTES: usize = 32 << 20;

/// `folder` is anywhere inside a worktree, a linked worktree or a bare repository.
pub fn repo_id(folder: &Path) -> Result<RepoId> {
    Repo::discover(folder)?.id()
}

pub struct Repo {
    pub git: Repository,
    /// Where uncommitted work was written, apart from the repository's own objects.
    scratch: Option<Box<Path>>,
}

impl Repo {
    pub fn discover(folder: &Path) -> Result<Self> {
        Self::open_with(folder, RepositoryOpenFlags::empty())
    }

    /// Never a repository further up, should this one be gone.
    pub fn open(git_dir: &Path) -> Result<Self> {
        Self::open_with(git_dir, RepositoryOpenFlags::NO_SEARCH)
    }

    pub fn id(&self) -> Result<RepoId> {
        let id = self.git.commondir().canonicalize().map(RepoId).doing("finding the repository")?;
        id.0.to_str()
            .ok_or("its path is not UTF-8; rename the folder")
            .doing("using the repository")?;
        // Grants go by the ID, so it is this very path that must be the agent's own.
        fence::check_real(&id.0).map(|()| id)
    }

    pub fn program(&self) -> Git {
        let git = Git::new(self.git.path());
        match &self.scratch {
            Some(scratch) => git.env("GIT_OBJECT_DIRECTORY", &**scratch),
            None => git,
        }
    }

    /// From now on `git` writes objects to `objects`, which must list the repository's own as
    /// its alternate, and they are read from both.
    pub fn divert_objects(&mut self, objects: &Path) -> Result<()> {
        let path = objects.to_str().ok_or("its path is not UTF-8").doing("using a folder")?;
        self.odb()?.add_disk_alternate(path).doing("reading uncommitted work")?;
        self.scratch = Some(objects.into());
        Ok(())
    }

    /// A pack of exactly these objects, without deltas.
    pub fn pack(&self, ids: &BTreeSet<Oid>, content: Content) -> Result<Box<dyn Read + Send>> {
        if let Some(wanted) = self.if_small(ids)? {
            let pack = pack::build(self, &wanted, self.git.object_format())?;
            return Ok(Box::new(Cursor::new(pack)));
        }
        // Objects that are stored whole are copied as they are. The level is for the others.
        let level = if content == Content::Change { "--compression=6" } else { "--compression=2" };
        let options = ["--stdout", "--quiet", "--no-reuse-delta", "--window=0", "--depth=0", level];
        Ok(Box::new(self.program().args(["pack-objects"]).args(options).ids(ids).start()?))
    }

    /// Has `git` fetch, in one batch, those of `ids` that a partial clone has left out.
    pub fn fetch_missing(&self, ids: impl IntoIterator<Item = Oid>) -> Result<()> {
        let mut missing = self.missing(ids)?;
        if missing.is_empty() {
            return Ok(());
        }
        let mut reason = "it has no remote that promises them".to_owned();
        for remote in self.promisors()? {
            // Not `program`: what is fetched belongs in the repository.
            let fetch = Git::new(self.git.path())
                .args(["-c", "fetch.negotiationAlgorithm=noop", "-c", "http.lowSpeedLimit=1"])
                .args(["-c", "http.lowSpeedTime=60", "fetch", "--quiet", "--stdin", "--no-tags"])
                .args(["--no-write-fetch-head", "--no-recurse-submodules", "--filter=blob:none"])
                .args(["--", &remote]);
            if let Err(failure) = fetch.ids(&missing).run(&format!("fetching from {remote}")) {
                reason = failure.message;
            }
            self.odb()?.refresh().doing("reading the repository")?;
            missing = self.missing(missing)?;
            if missing.is_empty() {
                return Ok(());
            }
        }
        Err(Error::new(
            Code::InvalidRevision,
            format!("the repository lacks {} objects that are needed, and {reason}", missing.len()),
            "fetch them with `git fetch --refetch --no-filter`, or look for damage with `git fsck`",
        ))
    }

    /// Fetches the trees under `roots` that a partial clone has left out, a level at a time.
    pub fn fetch_trees(&self, roots: &[Oid]) -> Result<()> {
        if self.promisors()?.is_empty() {
            return Ok(());
        }
        let mut seen: BTreeSet<_> = roots.iter().copied().collect();
        let mut level = roots.to_vec();
        while !level.is_empty() {
            self.fetch_missing(level.iter().copied())?;
            for id in std::mem::take(&mut level) {
                let tree = Tree::read(self, id)?;
                let folders =
                    tree.entries()?.into_iter().filter(|entry| entry.mode == Mode::Folder);
                level.extend(folders.map(|folder| folder.id).filter(|&id| seen.insert(id)));
            }
        }
        Ok(())
    }

    pub fn contains(&self, id: Oid) -> Result<bool> {
        Ok(self.odb()?.exists_ext(id, OdbLookupFlags::NO_REFRESH))
    }

    pub fn missing(&self, ids: impl IntoIterator<Item = Oid>) -> Result<BTreeSet<Oid>> {
        let odb = self.odb()?;
        // Otherwise libgit2 lists the packs again after each miss.
        odb.refresh().doing("reading the repository")?;
        Ok(ids.into_iter().filter(|&id| !odb.exists_ext(id, OdbLookupFlags::NO_REFRESH)).collect())
    }

    fn open_with(folder: &Path, flags: RepositoryOpenFlags) -> Result<Self> {
        configure_libgit2();
        let git = Repository::open_ext(folder, flags, [""; 0]).map_err(|cause| {
            if let Some(inside) = Inside::get() {
                return inside.no_repository();
            }
            Error::new(
                Code::InvalidArgument,
                format!("no git repository opens at {}: {}", folder.display(), cause.message()),
                "run it inside the repository, or give a folder of that as `repo` (`--repo`)",
            )
        })?;
        fence::check(git.path())?;
        fence::check(git.commondir())?;
        Ok(Self { git, scratch: None })
    }

    fn if_small(&self, ids: &BTreeSet<Oid>) -> Result<Option<Vec<(Oid, Header)>>> {
        if ids.len() > SMALL_PACK_OBJECTS {
            return Ok(None);
        }
        let mut wanted = Vec::new();
        for &id in ids {
            wanted.push((id, self.header(id)?.ok_or("an object is missing").doing("packing")?));
        }
        let bytes: u64 = wanted.iter().map(|(_, header)| header.size).sum();
        Ok((bytes <= SMALL_PACK_BYTES).then_some(wanted))
    }

    fn promisors(&self) -> Result<Vec<String>> {
        let config = self.git.config().doing("reading git's configuration")?;
        let remotes = self.git.remotes().doing("reading git's configuration")?;
        let names = remotes.iter_bytes().filter_map(|name| str::from_utf8(name).ok());
        let promises =
            |name: &&str| config.get_bool(&format!("remote.{name}.promisor")) == Ok(true);
        let named = config.get_string("extensions.partialclone").ok();
        Ok(names.filter(promises).map(String::from).chain(named).collect())
    }

    fn odb(&self) -> Result<Odb<'_>> {
        self.git.odb().doing("reading the repository")
    }
}

impl Objects for Repo {
    fn header(&self, id: Oid) -> Result<Option<Header>> {
        let (size, kind) = match self.odb()?.read_header(id) {
            Err(cause) if cause.code() == ErrorCode::NotFound => return Ok(None),
            header => header.doing("reading the repository")?,
        };
        let kind = match kind {
            ObjectType::Commit => Kind::Commit,
            ObjectType::Tree => Kind::Tree,
            ObjectType::Blob => Kind::Blob,
            _ => return Ok(None),
        };
        Ok(Some(Header { kind, size: size as u64 }))
    }

    fn stream(&self, id: Oid) -> Result<Box<dyn Read + '_>> {
        if let Some(Header { kind, size }) = self.header(id)?
            && size > MAX_UNSTREAMED_BYTES
        {
            return Ok(Box::new(
                self.program().args(["cat-file", kind.name(), &id.to_string()]).start()?,
            ));
        }
        let odb = self.odb()?;
        let object = odb.read(id).doing("reading the repository")?;
        Ok(Box::new(Cursor::new(object.data().to_vec())))
    }
}

#[expect(unsafe_code, reason = "libgit2 takes these settings only as globals")]
fn configure_libgit2() {
    static ONCE: Once = Once::new();
    // SAFETY: they are read only on behalf of a repository, and each opening waits for this.
    ONCE.call_once(|| unsafe {
        // Older versions of git mark a partial clone so. On failure libgit2 refuses it, saying why.
        let _ = git2::opts::set_extensions(&["partialclone"]);
        // By default whole packs are mapped, and count towards the node's memory.
        let _ = git2::opts::set_mwindow_size(MAPPED_WINDOW_BYTES);
        let _ = git2::opts::set_mwindow_mapped_limit(MAX_MAPPED_BYTES);
    });
}
