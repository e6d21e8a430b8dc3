//! The comparison as one offline page, which has no script.

use super::{capture, cells, headline, matters, side};
use crate::diff::{ComparedFinding, Comparison, Side};
use html_escape::encode_text;
use std::io::{self, Write};

const STYLE: &str = include_str!("page.css");

pub fn write(comparison: &Comparison, out: &mut impl Write) -> io::Result<()> {
    let (change, headline) = headline(comparison);
    let [before, after] = [&comparison.before, &comparison.after].map(capture);
    writeln!(out, "<!doctype html><html lang=en><meta charset=utf-8>")?;
    writeln!(out, "<meta name=viewport content='width=device-width, initial-scale=1'>")?;
    writeln!(
        out,
        "<title>gmp-probe diff: {}</title><style>{STYLE}</style>",
        encode_text(&comparison.after.name)
    )?;
    writeln!(out, "<h1 class={change}>{headline}</h1>")?;
    writeln!(
        out,
        "<dl><dt>Before<dd>{}<dt>After<dd>{}</dl>",
        encode_text(&before),
        encode_text(&after)
    )?;
    for caveat in &comparison.caveats {
        writeln!(out, "<p class=caveat>{}</p>", encode_text(caveat))?;
    }
    comparison.findings.iter().filter(|it| matters(it)).try_for_each(|it| finding(it, out))?;
    if !comparison.time_spent.is_empty() {
        writeln!(out, "<h2>Where the time moved</h2><p>Goroutines on average.</p>")?;
        writeln!(out, "<table><tr><th>Before<th>After<th>Waiting on<th>At")?;
        for row in comparison.time_spent.iter().map(cells) {
            writeln!(out, "<tr><td>{}", row.each_ref().map(encode_text).join("<td>"))?;
        }
        writeln!(out, "</table>")?;
    }
    Ok(())
}

fn finding(finding: &ComparedFinding, out: &mut impl Write) -> io::Result<()> {
    let ComparedFinding { change, kind, before, after, .. } = finding;
    writeln!(
        out,
        "<section class={change}><h2><b>{change}</b> {} <code>{kind}</code></h2><dl>",
        encode_text(&finding.summary)
    )?;
    if let Some(culprit) = &finding.culprit {
        writeln!(out, "<dt>Culprit<dd><code>{}</code>", encode_text(&culprit.to_string()))?;
    }
    let amount = |side: &Option<Side>| {
        side.map_or(0.0, |it| {
            if kind.is_pattern() { it.episodes_per_second } else { it.harm.mean_waiting }
        })
    };
    let most = amount(before).max(amount(after)).max(f64::MIN_POSITIVE);
    for (label, it) in [("Before", before), ("After", after)] {
        writeln!(
            out,
            "<dt>{label}<dd>{}<i style='width: {:.0}%'></i>",
            side(finding, *it),
            amount(it) / most * 100.0
        )?;
    }
    writeln!(out, "</dl></section>")
}
