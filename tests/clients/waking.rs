//! Mail comes to an agent's notice, and everyone is told the truth about whether it will.

use std::time::{Duration, Instant};

use pairtask::model::wake::NUDGE;

use crate::{
    rig::{Kind, Terminal},
    stage::{Stage, THINK},
    support::{PATIENCE, text},
};

const CLAUDE_WAKES_WITHIN: Duration = Duration::from_secs(2);
const CODEX_WAKES_WITHIN: Duration = Duration::from_secs(5);
/// Codex's daemon keeps a thread, and runs turns in it, for this long after its window has closed.
const CODEX_LINGERS: Duration = Duration::from_secs(60);

#[test]
fn an_idle_claude_wakes_within_two_seconds_from_before_its_first_prompt_on() {
    let stage = Stage::new(Kind::Claude);
    assert_sender_is_warned(&stage, "closed", "mail-early");
    let window = stage.client().window();
    stage.assert_reads(&window, "mail-early");
    wakes_again_and_again(&stage, &window, "hook", CLAUDE_WAKES_WITHIN);

    window.enter("/clear");
    window.hides("I read:");
    assert!(stage.wake(&window, "after-clear") < CLAUDE_WAKES_WITHIN);
    stage.ana.kill();
    stage.wake(&window, "after-crash");
    drop(window);
    assert_sender_is_warned(&stage, "closed", "mail-late");
}

#[test]
fn an_idle_codex_wakes_within_five_seconds_from_its_first_prompt_on() {
    let stage = Stage::new(Kind::Codex);
    let window = stage.client().window();
    // Codex runs no hook before then, and tells its MCP server of no thread.
    assert_sender_is_warned(&stage, "closed", "mail-early");
    window.enter("hello");
    stage.assert_reads(&window, "mail-early");
    wakes_again_and_again(&stage, &window, "queue", CODEX_WAKES_WITHIN);
    stage.ana.kill();
    stage.wake(&window, "after-crash");

    drop(window);
    let closed = Instant::now();
    while !stage.is(&stage.agent, "closed") {
        assert!(closed.elapsed() < CODEX_LINGERS + PATIENCE, "the window counts as open");
        std::thread::sleep(Duration::from_secs(1));
    }
}

#[test]
fn codex_wakes_without_its_daemon_too() {
    let stage = Stage::new(Kind::Codex);
    let window = greeted(stage.client().window_with(&["--no-daemon"]));
    stage.await_wake(&stage.agent, "queue");
    // Here Codex looks at its queue only now and then, which the promised time does not cover.
    println!("codex --no-daemon woke after {:.2?}", stage.wake(&window, "mail-one"));
    drop(window);
    assert_sender_is_warned(&stage, "closed", "mail-late");
}

#[test]
fn codex_with_its_hooks_not_trusted_wakes_from_its_first_call_on() {
    let stage = Stage::new(Kind::Codex);
    let window = Terminal::open(&stage.client().command(&[]));
    stage.client().answer_hook_review(&window, 3);
    stage.deliver("mail-one");
    window.enter(NUDGE);
    stage.assert_reads(&window, "mail-one");
    stage.await_wake(&stage.agent, "queue");
    assert!(stage.wake(&window, "mail-two") < CODEX_WAKES_WITHIN);
    assert!(!stage.model.requests()[0].told("you are the agent"), "a hook has run");
}

/// Codex does not document how it records trust, so a new version may do it otherwise.
#[test]
fn doctor_knows_the_hooks_that_codex_has_trusted() {
    let stage = Stage::new(Kind::Codex);
    let report = || {
        let output = stage.client().pairtask(&["--json", "doctor"]).output().unwrap();
        String::from_utf8_lossy_owned(output.stdout)
    };
    assert!(report().contains("its hooks are not trusted"));
    let _window = stage.client().window();
    let report = report();
    assert!(report.contains("codex") && !report.contains("trusted"), "{report}");
}

#[test]
fn a_wake_of_claude_is_not_taken_for_a_person() {
    halts_until_a_person_types(Kind::Claude, "hook");
}

#[test]
fn a_wake_of_codex_is_not_taken_for_a_person() {
    halts_until_a_person_types(Kind::Codex, "queue");
}

#[test]
fn claude_wakes_after_escape() {
    let stage = Stage::new(Kind::Claude);
    let window = stage.client().window();
    interrupt(&stage, &window);
    assert!(stage.is(&stage.agent, "hook"));
    assert!(stage.wake(&window, "mail-one") < CLAUDE_WAKES_WITHIN);
}

/// Escape pauses Codex's queue.
#[test]
fn codex_is_known_to_need_a_prompt_after_escape_and_then_wakes_again() {
    let stage = Stage::new(Kind::Codex);
    let window = greeted(stage.client().window());
    interrupt(&stage, &window);
    assert_sender_is_warned(&stage, "typing", "mail-one");
    window.enter("go on");
    stage.assert_reads(&window, "mail-one");
    stage.await_wake(&stage.agent, "queue");
    assert!(stage.wake(&window, "mail-two") < CODEX_WAKES_WITHIN);
}

#[test]
fn gemini_is_known_to_need_a_prompt_and_hears_of_its_mail_with_it() {
    let stage = Stage::new(Kind::Gemini);
    let window = stage.client().window();
    assert_sender_is_warned(&stage, "typing", "mail-one");
    window.enter("hello");
    stage.assert_reads(&window, "mail-one");
    drop(window);
    assert_sender_is_warned(&stage, "closed", "mail-late");
}

#[test]
fn two_claude_windows_in_one_folder_get_their_own_mail() {
    two_windows_get_their_own_mail(Kind::Claude, "hook");
}

#[test]
fn two_codex_windows_in_one_folder_get_their_own_mail() {
    two_windows_get_their_own_mail(Kind::Codex, "queue");
}

#[test]
fn a_turn_of_claude_does_not_end_with_mail_unread() {
    reads_before_it_exits(Kind::Claude);
}

#[test]
fn a_turn_of_codex_does_not_end_with_mail_unread() {
    reads_before_it_exits(Kind::Codex);
}

#[test]
fn a_turn_of_gemini_does_not_end_with_mail_unread() {
    reads_before_it_exits(Kind::Gemini);
}

fn wakes_again_and_again(stage: &Stage, window: &Terminal, route: &str, limit: Duration) {
    let wake = |number| {
        stage.await_wake(&stage.agent, route);
        window.settles();
        stage.wake(window, &format!("letter-{number}"))
    };
    let times: Vec<_> = (0..5).map(wake).collect();
    println!("{} woke after {times:.2?}", stage.kind.name());
    assert!(times.iter().all(|time| *time < limit), "{times:?}");

    // The delays spread the mail over the moments before, during and after the Stop hook.
    for delay in [0, 15, 30, 60, 120] {
        window.settles();
        let thinking = stage.thinking.lock();
        stage.think(window);
        drop(thinking);
        std::thread::sleep(Duration::from_millis(delay));
        let time = stage.wake(window, &format!("racing-{delay}-ms"));
        assert!(time < limit, "{time:?} for mail {delay} ms after the model's last word");
    }
}

/// Both clients report a wake to the hook that is meant for prompts.
fn halts_until_a_person_types(kind: Kind, route: &str) {
    let stage = Stage::new(kind);
    stage.ana.configure("[limits]\nwakes_in_a_row = 2\n");
    stage.ana.run(&["down"]);
    stage.ana.run(&["up"]);
    let window = greeted(stage.client().window());
    for words in ["mail-one", "mail-two"] {
        stage.wake(&window, words);
    }
    stage.send(&stage.agent, "mail-kept");
    stage.await_wake(&stage.agent, "halted");
    window.settles();
    assert!(!window.screen().contains("mail-kept"));
    window.enter("go on");
    stage.assert_reads(&window, "mail-kept");
    stage.await_wake(&stage.agent, route);
}

fn two_windows_get_their_own_mail(kind: Kind, route: &str) {
    let stage = Stage::new(kind);
    let (first, second) = (stage.agent.as_str(), format!("{}-2", stage.agent));
    let one = greeted(stage.client().window());
    stage.await_wake(first, route);
    let two = greeted(stage.client().window());
    stage.share(&second);
    stage.await_wake(&second, route);
    // The second window calls a tool first, so the order of the adapters cannot decide it.
    stage.send(&second, "for-two");
    stage.assert_reads(&two, "for-two");
    stage.send(first, "for-one");
    stage.assert_reads(&one, "for-one");
    assert!(!one.screen().contains("for-two") && !two.screen().contains("for-one"));
}

/// Without a terminal nothing can wake the client, so only its Stop hook can do this.
fn reads_before_it_exits(kind: Kind) {
    let stage = Stage::new(kind);
    if kind == Kind::Codex {
        // Its hooks are trusted in a window.
        stage.client().window();
    }
    let thinking = stage.thinking.lock();
    let printed = std::thread::scope(|scope| {
        let run = scope.spawn(|| stage.client().headless(THINK));
        let first = stage.model.request("the turn starts", |_| true);
        assert!(!first.told(NUDGE));
        stage.deliver("mail-one");
        drop(thinking);
        run.join().unwrap()
    });
    let lingered = stage.model.requests().last().unwrap().at.elapsed();
    println!("{} exited {lingered:.2?} after its last request", kind.name());
    assert!(printed.contains("I read: mail-one"), "{printed}");
    assert!(lingered < Duration::from_secs(15), "{lingered:?}");
    stage.await_wake(&stage.agent, "closed");
}

fn greeted(window: Terminal) -> Terminal {
    window.enter("hello");
    window.shows("Nothing to do.");
    window
}

fn interrupt(stage: &Stage, window: &Terminal) {
    let _thinking = stage.thinking.lock();
    stage.think(window);
    window.shows("esc to interrupt");
    window.press("Escape");
    window.hides("esc to interrupt");
}

#[track_caller]
fn assert_sender_is_warned(stage: &Stage, wake: &str, words: &str) {
    stage.await_wake(&stage.agent, wake);
    let sent = stage.send(&stage.agent, words);
    assert!(text(&sent["waiting_on"]).contains("cannot be woken"), "{sent}");
}
