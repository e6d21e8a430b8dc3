//! One offline page. The scripts draw it from data that is packed into it, so that no name from the
//! target is ever markup.

mod card;
mod chain;
mod drawing;
mod flame;
mod marks;
mod shade;
mod stacks;
mod verdict;

use super::text;
use crate::{model::Model, report::Report, views::timeline::Timeline};
use anstream::adapter::strip_str;
use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use drawing::Drawing;
use flame::Flame;
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;
use stacks::{StackTable, Stacks};
use std::io::{self, BufWriter, Write};
use verdict::Summary;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// They share one scope, in this order.
const SCRIPTS: &[&str] = &[
    include_str!("scripts/common.js"),
    include_str!("scripts/capture.js"),
    include_str!("scripts/paint.js"),
    include_str!("scripts/tracks.js"),
    include_str!("scripts/arrows.js"),
    include_str!("scripts/timeline.js"),
    include_str!("scripts/copy.js"),
    include_str!("scripts/panels.js"),
    include_str!("scripts/cards.js"),
    include_str!("scripts/chain.js"),
    include_str!("scripts/flame.js"),
    include_str!("scripts/guide.js"),
    include_str!("scripts/main.js"),
];

/// scripts/data.d.ts describes it to the scripts.
#[derive(Serialize)]
struct Data<'a> {
    verdict: Summary<'a>,
    drawing: Drawing,
    flames: Vec<Flame>,
    #[serde(flatten)]
    stacks: StackTable,
}

pub fn write(
    report: &Report,
    model: &Model,
    timeline: &Timeline,
    out: &mut impl Write,
) -> io::Result<()> {
    // Every other part is the name of what goes there.
    for (index, part) in PAGE.split("@@").enumerate() {
        match (index % 2, part) {
            (1, "style") => out.write_all(STYLE.as_bytes())?,
            (1, "scripts") => out.write_all(SCRIPTS.concat().as_bytes())?,
            (1, "report") => {
                let report = plain(|out| text::write(report, out))?;
                out.write_all(report.replace('&', "&amp;").replace('<', "&lt;").as_bytes())?;
            }
            (1, "data") => {
                let verdict = Summary::new(report, model, timeline)?;
                let means = model.goroutines().means(model.watched().len());
                let mut stacks = Stacks::default();
                let drawing = Drawing::new(report, model, timeline, &mut stacks);
                let flames = means.iter().map(|it| Flame::new(it, &mut stacks)).collect();
                pack(&Data { verdict, drawing, flames, stacks: stacks.into_table() }, out)?;
            }
            _ => out.write_all(part.as_bytes())?,
        }
    }
    Ok(())
}

/// What `write` would put on a terminal, without the colours.
fn plain(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<String> {
    let mut styled = Vec::new();
    write(&mut styled)?;
    Ok(strip_str(&String::from_utf8_lossy(&styled)).to_string())
}

/// JSON, gzip, base64: a browser can undo all three by itself.
fn pack(data: &Data, out: &mut impl Write) -> io::Result<()> {
    let base64 = EncoderWriter::new(out, &STANDARD);
    let mut json = BufWriter::new(GzEncoder::new(base64, Compression::new(3)));
    serde_json::to_writer(&mut json, data)?;
    json.into_inner()?.finish()?.finish().map(drop)
}
