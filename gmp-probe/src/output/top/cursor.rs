//! A selected line in a list that scrolls.

use ratatui::crossterm::event::KeyCode;
use std::ops::Range;

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub line: usize,
    first_shown: usize,
    /// As last drawn.
    height: usize,
}

impl Cursor {
    /// Returns whether it has moved.
    pub fn press(&mut self, key: KeyCode, len: usize) -> bool {
        let line = match key {
            KeyCode::Up | KeyCode::Char('k') => self.line.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.line + 1,
            KeyCode::PageUp => self.line.saturating_sub(self.height),
            KeyCode::PageDown => self.line + self.height,
            KeyCode::Home => 0,
            KeyCode::End => len,
            _ => return false,
        };
        let line = line.min(len.saturating_sub(1));
        std::mem::replace(&mut self.line, line) != line
    }

    /// The lines to draw, which include the selected one.
    pub fn shown(&mut self, len: usize, height: u16) -> Range<usize> {
        self.height = height.into();
        self.line = self.line.min(len.saturating_sub(1));
        let earliest = (self.line + 1).saturating_sub(self.height.max(1));
        self.first_shown =
            self.first_shown.min(len.saturating_sub(self.height)).clamp(earliest, self.line);
        self.first_shown..len.min(self.first_shown + self.height)
    }

    /// For text with no selection: the cursor is the first line shown.
    pub fn scrolled(&mut self, len: usize, height: u16) -> Range<usize> {
        self.height = height.into();
        self.line = self.line.min(len.saturating_sub(self.height));
        self.line..len.min(self.line + self.height)
    }
}
