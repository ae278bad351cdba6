//! Starts two real nodes on loopback, pairs them, and takes a change through a review.
//!
//! ```text
//! cargo run --example two_workspaces                        # a small sample
//! cargo run --example two_workspaces -- REPO [BASE..HEAD]   # any repository, which is only read
//! ```

use std::{
    error::Error,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    time::Duration,
};

use pairtask::{
    cli::TypedRange,
    client::{self, Client},
    git,
    model::{
        Name,
        frame::Frame,
        harmless, label,
        local::{AgentChoice, AgentClaim, Greeting},
        ops::{
            AcceptReview, Approvals, Decide, Grant, Introduction, Invite, Join, ReadReview,
            Receive, RequestReview, Requests, SubmitReview, WaitReply,
        },
        review::Verdict,
    },
    node::Home,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A workspace's operator, and its one agent.
struct Side {
    home: Home,
    operator: Client,
    agent: Client,
}

fn main() -> ExitCode {
    // The nodes are this same program, so the example needs nothing installed.
    if std::env::args_os().any(|argument| argument == "--detach") {
        return pairtask::cli::main();
    }
    let Err(error) = run() else { return ExitCode::SUCCESS };
    let hint =
        error.downcast_ref::<pairtask::model::Error>().map(|e| format!("\nhint: {}", e.hint));
    eprintln!("error: {}", harmless(&format!("{error}{}", hint.unwrap_or_default())));
    ExitCode::FAILURE
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut arguments = std::env::args().skip(1);
    let repo = match arguments.next() {
        Some(folder) => std::path::absolute(folder)?,
        None => sample_repository(scratch.path())?,
    };
    let range = match arguments.next() {
        Some(typed) => typed.parse::<TypedRange>()?.complete(&repo)?,
        // On the default branch itself, the last commit is the change to show.
        None => git::default_range(&repo)
            .ok()
            .filter(|(base, head)| git::resolve(&repo, base, head).is_ok())
            .unwrap_or(("HEAD~1".into(), "HEAD".into())),
    };
    let ana = Side::new(&scratch.path().join("ana"), "claude", &repo)?;
    let bob = Side::new(&scratch.path().join("bob"), "codex", scratch.path())?;
    let story = async {
        pair(&ana, &bob).await?;
        review(&ana, &bob, range).await
    };
    let outcome = tokio::select! {
        outcome = story => outcome,
        _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
    };
    client::stop(&ana.home).await?;
    client::stop(&bob.home).await?;
    outcome.inspect(|()| println!("\nBoth nodes are stopped, and their homes removed."))
}

async fn pair(ana: &Side, bob: &Side) -> Result<()> {
    let share = |agent: &str| -> Result<Grant> {
        Ok(Grant {
            agents: vec![agent.parse()?],
            requests: Some(Requests::Auto),
            ..Grant::default()
        })
    };
    println!("1. Ana invites, and shares her agent claude: pairtask pair --share claude");
    let called =
        |name: &str| name.parse().map(|name| Introduction { name: Some(name), relay: None });
    let expires_in = Duration::from_secs(600);
    let invite =
        Invite { introduction: called("ana")?, expires_in, address: None, grant: share("claude")? };
    let invitation = ana.operator.call(invite).await?.invitation;
    println!("   The invitation is {invitation}");

    println!(
        "\n2. Bob joins, and shares codex: pairtask pair {invitation} --share codex --requests auto"
    );
    let join = Join { invitation, introduction: called("bob")?, grant: share("codex")? };
    let paired = bob.operator.call(join).await?.paired;
    println!("   Paired with {} over {}", paired.local_name, paired.path.unwrap_or_default());
    Ok(())
}

async fn review(ana: &Side, bob: &Side, (base, head): (String, String)) -> Result<()> {
    println!("\n3. claude calls request_review for {base}..{head}");
    let request = RequestReview { to: "codex@bob".into(), base, head, ..Default::default() };
    let asked = ana.agent.call(request).await?;
    let id = asked.ask_id.ok_or("the request has no ID")?.to_string();
    println!("   Pinned to {}, and {}", asked.range(), asked.state);

    println!(
        "\n4. Ana sees what would leave, and lets it go: pairtask approvals, pairtask approve"
    );
    for approval in ana.operator.call(Approvals {}).await?.approvals {
        approval.reasons.iter().for_each(|reason| show(&format!("Held because {reason}")));
        show(&approval.files.iter().map(|file| format!("  {}\n", file.path)).collect::<String>());
        ana.operator
            .call(Decide { id: approval.id.to_string(), approve: true, reason: None })
            .await?;
    }

    println!(
        "\n5. codex calls receive, accept_review and read_review; it has never seen the repository"
    );
    let received =
        bob.agent.call(Receive { timeout_seconds: Some(30.0), ..Default::default() }).await?;
    let Some(Frame::Msg(notice)) = received.messages.first() else {
        return Err("the request did not arrive within 30 seconds".into());
    };
    show(&format!("origin {}: {}", label(&notice.origin), notice.text));
    let accepted = bob.agent.call(AcceptReview { review_id: id.clone(), checkout: None }).await?;
    show(
        &bob.agent
            .call(ReadReview { review_id: id.clone(), ..Default::default() })
            .await?
            .page
            .text,
    );

    println!(
        "\n6. codex calls submit_review. It is a script here, so it approves whatever it gets"
    );
    let summary =
        format!("Looked at {} changed files.", accepted.files.len() + accepted.more_files);
    let verdict =
        SubmitReview { review_id: id.clone(), verdict: Verdict::Approved, summary, comments: None };
    bob.agent.call(verdict).await?;

    println!("\n7. claude calls wait_reply; Ana's node has checked Bob's signature on the verdict");
    let answer = ana.agent.call(WaitReply { message_id: id, ..Default::default() }).await?;
    let Some(Frame::Msg(outcome)) = answer.message else { return Err("no verdict came".into()) };
    let assessment =
        outcome.review.and_then(|review| review.assessment).ok_or(outcome.text.clone())?;
    show(&format!("origin {}: {}\n{}", label(&outcome.origin), outcome.text, assessment.summary));
    Ok(())
}

impl Side {
    fn new(folder: &Path, agent: &str, project: &Path) -> Result<Self> {
        let (home, program) = (Home::locate(Some(folder.to_owned()))?, std::env::current_exe()?);
        home.prepare()?;
        std::fs::write(home.config(), "listen = [\"127.0.0.1:0\"]\n")?;
        let id = AgentChoice::Named(agent.parse::<Name>()?);
        let claim = AgentClaim { adapter: true, ..AgentClaim::beside(id, project.to_owned()) };
        let client = |agent| Client::new(home.clone(), program.clone(), Greeting { agent });
        Ok(Self { operator: client(None), agent: client(Some(claim)), home })
    }
}

fn show(text: &str) {
    const LINES: usize = 24;
    harmless(text).lines().take(LINES).for_each(|line| println!("   {line}"));
    if text.lines().count() > LINES {
        println!("   ...");
    }
}

fn sample_repository(scratch: &Path) -> Result<PathBuf> {
    let folder = scratch.join("sample");
    std::fs::create_dir(&folder)?;
    let git = |arguments: &str| -> Result<()> {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .current_dir(&folder);
        git.args(["-c", "user.name=Sample", "-c", "user.email=sample@example.com"]);
        let output = git.args(arguments.split(' ')).output()?;
        output.status.success().ok_or(String::from_utf8_lossy(&output.stderr).into())
    };
    let mean =
        |guard: &str| format!("def mean(values):\n{guard}    return sum(values) / len(values)\n");
    git("init --initial-branch=main")?;
    std::fs::write(folder.join("stats.py"), mean(""))?;
    git("add stats.py")?;
    git("commit --message=Add-mean")?;
    git("switch --create empty-input")?;
    std::fs::write(folder.join("stats.py"), mean("    if not values:\n        return 0.0\n"))?;
    git("commit --all --message=Allow-empty-input")?;
    Ok(folder)
}
