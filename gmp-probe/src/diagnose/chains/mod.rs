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
        ChainLink, Culprit, Delay, Finding, Harm, Occupied, Severity, Share, Spread, Waiting, Worst,
    },
};
use blame::Blame;
use gmp_probe_common::time::{Nanos, Timestamp};

const MAX_FINDINGS: usize = 8;

/// What the waits are judged against.
#[derive(Clone, Copy)]
pub struct Setting {
    criteria: Criteria,
    start: Timestamp,
    /// For how long the scheduler or the machine held goroutines up, which makes any wait longer.
    stalled: Nanos,
}

impl Setting {
    pub fn new(criteria: Criteria, start: Timestamp, delay: Delay) -> Self {
        Self {
            criteria,
            start,
            stalled: delay.findings + delay.host + delay.collector + delay.unexplained,
        }
    }
}

/// Most harmful first.
pub fn findings(goroutines: &Goroutines, setting: Setting) -> Vec<Finding> {
    let bottlenecks = goroutines.bottlenecks().iter();
    let mut findings: Vec<_> =
        bottlenecks.filter_map(|it| finding(it, goroutines, setting)).collect();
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
                if let (Some(sum), Some(more)) = (&mut first.harm, finding.harm) {
                    sum.mean_waiting += more.mean_waiting;
                    sum.share_of_time = sum.share_of_time.max(more.share_of_time);
                }
            }
            None => distinct.push(finding),
        }
    }
    distinct.truncate(MAX_FINDINGS);
    distinct
}

/// Puts these among the scheduler's findings, whose own order stays as it is.
pub fn merge(findings: &mut Vec<Finding>, of_goroutines: Vec<Finding>) {
    for finding in of_goroutines {
        let place = findings.iter().position(|other| finding.by_harm(other).is_lt());
        findings.insert(place.unwrap_or(findings.len()), finding);
    }
}

fn finding(bottleneck: &Bottleneck, goroutines: &Goroutines, setting: Setting) -> Option<Finding> {
    let (kind, sampled) = (bottleneck.kind(), goroutines.sampled());
    let has_bystanders = severity::holds_up_bystanders(bottleneck, goroutines);
    let severity = severity::of(bottleneck, sampled, has_bystanders, setting.criteria)?;
    let victim = classes(bottleneck.victims.iter(), |link| &link.frame).first()?.example;
    let blame = Blame::of(bottleneck);
    let is_echo = severity::is_echo(bottleneck, &blame, setting.stalled);
    if is_echo && severity == Severity::Note {
        return None;
    }

    let bystanders = classes(bottleneck.bystanders.iter(), |link| &link.frame);
    let bystander = bystanders.first().filter(|_| has_bystanders).map(|class| class.example);
    let waiting =
        bottleneck.victims.total() + bystander.map_or(0.0, |_| bottleneck.bystanders.total());
    let mut chain: Vec<_> = bystander.into_iter().chain([victim]).map(link).collect();
    chain.extend(blame.chain.into_iter().flat_map(holders));
    let culprit = blame.suspects.first();
    let mut evidence = advice::evidence(bottleneck, &blame, bystander.is_some());
    evidence.extend(is_echo.then(|| advice::ECHO.into()));
    let summary = advice::summary(bottleneck, &blame, &chain, has_bystanders);
    let severity = if is_echo { Severity::Note } else { severity };
    Some(Finding {
        harm: Some(Harm {
            share_of_time: bottleneck.time.share_of(sampled),
            mean_waiting: waiting / sampled.as_secs_f64(),
            mean_waiting_error: bottleneck.error(goroutines),
        }),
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
        advice: advice::remedies(kind, &blame, &chain),
        chain,
        ..Finding::new(kind, severity, &summary, culprit.map(|it| Culprit::from(it.frame.clone())))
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
