//! A native Perfetto trace: a track per P and per M, flows for wakes, and counters.

mod packets;
mod proto;

use crate::{
    event::Stack,
    model::Model,
    views::timeline::{HoldupMark, Lane, Series, Timeline},
};
use gmp_probe_common::ids::Tid;
use packets::{Flow, Packets, Track};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

pub fn write(model: &Model, timeline: &Timeline, out: &mut impl Write) -> io::Result<()> {
    let mut trace = Trace { packets: Packets::begin(model.watched().from, out)?, model, timeline };
    let process =
        trace.packets.group(None, format!("{} (pid {})", model.name(), model.host().pid))?;
    trace.stalls(process)?;
    trace.holdups(process)?;
    trace.pauses(process)?;
    let counts = &timeline.counts;
    for (name, series) in [
        ("Runnable goroutines", &counts.runnable),
        ("Waiting goroutines", &counts.waiting),
        ("Thread count", &counts.threads),
        ("Threads in GC", &counts.in_gc),
    ] {
        trace.counter(process, name.into(), series)?;
    }

    let procs = trace.packets.group(Some(process), "Ps".into())?;
    for (p, lane) in &timeline.procs {
        trace.lane(procs, p.to_string(), lane)?;
    }
    let threads = trace.packets.group(Some(process), "Threads".into())?;
    let mut tracks = FxHashMap::default();
    for (tid, thread) in timeline.threads() {
        tracks.insert(tid, trace.lane(threads, trace.thread_name(tid), &thread.lane)?);
    }
    trace.wakes(&tracks)?;

    let queues = trace.packets.group(Some(process), "Run queues".into())?;
    trace.counter(queues, "Global queue".into(), &counts.global_queue)?;
    let mut local = counts.local_queues.iter();
    local.try_for_each(|(p, series)| trace.counter(queues, format!("{p} queue"), series))
}

struct Trace<'a, W> {
    packets: Packets<W>,
    model: &'a Model,
    timeline: &'a Timeline,
}

impl<W: Write> Trace<'_, W> {
    fn thread_name(&self, tid: Tid) -> String {
        let thread = self.timeline.thread(tid);
        thread.map_or(format!("tid {tid}"), |thread| format!("{} (tid {tid})", thread.name()))
    }

    fn stalls(&mut self, parent: Track) -> io::Result<()> {
        let track = self.packets.track(parent, "Stalls".into())?;
        let mut stalls: Vec<_> = self.timeline.stalls.iter().collect();
        stalls.sort_by_key(|stall| stall.during.from);
        for stall in stalls {
            let details = [
                ("delay", Some(stall.during.len().to_string())),
                ("culprit", stall.culprit()),
                ("stack", stall.stack().map(lines)),
            ];
            self.packets.slice(track, stall.during, stall.cause.name(), details)?;
        }
        Ok(())
    }

    fn holdups(&mut self, parent: Track) -> io::Result<()> {
        for (kind, waiting) in &self.timeline.counts.held_up {
            let track = self.packets.track(parent, format!("Goroutines: {kind}"))?;
            for HoldupMark { peak, longest } in
                self.timeline.holdups.values().filter(|it| it.peak.kind == *kind)
            {
                let details = [
                    ("delay", Some(longest.to_string())),
                    ("waiting", Some(peak.victim.to_string())),
                    ("culprit", peak.culprit.as_ref().map(|(frame, _)| frame.to_string())),
                    ("stack", peak.culprit.as_ref().map(|(_, stack)| lines(stack))),
                ];
                self.packets.slice(track, peak.episode, kind.name(), details)?;
            }
            self.counter(parent, format!("Goroutines waiting: {kind}"), waiting)?;
        }
        Ok(())
    }

    fn pauses(&mut self, parent: Track) -> io::Result<()> {
        let track = self.packets.track(parent, "Stop-the-world".into())?;
        let mut pauses: Vec<_> = self.timeline.pauses.iter().collect();
        pauses.sort_by_key(|pause| pause.during.from);
        pauses.into_iter().try_for_each(|pause| {
            let name = if pause.is_for_gc() == Some(true) { "GC pause" } else { "pause" };
            let details = [
                ("stopping", Some(pause.stopping().len().to_string())),
                ("stack", pause.request.as_ref().map(lines)),
            ];
            self.packets.slice(track, pause.during, name, details)
        })
    }

    fn lane(&mut self, parent: Track, name: String, lane: &Lane) -> io::Result<Track> {
        let track = self.packets.track(parent, name)?;
        for span in &lane.0 {
            let label = span.state.label(self.model);
            if span.mix.is_some() {
                let times = span.times().map(|(state, time)| (state.label(self.model), time));
                let name = format!("merged, mostly {label}");
                self.packets.slice_of_times(track, span.during, &name, times)?;
                continue;
            }
            let details = [
                ("holder", span.holder.map(|tid| self.thread_name(tid))),
                ("stack", span.stack.as_ref().map(lines)),
            ];
            self.packets.slice(track, span.during, &label, details)?;
        }
        Ok(track)
    }

    fn wakes(&mut self, tracks: &FxHashMap<Tid, Track>) -> io::Result<()> {
        for (arrow, id) in self.timeline.arrows.iter().zip(1..) {
            if let (Some(&waker), Some(&woken)) =
                (tracks.get(&arrow.waker), tracks.get(&arrow.woken))
            {
                let name = format!("wake: {}", arrow.cause);
                self.packets.instant(waker, arrow.during.from, &name, Flow::From(id))?;
                self.packets.instant(woken, arrow.during.to, "woken", Flow::To(id))?;
            }
        }
        Ok(())
    }

    fn counter(&mut self, parent: Track, name: String, series: &Series) -> io::Result<()> {
        let track = self.packets.counter_track(parent, name)?;
        series.0.iter().try_for_each(|&(at, value)| self.packets.count(track, at, value))
    }
}

fn lines(stack: &Stack) -> String {
    stack.frames().iter().map(|frame| format!("{frame}\n")).collect()
}
