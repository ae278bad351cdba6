//! What each key does.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::{
    Next,
    actions::Question,
    app::{App, Focus, Overlay, Tab},
    board::Item,
    composer::pasted,
};
use crate::{model::ops::Withdraw, render::paint::Tone};

/// For `?`, under the heading of where each works.
pub const HELP: [(&str, &[(&str, &str)]); 5] = [
    (
        "Anywhere",
        &[
            ("1-6 Tab", "change tab"),
            ("j k ↓ ↑", "move"),
            ("h l ← →", "list or pane"),
            ("PgUp PgDn", "scroll"),
            ("g G", "top, end"),
            ("q Ctrl-C", "quit"),
        ],
    ),
    (
        "Chat",
        &[
            ("i Enter", "write"),
            ("r", "reply"),
            ("/", "search; Esc ends it"),
            ("m", "mark all read"),
            ("v", "Markdown or source"),
        ],
    ),
    (
        "Writing",
        &[
            ("Enter", "send"),
            ("Alt-Enter", "new line, or Ctrl-J"),
            ("@name Tab", "choose who gets it"),
            ("Esc", "leave, keeping the draft"),
        ],
    ),
    ("Waiting", &[("y n", "approve, deny"), ("r", "answer, or deny with a reason")]),
    (
        "People",
        &[
            ("p P", "invite, join"),
            ("s c", "share agents, code"),
            ("a", "their requests"),
            ("u", "take back"),
            ("z", "pause, resume"),
        ],
    ),
];

pub fn handle(app: &mut App, event: Event) -> Next {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => return press(app, key),
        Event::Paste(text) => paste(app, &pasted(&text)),
        // The terminal may have cut what it showed, even if the size is now what it was.
        Event::Resize(..) => return Next::Redraw,
        Event::FocusGained => app.is_watched = true,
        Event::FocusLost => app.is_watched = false,
        _ => {}
    }
    Next::Stay
}

fn paste(app: &mut App, text: &str) {
    match &mut app.overlay {
        Some(Overlay::Prompt(_, input)) => drop(input.insert_str(text.trim_end_matches('\n'))),
        None if app.tab == Tab::Chat => {
            app.focus = Focus::Input;
            app.composer.input.insert_str(text);
        }
        _ => {}
    }
}

fn press(app: &mut App, key: KeyEvent) -> Next {
    let was_warned = app.notice.take().is_some_and(|(_, text)| text == UNSENT);
    let is_typing = app.focus == Focus::Input || app.overlay.is_some();
    match (key.modifiers == KeyModifiers::CONTROL, key.code) {
        (true, KeyCode::Char('z')) => return Next::Suspend,
        (true, KeyCode::Char('l')) => return Next::Redraw,
        (true, KeyCode::Char('c')) => return quit(app, was_warned),
        (false, KeyCode::Char('q')) if !is_typing => return quit(app, was_warned),
        _ => match app.overlay.take() {
            Some(overlay) => in_overlay(app, overlay, key),
            None if is_typing => write(app, key),
            None if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            // Esc and a quick letter arrive as Alt and that letter, which may move but not decide.
            None if key.modifiers.contains(KeyModifiers::ALT)
                && matches!(key.code, KeyCode::Char('y' | 'n')) => {}
            None => browse(app, key.code),
        },
    }
    Next::Stay
}

const UNSENT: &str = "There is an unsent draft. Press that again to quit.";

fn quit(app: &mut App, was_warned: bool) -> Next {
    let is_answering = matches!(&app.overlay, Some(Overlay::Prompt(_, input)) if !input.is_empty());
    if was_warned || (app.composer.input.is_empty() && app.drafts.is_empty() && !is_answering) {
        return Next::Quit;
    }
    app.notice = Some((Tone::Wary, UNSENT.to_owned()));
    Next::Stay
}

fn in_overlay(app: &mut App, overlay: Overlay, key: KeyEvent) {
    match (overlay, key.code) {
        (Overlay::Note(_, Some(slot)), KeyCode::Esc) => app.call(Withdraw { slot }, |_, _| {}),
        (Overlay::Help, _) | (_, KeyCode::Esc) | (Overlay::Note(..), KeyCode::Enter) => {}
        (Overlay::Prompt(question, input), KeyCode::Enter) => {
            let typed = input.lines().join("\n");
            app.answered = (!typed.is_empty()).then(|| Overlay::Prompt(question.clone(), input));
            // Naming nothing would take everything back.
            if !typed.trim_matches([' ', ',', '\n']).is_empty()
                && let Err(error) = app.answer(question, typed)
            {
                app.fail(&error);
            }
        }
        (mut overlay, _) => {
            if let Overlay::Prompt(_, input) = &mut overlay {
                edit(input, key);
            }
            app.overlay = Some(overlay);
        }
    }
}

fn write(app: &mut App, key: KeyEvent) {
    match (key.modifiers, key.code) {
        (_, KeyCode::Esc) => {
            app.focus = Focus::List;
            app.composer.reply.take_if(|_| app.composer.input.is_empty());
        }
        (KeyModifiers::NONE, KeyCode::Enter) => app.send(),
        (_, KeyCode::Enter) | (KeyModifiers::CONTROL, KeyCode::Char('j')) => {
            app.composer.input.insert_newline()
        }
        (_, KeyCode::Tab) => app.composer.complete(&app.status),
        (_, KeyCode::PageUp | KeyCode::PageDown) => browse(app, key.code),
        // Esc and a quick letter. The text area has a use for these three.
        (KeyModifiers::ALT, KeyCode::Char(letter)) if !"bfd".contains(letter) => {
            app.focus = Focus::List;
            browse(app, key.code);
        }
        _ => edit(&mut app.composer.input, key),
    }
}

fn edit(input: &mut ratatui_textarea::TextArea, key: KeyEvent) {
    if (key.modifiers, key.code) == (KeyModifiers::CONTROL, KeyCode::Char('u')) {
        input.delete_line_by_head();
    } else {
        input.input(key);
    }
}

fn browse(app: &mut App, key: KeyCode) {
    const FAR: isize = 1 << 30;
    let tab_on = |steps: usize| Tab::ALL[(app.tab as usize + steps) % Tab::ALL.len()];
    match key {
        KeyCode::Char('?') => app.overlay = Some(Overlay::Help),
        KeyCode::Char(digit @ '1'..='6') => app.open_tab(Tab::ALL[digit as usize - '1' as usize]),
        KeyCode::Tab => app.open_tab(tab_on(1)),
        KeyCode::BackTab => app.open_tab(tab_on(Tab::ALL.len() - 1)),
        KeyCode::Char('j') | KeyCode::Down => step(app, 1),
        KeyCode::Char('k') | KeyCode::Up => step(app, -1),
        KeyCode::PageDown | KeyCode::Char(' ') => scroll(app, app.page),
        KeyCode::PageUp => scroll(app, -app.page),
        KeyCode::Char('g') | KeyCode::Home => scroll(app, -FAR),
        KeyCode::Char('G') | KeyCode::End if app.tab == Tab::Chat => {
            app.transcript.go_to_end();
            app.refresh();
        }
        KeyCode::Char('G') | KeyCode::End => scroll(app, FAR),
        KeyCode::Char('l') | KeyCode::Right => {
            app.focus = Focus::Pane;
            step(app, 0);
        }
        KeyCode::Esc if app.focus == Focus::List && app.transcript.query.is_some() => {
            app.open_conversation(app.transcript.with.clone(), None);
        }
        KeyCode::Char('h') | KeyCode::Left | KeyCode::Esc => {
            (app.focus, app.transcript.selected) = (Focus::List, None)
        }
        _ if app.tab == Tab::Chat => in_chat(app, key),
        KeyCode::Enter => app.focus = Focus::Pane,
        KeyCode::Char(letter) => on_board(app, letter),
        _ => {}
    }
}

fn step(app: &mut App, steps: isize) {
    match (app.tab, app.focus) {
        (Tab::Chat, Focus::List) => {
            let at = app.conversations.iter().position(|it| it.with == app.transcript.with);
            if let Some(next) =
                app.conversations.get(at.map_or(0, |at| at.saturating_add_signed(steps)))
            {
                app.open_conversation(next.with.clone(), None);
            }
        }
        (Tab::Chat, _) => app.transcript.select_back(-steps),
        (_, Focus::Pane) if app.board.selected.is_some() => scroll(app, steps),
        _ => app.board.select_on(steps),
    }
}

fn scroll(app: &mut App, lines: isize) {
    match &mut app.board.detail {
        _ if app.tab == Tab::Chat => app.transcript.scroll_back(-lines),
        Some(detail) => detail.top = detail.top.saturating_add_signed(lines),
        None => {}
    }
}

fn in_chat(app: &mut App, key: KeyCode) {
    match key {
        KeyCode::Char('i') | KeyCode::Enter => {
            (app.focus, app.transcript.selected) = (Focus::Input, None)
        }
        KeyCode::Char('@') => paste(app, "@"),
        KeyCode::Char('r') => {
            let at = app.transcript.selected.take().unwrap_or(app.transcript.visible.start);
            if let Some(said) = app.transcript.messages.get(at) {
                app.composer.reply_to(said);
                app.focus = Focus::Input;
            }
        }
        KeyCode::Char('/') => app.ask(Question::Search),
        KeyCode::Char('m') => app.mark_all_read(),
        KeyCode::Char('v') => app.transcript.shows_source ^= true,
        _ => {}
    }
}

fn on_board(app: &mut App, letter: char) {
    match (letter, app.board.current().cloned()) {
        ('y' | 'n', _) => app.decide(letter == 'y'),
        ('p', _) if app.tab == Tab::People => app.invite(),
        ('P', _) if app.tab == Tab::People => app.ask(Question::Invitation),
        ('r', Some(Item::Approval(approval))) => app.ask(Question::Reason(approval.id.to_string())),
        ('r', Some(Item::Decision(decision))) => app.ask(Question::Answer(decision)),
        ('r', Some(Item::Task(task))) => app.ask(Question::InTask(task.task_id.to_string())),
        ('s', Some(Item::Workspace(with))) => app.ask(Question::Agents(with.local_name)),
        ('c', Some(Item::Workspace(with))) => app.ask(Question::Repository(with.local_name)),
        ('a', Some(Item::Workspace(with))) => app.ask(Question::Requests(with.local_name)),
        ('u', Some(Item::Workspace(with))) => app.ask(Question::TakeBack(with.local_name)),
        ('z', Some(Item::Workspace(with))) => app.toggle_pause(&with),
        _ => {}
    }
}
