//! `review`: a person can ask and review just as an agent does.

mod with;

use std::{fs::File, io::Write, path::PathBuf, time::Duration};

use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    Cli,
    input::{self, TypedRange},
};
use crate::render::{more, paint, progress, reviews};
use crate::{
    git,
    harness::worker::Kind,
    model::{
        Code, Error, Result,
        code::View,
        ops::{
            AcceptReview, Acceptance, CancelReview, DeclineReview, ListReviews, ReadReview,
            RequestReview, ReviewsAsked, ShowReview, SubmitReview, WaitReply,
        },
        review::{Comment, ReviewState, ReviewView, Severity, Verdict},
    },
};

#[derive(Subcommand)]
pub enum Review {
    /// Ask for a review; the code travels with the request
    Request(Request),
    /// List reviews, newest first
    #[command(after_help = "Example: pairtask review list")]
    List {
        /// Go on where an earlier listing ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show a review, or read its code
    #[command(after_help = "Example: pairtask review show 7k2m --diff")]
    Show(Show),
    /// Take a review, after checking that its branch has not moved
    #[command(after_help = "Example: pairtask review accept 7k2m")]
    Accept {
        id: String,
        /// Also write the files to a read-only folder
        #[arg(long)]
        checkout: bool,
    },
    /// Turn a review down
    #[command(after_help = "Example: pairtask review decline 7k2m --reason 'Not my area'")]
    Decline {
        id: String,
        #[arg(long, default_value = "no reason given")]
        reason: String,
    },
    /// Give the signed verdict on a review that you accepted
    Submit(Submit),
    /// Withdraw a request
    #[command(after_help = "Example: pairtask review cancel 7k2m")]
    Cancel { id: String },
    /// Write out the signed verdict, for `pairtask verify`
    Export(Export),
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  pairtask review request codex@acme\n  pairtask review request codex HEAD..WORKTREE\n  pairtask review request --with codex"
)]
pub struct Request {
    /// The reviewer; leave it out with `--with`
    #[arg(required_unless_present = "with")]
    address: Option<String>,
    /// WORKTREE as the head means uncommitted work [default: this branch against the default branch]
    #[arg(value_name = "BASE..HEAD", conflicts_with = "with")]
    range: Option<TypedRange>,
    /// Launch this client as the reviewer, and print its verdict
    #[arg(long, value_name = "CLIENT", value_parser = with::client)]
    with: Option<Kind>,
    /// The launched client's model [default: the one in its settings]
    #[arg(long, requires = "with")]
    model: Option<String>,
    #[arg(long, value_name = "PATH", default_value = ".", value_parser = input::absolute)]
    repo: PathBuf,
    /// The branch to follow, if the head does not name it
    #[arg(long = "ref", value_name = "BRANCH")]
    branch: Option<String>,
    /// What the reviewer should look for
    #[arg(long, value_name = "TEXT")]
    scope: Option<String>,
    /// The previous round
    #[arg(long, value_name = "ID")]
    supersedes: Option<String>,
    /// A retry key: the same key again asks nothing new
    #[arg(long)]
    key: Option<String>,
    /// Wait for the outcome
    #[arg(long)]
    wait: bool,
}

#[derive(Args)]
pub struct Show {
    id: String,
    /// Print the diff
    #[arg(long, conflicts_with = "view")]
    diff: bool,
    /// Print diff, since_previous, files, log, tree, file or search
    #[arg(long, value_parser = input::by_label::<View>)]
    view: Option<View>,
    /// The file to print, or a file or folder to narrow to
    #[arg(long)]
    path: Option<String>,
    /// The text to search for
    #[arg(long, value_name = "TEXT")]
    query: Option<String>,
}

#[derive(Args)]
#[command(
    after_help = "Example: pairtask review submit ID --verdict changes_requested --summary 'One bug' \\\n  --comment 'src/cache.rs:42:blocker:Empty input panics'"
)]
pub struct Submit {
    id: String,
    #[arg(long, value_name = "approved|changes_requested|blocked", value_parser = input::by_label::<Verdict>)]
    verdict: Verdict,
    /// The conclusion, or - to read it from standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    summary: String,
    /// The severity is info, correction (the default) or blocker
    #[arg(long, value_name = "FILE[:LINE][:SEVERITY]:TEXT", value_parser = comment)]
    comment: Vec<Comment>,
}

#[derive(Args)]
#[command(
    after_help = "With neither flag, the verdict goes to standard output.\n\nExample: pairtask review export 7k2m --notes"
)]
pub struct Export {
    id: String,
    /// Write it to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Add it to refs/notes/pairtask, on the reviewed commit
    #[arg(long)]
    notes: bool,
    /// The repository for `--notes`
    #[arg(long, value_name = "PATH", default_value = ".")]
    repo: PathBuf,
}

const LEFT_OUT: &str =
    "Your uncommitted changes are not in this review. The range `..WORKTREE` has them.";

impl Review {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let show = |review: ReviewView| cli.out.show(&review, reviews::full);
        match self {
            Self::Request(request) => request.run(cli).await,
            Self::List { cursor } => list(cli, cursor).await,
            Self::Show(show) => show.run(cli).await,
            Self::Accept { id, checkout } => {
                let accept = AcceptReview { review_id: id, checkout: Some(checkout) };
                cli.client.call(accept).await.map(|answer| cli.out.show(&answer, render_acceptance))
            }
            Self::Decline { id, reason } => {
                cli.client.call(DeclineReview { review_id: id, reason }).await.map(show)
            }
            Self::Submit(Submit { id, verdict, summary, comment }) => {
                let summary = input::text_or_stdin(summary)?;
                let submit =
                    SubmitReview { review_id: id, verdict, summary, comments: Some(comment) };
                cli.client.call(submit).await.map(show)
            }
            Self::Cancel { id } => cli.client.call(CancelReview { ask_id: id }).await.map(show),
            Self::Export(export) => export.run(cli).await,
        }
    }
}

impl Request {
    async fn run(self, cli: &Cli) -> Result<()> {
        let Self {
            mut address,
            mut range,
            with,
            model,
            repo,
            branch,
            scope,
            supersedes,
            key,
            wait,
        } = self;
        // With no address, the range is the first word.
        if let Some(typed) = address.take_if(|_| with.is_some()) {
            range = Some(typed.parse().map_err(|hint| {
                let why =
                    format!("`--with` takes the place of an address, and `{typed}` is no range");
                Error::new(Code::InvalidArgument, why, hint)
            })?);
        }
        let range = range.unwrap_or_default();
        let checkout = (range.head.is_none() && !cli.out.json).then(|| repo.clone());
        let (base, head) = range.complete(&repo)?;
        let mention_uncommitted = || {
            if checkout.as_deref().is_some_and(git::has_uncommitted) {
                cli.out.show(&(), |()| LEFT_OUT.to_owned());
            }
        };
        let request = RequestReview {
            to: address.unwrap_or_default(),
            base,
            head,
            workspace: None,
            repo: Some(repo),
            branch,
            scope,
            supersedes,
            key,
        };
        if let Some(client) = with {
            mention_uncommitted();
            return with::ask(cli, client, model, request).await;
        }
        cli.out.status_line("Copying the change...");
        let mut review = cli.client.call(request).await.inspect_err(|_| cli.out.status_line(""))?;
        if cli.out.is_interactive() || (wait && !cli.out.json) {
            review = follow_transfer(cli, review).await?;
        }
        cli.out.status_line("");
        cli.out.show(&review, reviews::full);
        mention_uncommitted();
        if let Some(id) = review.message_id.filter(|_| wait) {
            while review.state.is_open() {
                cli.client
                    .call(WaitReply { message_id: id.to_string(), ..Default::default() })
                    .await?;
                review = look_again(cli, review).await?;
            }
            cli.out.show(&review, |review| format!("\n{}", reviews::full(review)));
        }
        Ok(())
    }
}

impl Show {
    async fn run(self, cli: &Cli) -> Result<()> {
        let Self { id, diff, view, path, query } = self;
        let implied = if query.is_some() {
            Some(View::Search)
        } else {
            (diff || path.is_some()).then_some(View::Diff)
        };
        let Some(view) = view.or(implied) else {
            let detail = cli.client.call(ShowReview { id }).await?;
            cli.out.show(&detail, |detail| {
                reviews::full(&detail.review) + &reviews::files(&detail.files)
            });
            return Ok(());
        };
        let is_diff = matches!(view, View::Diff | View::SincePrevious);
        let painter = if is_diff { paint::diff } else { paint::plain };
        let mut read = ReadReview { review_id: id, view: Some(view), path, query, cursor: None };
        loop {
            let reading = cli.client.call(read.clone()).await?;
            cli.out.show_part(&reading, &reading.page.text, painter);
            read.cursor = reading.page.next_cursor;
            if read.cursor.is_none() {
                return Ok(());
            }
        }
    }
}

impl Export {
    async fn run(self, cli: &Cli) -> Result<()> {
        let detail = cli.client.call(ShowReview { id: self.id }).await?;
        let envelope = detail.attestation.ok_or_else(|| {
            let why = format!("the review is {} and has no verdict to export", detail.review.state);
            Error::new(Code::InvalidTransition, why, "`pairtask review show` says what it waits on")
        })?;
        let text =
            serde_json::to_string(&envelope).map_err(|e| Error::io("encoding the verdict", e))?;
        if self.out.is_none() && !self.notes {
            cli.out.show(&envelope, |_| text);
            return Ok(());
        }
        if let Some(path) = &self.out {
            let written = File::create_new(path).and_then(|mut file| writeln!(file, "{text}"));
            written.map_err(|cause| Error::writing(path, cause))?;
        }
        if self.notes {
            git::add_note_line(&self.repo, &detail.review.head, &text)?;
        }
        let (key, range) = (envelope.open()?.reviewer.workspace, detail.review.range());
        let file = self.out.as_ref().map(|path| format!(" --attestation {}", path.display()));
        cli.out.show(&json!({ "out": self.out, "notes": self.notes, "signed_by": key }), |_| {
            format!(
                "Exported. To check it:\n\n    pairtask verify {range} --trust {key}{}",
                file.unwrap_or_default()
            )
        });
        Ok(())
    }
}

async fn list(cli: &Cli, cursor: Option<String>) -> Result<()> {
    cli.out.show(&cli.client.call(ListReviews { cursor }).await?, |list| {
        if list.reviews.is_empty() {
            return "No reviews yet. `pairtask review request ADDRESS` asks for one.".to_owned();
        }
        let more = more(list.next_cursor.as_ref());
        reviews::list(&list.reviews) + &more
    });
    Ok(())
}

/// Shows the code on its way, for as long as it is moving.
async fn follow_transfer(cli: &Cli, mut review: ReviewView) -> Result<ReviewView> {
    const REDRAW: Duration = Duration::from_millis(50);
    const STILL_REDRAWS: usize = 10;
    let mut still = 0;
    while (review.state == ReviewState::Queued || review.transfer.is_some())
        && still < STILL_REDRAWS
    {
        tokio::time::sleep(REDRAW).await;
        review = look_again(cli, review).await?;
        still = if review.transfer.is_some() { 0 } else { still + 1 };
        if let Some(transfer) = review.transfer {
            cli.out
                .status_line(&format!("Sending {}. Ctrl-C leaves it running.", progress(transfer)));
        }
    }
    Ok(review)
}

async fn look_again(cli: &Cli, review: ReviewView) -> Result<ReviewView> {
    let asked = ReviewsAsked { ask_id: review.ask_id.map(|id| id.to_string()), cursor: None };
    Ok(cli.client.call(asked).await?.reviews.pop().unwrap_or(review))
}

fn render_acceptance(answer: &Acceptance) -> String {
    let mut text = reviews::full(&answer.review) + &reviews::files(&answer.files);
    text.extend(
        answer
            .previous
            .as_ref()
            .map(|found| format!("The previous round:\n{}", reviews::assessment(found))),
    );
    text.extend(answer.note.as_ref().map(|note| format!("Note: {note}.\n")));
    text.extend(
        answer.checkout.as_ref().map(|folder| format!("The files are in {}\n", folder.display())),
    );
    let id = answer.review.id().filter(|_| answer.accepted);
    text + &id
        .map(|id| format!("Read it with `pairtask review show {id} --diff`."))
        .unwrap_or_default()
}

fn comment(typed: &str) -> Result<Comment, &'static str> {
    /// Takes the next field off `rest` if `parse` knows it.
    fn field<T>(rest: &mut &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (field, after) = rest.split_once(':')?;
        parse(field.trim()).inspect(|_| *rest = after)
    }
    let (file, mut rest) = typed.split_once(':').ok_or("write FILE:LINE:TEXT or FILE:TEXT")?;
    let line = field(&mut rest, |text| text.parse().ok());
    let severity =
        field(&mut rest, |text| input::by_label(text).ok()).unwrap_or(Severity::Correction);
    Ok(Comment {
        file: file.to_owned(),
        line,
        severity,
        comment: rest.trim().to_owned(),
        suggestion: None,
    })
}
