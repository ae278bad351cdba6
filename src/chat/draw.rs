//! The layout: tabs, a list, a pane and a footer, and what is laid over them.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style},
    text::{Line, Span, Text},
    widgets::{Block, BorderType, Borders, Clear, List, ListItem, Padding, Paragraph},
};
use unicode_width::UnicodeWidthStr;

use super::{
    app::{App, Focus, Overlay, Tab},
    board::Item,
    keys::HELP,
    rows::{Row, painted, report, span, toned, wrap_all},
};
use crate::{
    model::{
        ops::{Circle, ConversationView},
        run::Phase,
    },
    render::paint::{self, Tone},
};

const TAB_NAMES: [&str; 6] = ["Chat", "Waiting", "Reviews", "Tasks", "Runs", "People"];

pub fn screen(frame: &mut Frame, app: &mut App) {
    let area = frame.area();
    let footer = footer(app).wrap(area.width);
    let heights = [
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(footer.len().min(4) as u16),
    ];
    let [top, middle, bottom] = area.layout(&Layout::vertical(heights));
    let list_width = (area.width / 4).clamp(if app.tab == Tab::Chat { 20 } else { 24 }, 40);
    let [list, pane] =
        middle.layout(&Layout::horizontal([Constraint::Length(list_width), Constraint::Fill(1)]));
    tabs(frame, top, app);
    if app.tab == Tab::Chat {
        conversations(frame, list, app);
        chat(frame, pane, app);
    } else {
        board(frame, list, pane, app);
    }
    frame.render_widget(Text::from(footer), bottom);
    app.overlay.iter().for_each(|shown| overlay(frame, middle, shown));
    if !paint::is_wanted() {
        frame.buffer_mut().set_style(area, Style::new().fg(Color::Reset).bg(Color::Reset));
    }
}

fn framed(title: Vec<Span<'static>>, has_focus: bool) -> Block<'static> {
    let (tone, kind) = if has_focus {
        (Tone::Good, BorderType::Thick)
    } else {
        (Tone::Faint, BorderType::Rounded)
    };
    let padded = [Span::raw(" ")].into_iter().chain(title).chain([Span::raw(" ")]);
    let title = Line::from_iter(padded).style(Style::reset());
    Block::bordered().border_type(kind).border_style(tone.style()).title(title)
}

fn tabs(frame: &mut Frame, area: Rect, app: &App) {
    let unread: u64 = app.conversations.iter().map(|conversation| conversation.unread).sum();
    let mut line = Line::default();
    for (index, (tab, name)) in Tab::ALL.into_iter().zip(TAB_NAMES).enumerate() {
        let count = [unread, app.waiting() as u64].get(index).copied().filter(|count| *count > 0);
        let style = if count.is_some() { Tone::Wary.style().bold() } else { Style::new() };
        let count = count.map(|count| format!(" ({count})")).unwrap_or_default();
        line.push_span(span(
            &format!(" {} {name}{count} ", index + 1),
            if tab == app.tab { style.reversed() } else { style },
        ));
    }
    let name = if app.is_node_away {
        toned(Tone::Bad, " node stopped ")
    } else {
        toned(Tone::Faint, &format!(" {} ", app.status.name))
    };
    if app.is_node_away || line.width() + name.width() <= area.width.into() {
        frame.render_widget(Line::from(name).right_aligned(), area);
    }
    frame.render_widget(line, area);
}

fn title(conversation: &ConversationView) -> Span<'static> {
    let name = &conversation.name;
    match conversation.with {
        Circle::Everyone => toned(Tone::Plain, "* everyone"),
        Circle::Room(_) => toned(Tone::Plain, &format!("# {name}")),
        Circle::Agent(_) => toned(Tone::Plain, name),
        Circle::Workspace(_) => toned(Tone::Remote, &format!("@ {name}")),
    }
}

fn conversations(frame: &mut Frame, area: Rect, app: &mut App) {
    let item = |conversation: &ConversationView| {
        let presence = match &conversation.with {
            Circle::Agent(id)
                if app.status.agents.iter().any(|agent| agent.id == *id && agent.connected) =>
            {
                toned(Tone::Good, "● ")
            }
            Circle::Agent(_) => toned(Tone::Faint, "○ "),
            _ => Span::default(),
        };
        let count = if conversation.unread > 0 {
            format!(" {}", conversation.unread)
        } else {
            String::new()
        };
        let room = usize::from(area.width).saturating_sub(2 + presence.width() + count.width());
        let name = title(conversation);
        let fitted = span(&format!("{:room$.room$}", name.content), name.style);
        Line::from(vec![presence, fitted, span(&count, Tone::Wary.style().bold())])
    };
    let list =
        List::new(app.conversations.iter().map(item)).highlight_style(Style::new().reversed());
    app.conversation_list
        .select(app.conversations.iter().position(|it| it.with == app.transcript.with));
    let block = framed(vec![Span::raw("Conversations")], app.focus == Focus::List);
    frame.render_stateful_widget(list.block(block), area, &mut app.conversation_list);
}

fn chat(frame: &mut Frame, area: Rect, app: &mut App) {
    let Some(conversation) = app.conversation().cloned() else { return };
    let room = usize::from(area.width.saturating_sub(5).max(1));
    let typed: usize =
        app.composer.input.lines().iter().take(8).map(|line| line.width() / room + 1).sum();
    let input_height = (typed as u16).min(area.height / 3).max(1) + 2;
    let [above, below] =
        area.layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(input_height)]));

    let mut heading = vec![title(&conversation)];
    heading.extend(
        app.transcript
            .query
            .iter()
            .map(|query| toned(Tone::Wary, &format!("  containing “{query}”"))),
    );
    let mut block = framed(heading, app.focus == Focus::Pane).padding(Padding::horizontal(1));
    let mut inside = block.inner(above);
    app.page = (inside.height as isize - 2).max(1);
    let mut lines = app.transcript.lines(inside.width, inside.height.into());
    if !app.transcript.is_at_end() {
        block = block.title_bottom(
            Line::from(toned(Tone::Wary, " ↓ G goes to the newest ")).right_aligned(),
        );
    }
    if lines.is_empty() && app.transcript.is_loaded {
        let why = match (&app.transcript.query, app.transcript.older) {
            (Some(_), Some(_)) => "Searching…",
            (Some(_), None) => "No message has that. Esc ends the search.",
            _ if app.conversations.len() == 1 => {
                "Nobody is here yet. `pairtask setup` adds a coding agent, and tab 6 pairs with another workspace."
            }
            _ => "No messages yet. Press i to write one.",
        };
        lines = Row::of(Tone::Faint, why).wrap(inside.width);
    }
    frame.render_widget(block, above);
    let blank = inside.height.saturating_sub(lines.len() as u16);
    (inside.y, inside.height) = (inside.y + blank, inside.height - blank);
    frame.render_widget(Text::from(lines), inside);

    let is_writing = app.focus == Focus::Input;
    let block = framed(recipient(app, &conversation), is_writing).padding(Padding::horizontal(1));
    app.composer.input.set_cursor_style(if is_writing {
        Style::new().reversed()
    } else {
        Style::new()
    });
    frame.render_widget(&app.composer.input, block.inner(below));
    frame.render_widget(block, below);
}

fn recipient(app: &App, conversation: &ConversationView) -> Vec<Span<'static>> {
    let message = app.composer.message(conversation);
    let agent =
        app.status.agents.iter().find(|agent| agent.id.as_str().eq_ignore_ascii_case(&message.to));
    let (who, more) = match (&*message.to, &message.room) {
        ("*", Some(room)) => (toned(Tone::Strong, &format!("everyone in #{room}")), String::new()),
        ("*", None) => (toned(Tone::Strong, "everyone here"), String::new()),
        (to, _) if to.contains('@') => {
            (toned(Tone::Remote, &format!("{to} [remote]")), String::new())
        }
        (to, _) => (
            toned(Tone::Strong, to),
            agent.map(|agent| format!(" ({})", agent.wake.briefly())).unwrap_or_default(),
        ),
    };
    let verb = if message.in_reply_to.is_some() { "Reply to " } else { "To " };
    vec![Span::raw(verb), who, toned(Tone::Faint, &more)]
}

fn board(frame: &mut Frame, left: Rect, right: Rect, app: &mut App) {
    let item = |item: &Item| {
        let [what, state] = item.summary();
        let state = [Span::raw("  ")].into_iter().chain(painted(&state, paint::report));
        ListItem::new(vec![Line::from(toned(Tone::Strong, &what)), Line::from_iter(state)])
    };
    let list = List::new(app.board.items.iter().map(item)).highlight_style(Style::new().reversed());
    app.board.list.select(app.board.place());
    let block = framed(vec![Span::raw(TAB_NAMES[app.tab as usize])], app.focus == Focus::List);
    frame.render_stateful_widget(list.block(block), left, &mut app.board.list);

    let mut block =
        framed(vec![Span::raw("Detail")], app.focus == Focus::Pane).padding(Padding::horizontal(1));
    let inside = block.inner(right);
    app.page = (inside.height as isize - 2).max(1);
    let hint = match app.tab {
        _ if !app.board.is_loaded || app.board.selected.is_some() => "",
        _ if !app.board.items.is_empty() => "Press j to select.",
        Tab::Chat | Tab::Waiting => "Nothing waits for you.",
        Tab::Reviews => "No reviews yet. `pairtask review request` asks for one.",
        Tab::Tasks => "No tasks yet. `pairtask task create` creates one.",
        Tab::Runs => "No runs yet. `pairtask pair-program start` starts one.",
        Tab::People => {
            "Nobody yet. `pairtask setup` adds a coding agent, and p invites another workspace."
        }
    };
    let mut lines = Row::of(Tone::Faint, hint).wrap(inside.width);
    if let Some(detail) = &mut app.board.detail {
        let all;
        (lines, all) = detail.lines(inside.width, inside.height.into());
        let below = all - detail.top - lines.len();
        if below > 0 {
            block = block.title_bottom(
                Line::from(toned(Tone::Wary, &format!(" ↓ {below} more lines "))).right_aligned(),
            );
        }
    }
    frame.render_widget(Paragraph::new(lines).block(block), right);
}

fn footer(app: &App) -> Row {
    if let Some((tone, text)) = &app.notice {
        return Row::of(*tone, text).behind(Span::raw(" "));
    }
    let candidates =
        app.composer.candidates(&app.status).into_iter().take(5).collect::<Vec<_>>().join("  ");
    let keys: &[(&str, &str)] = match (&app.overlay, app.tab, app.board.seen()) {
        (Some(Overlay::Help), ..) => &[("any key", "closes this")],
        (Some(Overlay::Note(_, Some(_))), ..) => {
            &[("Enter", "leave the code open"), ("Esc", "withdraw it")]
        }
        (Some(Overlay::Note(..)), ..) => &[("Enter", "close")],
        (Some(Overlay::Prompt(..)), ..) => &[("Enter", "confirm"), ("Esc", "cancel")],
        _ if app.focus == Focus::Input && !candidates.is_empty() => &[("Tab", &candidates)],
        _ if app.focus == Focus::Input => {
            &[("Enter", "send"), ("Ctrl-J", "new line"), ("@", "recipient"), ("Esc", "leave")]
        }
        (_, Tab::Chat, _) => &[
            ("i", "write"),
            ("r", "reply"),
            ("/", "search"),
            ("j k", "move"),
            ("h l", "list or messages"),
        ],
        (.., Some(Item::Approval(_))) => {
            &[("y", "approve"), ("n", "deny"), ("r", "deny with a reason"), ("Space", "scroll")]
        }
        (.., Some(Item::Decision(_))) => &[("y", "yes"), ("n", "no"), ("r", "answer")],
        (.., Some(Item::Run(run))) if run.phase == Phase::Escalated => {
            &[("y", "more rounds"), ("n", "stop")]
        }
        (_, Tab::People, _) if matches!(app.board.current(), Some(Item::Workspace(_))) => &[
            ("s", "share"),
            ("c", "code"),
            ("a", "requests"),
            ("u", "take back"),
            ("z", "pause"),
            ("p", "invite"),
        ],
        (_, Tab::People, _) => &[("p", "invite"), ("P", "join"), ("j k", "move")],
        (_, Tab::Tasks, _) => &[("j k", "move"), ("Space", "scroll"), ("r", "write")],
        _ => &[("j k", "move"), ("Space", "scroll")],
    };
    let is_browsing = app.overlay.is_none() && app.focus != Focus::Input;
    let always = [("?", "help"), ("q", "quit")].into_iter().filter(|_| is_browsing);
    let words = keys.iter().copied().chain(always).flat_map(|(key, does)| {
        [
            span(&format!(" {key} "), Tone::Accent.style().bold()),
            toned(Tone::Faint, &format!("{does} ")),
        ]
    });
    Row { words: words.collect(), ..Row::default() }
}

fn overlay(frame: &mut Frame, area: Rect, shown: &Overlay) {
    let mut place = |title: &str, height: usize, borders| {
        let at = area.centered_vertically(Constraint::Length(height.min(200) as u16 + 2));
        let block = framed(vec![toned(Tone::Strong, title)], true)
            .borders(borders)
            .padding(Padding::horizontal(1));
        let inside = block.inner(at);
        frame.render_widget(Clear, at);
        frame.render_widget(block, at);
        inside
    };
    match shown {
        Overlay::Prompt(question, input) => {
            let inside = place(&question.title(), 2, Borders::ALL);
            frame.render_widget(&**input, inside);
        }
        Overlay::Note(text, _) => {
            let lines = wrap_all(&report(text), area.width.saturating_sub(2));
            // With no sides, the lines can be copied.
            let inside = place("Pairing", lines.len(), Borders::TOP | Borders::BOTTOM);
            frame.render_widget(Text::from(lines), inside);
        }
        Overlay::Help => {
            let columns =
                [[HELP[0], HELP[1]].to_vec(), HELP[2..].to_vec()].map(|sections| help(&sections));
            let inside = place("Keys", area.height.into(), Borders::ALL);
            let halves: [Rect; 2] =
                inside.layout(&Layout::horizontal([Constraint::Length(34), Constraint::Fill(1)]));
            columns
                .into_iter()
                .zip(halves)
                .for_each(|(column, half)| frame.render_widget(column, half));
        }
    }
}

fn help(sections: &[(&str, &[(&str, &str)])]) -> Text<'static> {
    let mut text = Text::default();
    for (place, keys) in sections {
        text.extend([Line::default(), Line::from(toned(Tone::Strong, place))]);
        text.extend(keys.iter().map(|(key, does)| {
            Line::from(vec![toned(Tone::Accent, &format!(" {key:11}")), toned(Tone::Plain, does)])
        }));
    }
    text
}
