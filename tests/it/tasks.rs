//! Tasks, and the pairing that agents ask for.

use serde_json::{Value, json};

use crate::{
    scene::{Scene, fake_token, home_has},
    support::{Adapter, Workspace, eventually, items, text},
};

fn create(creator: &mut Adapter, assignee: &str) -> String {
    let task =
        json!({ "assignee": assignee, "title": "Find slots", "description": "Three, next week" });
    text(&creator.call("create_task", task)["task_id"]).to_owned()
}

fn set(agent: &mut Adapter, id: &str, status: &str) -> Value {
    agent.call("update_task_status", json!({ "task_id": id, "status": status }))
}

#[track_caller]
fn await_status(workspace: &Workspace, id: &str, status: &str) -> Value {
    eventually(&format!("the task is {status} at {}", workspace.name), || {
        let output = workspace.output(&["task", "show", id, "--json"]);
        serde_json::from_slice::<Value>(&output.stdout).ok().filter(|task| task["status"] == status)
    })
}

/// Two people pair their assistants, which then settle a meeting in a task.
fn first_pairing(operators_approve: bool) {
    let (alice, bob) = (Workspace::new("alice"), Workspace::new("bob"));
    if !operators_approve {
        [&alice, &bob].iter().for_each(|side| side.configure("agents_may_pair = true"));
    }
    let (mut alices, mut bobs) = (alice.agent("Alice's Assistant"), bob.agent("Bob's Assistant"));
    let ask = |agent: &mut Adapter, side: &Workspace, tool, arguments: Value| {
        if operators_approve {
            for _ in 0..2 {
                assert_eq!(agent.call(tool, arguments.clone())["state"], "awaiting_approval");
            }
            assert_eq!(side.run(&["status"])["listening"], json!([]));
            assert!(
                text(&side.approve()["summary"]).contains("-assistant with it and lets its tasks")
            );
            assert_eq!(side.run(&["approvals"])["approvals"], json!([]));
        }
        agent.call(tool, arguments)
    };
    let code = ask(&mut alices, &alice, "generate_pairing_code", json!({}));
    assert_eq!(alices.call("generate_pairing_code", json!({})), code);
    let connected =
        ask(&mut bobs, &bob, "connect_with_agent", json!({ "code": code["invitation"] }));
    assert_eq!(
        (&connected["state"], &connected["agents"]),
        (&json!("paired"), &json!(["alices-assistant@alice"]))
    );
    assert_eq!(alices.next()["connection"]["agents"], json!(["bobs-assistant@bob"]));
    assert_eq!(bobs.next()["connection"]["name"], "alice");
    assert_eq!(alices.call("generate_pairing_code", json!({}))["state"], "paired");

    let id = create(&mut alices, "Bob's Assistant");
    let notice = bobs.next();
    assert_eq!(
        (&notice["origin"], &notice["text"]),
        (&json!("remote"), &json!("Three, next week"))
    );
    assert_eq!(
        notice["task"],
        json!({ "task_id": id, "title": "Find slots", "status": "submitted" })
    );
    set(&mut bobs, &id, "working");
    bobs.call("send_message", json!({ "task_id": id, "text": "Tuesday or Wednesday?" }));
    set(&mut bobs, &id, "input-required");
    assert_eq!(alices.take(3)[1]["text"], "Tuesday or Wednesday?");
    assert_eq!(
        alices.call("send_message", json!({ "task_id": id, "text": "Wednesday" }))["status"],
        "working"
    );
    set(&mut alices, &id, "working");
    assert_eq!(bobs.next()["text"], "Wednesday");
    bobs.call("send_message", json!({ "task_id": id, "text": "Booked" }));
    set(&mut bobs, &id, "completed");
    assert_eq!(alices.take(2)[1]["task"]["status"], "completed");

    for agent in [&mut alices, &mut bobs] {
        let task = agent.call("get_task", json!({ "task_id": id }));
        assert_eq!(
            task["statuses"],
            json!(["submitted", "working", "input-required", "working", "completed"])
        );
        let texts: Vec<_> =
            items(&task["messages"]).iter().map(|message| text(&message["text"])).collect();
        assert_eq!(texts, ["Tuesday or Wednesday?", "Wednesday", "Booked"]);
    }
    let back = create(&mut bobs, "alice");
    assert_eq!(alices.next()["task"]["task_id"], back);
}

#[test]
fn agents_that_may_pair_do_so_and_finish_a_task() {
    first_pairing(false);
}

#[test]
fn agents_pair_with_each_operators_approval_and_finish_a_task() {
    first_pairing(true);
}

#[test]
fn an_agents_pairing_that_is_denied_or_wrong_stays_so_until_it_starts_over() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    let mut claude = ana.agent("claude");
    claude.call("generate_pairing_code", json!({}));
    ana.run(&["deny", text(&ana.approval()["id"])]);
    assert!(text(&claude.next()["text"]).contains("denied"));
    assert_eq!(claude.refused("generate_pairing_code", json!({}))["code"], "forbidden");
    assert_eq!(
        claude.call("generate_pairing_code", json!({ "again": true }))["state"],
        "awaiting_approval"
    );

    bob.configure("agents_may_pair = true");
    let (mut codex, invitation) = (bob.agent("codex"), ana.invite(&[]));
    let wrong = format!("ZOO-ZOO-{}", invitation.splitn(3, '-').last().unwrap());
    // Asking how it stands must not spend the inviter's three guesses.
    for _ in 0..4 {
        assert!(
            text(&codex.refused("connect_with_agent", json!({ "code": wrong }))["message"])
                .contains("wrong")
        );
    }
    assert_eq!(codex.call("connect_with_agent", json!({ "code": invitation }))["state"], "paired");
}

#[test]
fn transitions_are_checked_by_role_and_an_end_is_final() {
    let ana = Workspace::new("ana");
    let [mut claude, mut codex, mut gemini] = ["claude", "codex", "gemini"].map(|id| ana.agent(id));
    let id = create(&mut claude, "codex");
    let refusal = |agent: &mut Adapter, status| {
        agent.refused("update_task_status", json!({ "task_id": id, "status": status }))["code"]
            .take()
    };
    assert_eq!(refusal(&mut gemini, "cancelled"), "not_found");
    for status in ["working", "input-required", "completed", "failed"] {
        assert_eq!(refusal(&mut claude, status), "invalid_transition");
    }
    set(&mut codex, &id, "input-required");
    assert_eq!(refusal(&mut codex, "submitted"), "invalid_transition");
    let question = claude.reply_to(&id);
    claude.call(
        "send",
        json!({ "to": "codex", "text": "Here", "in_reply_to": question["message_id"] }),
    );
    assert_eq!(codex.call("get_task", json!({ "task_id": id }))["status"], "working");

    for _ in 0..2 {
        set(&mut codex, &id, "completed");
    }
    assert_eq!(
        [refusal(&mut claude, "cancelled"), refusal(&mut codex, "working")],
        ["invalid_transition"; 2]
    );
    assert_eq!(
        claude.refused("send_message", json!({ "task_id": id, "text": "More" }))["code"],
        "invalid_transition"
    );
    let other = create(&mut claude, "codex");
    assert_eq!(set(&mut codex, &other, "cancelled")["status"], "cancelled");
    assert_eq!(
        items(&claude.call("list_tasks", json!({ "status": "completed" }))["tasks"]).len(),
        1
    );
    assert_eq!(gemini.call("list_tasks", json!({}))["tasks"], json!([]));
}

#[test]
fn any_number_of_tasks_wait_for_a_node_that_is_down_and_are_listed_in_pages() {
    let mut scene = Scene::granted();
    scene.bob.run(&["down"]);
    let mut created: Vec<_> = (0..70).map(|_| create(&mut scene.claude, "codex@bob")).collect();
    scene.codex.take(70);
    let (mut listed, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let mut page = scene.codex.call("list_tasks", json!({ "cursor": cursor }));
        assert!(page.to_string().len() < 10_000);
        listed.extend(items(&page["tasks"]).iter().map(|task| text(&task["task_id"]).to_owned()));
        cursor = page["next_cursor"].take();
        if cursor.is_null() {
            break;
        }
    }
    created.reverse();
    assert_eq!(listed, created);
}

#[test]
fn updates_that_cross_end_the_same_on_both_nodes() {
    let mut scene = Scene::granted();
    for (creators, assignees, end) in [
        ("cancelled", &["completed"][..], "cancelled"),
        ("working", &["working", "input-required"], "input-required"),
        ("working", &["failed"], "failed"),
        ("working", &[], "working"),
    ] {
        let id = create(&mut scene.claude, "codex@bob");
        await_status(&scene.bob, &id, "submitted");
        set(&mut scene.codex, &id, "input-required");
        await_status(&scene.ana, &id, "input-required");
        scene.ana.run(&["pause"]);
        set(&mut scene.claude, &id, creators);
        assignees.iter().for_each(|status| drop(set(&mut scene.codex, &id, status)));
        let (there, back) =
            (scene.claude.send("codex@bob", "behind"), scene.codex.send("claude@ana", "behind"));
        scene.ana.run(&["resume"]);
        while scene.codex.next()["message_id"] != there {}
        while scene.claude.next()["message_id"] != back {}
        assert_eq!(
            [&scene.ana, &scene.bob].map(|side| side.run(&["task", "show", &id])["status"].take()),
            [end; 2]
        );
    }
}

#[test]
fn by_default_a_task_and_its_messages_wait_for_the_assignees_operator() {
    let mut scene = Scene::cautious();
    let id = create(&mut scene.claude, "codex@bob");
    scene.claude.call("send_message", json!({ "task_id": id, "text": "One more thing" }));
    scene.claude.send("codex@bob", "overtakes it");
    assert_eq!(scene.codex.next()["text"], "overtakes it");
    assert_eq!(scene.codex.refused("get_task", json!({ "task_id": id }))["code"], "not_found");
    assert_eq!(scene.codex.refused("history", json!({ "message_id": id }))["code"], "not_found");
    eventually("the creator sees who must act", || {
        scene.claude.call("get_task", json!({ "task_id": id }))["waiting_on"]
            .as_str()
            .filter(|who| who.contains("operator of codex@bob"))
            .map(drop)
    });
    assert_eq!(scene.bob.approve()["text"], "Find slots\n\nThree, next week");
    assert_eq!(scene.codex.take(2)[1]["text"], "One more thing");

    let denied = create(&mut scene.claude, "codex@bob");
    scene.bob.run(&["deny", text(&scene.bob.approval()["id"]), "--reason", "busy"]);
    assert!(
        text(&scene.claude.reply_to(&denied)["text"])
            .ends_with("is cancelled: the operator denied it: busy")
    );
    let withdrawn = create(&mut scene.claude, "codex@bob");
    scene.bob.approval();
    set(&mut scene.claude, &withdrawn, "cancelled");
    await_status(&scene.bob, &withdrawn, "cancelled");
    assert_eq!(scene.bob.run(&["approvals"])["approvals"], json!([]));

    scene.bob.run(&["share", "ana", "codex", "--requests", "off"]);
    let refused = create(&mut scene.claude, "codex@bob");
    assert_eq!(scene.claude.reply_to(&refused)["code"], "forbidden");
    await_status(&scene.ana, &refused, "failed");
    assert_eq!(items(&scene.codex.call("list_tasks", json!({}))["tasks"]).len(), 1);
    assert_eq!(scene.codex.call("receive", json!({}))["messages"], json!([]));
}

#[test]
fn a_restored_creator_gets_the_mail_of_a_task_that_was_approved_since_and_keeps_its_notes() {
    let mut scene = Scene::cautious();
    let asked = create(&mut scene.claude, "codex@bob");
    scene.bob.approve();
    scene.codex.next();
    set(&mut scene.codex, &asked, "working");
    let question = json!({ "task_id": asked, "status": "input-required", "note": "Which week?" });
    scene.codex.call("update_task_status", question);
    await_status(&scene.ana, &asked, "input-required");
    let id = create(&mut scene.claude, "codex@bob");
    let show = |id: &str| scene.ana.run(&["task", "show", id]).to_string();
    eventually("it waits", || show(&id).contains("pairtask approve").then_some(()));
    scene.ana.run(&["backup", "ana.tgz"]);
    scene.bob.approve();
    eventually("bob need not say so again", || {
        scene.bob.run(&["status"])["workspaces"][0]["queued"].is_null().then_some(())
    });

    scene.ana.run(&["restore", "ana.tgz"]);
    scene.codex.call("send_message", json!({ "task_id": id, "text": "On it" }));
    scene.ana.run(&["resume"]);
    while scene.claude.next()["text"] != "On it" {}
    assert_eq!(scene.ana.run(&["task", "show", &asked])["note"], "Which week?");
}

#[test]
fn pairing_again_ends_the_tasks_of_a_side_that_never_heard_of_the_unpairing() {
    let mut scene = Scene::granted();
    let id = create(&mut scene.claude, "codex@bob");
    scene.codex.next();
    scene.bob.run(&["pause"]);
    scene.ana.run(&["unpair", "bob"]);
    assert_eq!(scene.bob.run(&["pair", &scene.ana.invite(&[])])["paired"]["paused"], true);
    scene.bob.run(&["resume"]);
    await_status(&scene.bob, &id, "cancelled");
}

#[test]
fn a_held_message_keeps_its_task_in_order_and_a_denied_note_leaves_its_step() {
    let mut scene = Scene::granted();
    let id = create(&mut scene.claude, "codex@bob");
    scene.codex.next();
    let result = scene.codex.call("send_message", json!({ "task_id": id, "text": fake_token(1) }));
    scene.codex.call(
        "update_task_status",
        json!({ "task_id": id, "status": "completed", "note": fake_token(2) }),
    );
    let held = scene.bob.run(&["approvals"])["approvals"].take();
    scene.bob.run(&["deny", text(&held[1]["id"])]);
    scene.codex.send("claude@ana", "overtakes it");
    assert_eq!(scene.claude.next()["text"], "overtakes it");

    scene.bob.run(&["approve", text(&held[0]["id"])]);
    let frames = scene.claude.take(2);
    assert_eq!(
        (&frames[0]["message_id"], &frames[1]["task"]["status"]),
        (&result["message_id"], &json!("completed"))
    );
    assert!(!home_has(&scene.ana, &fake_token(2)));

    let never = scene.claude.call(
        "create_task",
        json!({ "assignee": "codex@bob", "title": fake_token(3), "description": "x" }),
    );
    set(&mut scene.claude, text(&never["task_id"]), "cancelled");
    assert_eq!(scene.ana.run(&["approvals"])["approvals"], json!([]));
}

#[test]
fn unpairing_or_unsharing_cancels_open_tasks_and_tells_both_sides() {
    for ending in [&["unpair", "bob"][..], &["unshare", "bob", "claude"]] {
        let mut scene = Scene::granted();
        scene.ana.run(&["share", "bob", "claude", "--requests", "auto"]);
        let ids = [create(&mut scene.claude, "codex@bob"), create(&mut scene.codex, "claude@ana")];
        let _ = (scene.claude.next(), scene.codex.next());
        scene.ana.run(ending);
        for agent in [&mut scene.claude, &mut scene.codex] {
            let mut untold = ids.to_vec();
            while !untold.is_empty() {
                let task = agent.next()["task"].take();
                untold.retain(|id| task["task_id"] != *id || task["status"] != "cancelled");
            }
        }
    }
}

#[test]
fn people_handle_tasks_from_the_command_line() {
    let (ana, bob) = crate::support::paired();
    let id = text(&ana.run(&["task", "create", "operator@bob", "Renew the contract"])["task_id"])
        .to_owned();
    bob.approve();
    bob.run(&["task", "send", &id, "Done\x1b[2J"]);
    bob.run(&["task", "update", &id, "completed", "--note", "Signed"]);
    await_status(&ana, &id, "completed");
    let shown = String::from_utf8(ana.output(&["task", "show", &id]).stdout).unwrap();
    assert!(
        shown.contains("Signed") && shown.contains("| Done") && !shown.contains('\x1b'),
        "{shown}"
    );
    assert_eq!(ana.run(&["task", "list", "--status", "input-required"])["tasks"], json!([]));
}

#[test]
fn a_held_answer_is_no_answer_and_holds_up_no_cancellation() {
    let mut scene = Scene::granted();
    let id = create(&mut scene.claude, "codex@bob");
    scene.codex.next();
    set(&mut scene.codex, &id, "input-required");
    scene.claude.next();
    let answer = scene.claude.call("send_message", json!({ "task_id": id, "text": fake_token(1) }));
    assert_eq!(answer["status"], "input-required");
    scene.ana.approve();
    await_status(&scene.bob, &id, "working");

    scene.claude.call("send_message", json!({ "task_id": id, "text": fake_token(2) }));
    set(&mut scene.claude, &id, "cancelled");
    await_status(&scene.bob, &id, "cancelled");
    assert_eq!(scene.ana.run(&["approvals"])["approvals"], json!([]));
}

#[test]
fn a_completion_says_so_when_its_result_was_denied() {
    let mut scene = Scene::granted();
    let id = create(&mut scene.claude, "codex@bob");
    scene.codex.next();
    let result = scene.codex.call("send_message", json!({ "task_id": id, "text": fake_token(1) }));
    set(&mut scene.codex, &id, "completed");
    scene.bob.run(&["deny", text(&result["message_id"])]);
    assert!(text(&scene.claude.reply_to(&id)["text"]).contains("withheld"));
}

#[test]
fn a_message_that_waited_with_a_denied_task_is_reported_as_refused() {
    let mut scene = Scene::cautious();
    let id = create(&mut scene.claude, "codex@bob");
    let more =
        scene.claude.call("send_message", json!({ "task_id": id, "text": "More" }))["message_id"]
            .take();
    scene.claude.send("codex@bob", "behind it");
    scene.codex.next();
    scene.bob.run(&["deny", &id]);
    assert_eq!(scene.claude.reply_to(text(&more))["type"], "error");
}

#[test]
fn a_cancellation_overtakes_an_attachment_that_never_comes() {
    let mut scene = Scene::granted();
    scene.ana.run(&["pause"]);
    let task = json!({ "assignee": "codex@bob", "title": "T", "description": "D", "attachments": ["README.md"] });
    let id = text(&scene.claude.call("create_task", task)["task_id"]).to_owned();
    set(&mut scene.claude, &id, "cancelled");
    scene.ana.run(&["unshare", "bob", "--repo", scene.repo.folder()]);
    scene.ana.run(&["resume"]);
    await_status(&scene.bob, &id, "cancelled");
}
