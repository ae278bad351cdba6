//! The operator's terminal screen: one more face on the node's operations, with no rules of its own.

mod actions;
mod app;
mod board;
mod composer;
mod details;
mod diff;
mod draw;
mod keys;
mod loading;
mod markdown;
mod rows;
mod transcript;

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use app::App;
use crossterm::{
    event::{
        self, DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange,
        Event,
    },
    execute,
    terminal::{Clear, ClearType},
};
use futures::StreamExt;
use ratatui::DefaultTerminal;
use rustix::process::Signal;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::{
    client::Client,
    model::{Code, Error, Result, ops::Status},
};

/// What the loop does after a key.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Stay,
    Redraw,
    Suspend,
    Quit,
}

/// Ages on the screen move on this often. Everything else is pushed.
const AGEING: Duration = Duration::from_secs(60);

pub async fn run(client: Client) -> Result<()> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let hint = "run it in one; scripts use `pairtask watch` and `pairtask send`";
        return Err(Error::new(Code::InvalidArgument, "the chat needs a terminal", hint));
    }
    let status = client.call(Status {}).await?;
    let outcome = show(App::new(client, status)).await;
    outcome.map_err(|cause| {
        Error::new(Code::Io, format!("the terminal failed: {cause}"), "open the chat again")
    })
}

async fn show(mut app: App) -> io::Result<()> {
    let [terminate, hang_up, interrupt] =
        [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()].map(signal);
    let (mut terminate, mut hang_up, mut interrupt) = (terminate?, hang_up?, interrupt?);
    let mut suspend = signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?;
    let _given_back = scopeguard::guard((), |()| give_back());
    let (mut terminal, mut events) = (take_over()?, read_events());
    let mut ageing = tokio::time::interval_at(tokio::time::Instant::now() + AGEING, AGEING);
    loop {
        terminal.draw(|frame| draw::screen(frame, &mut app))?;
        app.follow_up();
        let mut event = tokio::select! {
            event = events.recv() => event,
            Some(update) = app.pending.next() => {
                update(&mut app);
                None
            }
            _ = ageing.tick() => {
                app.refresh();
                None
            }
            _ = suspend.recv() => {
                give_back();
                terminal.show_cursor()?;
                rustix::process::kill_process(rustix::process::getpid(), Signal::STOP)?;
                terminal = take_over()?;
                None
            }
            _ = terminate.recv() => return Ok(()),
            _ = hang_up.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        };
        // Keys that have piled up share one drawing.
        while let Some(next) = event {
            match keys::handle(&mut app, next?) {
                Next::Stay => {}
                // ratatui's own `clear` asks where the cursor is, and fails if no answer comes.
                Next::Redraw => {
                    execute!(io::stdout(), Clear(ClearType::All))?;
                    terminal.swap_buffers();
                }
                Next::Quit => return Ok(()),
                Next::Suspend => rustix::process::kill_current_process_group(Signal::TSTP)?,
            }
            event = events.try_recv().ok();
        }
    }
}

/// crossterm's own stream gives one event for each wake-up, so each would cost a drawing.
fn read_events() -> mpsc::Receiver<io::Result<Event>> {
    let (sender, events) = mpsc::channel(1024);
    std::thread::spawn(move || while sender.blocking_send(event::read()).is_ok() {});
    events
}

fn take_over() -> io::Result<DefaultTerminal> {
    let terminal = ratatui::try_init()?;
    execute!(io::stdout(), EnableBracketedPaste, EnableFocusChange).map(|()| terminal)
}

fn give_back() {
    execute!(io::stdout(), DisableBracketedPaste, DisableFocusChange).ok();
    ratatui::try_restore().ok();
}
