//! Which goroutines a sample reads, so that its cost does not follow their number.
//!
//! Those that have lately been of interest are watched: each sample reads them all, and each counts
//! once. Of the rest it reads a few at random, and each counts for as many as were passed over. The
//! sum is unbiased whichever are watched, and nearly exact when the busy ones are.

use super::Examiner;
use crate::target::{go::AllGs, process::MemoryError};
use gmp_probe_common::{
    ids::Address,
    layout::{Offset, RUN_QUEUE_SLOTS},
};

/// Neighbours in `allgs` are cheap to read together, but alike, so the random ones come in runs.
const RUNS: u64 = 6;
const RUN_LENGTH: u64 = 4;
const MAX_NEW: u64 = 64;
const MAX_GOROUTINES: u64 = 50_000_000;
const PROCS_PER_SAMPLE: u64 = 4;
/// A P's queue keeps the goroutines that have passed through it until their slots are reused.
const RECENTLY_QUEUED: u32 = 4;
const SEMAPHORE_ROOTS: usize = 251;
/// A root is padded to a cache line, whose size is the architecture's.
const SEMAPHORE_ROOT_WORDS: usize = if cfg!(target_arch = "aarch64") { 16 } else { 8 };
const MAX_WAITERS: usize = 24;
/// The newest.
const MAX_THREADS: usize = 32;

pub struct Population {
    all_gs: AllGs,
    /// Of `allgs`, which never shrinks: the dead are kept for reuse.
    pub len: u64,
    random: fastrand::Rng,
    buffer: Vec<u8>,
}

impl Population {
    pub fn new(all_gs: AllGs) -> Self {
        Self { all_gs, len: 0, random: fastrand::Rng::new(), buffer: Vec::new() }
    }

    /// The `g`s that have been made since the last call. At most `room` or a few, the newest.
    pub fn additions(&mut self, room: usize, of: &Examiner) -> Result<Vec<Address>, MemoryError> {
        let len =
            of.target.process().memory().read_pod::<u64>(self.all_gs.len)?.min(MAX_GOROUTINES);
        let count = len.saturating_sub(self.len).min(MAX_NEW.max(room as u64));
        self.len = len;
        self.slices(&[(len - count, count)], of)
    }

    /// A few at random, and how many each stands for.
    pub fn random_few(&mut self, of: &Examiner) -> Result<(Vec<Address>, f64), MemoryError> {
        // One run from each equal part of the array, so that no `g` is drawn twice.
        let runs_per_part = self.len.div_ceil(RUNS * RUN_LENGTH).max(1);
        let runs = (0..RUNS).map(|part| {
            ((part * runs_per_part + self.random.u64(0..runs_per_part)) * RUN_LENGTH, RUN_LENGTH)
        });
        let runs: Vec<_> = runs.collect();
        Ok((self.slices(&runs, of)?, runs_per_part as f64))
    }

    /// The parts of `allgs` that these `(first, count)` pairs name, as far as it goes.
    pub fn slices(
        &mut self,
        parts: &[(u64, u64)],
        of: &Examiner,
    ) -> Result<Vec<Address>, MemoryError> {
        let (memory, len) = (of.target.process().memory(), self.len);
        let parts = parts.iter().filter(|&&(first, count)| first < len && count > 0);
        if parts.clone().next().is_none() {
            return Ok(Vec::new());
        }
        // The array is replaced when it grows, and the old one is then freed.
        let array: Address = memory.read_pod(self.all_gs.array)?;
        let ranges = parts
            .map(|&(first, count)| (array.plus(first * 8), count.min(len - first) as usize * 8));
        let copies = memory.read_batch(ranges, &mut self.buffer)?;
        let words = copies.into_iter().flatten().flat_map(|copy| copy.as_chunks().0);
        Ok(words.map(|&word| Address(u64::from_ne_bytes(word))).collect())
    }

    /// Goroutines that the runtime's own tables show to be busy: those that run or ran last on a few
    /// of the Ps, those that have a thread, as in a slow call, and the first few in the queues of locks.
    pub fn hints(&mut self, of: &mut Examiner) -> Vec<Address> {
        let (go, waits) = (of.target.layout(), of.layout);
        let words = &mut of.words;
        let mut hints = Vec::new();
        let procs = words.at(go.allp.plus(8)).map_or(0, |len| len.0);
        let first = self.random.u64(0..procs.max(1));
        for index in (first..).take(procs.min(PROCS_PER_SAMPLE) as usize) {
            let slot = words.pointer(go.allp).map(|all| all.plus((index % procs).wrapping_mul(8)));
            let Some(p) = slot.and_then(|slot| words.pointer(slot)) else { continue };
            let tail = words.part(p.field(go.p.runqhead).plus(4)).unwrap_or(0) as u32;
            let queued = (1..=RECENTLY_QUEUED).map(|back| {
                p.field(go.p.runq)
                    .field(Offset((tail.wrapping_sub(back) % RUN_QUEUE_SLOTS * 8) as u16))
            });
            let running = words.pointer(p.field(go.p.m)).map(|m| m.field(go.m.curg));
            let slots = queued.chain(running).chain([p.field(waits.p_free_goroutine)]);
            hints.extend(slots.filter_map(|slot| words.pointer(slot)));
        }

        let mut next = words.pointer(go.allm);
        for _ in 0..MAX_THREADS {
            let Some(m) = next else { break };
            hints.extend(words.pointer(m.field(go.m.curg)));
            next = words.pointer(m.field(go.m.alllink));
        }

        let mut table = vec![Address::NULL; SEMAPHORE_ROOTS * SEMAPHORE_ROOT_WORDS];
        let memory = of.target.process().memory();
        if waits
            .semaphores
            .is_some_and(|at| memory.read(at, bytemuck::cast_slice_mut(&mut table)).is_ok())
        {
            let roots = table.chunks(SEMAPHORE_ROOT_WORDS).map(|root| root[1]);
            let mut sudogs: Vec<_> = roots.filter(|sudog| !sudog.is_null()).collect();
            self.random.shuffle(&mut sudogs);
            let [left, right] = waits.sudog_children;
            for index in 0..MAX_WAITERS {
                let Some(&sudog) = sudogs.get(index) else { break };
                hints.extend(words.pointer(sudog));
                let links = [left, right, waits.sudog_waitlink];
                sudogs.extend(links.iter().filter_map(|&link| words.pointer(sudog.field(link))));
            }
        }
        hints
    }
}
