//! Explains each of the runtime's terms, under the part of a report that first uses it.

use super::style::labelled;
use std::io::{self, Write};

/// A word stands for its plural, and for a numbered one such as `P0`.
const TERMS: [(&str, &str); 9] = [
    ("P", "A P is a slot for running one goroutine; there are GOMAXPROCS of them."),
    ("M", "An M is a thread."),
    ("sysmon", "sysmon is Go's watchdog thread, which takes a P back from a long call."),
    ("handoffp", "handoffp and startm pass a P to another thread, and a futex wake wakes that."),
    (
        "assist",
        "In a GC assist, a goroutine that allocates is made to do the collector's work first.",
    ),
    ("netpoll", "netpoll: waiting for sockets and timers."),
    ("no_p", "no_p: back from a call, with no P free."),
    ("template", "The template thread starts other threads."),
    ("steal_backoff", "steal_backoff: about to take another P's work."),
];

#[derive(Default)]
pub struct Terms {
    explained: Vec<&'static str>,
}

impl Terms {
    /// Writes what `write` does, and then what its new terms mean.
    pub fn after(
        &mut self,
        label: &str,
        out: &mut impl Write,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut part = Vec::new();
        write(&mut part)?;
        out.write_all(&part)?;
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&part)).to_string();
        let is_used = |term: &str| {
            let mut words = text.split(|c: char| c.is_whitespace() || ",;:()'".contains(c));
            let is_ending = |rest: &str| {
                matches!(rest, "s" | "s." | ".") || rest.bytes().all(|it| it.is_ascii_digit())
            };
            words.any(|word| word.strip_prefix(term).is_some_and(is_ending))
        };
        let new: Vec<_> = TERMS
            .iter()
            .filter(|(term, _)| !self.explained.contains(term) && is_used(term))
            .collect();
        self.explained.extend(new.iter().map(|(term, _)| term));
        let meanings: Vec<_> = new.iter().map(|(_, meaning)| *meaning).collect();
        labelled(out, label, (!new.is_empty()).then(|| meanings.join(" ")))
    }
}
