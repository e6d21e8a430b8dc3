//! The list of Go processes to choose one from.

use super::{
    cursor::Cursor,
    glyphs::{self, HEADING, SELECTED},
    panes::{position, rule},
    view::is_control,
};
use crate::output::list::{self, Listing};
use gmp_probe_common::ids::Pid;
use ratatui::{
    Frame,
    crossterm::event::{KeyCode, KeyEvent},
    layout::{Constraint::Fill, Constraint::Length, Layout},
    style::{Style, Stylize},
    text::{Line, Text},
    widgets::{Paragraph, Wrap},
};
use std::{io, ops::ControlFlow};

pub struct Picker {
    listings: Vec<Listing>,
    /// As `gmp-probe list` prints them, the headings first.
    lines: Vec<String>,
    cursor: Cursor,
}

impl Picker {
    /// There must be a process to choose.
    pub fn new(listings: Vec<Listing>) -> io::Result<Self> {
        let mut table = anstream::StripStream::new(Vec::new());
        list::write(&mut table, &listings)?;
        let lines = String::from_utf8_lossy(&table.into_inner()).lines().map(Into::into).collect();
        Ok(Self { listings, lines, cursor: Cursor::default() })
    }

    /// Breaks with the choice, or with none.
    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<Option<Pid>> {
        let selected = &self.listings[self.cursor.line];
        match key.code {
            KeyCode::Enter if selected.error.is_none() => ControlFlow::Break(Some(selected.pid)),
            KeyCode::Char('q') | KeyCode::Esc | KeyCode::F(10) => ControlFlow::Break(None),
            _ if is_control(key, 'c') => ControlFlow::Break(None),
            code => {
                self.cursor.press(code, self.listings.len());
                ControlFlow::Continue(())
            }
        }
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let layout = Layout::vertical([Fill(1), Length(3), Length(1)]);
        let [table, refusal, keys] = frame.area().layout(&layout);
        let shown = self.cursor.shown(self.listings.len(), table.height.saturating_sub(2));
        let position = position(&shown, self.listings.len());
        let mut text = Text::from(rule("Choose a Go process".into(), position, table.width));
        text.push_line(Line::styled(&self.lines[0], HEADING));
        let style = |line| if line == self.cursor.line { SELECTED } else { Style::new() };
        text.extend(shown.map(|line| Line::styled(&self.lines[line + 1], style(line))));
        frame.render_widget(text, table);
        let error = self.listings[self.cursor.line].error.as_deref().unwrap_or_default();
        frame.render_widget(Paragraph::new(error.yellow()).wrap(Wrap { trim: true }), refusal);
        frame.render_widget(
            glyphs::keys(&[("↑↓", "move"), ("Enter", "watch"), ("q", "quit")]),
            keys,
        );
    }
}
