//! From the bottlenecks that goroutines waited at to findings.

mod advice;
mod blame;
mod severity;
mod time_spent;

pub use time_spent::{counts, time_spent};

use crate::{
    event::{Criteria, Origin, goroutines::Doing},
    model::{
        Kind, Work,
        goroutines::{Bottleneck, Chain, End, Goroutines, Link, classes},
    },
    report::{
        ChainLink, Culprit, Finding, Harm, Occupied, Severity, Share, Spread, Waiting, Worst,
    },
};
use blame::Blame;
use gmp_probe_common::time::{Nanos, Timestamp};

const MAX_FINDINGS: usize = 8;

/// What the waits are judged against.
#[derive(Clone, Copy)]
pub struct Setting {
    pub criteria: Criteria,
    pub start: Timestamp,
    /// For how long the scheduler or the machine held goroutines up, which makes any wait longer.
    pub stalled: Nanos,
}

/// Each most harmful first.
#[derive(Default)]
pub struct Found {
    pub own: Vec<Finding>,
    /// The stalls account for these, so they are only notes.
    pub prolonged: Vec<Finding>,
}

pub fn findings(goroutines: &Goroutines, setting: Setting) -> Found {
    let mut found = Found::default();
    for bottleneck in goroutines.bottlenecks() {
        let blame = Blame::of(bottleneck);
        match finding(bottleneck, &blame, goroutines, setting) {
            Some(finding) if !severity::is_echo(bottleneck, &blame, setting.stalled) => {
                found.own.push(finding)
            }
            Some(mut finding) if finding.is_problem() => {
                finding.evidence.push(advice::ECHO.into());
                found.prolonged.push(Finding { severity: Severity::Note, ..finding });
            }
            _ => {}
        }
    }
    Found { own: distinct(found.own), prolonged: distinct(found.prolonged) }
}

fn distinct(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by(Finding::by_harm);
    // Lines that wait for one holder, but never at the same time, make separate bottlenecks.
    let mut distinct = Vec::<Finding>::new();
    for finding in findings {
        let is_same = |other: &&mut Finding| {
            other.key == finding.key && finding.culprit.is_some() && finding.kind != Kind::SlowPeer
        };
        match distinct.iter_mut().find(is_same) {
            Some(first) => {
                first.delay.total += finding.delay.total;
                first.harm = first.harm.with(finding.harm);
            }
            None => distinct.push(finding),
        }
    }
    distinct.truncate(MAX_FINDINGS);
    distinct
}

fn finding(
    bottleneck: &Bottleneck,
    blame: &Blame,
    goroutines: &Goroutines,
    setting: Setting,
) -> Option<Finding> {
    let (kind, sampled) = (bottleneck.kind(), goroutines.sampled());
    let has_bystanders = severity::holds_up_bystanders(bottleneck, goroutines);
    let severity = severity::of(bottleneck, sampled, has_bystanders, setting.criteria)?;
    let victim = classes(bottleneck.victims.iter(), |link| &link.frame).first()?.example;
    let bystanders = classes(bottleneck.bystanders.iter(), |link| &link.frame);
    let bystander = bystanders.first().filter(|_| has_bystanders).map(|class| class.example);
    let waiting =
        bottleneck.victims.total() + bystander.map_or(0.0, |_| bottleneck.bystanders.total());
    let mut chain: Vec<_> = bystander.into_iter().chain([victim]).map(link).collect();
    chain.extend(blame.chain.into_iter().flat_map(holders));
    let culprit = blame.suspects.first();
    let evidence = advice::evidence(bottleneck, blame, bystander.is_some());
    let summary = advice::summary(bottleneck, blame, &chain, has_bystanders);
    let outline =
        Finding::new(kind, severity, &summary, culprit.map(|it| Culprit::from(it.frame.clone())));
    Some(Finding {
        harm: Harm {
            share_of_time: bottleneck.time.share_of(sampled),
            mean_waiting: waiting / sampled.as_secs_f64(),
            mean_waiting_error: bottleneck.error(goroutines),
        },
        caller: culprit
            .and_then(|it| Some(it.frame).filter(|it| it.is_own()).or(it.link.stack.caller()))
            .cloned(),
        episodes: bottleneck.episodes,
        delay: Spread {
            max: bottleneck.longest,
            total: Nanos((waiting * 1e9) as u64),
            ..Spread::default()
        },
        stack: culprit.map_or(&victim.stack, |it| &it.link.stack).frames().to_vec(),
        suspects: blame
            .suspects
            .iter()
            .map(|it| Share { culprit: it.frame.clone().into(), share: it.share })
            .collect(),
        waiting: Some(Waiting {
            work: Work::Parked,
            frame: Some(chain[0].frame.clone()),
            tid: None,
        }),
        worst: Some(Worst {
            at: bottleneck.longest_began - setting.start,
            delay: bottleneck.longest,
            ongoing: bottleneck.is_longest_open(goroutines.last_sample()),
            steps: Vec::new(),
        }),
        evidence,
        advice: advice::remedies(kind, blame, &chain),
        chain,
        ..outline
    })
}

fn holders(chain: &Chain) -> Vec<ChainLink> {
    let mut links: Vec<_> = chain.links.iter().map(link).collect();
    if let (End::Cycle(index), Some(last)) = (chain.end, links.last_mut()) {
        last.held_by = Some(index + 1);
    }
    links
}

fn link(link: &Link) -> ChainLink {
    let site = link.site();
    let inner = link.stack.frames().iter().take_while(|frame| *frame != site);
    let call = inner.filter(|frame| frame.origin != Origin::Generated).last();
    let call = call.filter(|frame| link.doing != Doing::Running && !frame.is_runtime());
    ChainLink {
        frame: link.frame.clone(),
        occupied: Occupied::new(link.doing, link.endpoint.clone()),
        waits_at: site.clone(),
        call: call.map(|frame| frame.function.clone()),
        held_by: None,
    }
}
