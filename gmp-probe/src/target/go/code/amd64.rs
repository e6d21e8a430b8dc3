//! Instruction patterns on amd64.

use super::{BodyStart, GSlot};
use gmp_probe_common::ids::Address;
use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, Register};

fn decode(code: &[u8], start: Address) -> impl Iterator<Item = Instruction> {
    let decoder = Decoder::with_ip(64, code, start.0, DecoderOptions::NONE);
    decoder.into_iter().take_while(|instruction| !instruction.is_invalid())
}

fn reference(instruction: &Instruction) -> Option<Address> {
    instruction.is_ip_rel_memory_operand().then(|| Address(instruction.ip_rel_memory_address()))
}

pub fn references(code: &[u8], start: Address) -> Vec<Address> {
    decode(code, start).filter_map(|instruction| reference(&instruction)).collect()
}

/// The check is `cmp rsp, [r14+16]; jbe`, after a `lea` if the frame is large.
pub fn body_start(code: &[u8], start: Address) -> Option<BodyStart> {
    let mut instructions = decode(code, start)
        .filter(|instruction| instruction.mnemonic() != Mnemonic::Nop)
        .skip_while(|instruction| instruction.mnemonic() == Mnemonic::Lea);
    let (compare, branch, first) =
        (instructions.next()?, instructions.next()?, instructions.next()?);
    let is_stack_check = compare.mnemonic() == Mnemonic::Cmp
        && compare.memory_base() == Register::R14
        && branch.mnemonic() == Mnemonic::Jbe;
    is_stack_check.then(|| BodyStart {
        address: Address(first.ip()),
        kernel_emulates: first.code() == Code::Push_r64,
    })
}

/// The distance from FS is a displacement in an executable, an immediate moved into a register
/// in a position-independent one, and a word of the GOT in a shared library.
pub fn g_slot(code: &[u8], start: Address) -> Option<GSlot> {
    let instructions: Vec<_> = decode(code, start).collect();
    let at = instructions.iter().position(|it| it.segment_prefix() == Register::FS)?;
    let load = &instructions[at];
    if load.memory_base() == Register::None {
        return Some(GSlot::Fixed(load.memory_displacement64().cast_signed()));
    }
    let setup = instructions[..at].iter().rfind(|it| it.op0_register() == load.memory_base())?;
    match setup.code() {
        Code::Mov_rm64_imm32 => Some(GSlot::Fixed(setup.immediate32to64())),
        Code::Mov_r64_rm64 => reference(setup).map(GSlot::StoredAt),
        _ => None,
    }
}

pub fn ends_in_call(code: &[u8; 8]) -> bool {
    (0..code.len()).any(|skipped| {
        let tail = &code[skipped..];
        decode(tail, Address::NULL)
            .next()
            .is_some_and(|it| it.mnemonic() == Mnemonic::Call && it.len() == tail.len())
    })
}
