//! Damages a real Go binary where the reader looks.
//!
//! Random bytes never get past the first magic number, and a random change to a file of megabytes
//! rarely hits anything that is read. So an input is a script of patches to the places that a
//! clean run reads.

use gmp_probe::target::go::{BinaryError, CSymbols, Elf, GoBinary, Location, Source};
use gmp_probe_common::layout::CodeRange;
use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

/// Each stage of reading includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    /// Headers, relocations, symbols, build information and moduledata.
    Elf,
    /// Names, files, lines, frame sizes and inlining.
    Pclntab,
    /// The walk through the table that finds functions by name.
    Names,
    /// Type descriptors, and the code that leads to them and to variables.
    Types,
}

/// An offset and a length.
type Read = (u64, usize);

pub struct Subject {
    file: Arc<Vec<u8>>,
    stage: Stage,
    /// The reads that only `stage` makes.
    targets: Vec<Read>,
}

impl Subject {
    /// # Panics
    /// Unless `file` is a Go binary that gmp-probe supports.
    pub fn new(file: Vec<u8>, stage: Stage) -> Self {
        let file = Arc::new(file);
        let reads_of = |stage| {
            let reads = Arc::<Mutex<BTreeSet<Read>>>::default();
            read(Recorded { file: file.clone(), reads: reads.clone() }, stage).unwrap();
            std::mem::take(&mut *reads.lock().unwrap())
        };
        let earlier = match stage {
            Stage::Elf => BTreeSet::new(),
            Stage::Pclntab => reads_of(Stage::Elf),
            Stage::Names => reads_of(Stage::Pclntab),
            Stage::Types => reads_of(Stage::Names),
        };
        let targets = reads_of(stage).difference(&earlier).copied().collect();
        Self { file, stage, targets }
    }

    /// Each 15 bytes of `script` choose a read, a place in it, a length, and the bytes to put there.
    pub fn read_damaged(&self, script: &[u8]) -> Result<Vec<Location>, BinaryError> {
        let patch = |&[a, b, c, d, e, f, len, ref bytes @ ..]: &[u8; 15]| {
            let (offset, read_len) =
                self.targets[u32::from_le_bytes([a, b, c, d]) as usize % self.targets.len()];
            let place = usize::from(u16::from_le_bytes([e, f])) % read_len.max(1);
            (offset + place as u64, bytes[..=usize::from(len) % 8].to_vec())
        };
        let patches = script.as_chunks().0.iter().map(patch).collect();
        read(Patched { file: self.file.clone(), patches }, self.stage)
    }
}

/// Returns the source positions of a sample of instructions.
fn read(source: impl Source + 'static, stage: Stage) -> Result<Vec<Location>, BinaryError> {
    let binary = GoBinary::parse(Elf::parse(Box::new(source))?)?;
    let text = binary.text();
    let pcs = || (0..32).map(|step| text.start.plus(text.len / 32 * step));
    if stage == Stage::Elf {
        let symbols = CSymbols::read(binary.elf(), CodeRange::default(), 10_000);
        pcs().for_each(|pc| drop(symbols.function_at(binary.elf(), pc)));
        return Ok(Vec::new());
    }
    let mut locations = Vec::new();
    for (pc, function) in pcs().filter_map(|pc| Some((pc, binary.function_at(pc)?))) {
        let _ = (function.frame_bytes(pc), function.wrapped());
        locations.extend(function.locations(pc));
    }
    if stage >= Stage::Names {
        let origins = binary.origin_rules();
        locations.iter().for_each(|location| _ = origins.origin(location));
        binary.runtime_function("time.sendTime").ok_or(BinaryError::NotGo)?;
    }
    if stage == Stage::Types {
        let _ = (binary.probe_sites(), binary.g_slot(), binary.all_gs(), binary.wait_reasons());
        let globals = binary.globals()?;
        let _ = binary.time_to_run(&globals);
        binary.layout(&globals)?;
    }
    Ok(locations)
}

struct Recorded {
    file: Arc<Vec<u8>>,
    reads: Arc<Mutex<BTreeSet<Read>>>,
}

impl Source for Recorded {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let len = self.file.read_at(offset, buffer);
        self.reads.lock().unwrap().insert((offset, len));
        len
    }
}

struct Patched {
    file: Arc<Vec<u8>>,
    patches: Vec<(u64, Vec<u8>)>,
}

impl Source for Patched {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let len = self.file.read_at(offset, buffer);
        for (start, bytes) in &self.patches {
            let ahead = start.saturating_sub(offset).min(len as u64) as usize;
            bytes.read_at(offset.saturating_sub(*start), &mut buffer[ahead..len]);
        }
        len
    }
}
