//! A pack that is not exactly what its pins call for is refused, and leaves nothing behind.

use super::*;
use crate::model::code::{FilePath, Pins};

/// A sender that writes its own objects and packs.
pub struct Forger {
    pub project: Project,
    pub manifest: Manifest,
    pub objects: Vec<String>,
}

impl Forger {
    /// From an empty tree to the one that `build` returns.
    pub fn new(build: impl FnOnce(&mut Self) -> String) -> Self {
        let project = Project::with(&[]);
        let objects = ["HEAD", "HEAD^{tree}"].map(|name| project.git(&format!("rev-parse {name}")));
        let [base, tree] =
            objects.clone().map(|id| crate::model::code::ObjectId::try_from(id).unwrap());
        let pins = Pins { head: base.clone(), base, head_tree: tree.clone(), base_tree: tree };
        let manifest = Manifest { pins, withheld: Vec::new() };
        let mut forger = Self { project, manifest, objects: objects.into() };
        let tree = build(&mut forger);
        forger.set_head(&tree, &format!("parent {}\n", forger.manifest.pins.base));
        forger
    }

    pub fn object(&mut self, kind: &str, content: &[u8]) -> String {
        let id = self
            .project
            .git_with(&format!("hash-object -w --literally -t {kind} --stdin"), content);
        self.objects.push(id.clone());
        id
    }

    pub fn tree(&mut self, entries: &[(&str, &str, &str)]) -> String {
        let entry = |(mode, name, id): &(&str, &str, &str)| {
            [format!("{mode} {name}\0").into_bytes(), hex::decode(id).unwrap()].concat()
        };
        self.object("tree", &entries.iter().flat_map(entry).collect::<Vec<_>>())
    }

    fn set_head(&mut self, tree: &str, parents: &str) {
        let by = "Eve <eve@example.com> 1 +0000";
        let text = format!("tree {tree}\n{parents}author {by}\ncommitter {by}\n\nforged\n");
        self.manifest.pins.head = self.object("commit", text.as_bytes()).try_into().unwrap();
        self.manifest.pins.head_tree = tree.to_owned().try_into().unwrap();
    }

    fn pack(&self, options: &str) -> Vec<u8> {
        let ids = self.objects.join("\n") + "\n";
        self.project.run(&["pack-objects", "--stdout", options], ids.as_bytes())
    }

    fn admit(&self, pack: &[u8], into: &Path, max_bytes: u64) -> Result<(usize, u64)> {
        let file = self.project.fresh_path();
        fs::write(&file, pack).unwrap();
        admit(&file, &self.manifest, None, into, max_bytes)
    }

    pub fn admitted(&self) -> (Change, PathBuf) {
        let into = self.project.fresh_path();
        self.admit(&self.pack("--window=0"), &into, ROOMY).unwrap();
        (Change::open(&into, &self.manifest, None).unwrap(), into)
    }

    #[track_caller]
    fn assert_refused(&self, words: &str) {
        let error = self.project.failure(|into| self.admit(&self.pack("--window=0"), into, ROOMY));
        assert_says(&error, Code::InvalidPack, words);
    }
}

fn one_file(name: &str, content: &[u8]) -> Forger {
    Forger::new(|forger| {
        let blob = forger.object("blob", content);
        forger.tree(&[("100644", name, &blob)])
    })
}

#[test]
fn a_pack_that_lacks_or_adds_an_object_is_refused() {
    let mut forger = one_file("a", b"a\n");
    assert_eq!(forger.admitted().0.files(9).unwrap().1, 1);
    for position in 0..forger.objects.len() {
        let id = forger.objects.remove(position);
        forger.assert_refused("is missing");
        forger.objects.insert(position, id);
    }
    forger.object("blob", b"stowaway");
    forger.assert_refused("no part of it");
}

#[test]
fn pins_that_do_not_describe_the_pack_are_refused() {
    let mut forger = one_file("a", b"a\n");
    let honest = forger.manifest.clone();
    forger.manifest.pins.base_tree = honest.pins.head_tree.clone();
    forger.assert_refused("pinned tree");
    forger.manifest.pins.base_tree = "0".repeat(64).try_into().unwrap();
    forger.assert_refused("mix");
    for path in ["other", "./a", ""] {
        forger.manifest = Manifest { withheld: vec![FilePath(path.into())], ..honest.clone() };
        forger.assert_refused("withholds");
    }
    forger.manifest.withheld = vec![FilePath("a".into())];
    forger.assert_refused("no part of it");
    forger.manifest = honest.clone();
    forger.set_head(honest.pins.head_tree.as_str(), "");
    forger.assert_refused("do not lead");
}

#[test]
fn a_change_of_nothing_but_an_empty_folder_is_refused() {
    let forger = Forger::new(|forger| {
        let empty = forger.objects[1].clone();
        forger.tree(&[("40000", "folder", &empty)])
    });
    forger.assert_refused("changes no file");
}

#[test]
fn names_that_lead_out_or_into_git_are_refused() {
    let names = [
        "..",
        ".",
        "",
        "a/b",
        "..\\a",
        ".git",
        ".GIT",
        ".git. ",
        "GIT~1",
        ".g\u{200c}it",
        ".git::$x",
        "a\\.git",
    ];
    for name in names {
        one_file(name, b"a\n").assert_refused("unsafe name");
    }
}

#[test]
fn a_tree_that_reads_two_ways_is_refused() {
    let twice = Forger::new(|forger| {
        let blob = forger.object("blob", b"/etc");
        let folder = forger.tree(&[("100644", "x", &blob)]);
        forger.tree(&[("120000", "a", &blob), ("100644", "a.b", &blob), ("40000", "a", &folder)])
    });
    twice.assert_refused("two entries");
    let confused = Forger::new(|forger| {
        let tree = forger.objects[1].clone();
        forger.tree(&[("100644", "a", &tree)])
    });
    confused.assert_refused("is not a blob");
    Forger::new(|forger| forger.object("tree", b"100644 a\0short")).assert_refused("malformed");
}

#[test]
fn trees_that_expand_without_bound_are_refused() {
    let nested = |names: &[&str], levels| {
        Forger::new(|forger| {
            let blob = forger.object("blob", b"x");
            (0..levels).fold(forger.tree(&[("100644", "x", &blob)]), |below, _| {
                forger.tree(
                    &names.iter().map(|&name| ("40000", name, below.as_str())).collect::<Vec<_>>(),
                )
            })
        })
    };
    nested(&["a", "b", "c", "d"], 40).assert_refused("too many paths");
    nested(&[&"a".repeat(10_000), &"b".repeat(10_000)], 12).assert_refused("too many paths");
    nested(&["a"], 200).assert_refused("levels deep");
}

#[test]
fn deltas_and_compression_bombs_are_refused() {
    let forger = Forger::new(|forger| {
        let [a, b] = [2000, 2001].map(|size| forger.object("blob", &vec![b'x'; size * 100]));
        forger.tree(&[("100644", "a", &a), ("100644", "b", &b)])
    });
    let refusal =
        |pack: &[u8], max_bytes| forger.project.failure(|into| forger.admit(pack, into, max_bytes));
    assert_says(&refusal(&forger.pack("--window=10"), ROOMY), Code::InvalidPack, "not a whole");
    let pack = forger.pack("--window=0");
    assert!(pack.len() < 10_000);
    assert_eq!(refusal(&pack, 10_000).code, Code::TooLarge);
}

#[test]
fn a_pack_with_any_byte_changed_missing_or_added_is_refused() {
    let forger = one_file("a", b"a\n");
    let pack = forger.pack("--window=0");
    let into = forger.project.fresh_path();
    for position in 0..pack.len() {
        let mut changed = pack.clone();
        changed[position] ^= 0x81;
        for damaged in [&changed, &pack[..position]] {
            let code = forger.admit(damaged, &into, ROOMY).unwrap_err().code;
            assert!(matches!(code, Code::InvalidPack | Code::TooLarge), "{code:?} at {position}");
        }
    }
    assert!(forger.admit(&[&pack[..], b"x"].concat(), &into, ROOMY).is_err());
}

#[test]
fn context_holds_nothing_but_files_of_the_head() {
    let mut forger = one_file("a", b"a\n");
    let (_, folder) = forger.admitted();
    let before = files_below(&folder);
    let stowaway = forger.object("blob", b"stowaway");
    forger.objects = vec![stowaway];
    let pack = forger.project.fresh_path();
    fs::write(&pack, forger.pack("--window=0")).unwrap();
    let error = admit_context(&pack, &forger.manifest, &folder, ROOMY).unwrap_err();
    assert_says(&error, Code::InvalidPack, "no part of it");
    assert_eq!(files_below(&folder), before);
}
