//! Which words of a frame are pointers that the function still needs, as the collector is told.

use super::{Function, GoBinary};
use gmp_probe_common::ids::Address;

const PCDATA_STACK_MAP_INDEX: u32 = 1;
const FUNCDATA_ARGUMENT_MAPS: u8 = 0;
const FUNCDATA_LOCAL_MAPS: u8 = 1;
const MAX_WORDS: u32 = 2048;

/// Distances from a frame's stack pointer, during one call.
#[derive(Clone, Debug, Default)]
pub struct FrameShape {
    /// Where the function keeps its first argument, if it needs that after a call.
    pub arguments: u64,
    pub live_pointers: Vec<u64>,
}

impl GoBinary {
    /// Of the frame that is in a call at `pc`.
    pub fn frame_shape(&self, pc: Address) -> Option<FrameShape> {
        let function = self.function_at(pc)?;
        let frame_bytes = u64::from(function.frame_bytes(pc)?);
        // Above the locals lie a frame pointer and one more word below the
        // arguments: on amd64 the return address, on arm64 the caller's link register.
        let (locals_end, arguments) = (frame_bytes.saturating_sub(8), frame_bytes + 8);
        let index = function.pcdata(PCDATA_STACK_MAP_INDEX, &function.values(), pc).unwrap_or(0);
        let map = |slot| self.stack_map(&function, slot, index).unwrap_or_default();
        let (in_arguments, in_locals) = (map(FUNCDATA_ARGUMENT_MAPS), map(FUNCDATA_LOCAL_MAPS));
        let locals = locals_end.checked_sub(in_locals.len() as u64 * 8)?;
        let live = |start: u64, map: Vec<bool>| {
            (start..).step_by(8).zip(map).filter_map(|(at, is_live)| is_live.then_some(at))
        };
        let live_pointers = live(arguments, in_arguments).chain(live(locals, in_locals)).collect();
        Some(FrameShape { arguments, live_pointers })
    }

    /// A table is the number of maps, the bits in each, and then the maps.
    fn stack_map(&self, function: &Function, slot: u8, index: u64) -> Option<Vec<bool>> {
        let table = function.funcdata(slot)?;
        let [maps, bits] = self.elf().value::<[u32; 2]>(table)?;
        (index < maps.into() && bits <= MAX_WORDS).then_some(())?;
        let mut buffer = vec![0; bits.div_ceil(8) as usize];
        let map = self.elf().read(table.plus(8 + index * buffer.len() as u64), &mut buffer);
        (0..bits as usize).map(|bit| Some(map.get(bit / 8)? >> (bit % 8) & 1 == 1)).collect()
    }
}
