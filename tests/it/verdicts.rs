//! Signed verdicts, and `verify` as a merge gate.

use serde_json::{Value, json};

use crate::{
    scene::Scene,
    support::{Repo, Workspace, isolated, text},
};

/// Runs `verify` as a CI machine would: with no home of its own. Gives the refusal, if any.
fn verify(repo: &Repo, range: &str, key: &str, flags: &[&str]) -> Result<(), String> {
    let machine = Workspace::new("ci");
    let output = machine.output(
        &[&["verify", "--json", "--repo", repo.folder(), range, "--trust", key], flags].concat(),
    );
    assert!(!machine.home().exists());
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    match output.status.code() {
        Some(0) => Ok(()),
        Some(1) => Err(text(&result["error"]["message"]).to_owned()),
        other => panic!("{other:?}"),
    }
}

/// Has a review concluded with `verdict`, and exports it to a file in ana's user home.
fn exported(scene: &mut Scene, request: Value, verdict: &str) -> String {
    let id = scene.offer(request);
    scene.conclude(&id, verdict);
    let file = scene.ana.user_home.path().join(&id).to_str().unwrap().to_owned();
    scene.ana.run(&["review", "export", &id, "--out", &file]);
    file
}

#[test]
fn verify_passes_a_trusted_approval_of_the_whole_change_and_nothing_else() {
    let mut scene = Scene::granted();
    scene.repo.commit(&[("second.rs", "fn second() {}\n")]);
    let approved = exported(&mut scene, json!({}), "approved");
    let narrower = exported(&mut scene, json!({ "base": "feature~1" }), "approved");
    let blocked = exported(&mut scene, json!({}), "blocked");
    let unhappy = exported(&mut scene, json!({}), "changes_requested");
    scene.ana.run(&["share", "bob", "--exclude", "second.rs"]);
    let partial = exported(&mut scene, json!({}), "approved");
    let (repo, bob) = (&scene.repo, scene.bob.key());
    let check =
        |file: &str, key: &str| verify(repo, "main..feature", key, &["--attestation", file]);

    assert_eq!(check(&approved, &bob), Ok(()));
    assert!(check(&approved, &scene.ana.key()).unwrap_err().contains("not trusted"));
    assert!(check(&narrower, &bob).unwrap_err().contains("but the change is"));
    assert!(check(&blocked, &bob).unwrap_err().contains("blocked"));
    assert!(check(&unhappy, &bob).unwrap_err().contains("changes_requested"));
    assert!(check(&partial, &bob).unwrap_err().contains("second.rs"));

    repo.git(&["switch", "--quiet", "main"]);
    repo.commit(&[("ahead.rs", "the base merely advances\n")]);
    assert_eq!(check(&approved, &bob), Ok(()));
    repo.git(&["switch", "--quiet", "feature"]);
    repo.git(&["commit", "--quiet", "--amend", "--message", "Same files, another head"]);
    assert!(check(&approved, &bob).unwrap_err().contains("but the change is"));
}

#[test]
fn any_changed_byte_spoils_a_verdict_but_the_way_it_is_saved_does_not() {
    let mut scene = Scene::granted();
    let file = exported(&mut scene, json!({}), "approved");
    let good = std::fs::read_to_string(&file).unwrap();
    for index in 0..good.trim_end().len() {
        let mut bytes = good.clone().into_bytes();
        bytes[index] ^= 1;
        let envelope = serde_json::from_slice::<pairtask::model::attestation::Envelope>(&bytes);
        assert!(!envelope.is_ok_and(|envelope| envelope.open().is_ok()), "byte {index}");
    }
    let key = scene.bob.key();
    let check = |bytes: Vec<u8>| {
        std::fs::write(&file, bytes).unwrap();
        verify(&scene.repo, "main..feature", &key, &["--attestation", &file])
    };
    assert!(
        check(good.replacen("\"sig\":\"", "\"sig\":\"AAAA", 1).into_bytes())
            .unwrap_err()
            .contains("signature")
    );
    assert!(check(Vec::new()).unwrap_err().contains("no verdict"));
    let pretty = format!("\u{feff}{:#}", serde_json::from_str::<Value>(&good).unwrap())
        .replace('\n', "\r\n");
    assert_eq!(check(pretty.encode_utf16().flat_map(u16::to_le_bytes).collect()), Ok(()));
}

#[test]
fn a_workspaces_approval_of_its_own_request_counts_only_when_allowed() {
    let (ana, repo) = (Workspace::new("ana"), Repo::with_change());
    let asked =
        ana.run(&["--as", "claude", "review", "request", "operator", "--repo", repo.folder()]);
    let id = text(&asked["ask_id"]);
    assert_eq!(ana.refused(&["review", "export", id])["code"], "invalid_transition");
    ana.run(&["review", "accept", id]);
    ana.run(&["review", "submit", id, "--verdict", "approved", "--summary", "Fine"]);
    ana.run(&["review", "export", id, "--notes", "--repo", repo.folder()]);
    assert!(
        verify(&repo, "main..feature", &ana.key(), &[]).unwrap_err().contains("its own request")
    );
    assert_eq!(verify(&repo, "main..feature", &ana.key(), &["--allow-local"]), Ok(()));
}

#[test]
fn the_ci_recipe_gates_a_fresh_clone_on_the_reviewers_last_word() {
    let mut scene = Scene::granted();
    let (key, clones) = (scene.bob.key(), tempfile::tempdir().unwrap());
    let passes = |scene: &Scene, name: &str| {
        let clone = clones.path().join(name);
        scene.repo.git(&["clone", "--quiet", ".", clone.to_str().unwrap()]);
        let mut recipe = isolated("bash", &clone);
        recipe.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/examples/merge-gate.sh"),
            "origin/main",
            "HEAD",
        ]);
        recipe.env("PAIRTASK", env!("CARGO_BIN_EXE_pairtask")).env("TRUSTED_REVIEWERS", &key);
        recipe.output().unwrap().status.success()
    };
    assert!(!passes(&scene, "unreviewed"));
    for (verdict, should_pass) in [("approved", true), ("blocked", false)] {
        let id = scene.offer(json!({}));
        scene.conclude(&id, verdict);
        scene.ana.run(&["review", "export", &id, "--notes", "--repo", scene.repo.folder()]);
        assert_eq!(passes(&scene, verdict), should_pass);
    }
}

#[test]
fn sigstores_dsse_reader_and_rings_ed25519_accept_the_envelope() {
    let mut scene = Scene::granted();
    let file = exported(&mut scene, json!({ "scope": "All of it" }), "approved");
    let envelope: sigstore_types::DsseEnvelope =
        serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let peer: libp2p::PeerId = scene.bob.key().parse().unwrap();
    let key = libp2p::identity::PublicKey::try_decode_protobuf(peer.as_ref().digest()).unwrap();
    let key = key.try_into_ed25519().unwrap().to_bytes();
    let key = ring::signature::UnparsedPublicKey::new(&ring::signature::ED25519, key);
    key.verify(&envelope.pae(), envelope.signature.sig.as_bytes()).unwrap();

    assert_eq!(envelope.payload_type, "application/vnd.in-toto+json");
    let statement: Value = serde_json::from_slice(envelope.payload.as_bytes()).unwrap();
    assert_eq!(statement["_type"], "https://in-toto.io/Statement/v1");
    assert_eq!(
        statement["subject"][0]["digest"]["gitCommit"],
        scene.repo.git(&["rev-parse", "feature"])
    );
    assert_eq!(statement["predicate"]["base_tree"], scene.repo.git(&["rev-parse", "main^{tree}"]));
    assert_eq!(statement["predicate"]["scope"], "All of it");
}
