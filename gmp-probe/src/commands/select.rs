//! The options that name the target.

use crate::{
    event::Container,
    plural::counted,
    sanitise::sanitise,
    target::{discover, process::Process},
};
use anyhow::{Result, bail};
use clap::{ArgGroup, Args, builder::NonEmptyStringValueParser};
use gmp_probe_common::ids::Pid;
use std::fmt::Write;

/// Fewer digits would match ids by chance.
const MIN_ID_DIGITS: usize = 4;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Target")]
pub struct Selection {
    /// The process, or any of its threads
    #[arg(short, long, value_parser = parse_pid, conflicts_with_all = ["name", "container"])]
    pub pid: Option<Pid>,

    /// The Go process with this name, as `gmp-probe list` shows it
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,

    /// The Go process in this container: its name, pod, POD/NAME, or the start of its id
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub container: Option<String>,
}

pub fn parse_pid(text: &str) -> Result<Pid, &'static str> {
    match text.trim().parse() {
        Ok(pid @ 1..) => Ok(Pid(pid)),
        _ if text.split([' ', ',', '\n']).filter(|word| word.parse::<u32>().is_ok()).count()
            > 1 =>
        {
            Err("that is several pids; give one")
        }
        _ => Err("a pid is a positive number; --name selects a process by name"),
    }
}

impl Selection {
    /// For `#[command(group = ...)]`, where a command cannot do without a target.
    pub fn required() -> ArgGroup {
        ArgGroup::new("selection").args(["pid", "name", "container"]).multiple(true).required(true)
    }

    pub fn is_given(&self) -> bool {
        self.pid.is_some() || self.name.is_some() || self.container.is_some()
    }

    /// With nothing given, the error lists the Go processes to choose from.
    pub fn resolve(&self) -> Result<Process> {
        if let Some(pid) = self.pid {
            return Ok(Process::open(pid)?);
        }
        let found = discover::scan()?;
        let (mut matching, others): (Vec<_>, Vec<_>) =
            found.processes.into_iter().partition(|process| self.matches(process));
        let wanted = self.describe();
        match matching.len() {
            1 if self.is_given() => Ok(matching.remove(0)),
            0 if found.denied > 0 => bail!(
                "found no Go process{wanted}, but had no permission to examine {}; \
                 run gmp-probe with sudo",
                counted(found.denied, "process")
            ),
            0 if others.is_empty() => bail!(
                "no Go process runs in this pid namespace; in a container, share the target's \
                 pid namespace or the host's"
            ),
            0 => bail!("found no Go process{wanted}; these are running:{}", candidates(&others)),
            _ => bail!("choose a Go process{wanted} with --pid:{}", candidates(&matching)),
        }
    }

    fn matches(&self, process: &Process) -> bool {
        let is_inside = |wanted| process.container().is_some_and(|it| names_container(wanted, &it));
        self.name.as_deref().is_none_or(|wanted| names_process(wanted, process))
            && self.container.as_deref().is_none_or(is_inside)
    }

    fn describe(&self) -> String {
        let name = self.name.iter().map(|name| format!(" named {}", sanitise(name)));
        let container = self.container.iter().map(|it| format!(" in container {}", sanitise(it)));
        name.chain(container).collect()
    }
}

/// Accepts a path to the program too, and the cut name that `ps` and `top` show.
fn names_process(wanted: &str, process: &Process) -> bool {
    let wanted = wanted.rsplit('/').next().unwrap_or(wanted);
    let name = process.name();
    name == wanted || (wanted.len() == Process::COMM_BYTES && name.starts_with(wanted))
}

fn names_container(wanted: &str, container: &Container) -> bool {
    // Kubernetes shows ids as `containerd://ID`.
    let id = wanted.rsplit("://").next().unwrap_or(wanted);
    (id.len() >= MIN_ID_DIGITS && container.id.starts_with(id))
        || [&container.name, &container.pod].into_iter().flatten().any(|name| name == wanted)
        || container.to_string() == wanted
}

fn candidates(processes: &[Process]) -> String {
    processes.iter().fold(String::new(), |mut lines, process| {
        let container = process.container().map(|it| format!("  in {it}")).unwrap_or_default();
        _ = write!(lines, "\n  --pid {:<7}  {}{container}", process.pid().0, process.name());
        lines
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_answers_to_each_of_its_names() {
        let container = Container {
            id: "0123456789abcdef".into(),
            name: Some("app".into()),
            pod: Some("checkout".into()),
            namespace: None,
        };
        for name in ["0123", "containerd://0123456789abcdef", "app", "checkout", "checkout/app"] {
            assert!(names_container(name, &container), "{name}");
        }
        for name in ["0", "4567", "check", "other/app"] {
            assert!(!names_container(name, &container), "{name}");
        }
    }

    #[test]
    fn the_output_of_pidof_is_explained() {
        assert_eq!(parse_pid(" 12\n"), Ok(Pid(12)));
        assert_eq!(parse_pid("12 34"), Err("that is several pids; give one"));
        assert!(parse_pid("0").is_err() && parse_pid("caddy").unwrap_err().contains("--name"));
    }
}
