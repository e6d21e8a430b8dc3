//! A child process whose output can be waited for, and that never outlives its handle.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// Turns a hang into a failure; long enough for a debug build under emulation.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
/// For a child to tidy up after SIGTERM, such as by removing its cgroup.
const GRACE: Duration = Duration::from_secs(1);

pub struct Process {
    name: String,
    child: Child,
    stdout: Stream,
    stderr: Stream,
}

/// How a process ended, and all that it printed.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::spawn_writing_to(command, Stdio::piped())
    }

    /// Unless `stdout` is [`Stdio::piped`], what is written there is not collected.
    pub fn spawn_writing_to(command: &mut Command, stdout: Stdio) -> Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        let (stdout, stderr) =
            (Stream::drain(child.stdout.take()), Stream::drain(child.stderr.take()));
        Ok(Self { name, child, stdout, stderr })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once reaped, the pid may be somebody else's.
        ensure!(self.is_running(), "{} has ended: {}", self.name, self.stderr.so_far());
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn send_line(&mut self, line: &str) -> Result<()> {
        let stdin = self.child.stdin.as_mut().context("stdin is piped")?;
        stdin
            .write_all(format!("{line}\n").as_bytes())
            .with_context(|| format!("{} has ended", self.name))
    }

    /// The next line of stdout that starts with `prefix`.
    pub fn await_stdout(&mut self, prefix: &str) -> Result<String> {
        self.stdout.next_starting_with(prefix).with_context(|| self.never_printed(prefix))
    }

    /// The next line of stderr that starts with `prefix`.
    pub fn await_stderr(&mut self, prefix: &str) -> Result<String> {
        self.stderr.next_starting_with(prefix).with_context(|| self.never_printed(prefix))
    }

    fn never_printed(&mut self, prefix: &str) -> String {
        format!("{} never printed `{prefix}`; its stderr:\n{}", self.name, self.stderr.so_far())
    }

    /// Waits for the process to end by itself.
    pub fn finish(mut self) -> Result<Outcome> {
        let Some(status) = self.wait_for(PATIENCE) else {
            bail!("{} did not end; its stderr:\n{}", self.name, self.stderr.so_far());
        };
        Ok(Outcome { status, stdout: self.stdout.take_all(), stderr: self.stderr.take_all() })
    }

    fn wait_for(&mut self, limit: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + limit;
        loop {
            let status = self.child.try_wait().ok()?;
            if status.is_some() || Instant::now() > deadline {
                return status;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.signal(Signal::TERM).is_ok() && self.wait_for(GRACE).is_none() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

impl Outcome {
    /// Fails, quoting stderr, unless the exit status was 0.
    pub fn succeeded(self) -> Result<Self> {
        ensure!(self.status.success(), "{}; stderr:\n{}", self.status, self.stderr);
        Ok(self)
    }

    /// All of stdout as one JSON document.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| {
            format!("stdout is not JSON ({}); stderr:\n{}", self.status, self.stderr)
        })
    }

    /// Asserts that gmp-probe refused before it watched, in one message that says all of `words`.
    #[track_caller]
    pub fn assert_refusal(&self, words: &[&str]) {
        let Self { status, stdout, stderr } = self;
        assert_eq!((status.code(), stdout.as_str()), (Some(1), ""), "{stderr}");
        assert!(
            stderr.matches("gmp-probe: ").count() == 1 && !stderr.contains("Watching"),
            "{stderr}"
        );
        assert!(
            words.iter().all(|word| stderr.contains(word)),
            "not all of {words:?} in: {stderr}"
        );
    }
}

pub fn run(command: &mut Command) -> Result<Outcome> {
    Process::spawn(command)?.finish()
}

/// By `cp`: a descriptor of ours could leak into another test's fork, and make the file busy.
pub fn copy_program(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
    run(Command::new("cp").args([from.as_ref(), to.as_ref()]))?.succeeded().map(drop)
}

/// The process at the end of a chain of wrappers that fork.
pub fn innermost(pid: u32) -> u32 {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
    children.ok().and_then(|child| child.trim().parse().ok()).map_or(pid, innermost)
}

/// A pipe that a thread keeps empty, so that the child never blocks on it.
struct Stream {
    lines: Receiver<String>,
    seen: String,
}

impl Stream {
    fn drain(pipe: Option<impl Read + Send + 'static>) -> Self {
        let (sender, lines) = mpsc::channel();
        if let Some(pipe) = pipe {
            thread::spawn(move || {
                let mut lines = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
                lines.try_for_each(|line| {
                    sender.send(String::from_utf8_lossy(&line).into_owned() + "\n")
                })
            });
        }
        Self { lines, seen: String::new() }
    }

    fn next_starting_with(&mut self, prefix: &str) -> Option<String> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let line =
                self.lines.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()?;
            self.seen += &line;
            if line.starts_with(prefix) {
                return Some(line);
            }
        }
    }

    fn so_far(&mut self) -> &str {
        self.seen.extend(self.lines.try_iter());
        &self.seen
    }

    /// A grandchild may keep the pipe open, hence the time limit.
    fn take_all(&mut self) -> String {
        while let Ok(line) = self.lines.recv_timeout(GRACE) {
            self.seen += &line;
        }
        std::mem::take(&mut self.seen)
    }
}
