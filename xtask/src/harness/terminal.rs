//! A command in a real terminal: a tmux server of its own.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::Process;
use super::process::PATIENCE;
use crate::debian;

pub struct Terminal {
    directory: TempDir,
}

impl Terminal {
    /// Runs `command` at 80x24, from a shell that then prints `status N` and the terminal's modes.
    pub fn run(command: &[&str]) -> Result<Self> {
        const SHELL: &str = r#""$@"; echo "status $?"; stty -a | grep icanon; echo over; exec cat"#;
        debian::provide("tmux", &["tmux"])?;
        let terminal = Self { directory: TempDir::new()? };
        let session = ["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", SHELL, "sh"];
        terminal.tmux(&[&session, command].concat())?;
        Ok(terminal)
    }

    /// The command's working directory.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn tmux(&self, arguments: &[&str]) -> Result<String> {
        let mut tmux = Command::new("tmux");
        tmux.current_dir(self.directory()).env_remove("NO_COLOR");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.directory().join("socket"));
        Ok(Process::spawn(tmux.args(arguments))?.finish()?.succeeded()?.stdout)
    }

    /// The pid of the command.
    pub fn pid(&self) -> Result<u32> {
        let shell = self.tmux(&["display-message", "-p", "#{pane_pid}"])?.trim().parse()?;
        Ok(super::innermost(shell))
    }

    /// Keys by tmux's names for them; any other word is typed.
    pub fn press(&self, keys: &[&str]) -> Result<()> {
        self.tmux(&[&["send-keys"], keys].concat()).map(drop)
    }

    pub fn screen(&self) -> Result<String> {
        self.tmux(&["capture-pane", "-p"])
    }

    /// The screen, once it shows all of `words`.
    pub fn await_screen(&self, words: &[&str]) -> Result<String> {
        let deadline = Instant::now() + PATIENCE / 4;
        loop {
            let screen = self.screen()?;
            if words.iter().all(|word| screen.contains(word)) {
                return Ok(screen);
            }
            ensure!(Instant::now() < deadline, "not all of {words:?} came in:\n{screen}");
            thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux(&["kill-server"]);
    }
}
