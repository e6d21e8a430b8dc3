//! Takes a dump.

use super::{
    Dump, DumpedProc, DumpedThread, Goroutines, SCHEMA, Subject, growing_groups,
    growth::judged_span, stuck, waits,
};
use crate::target::{
    Symboliser, Target,
    snapshot::{CensusDepth, Reader, Snapshot},
};
use anyhow::Result;

pub struct Dumper<'t> {
    reader: Reader<'t>,
    symbols: Symboliser,
    counts: Vec<Goroutines>,
}

impl<'t> Dumper<'t> {
    pub fn new(target: &'t Target) -> Result<Self> {
        Ok(Self { reader: Reader::new(target)?, symbols: target.symboliser(), counts: Vec::new() })
    }

    /// The dump judges growth from these counts and its own.
    pub fn count_goroutines(&mut self) -> Result<()> {
        let count = Goroutines::count(&self.reader, CensusDepth::Stacks(&[]), &mut self.symbols)?;
        self.counts.push(count);
        Ok(())
    }

    pub fn finish(self) -> Result<Dump> {
        let Self { reader, mut symbols, mut counts } = self;
        let standstill = stuck::Standstill::watch(&reader)?;
        let snapshot = reader.snapshot()?;
        counts.push(Goroutines::count(
            &reader,
            CensusDepth::Stacks(&snapshot.threads),
            &mut symbols,
        )?);
        let duration = judged_span(&counts);

        let mut findings = standstill.findings(&reader, &snapshot, &mut symbols)?;
        // Behind a stuck P or a stop, every wait lasts.
        if findings.is_empty() {
            findings = waits::findings(reader.target())?;
        }
        findings.extend(growing_groups(&counts));
        findings.sort_by_key(|finding| finding.severity);

        let Snapshot { scheduler, threads } = snapshot;
        let mut threads: Vec<_> =
            threads.iter().map(|it| DumpedThread::new(it, &mut symbols)).collect();
        threads.sort_by_key(|thread| (thread.m_id.is_none(), thread.m_id));
        let holder = |p| threads.iter().find(|thread| thread.p == Some(p))?.m_id;
        let procs = scheduler
            .procs
            .iter()
            .map(|&processor| DumpedProc { processor, m_id: holder(processor.id) });
        Ok(Dump {
            schema: SCHEMA,
            target: Subject::new(reader.target(), &scheduler),
            findings,
            procs: procs.collect(),
            sched: scheduler,
            threads,
            goroutines: counts.swap_remove(counts.len() - 1),
            duration,
        })
    }
}
