//! A profile for `go tool pprof`: delay by culprit stack, and sleep time by stack.
//!
//! Each stack's outermost frame is the cause or the reason, in brackets, so that a flame graph
//! divides by it first and time without a stack still has a place.

mod proto;

use super::timeline::sleep_name;
use crate::{
    event::{Event, What},
    frame::Stack,
    model::{Cause, Episode, Interval, Model, Observer, SleepKind, Suspect, Thread, ThreadState},
};
use flate2::{Compression, write::GzEncoder};
use gmp_probe_common::{kinds::SleepReason, time::Nanos};
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use rustc_hash::FxBuildHasher;
use std::io::{self, Write};

const MAPPING_ID: u64 = 1;

#[derive(PartialEq, Eq, Hash)]
enum Site {
    Stall { cause: Cause, stack: Option<Stack>, process: Option<String> },
    Sleep { kind: SleepKind, stack: Option<Stack> },
}

/// [`Self::note`] each event, and observe the model with it.
#[derive(Default)]
pub struct Profile(IndexMap<Site, Nanos, FxBuildHasher>);

impl Profile {
    /// Sleeps that the kernel summed make no spans.
    #[inline]
    pub fn note(&mut self, event: &Event) {
        let What::Sums { sums, .. } = &event.what else { return };
        for (reason, sum) in SleepReason::ALL.into_iter().zip(sums.sleeps) {
            self.add(Site::Sleep { kind: SleepKind::new(reason, None), stack: None }, sum.total);
        }
    }

    fn add(&mut self, site: Site, time: Nanos) {
        if time > Nanos::ZERO {
            *self.0.entry(site).or_default() += time;
        }
    }

    pub fn write(&self, model: &Model, out: &mut impl Write) -> io::Result<()> {
        let mut tables = Tables::default();
        tables.string("");
        let sample = self.0.iter().map(|(site, time)| tables.sample(site, *time, model)).collect();
        let [delay, sleep, unit] = ["delay", "sleep", "nanoseconds"].map(|it| tables.string(it));
        let stalled = self.0.keys().any(|site| matches!(site, Site::Stall { .. }));
        let filename = tables.string(model.name());
        let location = |(&(function_id, line), id)| proto::Location {
            id,
            mapping_id: MAPPING_ID,
            line: vec![proto::Line { function_id, line }],
        };
        let function = |(&(name, filename), id)| proto::Function { id, name, filename };
        let profile = proto::Profile {
            sample_type: [delay, sleep].map(|name| proto::ValueType { name, unit }).into(),
            sample,
            mapping: vec![proto::Mapping { id: MAPPING_ID, filename, has_functions: true }],
            location: tables.locations.iter().zip(1..).map(location).collect(),
            function: tables.functions.iter().zip(1..).map(function).collect(),
            string_table: tables.strings.into_iter().collect(),
            time_nanos: model.host().unix_time.0,
            duration_nanos: model.watched().len().0,
            default_sample_type: if stalled { delay } else { sleep },
        };
        let mut out = GzEncoder::new(out, Compression::fast());
        out.write_all(&profile.encode_to_vec())?;
        out.try_finish()
    }
}

impl Observer for Profile {
    fn thread_span(&mut self, thread: &Thread, during: Interval, state: ThreadState) {
        if let ThreadState::Asleep(kind) = state {
            self.add(Site::Sleep { kind, stack: thread.stack.clone() }, during.len());
        }
    }

    fn episode(&mut self, episode: &Episode) {
        let (cause, delay) = (episode.cause, episode.delay());
        let site = |suspect: Option<&Suspect>| Site::Stall {
            cause,
            stack: suspect.and_then(Suspect::stack).cloned(),
            process: match suspect {
                Some(Suspect::Process(process)) => Some(format!("process {}", process.name)),
                _ => None,
            },
        };
        let mut rest = delay;
        for (suspect, share) in episode.suspects.shares().skip(1) {
            let part = Nanos((delay.0 as f64 * share) as u64).min(rest);
            self.add(site(Some(suspect)), part);
            rest = rest - part;
        }
        self.add(site(episode.suspects.chief()), rest);
    }
}

#[derive(Default)]
struct Tables {
    strings: IndexSet<String>,
    /// Name and file.
    functions: IndexSet<(u64, u64)>,
    /// Function and line.
    locations: IndexSet<(u64, u32)>,
}

impl Tables {
    fn string(&mut self, text: &str) -> u64 {
        self.strings.insert_full(text.into()).0 as u64
    }

    /// Ids count from one.
    fn location(&mut self, function: &str, file: &str, line: u32) -> u64 {
        let function = (self.string(function), self.string(file));
        let function_id = self.functions.insert_full(function).0 as u64 + 1;
        self.locations.insert_full((function_id, line)).0 as u64 + 1
    }

    fn sample(&mut self, site: &Site, time: Nanos, model: &Model) -> proto::Sample {
        let (stack, process, root, value) = match site {
            Site::Stall { cause, stack, process } => {
                (stack, process.as_deref(), cause.name().into(), [time.0, 0])
            }
            Site::Sleep { kind, stack } => (stack, None, sleep_name(*kind, model), [0, time.0]),
        };
        let frames = stack.iter().flat_map(Stack::frames);
        let mut location_id: Vec<_> =
            frames.map(|frame| self.location(&frame.function, &frame.file, frame.line)).collect();
        let root = format!("[{root}]");
        location_id.extend(process.into_iter().chain([&*root]).map(|it| self.location(it, "", 0)));
        proto::Sample { location_id, value: value.into() }
    }
}
