//! `--events`: each sleep, wake and stall as it happens, as a line of text or of JSON.

use crate::{
    event::{Event, What},
    frame::Frame,
    model::{Cause, Chain, Episode, Kind, Model, Observer, Suspect, is_call},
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
    Report(&'a Report),
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    happening: Happening<'a>,
    at_ns: Nanos,
}

/// Observe each event with it, and then [`Self::write`] that event.
pub struct EventStream {
    json: bool,
    chain: Option<Chain>,
    episodes: Vec<Episode>,
}

impl Observer for EventStream {
    fn wake(&mut self, chain: &Chain) {
        self.chain = Some(*chain);
    }

    fn episode(&mut self, episode: &Episode) {
        self.episodes.push(episode.clone());
    }
}

impl EventStream {
    pub fn new(json: bool) -> Self {
        Self { json, chain: None, episodes: Vec::new() }
    }

    pub fn write(&mut self, event: &Event, model: &Model, out: &mut impl Write) -> io::Result<()> {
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
            self.write_line(happening, event.at - start, out)?;
        }
        for episode in std::mem::take(&mut self.episodes) {
            let Cause::Found(kind) = episode.cause else { continue };
            let site =
                episode.suspects.chief().and_then(Suspect::stack).map(|stack| &**stack.culprit());
            let stall = Happening::Stall { kind, delay_ns: episode.delay(), site };
            self.write_line(stall, episode.longest.during.from - start, out)?;
        }
        Ok(())
    }

    /// The last line of JSON, or the usual text after a blank line.
    pub fn write_report(&self, report: &Report, out: &mut impl Write) -> io::Result<()> {
        if self.json {
            return self.write_line(Happening::Report(report), report.capture.duration, out);
        }
        writeln!(out)?;
        super::text::write(report, out)
    }

    fn write_line(
        &self,
        happening: Happening,
        at_ns: Nanos,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if self.json {
            serde_json::to_writer(&mut *out, &Line { happening, at_ns })?;
            writeln!(out)
        } else {
            writeln!(out, "{:>11.6}  {happening}", at_ns.as_secs_f64())
        }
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
            Self::Report(_) => Ok(()),
        }
    }
}
