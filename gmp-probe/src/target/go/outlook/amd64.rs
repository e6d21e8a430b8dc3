//! Reduces amd64 code to steps.

use super::step::{Convention, Operand, Register, Step, Steps, Sum};
use gmp_probe_common::ids::Address;
use iced_x86::{
    self as x86, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
    Mnemonic, OpAccess, OpKind,
};

const STACK_POINTER: Register = Register(4);
const FIRST_VECTOR_HALF: u8 = 32;

pub(super) const CONVENTION: Convention = Convention {
    stack_pointer: STACK_POINTER,
    context: Register(2),
    arguments: &[0, 3, 1, 7, 6, 8, 9, 10, 11],
    call_bytes: 8,
    first_argument: 0,
};

pub(super) fn steps(code: &[u8], start: Address) -> Steps {
    let (mut steps, mut factory) = (Steps::new(), InstructionInfoFactory::new());
    let decoder = Decoder::with_ip(64, code, start.0, DecoderOptions::NONE);
    for instruction in decoder.into_iter().take_while(|it| !it.is_invalid()) {
        let mut emit = |step| steps.push((Address(instruction.ip()), step));
        if reduce(&instruction, &mut emit).is_none() {
            forget_what_it_writes(&instruction, &mut factory, &mut emit);
        }
    }
    steps
}

/// `None`, with nothing emitted, for an instruction whose result is not followed.
fn reduce(instruction: &Instruction, emit: &mut impl FnMut(Step)) -> Option<()> {
    let target = Address(instruction.near_branch_target());
    let is_32_bits = instruction.memory_size().size() == 4;
    match (instruction.flow_control(), instruction.mnemonic()) {
        (FlowControl::Call, Mnemonic::Call) => emit(Step::call(target)),
        (FlowControl::IndirectCall, _) => emit(Step::Call(operand(instruction, 0))),
        (FlowControl::UnconditionalBranch, _) => emit(Step::Jump(target)),
        (FlowControl::ConditionalBranch, _) => emit(Step::Branch(target)),
        (FlowControl::IndirectBranch, _) => {
            emit(general(instruction.memory_base()).map_or(Step::Stop, Step::Switch));
        }
        (FlowControl::Return | FlowControl::Interrupt | FlowControl::Exception, _) => {
            emit(Step::Stop);
        }
        (_, Mnemonic::Cmpxchg) if is_32_bits => emit(Step::Swap(address(instruction)?)),
        (_, Mnemonic::Xadd) if is_32_bits => {
            let amount = general(instruction.op1_register())?;
            emit(Step::Add(address(instruction)?, amount));
            emit(Step::Set(amount, Operand::Unknown));
        }
        (_, Mnemonic::Mov) => emit(assignment(instruction)?),
        (_, Mnemonic::Movups) => vector_move(instruction)?.into_iter().for_each(emit),
        (_, Mnemonic::Lea) => {
            emit(Step::Set(whole(instruction, 0)?, Operand::Value(address(instruction)?)));
        }
        (_, Mnemonic::Xor) if instruction.op0_register() == instruction.op1_register() => {
            let register = general(instruction.op0_register())?;
            emit(Step::Set(register, Operand::Value(Sum::constant(0))));
        }
        (_, Mnemonic::Add) => emit(advance(whole(instruction, 0)?, immediate(instruction)?)),
        (_, Mnemonic::Sub) => {
            emit(advance(whole(instruction, 0)?, immediate(instruction)?.wrapping_neg()));
        }
        (_, Mnemonic::Push) => emit(advance(STACK_POINTER, -8)),
        (_, Mnemonic::Pop) => {
            emit(Step::Set(whole(instruction, 0)?, Operand::Unknown));
            emit(advance(STACK_POINTER, 8));
        }
        _ => return None,
    }
    Some(())
}

fn advance(register: Register, bytes: i64) -> Step {
    Step::Set(register, Operand::Value(Sum::of(register, bytes)))
}

fn assignment(instruction: &Instruction) -> Option<Step> {
    if instruction.op0_kind() == OpKind::Memory {
        let is_word = instruction.memory_size().size() == 8;
        return is_word
            .then(|| Some(Step::Store(address(instruction)?, operand(instruction, 1))))?;
    }
    // Only a constant is followed into half a register.
    let destination = whole(instruction, 0)
        .or_else(|| immediate(instruction).and(general(instruction.op0_register())))?;
    Some(Step::Set(destination, operand(instruction, 1)))
}

/// Go copies structs through vector registers, two words at a time.
fn vector_move(instruction: &Instruction) -> Option<[Step; 2]> {
    let at = address(instruction)?;
    let is_store = instruction.op0_kind() == OpKind::Memory;
    let vector = instruction.op_register(is_store.into());
    let halves = vector_halves(vector)?;
    Some([(halves[0], at), (halves[1], at.plus(8))].map(|(half, at)| {
        if is_store { Step::Store(at, half.into()) } else { Step::Set(half, Operand::Load(at)) }
    }))
}

fn forget_what_it_writes(
    instruction: &Instruction,
    factory: &mut InstructionInfoFactory,
    emit: &mut impl FnMut(Step),
) {
    let writes = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None);
    let info = factory.info(instruction);
    if info.used_memory().iter().any(|memory| writes(memory.access()))
        && let Some(at) = address(instruction)
    {
        emit(Step::Store(at, Operand::Unknown));
    }
    for used in info.used_registers().iter().filter(|used| writes(used.access())) {
        let halves = vector_halves(used.register()).into_iter().flatten();
        for register in general(used.register()).into_iter().chain(halves) {
            emit(Step::Set(register, Operand::Unknown));
        }
    }
}

fn general(register: x86::Register) -> Option<Register> {
    register.is_gpr().then(|| Register(register.full_register().number() as u8))
}

fn vector_halves(register: x86::Register) -> Option<[Register; 2]> {
    let number = (register.is_vector_register().then(|| register.number() as u8))
        .filter(|&number| number < 16)?;
    Some([0, 1].map(|half| Register(FIRST_VECTOR_HALF + number * 2 + half)))
}

fn whole(instruction: &Instruction, index: u32) -> Option<Register> {
    let register = instruction.op_register(index);
    (instruction.op_kind(index) == OpKind::Register && register.is_gpr64())
        .then(|| general(register))?
}

fn immediate(instruction: &Instruction) -> Option<i64> {
    instruction.try_immediate(1).ok().map(u64::cast_signed)
}

/// Of the memory operand, unless it has an index.
fn address(instruction: &Instruction) -> Option<Sum> {
    if instruction.is_ip_rel_memory_operand() {
        return Some(Sum::constant(instruction.ip_rel_memory_address().cast_signed()));
    }
    let base = general(instruction.memory_base())?;
    (instruction.memory_index() == x86::Register::None)
        .then(|| Sum::of(base, instruction.memory_displacement64().cast_signed()))
}

fn operand(instruction: &Instruction, index: u32) -> Operand {
    let known = match instruction.op_kind(index) {
        OpKind::Register => whole(instruction, index).map(Operand::from),
        OpKind::Memory => address(instruction).map(Operand::Load),
        _ => immediate(instruction).map(|value| Operand::Value(Sum::constant(value))),
    };
    known.unwrap_or(Operand::Unknown)
}
