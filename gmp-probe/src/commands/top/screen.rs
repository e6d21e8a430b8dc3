//! The terminal, for as long as it is ours.

use crate::commands::logging::Held;
use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use ratatui::{
    DefaultTerminal, Frame,
    crossterm::event::{self, Event},
    style::Color,
};
use std::{io, mem::ManuallyDrop, thread};
use tokio::sync::mpsc;

/// Keys and changes of size. It closes when the terminal has gone.
pub type Input = mpsc::Receiver<Event>;

pub fn read_input() -> Result<Input> {
    let (sender, input) = mpsc::channel(64);
    thread::Builder::new().spawn(move || {
        while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {}
    })?;
    Ok(input)
}

/// Dropping it gives the terminal back as it was.
pub struct Screen {
    /// Its own `drop` panics if the terminal has been closed.
    terminal: ManuallyDrop<DefaultTerminal>,
    has_colour: bool,
    pub log: Held,
}

impl Screen {
    pub fn open() -> Result<Self> {
        let terminal = ratatui::try_init()
            .context("cannot use the terminal; with stdout in a pipe, top prints lines")?;
        Ok(Self {
            terminal: ManuallyDrop::new(terminal),
            has_colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            log: Held::begin(),
        })
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let draw = |frame: &mut Frame| {
            draw(frame);
            if !self.has_colour {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        };
        self.terminal.draw(draw).map(drop)
    }

    /// Makes the next `draw` paint every cell.
    pub fn invalidate(&mut self) -> io::Result<()> {
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // These fail only if there is no terminal left to restore.
        _ = self.terminal.show_cursor();
        // ratatui's panic hook has done it, and a second time would wipe out the message.
        if !thread::panicking() {
            _ = ratatui::try_restore();
        }
    }
}
