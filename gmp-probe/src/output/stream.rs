//! `--events`: each sleep, wake and stall as it happens, as a line of text or of JSON.

use crate::{
    event::{Event, Frame, What},
    model::{Cause, Chain, Kind, Model, Observer, Stall, Suspect, is_call},
    report::Report,
};
use gmp_probe_common::{
    ids::{MId, PId, Tid},
    kinds::{SleepReason, WakeCause},
    time::Nanos,
};
use serde::Serialize;
use std::{
    fmt::{self, Display},
    io::{self, Write},
};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Happening<'a> {
    Sleep {
        tid: Tid,
        m_id: Option<MId>,
        reason: SleepReason,
        syscall: Option<&'static str>,
        p: Option<PId>,
        site: Option<&'a Frame>,
    },
    Wake {
        tid: Tid,
        m_id: Option<MId>,
        cause: WakeCause,
        waker_tid: Option<Tid>,
        p: Option<PId>,
        new_thread: bool,
        slept_ns: Option<Nanos>,
        latency_ns: Nanos,
    },
    Stall {
        kind: Kind,
        delay_ns: Nanos,
        site: Option<&'a Frame>,
    },
    Lost {
        count: u64,
    },
    Skipped {
        count: u64,
    },
    Report(&'a Report),
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    happening: Happening<'a>,
    at_ns: Nanos,
}

/// For a reader that has paused. Further lines are counted and left out.
const MAX_UNREAD_BYTES: usize = 16 << 20;

pub struct EventStream {
    /// For the caller to take.
    pub lines: Vec<u8>,
    json: bool,
    skipped: u64,
    chain: Option<Chain>,
    stalls: Vec<Stall>,
}

impl Observer for EventStream {
    fn wake(&mut self, chain: &Chain) {
        self.chain = Some(*chain);
    }

    fn stall(&mut self, stall: &Stall) {
        self.stalls.push(stall.clone());
    }

    fn event(&mut self, event: &Event, model: &Model) {
        let m_id = |tid| Some(model.threads().get(tid)?.m?.id);
        let happening = match (&event.what, self.chain.take()) {
            (What::Sleep(sleep), _) => Some(Happening::Sleep {
                tid: sleep.tid,
                m_id: m_id(sleep.tid),
                reason: sleep.reason,
                syscall: model.syscall_name(sleep.syscall),
                p: sleep.p,
                site: sleep.stack.as_ref().map(|stack| &**stack.culprit()),
            }),
            (What::Resume(absence), Some(chain)) => Some(Happening::Wake {
                tid: chain.woken,
                m_id: m_id(chain.woken),
                cause: chain.cause,
                waker_tid: chain.waker,
                p: chain.p,
                new_thread: chain.new_thread,
                slept_ns: absence.left_at.known().map(|left_at| chain.runnable_at - left_at),
                latency_ns: chain.latency(),
            }),
            (What::Lost { count, .. }, _) => Some(Happening::Lost { count: *count }),
            _ => None,
        };
        let start = model.watched().from;
        if let Some(happening) = happening {
            self.offer(happening, event.at - start);
        }
        for stall in std::mem::take(&mut self.stalls) {
            let Cause::Found(kind) = stall.cause else { continue };
            let site =
                stall.suspects.chief().and_then(Suspect::stack).map(|stack| &**stack.culprit());
            let stall_at = stall.longest.during.from;
            let stall = Happening::Stall { kind, delay_ns: stall.delay(), site };
            self.offer(stall, stall_at - start);
        }
    }
}

impl EventStream {
    pub fn new(json: bool) -> Self {
        Self { lines: Vec::new(), json, skipped: 0, chain: None, stalls: Vec::new() }
    }

    /// Adds the last line of JSON, or the usual text after a blank line.
    pub fn add_report(&mut self, report: &Report) {
        self.own_up(report.capture.duration);
        if self.json {
            return self.add(Happening::Report(report), report.capture.duration);
        }
        self.lines.push(b'\n');
        super::text::write(report, &mut self.lines).expect("a Vec takes anything");
    }

    fn offer(&mut self, happening: Happening, at: Nanos) {
        if self.lines.len() >= MAX_UNREAD_BYTES {
            self.skipped += 1;
        } else {
            self.own_up(at);
            self.add(happening, at);
        }
    }

    fn own_up(&mut self, at: Nanos) {
        if let count @ 1.. = std::mem::take(&mut self.skipped) {
            self.add(Happening::Skipped { count }, at);
        }
    }

    fn add(&mut self, happening: Happening, at_ns: Nanos) {
        let written = if self.json {
            serde_json::to_writer(&mut self.lines, &Line { happening, at_ns })
                .map_err(io::Error::from)
        } else {
            write!(self.lines, "{:>11.6}  {happening}", at_ns.as_secs_f64())
        };
        written.expect("a Vec takes anything");
        self.lines.push(b'\n');
    }
}

impl Display for Happening<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn part(
            f: &mut fmt::Formatter<'_>,
            words: &str,
            value: Option<impl Display>,
        ) -> fmt::Result {
            value.map_or(Ok(()), |value| write!(f, "{words}{value}"))
        }
        let thread = |tid: &Tid, m_id: &Option<MId>| {
            format!("{:<5} tid {:<7}", super::style::or_dash(*m_id), tid.0)
        };
        match self {
            Self::Sleep { tid, m_id, reason, syscall, p, site } => {
                write!(f, "sleep  {} {reason}", thread(tid, m_id))?;
                part(f, " in ", syscall.filter(|_| is_call(*reason)))?;
                part(f, " holding ", *p)?;
                part(f, " at ", *site)
            }
            Self::Wake { tid, m_id, cause, waker_tid, p, new_thread, slept_ns, latency_ns } => {
                write!(f, "wake   {} {cause}", thread(tid, m_id))?;
                part(f, if *new_thread { ", created by tid " } else { " by tid " }, *waker_tid)?;
                part(f, " with ", *p)?;
                part(f, ", slept ", *slept_ns)?;
                write!(f, ", ran after {latency_ns}")
            }
            Self::Stall { kind, delay_ns, site } => {
                write!(f, "stall  {delay_ns} {kind}")?;
                part(f, " at ", *site)
            }
            Self::Lost { count } => write!(f, "lost   {count} events"),
            Self::Skipped { count } => {
                write!(f, "skip   {count} lines, while the reader was behind")
            }
            Self::Report(_) => Ok(()),
        }
    }
}
