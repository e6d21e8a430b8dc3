//! What the user has chosen to see, and the keys that change it.

use super::cursor::Cursor;
use crate::{
    report::Finding,
    views::live::scene::{Scene, ThreadRow},
};
use gmp_probe_common::vocabulary;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// What a key asks of the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Quit,
    Save,
    Repaint,
}

vocabulary! {
    Pane {
        Findings = "Findings",
        Procs = "Ps",
        Threads = "Threads",
    }
}

vocabulary! {
    /// Of the threads, by its heading.
    Column {
        M = "M",
        Tid = "TID",
        Role = "ROLE",
        State = "STATE",
        Cpu = "CPU%",
        Wakes = "WAKE/s",
    }
}

impl Column {
    /// Numbers that measure come largest first.
    pub fn descends(self) -> bool {
        matches!(self, Self::Cpu | Self::Wakes)
    }

    /// Plain numbers, since ten thousand threads are sorted every second.
    fn rank(self, thread: &ThreadRow) -> u64 {
        let word = |word: &str| {
            word.bytes().chain([0; 8]).take(8).fold(0, |rank, byte| rank << 8 | u64::from(byte))
        };
        let largest_first = |value: f64| !((value * 1e3) as u64);
        match self {
            Self::M => thread.m.map_or(1 << 32 | u64::from(thread.tid.0), |m| m.0.into()),
            Self::Tid => thread.tid.0.into(),
            Self::Role => word(thread.role.name()),
            Self::State => word(thread.doing),
            Self::Cpu => largest_first(thread.busy * 1e9 + thread.wakes_per_second),
            Self::Wakes => largest_first(thread.wakes_per_second),
        }
    }
}

/// What covers the main screen. A finding or a thread stays as it was when it was opened.
pub enum Page {
    Help,
    Goroutines,
    Finding(Box<Finding>),
    Thread(ThreadRow),
}

pub struct View {
    pub(super) scene: Scene,
    /// Indices of the threads that pass the filter, in order.
    pub(super) listed: Vec<usize>,
    pub(super) focus: Pane,
    pub(super) cursors: [Cursor; Pane::COUNT],
    pub(super) page: Option<(Page, Cursor)>,
    pub(super) sort: Column,
    pub(super) inverted: bool,
    pub(super) filter: String,
    pub(super) typing: bool,
    pub(super) paused: bool,
    /// Shown until the next key.
    pub message: Option<String>,
}

impl Default for View {
    fn default() -> Self {
        Self {
            scene: Scene::default(),
            listed: Vec::new(),
            focus: Pane::Findings,
            cursors: Default::default(),
            page: None,
            sort: Column::Cpu,
            inverted: false,
            filter: String::new(),
            typing: false,
            paused: false,
            message: None,
        }
    }
}

pub(super) fn is_control(key: KeyEvent, letter: char) -> bool {
    key.modifiers.contains(KeyModifiers::CONTROL) && key.code == KeyCode::Char(letter)
}

impl View {
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn show(&mut self, scene: Scene) {
        if !self.paused {
            self.scene = scene;
            self.list_threads();
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        use KeyCode::{BackTab, Char, Enter, Esc, F, Tab};
        self.message = None;
        match key.code {
            _ if is_control(key, 'c') => return Some(Request::Quit),
            _ if is_control(key, 'l') => return Some(Request::Repaint),
            _ if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            code if self.typing => self.edit_filter(code),
            Char('q') | Esc | Enter if self.page.is_some() => self.page = None,
            Char('q') | F(10) => return Some(Request::Quit),
            Char('s') => return Some(Request::Save),
            Char('Z' | 'z' | ' ') => self.paused = !self.paused,
            Char('?' | 'h') | F(1) => self.toggle(Page::Help),
            Char('g') => self.toggle(Page::Goroutines),
            code if let Some((_, cursor)) = &mut self.page => {
                _ = cursor.press(code, usize::MAX >> 1)
            }
            Enter => self.open_selected(),
            Char('/' | '\\') | F(3 | 4) => (self.typing, self.focus) = (true, Pane::Threads),
            Esc => self.edit_filter(Esc),
            Char('>' | '.') | F(6) => self.sort_by(turn(Column::ALL, self.sort as usize, 1)),
            Char('<' | ',') => self.sort_by(turn(Column::ALL, self.sort as usize, -1)),
            Char('P') => self.sort_by(Column::Cpu),
            Char('N') => self.sort_by(Column::Tid),
            Char('M') => self.sort_by(Column::M),
            Char('I') => {
                self.inverted = !self.inverted;
                self.list_threads();
            }
            Tab => self.focus = turn(Pane::ALL, self.focus as usize, 1),
            BackTab => self.focus = turn(Pane::ALL, self.focus as usize, -1),
            code => self.move_cursor(code),
        }
        None
    }

    fn toggle(&mut self, page: Page) {
        let is_open =
            |(open, _): &(Page, _)| std::mem::discriminant(open) == std::mem::discriminant(&page);
        self.page = (!self.page.as_ref().is_some_and(is_open)).then(|| (page, Cursor::default()));
    }

    fn edit_filter(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(letter) => self.filter.push(letter),
            KeyCode::Backspace => _ = self.filter.pop(),
            KeyCode::Esc => (self.filter, self.typing) = (String::new(), false),
            _ => self.typing = false,
        }
        self.cursors[Pane::Threads as usize].line = 0;
        self.list_threads();
    }

    fn sort_by(&mut self, column: Column) {
        (self.sort, self.inverted) = (column, false);
        self.list_threads();
    }

    fn list_threads(&mut self) {
        let (threads, wanted) = (&self.scene.threads, self.filter.to_lowercase());
        self.listed = (0..threads.len()).filter(|&at| matches(&threads[at], &wanted)).collect();
        let rank = |thread| (self.sort.rank(thread), Column::M.rank(thread));
        self.listed.sort_by_cached_key(|&at| rank(&threads[at]));
        if self.inverted {
            self.listed.reverse();
        }
    }

    /// Past the end of one pane lies the next.
    fn move_cursor(&mut self, key: KeyCode) {
        let at = self.focus as usize;
        let len = [self.scene.findings.len(), self.scene.procs.len(), self.listed.len()][at];
        if !self.cursors[at].press(key, len) {
            self.focus = match key {
                KeyCode::Up | KeyCode::Char('k') => Pane::ALL[at.saturating_sub(1)],
                KeyCode::Down | KeyCode::Char('j') => Pane::ALL[(at + 1).min(Pane::COUNT - 1)],
                KeyCode::PageDown | KeyCode::End => Pane::Threads,
                _ => self.focus,
            };
        }
    }

    fn open_selected(&mut self) {
        let (scene, line) = (&self.scene, self.cursors[self.focus as usize].line);
        let page = match self.focus {
            Pane::Findings => {
                scene.findings.get(line).map(|it| Page::Finding(Box::new(it.clone())))
            }
            Pane::Procs => (scene.procs.get(line).and_then(|p| p.holder))
                .and_then(|m| scene.threads.iter().find(|thread| thread.m == Some(m)))
                .map(|holder| Page::Thread(holder.clone())),
            Pane::Threads => {
                self.listed.get(line).map(|&at| Page::Thread(scene.threads[at].clone()))
            }
        };
        self.page = page.map(|page| (page, Cursor::default()));
    }
}

fn turn<T: Copy, const N: usize>(all: [T; N], from: usize, by: isize) -> T {
    all[(from + N).wrapping_add_signed(by) % N]
}

/// `wanted` is in lower case.
fn matches(thread: &ThreadRow, wanted: &str) -> bool {
    let has = |text: &str| text.to_lowercase().contains(wanted);
    let frames = || thread.stack.iter().flat_map(|(stack, _)| stack.frames());
    wanted.is_empty()
        || [thread.role.name(), thread.doing].iter().any(|word| word.contains(wanted))
        || has(&thread.tid.to_string())
        || thread.m.is_some_and(|m| has(&m.to_string()))
        || frames().any(|frame| !frame.is_runtime() && has(&frame.function))
}
