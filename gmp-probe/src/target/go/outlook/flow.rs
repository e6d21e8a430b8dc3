//! The paths through a function.

use super::step::{Operand, Step, Steps, Sum};
use crate::target::go::{Elf, Function};
use gmp_probe_common::ids::Address;
use std::ops::Range;

const MAX_SWITCH_CASES: u64 = 256;

/// Steps that run one after another.
pub(super) struct Block {
    pub steps: Range<usize>,
    /// Indices of blocks. One that is not later than this block closes a loop.
    pub successors: Vec<usize>,
}

pub(super) struct Flow<'a> {
    pub steps: &'a Steps,
    pub function: &'a Function<'a>,
    pub elf: &'a Elf,
    /// Whether a call to this address never returns.
    pub is_fatal: &'a mut dyn FnMut(Address) -> bool,
}

impl Flow<'_> {
    /// The blocks that can be reached from `start`. Each comes after all that lead to it, other than
    /// by going round a loop.
    pub fn blocks_from(mut self, start: Address) -> Vec<Block> {
        let (first, count) = (self.index_of(start), self.steps.len());
        let jumps: Vec<_> = (0..count).map(|index| self.jumps(index)).collect();
        let mut begins_block = vec![false; count + 1];
        (begins_block[first], begins_block[count]) = (true, true);
        for &target in jumps.iter().flatten().flatten() {
            begins_block[target] = true;
        }
        let block_at = |begin: usize| {
            let last = (begin..count).find(|&at| jumps[at].is_some() || begins_block[at + 1]);
            let successors = last.map(|last| jumps[last].clone().unwrap_or(vec![last + 1]));
            Block {
                steps: begin..last.map_or(count, |last| last + 1),
                successors: successors.unwrap_or_default(),
            }
        };

        let mut visited = vec![false; count + 1];
        visited[first] = true;
        let (mut path, mut finished) = (vec![(block_at(first), 0)], Vec::new());
        while let Some((block, tried)) = path.last_mut() {
            let next = block.successors.get(*tried).copied();
            *tried += 1;
            match next {
                Some(next) if visited[next] => {}
                Some(next) => {
                    visited[next] = true;
                    path.push((block_at(next), 0));
                }
                None => finished.extend(path.pop().map(|(block, _)| block)),
            }
        }
        finished.reverse();
        let mut order = vec![0; count + 1];
        for (index, block) in finished.iter().enumerate() {
            order[block.steps.start] = index;
        }
        for successor in finished.iter_mut().flat_map(|block| &mut block.successors) {
            *successor = order[*successor];
        }
        finished
    }

    fn index_of(&self, address: Address) -> usize {
        self.steps.partition_point(|(at, _)| *at < address)
    }

    /// Where control may go after a step, unless that is just the next one.
    fn jumps(&mut self, index: usize) -> Option<Vec<usize>> {
        let is_inside = |target: &Address| self.function.code().contains(*target);
        let inside = |target| Some(target).filter(is_inside).map(|it| self.index_of(it));
        match self.steps[index].1 {
            Step::Jump(target) => Some(inside(target).into_iter().collect()),
            Step::Branch(target) => Some(inside(target).into_iter().chain([index + 1]).collect()),
            Step::Switch(base) => {
                let table = match index.checked_sub(1).map(|before| self.steps[before].1) {
                    Some(Step::Set(register, Operand::Value(Sum { base: None, offset })))
                        if register == base =>
                    {
                        Address(offset.cast_unsigned())
                    }
                    _ => return Some(Vec::new()),
                };
                let case = |number| inside(self.elf.pointer(table.plus(number * 8))?);
                Some((0..MAX_SWITCH_CASES).map_while(case).collect())
            }
            Step::Call(Operand::Value(Sum { base: None, offset })) => {
                (self.is_fatal)(Address(offset.cast_unsigned())).then(Vec::new)
            }
            Step::Stop => Some(Vec::new()),
            _ => None,
        }
    }
}
