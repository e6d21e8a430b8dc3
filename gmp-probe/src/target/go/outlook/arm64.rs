//! Reduces arm64 code to steps.

use super::step::{Convention, Operand, Register, Step, Steps, Sum};
use crate::target::go::code::arm64::{Instruction, decode};
use gmp_probe_common::ids::Address;

/// In most places this number means the zero register instead.
const STACK_POINTER: u32 = 31;
const FIRST_VECTOR_HALF: u32 = 32;

pub(super) const CONVENTION: Convention = Convention {
    stack_pointer: Register(STACK_POINTER as u8),
    context: Register(26),
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
    call_bytes: 0,
    first_argument: 8,
};

pub(super) fn steps(code: &[u8], start: Address) -> Steps {
    let mut steps = Steps::new();
    for instruction in decode(code, start) {
        let mut emit = |step| steps.push((instruction.address, step));
        if let Some(step) = control(instruction) {
            emit(step);
        } else if instruction.is(0x0a00_0000, 0x0800_0000) {
            transfer(instruction, &mut emit);
        } else if let Some(step) = arithmetic(instruction) {
            emit(step);
        }
    }
    steps
}

fn register(number: u32) -> Register {
    Register(number as u8)
}

/// A source register, where 31 is zero.
fn source(number: u32) -> Operand {
    if number == STACK_POINTER { Operand::Value(Sum::constant(0)) } else { register(number).into() }
}

fn set(number: u32, value: Operand) -> Option<Step> {
    (number != STACK_POINTER).then_some(Step::Set(register(number), value))
}

fn signed(instruction: Instruction, lowest: u32, count: u32) -> i64 {
    i64::from((instruction.bits(lowest, count) << (32 - count)).cast_signed() >> (32 - count))
}

fn control(it: Instruction) -> Option<Step> {
    let target = |lowest, count| it.address.plus((signed(it, lowest, count) * 4).cast_unsigned());
    Some(if it.is(0xfc00_0000, 0x9400_0000) {
        Step::call(target(0, 26))
    } else if it.is(0xfc00_0000, 0x1400_0000) {
        Step::Jump(target(0, 26))
    } else if it.is(0xff00_0010, 0x5400_0000) || it.is(0x7e00_0000, 0x3400_0000) {
        Step::Branch(target(5, 19))
    } else if it.is(0x7e00_0000, 0x3600_0000) {
        Step::Branch(target(5, 14))
    } else if it.is(0xffff_fc1f, 0xd63f_0000) {
        Step::Call(register(it.base()).into())
    } else if it.is(0xfe00_0000, 0xd600_0000) || it.is(0xffff_0000, 0) {
        Step::Stop
    } else {
        return None;
    })
}

fn arithmetic(it: Instruction) -> Option<Step> {
    let (destination, is_wide) = (it.destination(), it.bits(31, 1) == 1);
    let constant = |value: u64| {
        let value = if is_wide { value } else { value & u64::from(u32::MAX) };
        set(destination, Operand::Value(Sum::constant(value.cast_signed())))
    };
    let shifted = u64::from(it.bits(5, 16)) << (16 * it.bits(21, 2));
    if let Some(page) = it.page() {
        set(destination, Operand::Value(Sum::constant(page.0.cast_signed())))
    } else if it.is(0xbf80_0000, 0x9100_0000) {
        let amount = i64::from(it.bits(10, 12)) << (12 * it.bits(22, 1));
        let amount = if it.bits(30, 1) == 1 { -amount } else { amount };
        Some(Step::Set(register(destination), Operand::Value(Sum::of(register(it.base()), amount))))
    } else if it.is(0xffe0_ffe0, 0xaa00_03e0) {
        set(destination, source(it.bits(16, 5)))
    } else if it.is(0x7f80_0000, 0x5280_0000) {
        constant(shifted)
    } else if it.is(0x7f80_0000, 0x1280_0000) {
        constant(!shifted)
    } else if it.is(0xffc0_03e0, 0xb240_03e0) && it.bits(10, 6) < 63 {
        // `orr` of zero with a run of ones is how Go loads 1, 2, 3, 4 and the like.
        constant(((2_u64 << it.bits(10, 6)) - 1).rotate_right(it.bits(16, 6)))
    } else if it.is(0x1c00_0000, 0x1000_0000) || it.is(0x0e00_0000, 0x0a00_0000) {
        let is_conditional_compare = it.is(0x1fe0_0000, 0x1a40_0000);
        set(destination, Operand::Unknown).filter(|_| !is_conditional_compare)
    } else {
        None
    }
}

/// Loads, stores and atomics.
fn transfer(it: Instruction, emit: &mut impl FnMut(Step)) {
    let at = Sum::of(register(it.base()), 0);
    if it.is(0xffa0_7c00, 0x88a0_7c00) {
        emit(Step::Swap(at));
        set(it.bits(16, 5), Operand::Unknown).into_iter().for_each(emit);
    } else if it.is(0xff20_fc00, 0xb820_0000) {
        emit(Step::Add(at, register(it.bits(16, 5))));
        set(it.destination(), Operand::Unknown).into_iter().for_each(emit);
    } else if it.is(0x3fe0_0000, 0x0840_0000) {
        // Go emits each atomic twice: as one instruction, and as this loop for older CPUs.
        emit(Step::Stop);
    } else if it.is(0x3a00_0000, 0x2800_0000) {
        pair(it, emit);
    } else {
        single(it, emit);
    }
}

/// Moves `bytes` between memory and a general or vector register.
fn access(it: Instruction, number: u32, at: Sum, bytes: i64, emit: &mut impl FnMut(Step)) {
    let (is_vector, is_load) = (it.bits(26, 1) == 1, it.bits(22, 1) == 1);
    if !is_vector {
        let whole = |value| if bytes == 8 { value } else { Operand::Unknown };
        let store = Step::Store(at, whole(source(number)));
        let step = if is_load { set(number, whole(Operand::Load(at))) } else { Some(store) };
        return step.into_iter().for_each(emit);
    }
    for half in 0..2 {
        let (at, is_moved) = (at.plus(i64::from(half) * 8), bytes == 16);
        let half = (number < 16).then(|| register(FIRST_VECTOR_HALF + number * 2 + half));
        match (is_load, half) {
            (true, Some(half)) if is_moved => emit(Step::Set(half, Operand::Load(at))),
            (true, Some(half)) => emit(Step::Set(half, Operand::Unknown)),
            (false, Some(half)) if is_moved => emit(Step::Store(at, half.into())),
            (false, None) if is_moved => emit(Step::Store(at, Operand::Unknown)),
            _ => {}
        }
    }
}

/// The address that an indexed access uses, and the step that then moves its base.
fn indexed(it: Instruction, mode: u32, offset: i64) -> (Sum, Option<Step>) {
    const POST_INDEX: u32 = 1;
    let base = register(it.base());
    let moved = (mode & 1 == 1).then_some(Step::Set(base, Operand::Value(Sum::of(base, offset))));
    (Sum::of(base, if mode == POST_INDEX { 0 } else { offset }), moved)
}

fn pair(it: Instruction, emit: &mut impl FnMut(Step)) {
    let bytes = 4 << if it.bits(26, 1) == 1 { it.bits(30, 2) } else { it.bits(31, 1) };
    let (at, moved) = indexed(it, it.bits(23, 2), signed(it, 15, 7) * bytes);
    let mut both = [(it.destination(), at), (it.bits(10, 5), at.plus(bytes))];
    // A load may overwrite its own base, which both halves must still see.
    if it.destination() == it.base() {
        both.reverse();
    }
    for (number, at) in both {
        access(it, number, at, bytes, emit);
    }
    moved.into_iter().for_each(emit);
}

fn single(it: Instruction, emit: &mut impl FnMut(Step)) {
    let is_vector = it.bits(26, 1) == 1;
    let is_special = it.bits(23, 1) == 1;
    let bytes = if is_vector && is_special { 16 } else { 1 << it.bits(30, 2) };
    let place = match it.offset() {
        _ if is_special && !is_vector => None,
        Some(offset) => Some((Sum::of(register(it.base()), offset.cast_signed()), None)),
        None if it.is(0x3b20_0000, 0x3800_0000) => {
            Some(indexed(it, it.bits(10, 2), signed(it, 12, 9)))
        }
        None if it.is(0x3fa0_0000, 0x0880_0000) => Some(indexed(it, 0, 0)),
        None => None,
    };
    match place {
        Some((at, moved)) => {
            access(it, it.destination(), at, bytes, emit);
            moved.into_iter().for_each(emit);
        }
        // Forgetting a register that was only stored loses nothing but a chance.
        None if !is_vector => set(it.destination(), Operand::Unknown).into_iter().for_each(emit),
        None => {}
    }
}
