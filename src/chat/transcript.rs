//! One conversation: the messages loaded so far, and the place in them. Only what is on the screen
//! is laid out, so a long history costs nothing until it is scrolled to.

use std::ops::Range;

use jiff::tz::TimeZone;
use ratatui::text::Line;

use super::{
    markdown,
    rows::{self, Row, span, toned},
};
use crate::{
    model::{
        MessageId, Timestamp, excerpt,
        frame::{Origin, Stage},
        label,
        ops::{Circle, ConversationPage, ReadConversation, Said},
    },
    render::{self, paint::Tone},
};

pub struct Transcript {
    pub with: Circle,
    pub query: Option<String>,
    /// Newest first. Every place below is an index here.
    pub messages: Vec<Said>,
    pub older: Option<MessageId>,
    pub is_loaded: bool,
    pub selected: Option<usize>,
    pub shows_source: bool,
    /// What the last drawing showed.
    pub visible: Range<usize>,
    /// The same, without a message whose heading is above the screen.
    pub headed: Range<usize>,
    /// The message at the bottom, and how many of its lines are below the screen.
    anchor: (usize, usize),
    /// Lines to move back at the next drawing, which knows the heights.
    scroll: isize,
    reveals_selected: bool,
    /// Whether more has come than joins up with what is loaded.
    is_behind: bool,
}

impl Transcript {
    pub fn new(with: Circle, query: Option<String>) -> Self {
        Self {
            with,
            query,
            messages: Vec::new(),
            older: None,
            is_loaded: false,
            selected: None,
            shows_source: false,
            visible: 0..0,
            headed: 0..0,
            anchor: (0, 0),
            scroll: 0,
            reveals_selected: false,
            is_behind: false,
        }
    }

    pub fn request(&self, cursor: Option<MessageId>) -> ReadConversation {
        ReadConversation { with: self.with.clone(), query: self.query.clone(), cursor }
    }

    pub fn is_at_end(&self) -> bool {
        self.anchor == (0, 0) && !self.is_behind
    }

    /// Puts the newest page in front. Whoever has scrolled back or selected keeps their place.
    pub fn take_newest(&mut self, page: ConversationPage) {
        let place = |messages: &[Said], said: &Said| {
            messages.iter().position(|other| other.frame.message_id == said.frame.message_id)
        };
        let is_following = self.is_at_end() && self.selected.is_none();
        self.is_loaded = true;
        match self.messages.first().and_then(|newest| place(&page.messages, newest)) {
            Some(new) => {
                let known = (page.messages.len() - new).min(self.messages.len());
                self.messages.splice(..known, page.messages.into_iter().take(new + known));
                self.selected = self.selected.map(|selected| selected + new);
                self.anchor.0 += if is_following { 0 } else { new };
            }
            // A search's first page may end before its first match.
            None if page.messages.is_empty()
                && (self.older.is_some() || !self.messages.is_empty()) => {}
            None if is_following => (self.messages, self.older) = (page.messages, page.next_cursor),
            None => self.is_behind = true,
        }
    }

    pub fn take_older(&mut self, page: ConversationPage) {
        self.messages.extend(page.messages);
        self.older = page.next_cursor;
    }

    /// Where to go on loading, if the screen is near the oldest message that is here.
    pub fn wants_older(&self) -> Option<MessageId> {
        self.older.filter(|_| self.visible.end + 20 > self.messages.len())
    }

    pub fn scroll_back(&mut self, lines: isize) {
        self.scroll += lines;
    }

    pub fn go_to_end(&mut self) {
        (self.anchor, self.scroll, self.selected, self.is_behind) = ((0, 0), 0, None, false);
    }

    /// Moves the selection back in time, starting from the bottom of the screen.
    pub fn select_back(&mut self, steps: isize) {
        let moved = self.selected.map_or(self.anchor.0, |at| at.saturating_add_signed(steps));
        self.selected = self.messages.len().checked_sub(1).map(|last| moved.min(last));
        self.reveals_selected = true;
    }

    /// At most `height` lines, from the top.
    pub fn lines(&mut self, width: u16, height: usize) -> Vec<Line<'static>> {
        if self.messages.is_empty() {
            return Vec::new();
        }
        self.settle(width, height);
        let (mut lines, (mut next, mut hidden)) = (Vec::new(), self.anchor);
        while lines.len() < height && next < self.messages.len() {
            lines.extend(
                self.message(next, width).into_iter().rev().skip(std::mem::take(&mut hidden)),
            );
            next += 1;
        }
        self.visible = self.anchor.0..next;
        // The line above a heading is blank.
        self.headed = self.anchor.0..next - usize::from(lines.len() > height + 1);
        lines.truncate(height);
        lines.reverse();
        lines
    }

    fn settle(&mut self, width: u16, height: usize) {
        let scroll = std::mem::take(&mut self.scroll);
        let reveals = std::mem::take(&mut self.reveals_selected);
        let (height, count) = (height as isize, self.messages.len());
        let tall = |index| self.message(index, width).len() as isize;
        let (mut at, mut hidden) = (self.anchor.0.min(count - 1), self.anchor.1 as isize + scroll);
        if let Some(selected) = self.selected.filter(|_| reveals) {
            if selected <= at {
                (at, hidden) = (selected, 0);
            }
            hidden = hidden.max((at..=selected).map(tall).sum::<isize>() - height);
        }
        while at + 1 < count && hidden >= tall(at) {
            hidden -= tall(at);
            at += 1;
        }
        // No further back than fills the screen.
        let mut filled = -hidden;
        for index in at..count {
            filled += tall(index);
            if filled >= height {
                break;
            }
        }
        hidden -= (height - filled).max(0);
        while hidden < 0 && at > 0 {
            at -= 1;
            hidden += tall(at);
        }
        self.anchor = (at, hidden.max(0) as usize);
    }

    fn message(&self, index: usize, width: u16) -> Vec<Line<'static>> {
        let said = &self.messages[index];
        let Said { frame, hitch, .. } = said;
        let mut body = Vec::new();
        if let Some(id) = frame.in_reply_to {
            let parent =
                self.messages[index..].iter().take(200).find(|other| other.frame.message_id == id);
            let start = parent.and_then(|parent| excerpt(&parent.frame.text).lines().next());
            body.push(Row::of(
                Tone::Faint,
                &format!("↳ {}", start.map_or(id.to_string(), str::to_owned)),
            ));
        }
        if let Some(task) = &frame.task {
            let title = task.title.as_deref().unwrap_or_default();
            body.extend(rows::report(&format!("task, {}: {}", task.status, render::line(title))));
        }
        body.extend(if self.shows_source {
            markdown::source(&frame.text)
        } else {
            markdown::rows(&frame.text)
        });
        body.extend(rows::report(&render::messages::attachments(&frame.attachments)));
        body.extend(rows::report(
            &frame.review.as_deref().map(render::reviews::words).unwrap_or_default(),
        ));
        body.extend(hitch.iter().map(|why| Row::of(Tone::Wary, why)));
        let bar = if frame.origin == Origin::Remote {
            toned(Tone::Remote, "┃ ")
        } else {
            toned(Tone::Faint, "│ ")
        };

        let mut heading = heading(said);
        if self.selected == Some(index) {
            heading.words.iter_mut().for_each(|word| word.style = word.style.reversed());
        }
        let body = body.into_iter().map(|row| row.behind(bar.clone()));
        [Row::default(), heading].into_iter().chain(body).flat_map(|row| row.wrap(width)).collect()
    }
}

fn heading(Said { frame, is_unread, is_notice, .. }: &Said) -> Row {
    let you =
        |address: &str| if address == "operator" { "you".to_owned() } else { address.to_owned() };
    let sender = match frame.origin {
        Origin::Remote => toned(Tone::Remote, &format!("{} [remote]", frame.from)),
        // In brackets, which no agent's ID can have.
        Origin::Operator => span("[you]", Tone::Good.style().bold()),
        Origin::Agent => span(&frame.from, Tone::Accent.style().bold()),
    };
    let to = match (&*frame.to, &frame.room) {
        ("*", Some(room)) => format!("#{room}"),
        ("*", None) => "everyone".to_owned(),
        (to, _) => you(to),
    };
    let (tone, stage) = match (frame.refused, frame.stage) {
        (Some(_), _) => (Tone::Bad, "refused".to_owned()),
        _ if frame.decision.is_some() => (Tone::Wary, "a decision".to_owned()),
        _ if *is_unread => (Tone::Wary, "unread".to_owned()),
        _ if frame.to == "operator" => (Tone::Faint, String::new()),
        (_, Some(Stage::Held)) => (Tone::Wary, "held".to_owned()),
        (_, Some(Stage::AdapterReceived)) => (Tone::Faint, "received".to_owned()),
        (_, Some(Stage::AgentAcknowledged)) => (Tone::Faint, "acknowledged".to_owned()),
        (_, stage) => (Tone::Faint, label(&stage)),
    };
    let notice = toned(Tone::Faint, if *is_notice { "(notice) " } else { "" });
    let rest = toned(Tone::Faint, &format!(" → {to}  {}  ", clock(frame.sent_at)));
    Row { words: vec![notice, sender, rest, toned(tone, &stage)], ..Row::default() }
}

fn clock(at: Timestamp) -> String {
    let (then, now) = (
        at.to_zoned_datetime(TimeZone::system()),
        Timestamp::now().to_zoned_datetime(TimeZone::system()),
    );
    then.strftime(if then.date() == now.date() { "%H:%M" } else { "%Y-%m-%d %H:%M" }).to_string()
}
