//! `go run` and its like start the program as a child, so watching them would watch the wrong one.

use crate::target::Target;
use anyhow::{Result, ensure};
use std::{ffi::OsStr, path::Path};

const RUNNERS: [&str; 3] = ["run", "test", "tool"];

/// `words` may begin with wrappers, as in `env GOGC=50 go run .`
pub fn refuse_command_line(words: &[impl AsRef<OsStr>]) -> Result<()> {
    let mut words = words.iter().map(AsRef::as_ref);
    if words.any(|word| Path::new(word).file_name() == Some("go".as_ref())) {
        refuse_arguments(words)?;
    }
    Ok(())
}

pub fn refuse_target(target: &Target) -> Result<()> {
    if target.name() != "go" {
        return Ok(());
    }
    let words =
        procfs::process::Process::new(target.process().pid().0 as i32).and_then(|it| it.cmdline());
    refuse_arguments(words.unwrap_or_default().iter().skip(1).map(OsStr::new))
}

fn refuse_arguments<'a>(mut arguments: impl Iterator<Item = &'a OsStr>) -> Result<()> {
    let command = match arguments.next().and_then(OsStr::to_str) {
        Some("-C") => arguments.nth(1).and_then(OsStr::to_str),
        first => first,
    };
    let command = command.unwrap_or_default();
    let build = if command == "test" { "go test -c -o prog" } else { "go build -o prog" };
    ensure!(
        !RUNNERS.contains(&command),
        "`go {command}` runs the program as another process, which would go unwatched; use `{build}` \
         and `gmp-probe -- ./prog`, or find the running program with `gmp-probe list`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_go_command_that_runs_a_program_is_refused() {
        let is_refused =
            |line: &str| refuse_command_line(&line.split(' ').collect::<Vec<_>>()).is_err();
        assert!(
            ["go run .", "env A=1 /opt/go/bin/go test ./...", "go -C dir tool x"].map(is_refused)
                == [true; 3]
        );
        assert!(["go build .", "./server run", "./server --lang go"].map(is_refused) == [false; 3]);
    }
}
