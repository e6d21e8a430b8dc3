//! Takes any bytes as the content of a recording's one chunk, and makes every output of them.
//! The checksum is made to fit, as an attacker would make it.

use gmp_probe::{
    diagnose::Diagnosis,
    output::{html, perfetto, pprof},
    pipeline::Pipeline,
    recording::{ReadError, Reader, Window},
    views::{profile::Profile, timeline::Timeline},
};
use gmp_probe_common::time::Nanos;
use std::io;

pub fn recording_of(version: u32, content: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(content, 1).unwrap();
    let len = packed.len() as u32;
    [&b"\x89gmp-probe\r\n"[..], &[version, len, !len].map(u32::to_le_bytes).concat(), &packed]
        .concat()
}

pub fn replay_content(version: u32, content: &[u8]) -> Result<(), ReadError> {
    let recording = recording_of(version, content);
    let part = Window { from: Nanos::from_millis(50), to: Some(Nanos::from_millis(500)) };
    [Window::default(), part].into_iter().try_for_each(|window| replay(&recording, window))
}

fn replay(recording: &[u8], window: Window) -> Result<(), ReadError> {
    let reader = Reader::open(recording)?;
    let views = (Diagnosis::new(reader.criteria()), (Timeline::default(), Profile::default()));
    let mut pipeline = Pipeline::new(reader.criteria().threshold, views);
    reader.replay(window, |event| pipeline.apply(event))?;
    if let Some((model, (diagnosis, (timeline, profile)))) = pipeline.parts()
        && let Some(report) = diagnosis.report(model)
    {
        // The page holds the text report too.
        html::write(&report, model, timeline, &mut io::sink())?;
        perfetto::write(model, timeline, &mut io::sink())?;
        pprof::write(profile, model, &mut io::sink())?;
    }
    Ok(())
}
