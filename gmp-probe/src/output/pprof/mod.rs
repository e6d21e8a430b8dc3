//! A profile for `go tool pprof`: delay by culprit stack, the threads' sleep time by stack, and the
//! goroutines' wall-clock time by stack.
//!
//! Each stack's outermost frame is the cause or the reason, in brackets, so that a flame graph
//! divides by it first and time without a stack still has a place.

mod proto;

use crate::{
    event::{Stack, goroutines::Duty},
    model::{Model, goroutines::Occupation},
    report::Occupied,
    views::{
        profile::{Profile, Site},
        timeline::sleep_name,
    },
};
use flate2::{Compression, write::GzEncoder};
use gmp_probe_common::time::Nanos;
use indexmap::IndexSet;
use prost::Message;
use std::io::{self, Write};

const MAPPING_ID: u64 = 1;

pub fn write(profile: &Profile, model: &Model, out: &mut impl Write) -> io::Result<()> {
    let mut tables = Tables::default();
    tables.string("");
    let mut sample: Vec<_> =
        profile.sites().map(|(site, time)| tables.sample(site, time, model)).collect();
    let watched = model.watched().len();
    let means = model.goroutines().means(watched);
    sample.extend(
        means.iter().map(|(it, mean)| tables.wall_sample(it, (mean * watched.0 as f64) as u64)),
    );
    let [delay, sleep, wall, unit] =
        ["delay", "sleep", "wall", "nanoseconds"].map(|it| tables.string(it));
    let stalled = profile.sites().any(|(site, _)| matches!(site, Site::Stall { .. }));
    let filename = tables.string(model.name());
    let location = |(&(function_id, line), id)| proto::Location {
        id,
        mapping_id: MAPPING_ID,
        line: vec![proto::Line { function_id, line }],
    };
    let function = |(&(name, filename), id)| proto::Function { id, name, filename };
    let profile = proto::Profile {
        sample_type: [delay, sleep, wall].map(|name| proto::ValueType { name, unit }).into(),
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
                (stack, process.as_deref(), cause.name().into(), [time.0, 0, 0])
            }
            Site::Sleep { kind, stack } => (stack, None, sleep_name(*kind, model), [0, time.0, 0]),
        };
        let root = format!("[{root}]");
        self.under(process.into_iter().chain([&*root]), stack.as_ref(), value)
    }

    fn wall_sample(&mut self, occupation: &Occupation, nanos: u64) -> proto::Sample {
        let root = match occupation.duty {
            Duty::Idle => "[idle]".into(),
            _ => format!("[{}]", Occupied::new(occupation.doing, None).waits_on),
        };
        self.under([&*root].into_iter(), Some(&occupation.stack), [0, 0, nanos])
    }

    /// `roots` become the outermost frames.
    fn under<'a>(
        &mut self,
        roots: impl Iterator<Item = &'a str>,
        stack: Option<&Stack>,
        value: [u64; 3],
    ) -> proto::Sample {
        let frames = stack.into_iter().flat_map(Stack::frames);
        let mut location_id: Vec<_> =
            frames.map(|frame| self.location(&frame.function, &frame.file, frame.line)).collect();
        location_id.extend(roots.map(|root| self.location(root, "", 0)));
        proto::Sample { location_id, value: value.into() }
    }
}
