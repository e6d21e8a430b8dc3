//! A wait chain as boxes and arrows, in the words of the text report.

use crate::{
    event::Frame,
    output::chains,
    report::{Finding, WaitsOn},
};
use serde::Serialize;

#[derive(Serialize)]
pub struct Chain<'a> {
    /// From the victim to the root.
    links: Vec<Link<'a>>,
    end: End<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Link<'a> {
    /// What it is to the link before, such as "Held by".
    relation: &'static str,
    frame: &'a Frame,
    waits_on: WaitsOn,
    lines: Vec<String>,
}

/// What the last goroutine waits for.
#[derive(Serialize)]
#[serde(rename_all = "camelCase", tag = "is")]
enum End<'a> {
    /// Nothing further: its own work or sleep is the root.
    Itself,
    /// A peer or a file.
    Endpoint {
        name: &'a str,
    },
    /// A lock, a pool or a channel whose holder was not found.
    Unheld,
    Cycle {
        link: usize,
    },
}

impl<'a> Chain<'a> {
    pub fn of(finding: &'a Finding) -> Option<Self> {
        let last = finding.chain.last()?;
        let end = match (last.held_by, last.occupied.endpoint()) {
            (Some(link), _) => End::Cycle { link },
            _ if last.occupied.doing.is_queueing() => End::Unheld,
            (_, Some(name)) => End::Endpoint { name },
            _ => End::Itself,
        };
        let mut lines: Vec<_> = chains::parts(finding)
            .into_iter()
            .flat_map(|(label, lines)| lines.into_iter().map(move |line| (label, line)))
            .collect();
        // The text's last line closes a cycle. Here an arrow does.
        lines.truncate(lines.len().saturating_sub(last.held_by.is_some().into()));

        // A line that opens with the next goroutine's place begins that goroutine's box.
        let mut links = Vec::<Link>::new();
        for (relation, line) in lines {
            let next = finding.chain.get(links.len());
            if let Some(next) = next
                && let Some(rest) = line.strip_prefix(&next.frame.to_string())
            {
                let rest = rest.trim_start_matches([',', ' ']);
                let lines = Vec::from_iter((!rest.is_empty()).then(|| rest.into()));
                let waits_on = next.occupied.waits_on;
                links.push(Link { relation, frame: &next.frame, waits_on, lines });
            } else if let Some(link) = links.last_mut()
                && !matches!(end, End::Endpoint { name } if name == line)
            {
                link.lines.push(line);
            }
        }
        Some(Self { links, end })
    }
}
