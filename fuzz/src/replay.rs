//! Takes any bytes as the content of a recording's one chunk, and makes every output of them.
//! The checksum is made to fit, as an attacker would make it.

use gmp_probe::{
    diagnose::Analysis,
    model::Both,
    output::{html, perfetto, pprof::Profile, timeline::Timeline},
    recording::{ReadError, Reader, Window},
};
use gmp_probe_common::time::Nanos;
use std::io;

pub fn recording_of(content: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(content, 1).unwrap();
    let len = packed.len() as u32;
    [&b"\x89gmp-probe\r\n\x01\0\0\0"[..], &len.to_le_bytes(), &(!len).to_le_bytes(), &packed]
        .concat()
}

pub fn replay_content(content: &[u8]) -> Result<(), ReadError> {
    let recording = recording_of(content);
    let part = Window { from: Nanos::from_millis(50), to: Some(Nanos::from_millis(500)) };
    [Window::default(), part].into_iter().try_for_each(|window| replay(&recording, window))
}

fn replay(recording: &[u8], window: Window) -> Result<(), ReadError> {
    let reader = Reader::open(recording)?;
    let mut analysis = Analysis::new(reader.criteria());
    let (mut timeline, mut profile) = (Timeline::default(), Profile::default());
    reader.replay(window, |event| {
        timeline.note(event);
        profile.note(event);
        analysis.apply(event, &mut Both(&mut timeline, &mut profile));
    })?;
    if let (Some(model), Some(report)) = (analysis.model(), analysis.report()) {
        // The page holds the text report too.
        html::write(&report, model, &timeline, &mut io::sink())?;
        perfetto::write(model, &timeline, &mut io::sink())?;
        profile.write(model, &mut io::sink())?;
    }
    Ok(())
}
