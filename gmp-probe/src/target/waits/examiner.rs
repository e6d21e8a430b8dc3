//! Reads goroutines, and tells what each is doing.

use super::{
    endpoint::{self, Place},
    sighting::{Holders, Sighting, Turn, Want},
    trace::{Call, Semaphore, Trace, Traces},
    words::Words,
};
use crate::{
    event::goroutines::Doing,
    target::{
        Target,
        go::{FrameShape, GoBinary, Outlooks, SqlLayout, Term, Verb, WaitLayout},
        process::MemoryError,
        snapshot::{Activation, GStatus, Goroutine, Reader, StackCopy},
    },
};
use anyhow::Result;
use gmp_probe_common::{
    ids::{Address, Syscall},
    time::Nanos,
};
use rustc_hash::FxHashMap;
use std::{cell::OnceCell, rc::Rc, time::Instant};

const MAX_SHAPES: usize = 4096;

pub struct Examiner<'t> {
    pub target: &'t Target,
    pub binary: &'t GoBinary,
    pub layout: WaitLayout,
    /// Read when a goroutine first waits for that pool.
    pub sql: Option<SqlLayout>,
    pub outlooks: Outlooks<'t>,
    pub traces: Traces,
    pub words: Words,
    reader: Reader<'t>,
    shapes: FxHashMap<Address, Rc<FrameShape>>,
    syscalls: FxHashMap<Address, Option<[Term; 2]>>,
    buffer: Vec<u8>,
}

impl<'t> Examiner<'t> {
    pub fn new(target: &'t Target) -> Result<Self> {
        let binary = target.binary();
        let layout = binary.wait_layout()?;
        Ok(Self {
            target,
            binary,
            layout,
            sql: None,
            outlooks: Outlooks::new(binary, layout.defer_closure),
            traces: Traces::new(target.symboliser()),
            words: Words::new(target.process().memory()),
            reader: Reader::new(target)?,
            shapes: FxHashMap::default(),
            syscalls: FxHashMap::default(),
            buffer: Vec::new(),
        })
    }

    pub fn turns(&mut self, addresses: &[Address]) -> Result<Vec<Option<Turn>>, MemoryError> {
        let (memory, syscalltick) =
            (self.target.process().memory(), self.target.layout().m.syscalltick);
        let turn = |goroutine: Goroutine| {
            let in_call = goroutine.status == GStatus::Syscall;
            let syscalls = in_call.then(|| memory.read_pod(goroutine.m.field(syscalltick)).ok());
            Turn { goroutine, syscalls: syscalls.flatten().unwrap_or(0) }
        };
        let goroutines = self.reader.goroutines_at(addresses, &mut self.buffer)?;
        Ok(goroutines.into_iter().map(|goroutine| goroutine.map(turn)).collect())
    }

    /// Of goroutines that are not running. `None` for the runtime's own, and for broken stacks.
    pub fn sight(&mut self, turns: &[Turn]) -> Result<Vec<Option<Sighting>>, MemoryError> {
        let goroutines: Vec<_> = turns.iter().map(|turn| turn.goroutine).collect();
        let stacks = self.reader.stack_copies(&goroutines, &mut self.buffer)?;
        let addresses: Vec<_> = goroutines.iter().map(|goroutine| goroutine.address).collect();
        let afterwards = self.turns(&addresses)?;
        let sightings = turns.iter().zip(stacks).zip(afterwards).map(|((turn, stack), after)| {
            let is_same = |it: Turn| it.goroutine == turn.goroutine && it.continues(turn);
            self.describe(*turn, stack?, after.is_some_and(is_same))
        });
        Ok(sightings.collect())
    }

    /// What can be told of a goroutine that was running. It is never steady.
    pub fn sight_running(&mut self, turn: Turn) -> Option<Sighting> {
        let stack = self.reader.running_stack(&turn.goroutine)?;
        let mut sighting = self.describe(turn, stack, false)?;
        // In the middle of a lock's own code, it may or may not have the lock.
        let is_sync =
            |name: &str| name.strip_prefix("internal/").unwrap_or(name).starts_with("sync.");
        let callee = self.binary.direct_callee(sighting.stack.frames.first()?.pc);
        let callee = callee.and_then(|entry| self.binary.function_at(entry)?.name());
        let is_locking = callee.is_some_and(|name| is_sync(&name))
            || matches!(sighting.trace.call, Call::Semaphore(_))
            || is_sync(sighting.trace.function(0));
        sighting.want = None;
        (!is_locking).then_some(sighting)
    }

    fn describe(&mut self, turn: Turn, stack: StackCopy, is_steady: bool) -> Option<Sighting> {
        let trace = self
            .traces
            .of(&stack.frames, turn.goroutine.created_at)
            .filter(|trace| !trace.is_system)?;
        let subject = self.argument(&stack, trace.subject, 0).filter(|_| is_steady);
        let (doing, endpoint) = match turn.goroutine.status {
            GStatus::Waiting | GStatus::Leaked | GStatus::Syscall => {
                self.place(&trace, &stack, subject, turn.goroutine.status == GStatus::Syscall)
            }
            GStatus::Runnable | GStatus::Preempted => (Doing::Runnable, None),
            _ => (Doing::Running, None),
        };
        if trace.call == Call::SqlPool && self.sql.is_none() {
            self.sql = Some(self.binary.sql_layout(stack.frames[trace.subject].pc));
        }
        Some(Sighting {
            turn,
            since: Instant::now(),
            age: Nanos::ZERO,
            want: subject.and_then(|subject| want(trace.call, subject)),
            has_unread_channels: matches!(trace.call, Call::Send | Call::Receive | Call::Select)
                && matches!(doing, Doing::Send | Doing::Receive),
            trace,
            stack,
            is_steady,
            is_late: false,
            doing,
            endpoint,
            promises: OnceCell::new(),
        })
    }

    fn place(
        &mut self,
        trace: &Trace,
        stack: &StackCopy,
        subject: Option<Address>,
        in_syscall: bool,
    ) -> Place {
        let process = self.target.process();
        let doing = match (trace.call, subject) {
            (Call::Semaphore(Semaphore::WaitGroup), _) => Doing::WaitGroup,
            (Call::Semaphore(_), _) => Doing::Lock,
            (Call::Send, _) => Doing::Send,
            (Call::Receive | Call::Select, _) => Doing::Receive,
            (Call::SqlPool | Call::Weighted | Call::ConditionPool, _) => Doing::Pool,
            (Call::HttpPool, _) => {
                // Whether it waits for a dial or for the limit is found out only if it lasts.
                return (Doing::Transmit, subject.and_then(|_| self.wanted_host(trace, stack)));
            }
            (Call::HttpReply, _) => {
                let host = |connection| endpoint::of_http_connection(connection, &mut self.words);
                return (Doing::Reply, subject.and_then(host));
            }
            (Call::Condition, _) => Doing::Condition,
            (Call::Sleep, _) => Doing::Sleep,
            (Call::Descriptor(transfer), Some(fd)) => {
                return endpoint::of_poll_fd(fd, transfer, process, &mut self.words);
            }
            (Call::Syscall, Some(_)) => {
                let [number, first] =
                    self.syscall(stack, trace.subject).unwrap_or([Address(u64::MAX); 2]);
                let name = self.binary.architecture().syscall_name(Syscall(number.0 as u16));
                return endpoint::of_syscall(name.unwrap_or_default(), first.0, process);
            }
            (Call::C, _) => Doing::CCall,
            // It has moved on already, so the call was brief.
            (Call::Descriptor(_) | Call::Syscall, None) => Doing::Running,
            (Call::Other, _) if in_syscall => Doing::Syscall,
            (Call::Other, _) => Doing::Runtime,
        };
        (doing, None)
    }

    /// The number and the first argument of the syscall that `syscall.Syscall` is in.
    fn syscall(&mut self, stack: &StackCopy, activation: usize) -> Option<[Address; 2]> {
        let frame = *stack.frames.get(activation)?;
        // From Go 1.19 it is written in Go, and the compiler chooses where they are kept.
        if self.binary.version().minor() < 19 {
            return Some([
                self.argument(stack, activation, 0)?,
                self.argument(stack, activation, 1)?,
            ]);
        }
        let recipes =
            self.syscalls.entry(frame.pc).or_insert_with(|| self.outlooks.next_arguments(frame.pc));
        let [number, first] = (*recipes)?.map(|term| {
            term.evaluate(|_| Some(frame.sp), |at| stack.word_at(at)).unwrap_or_default()
        });
        Some([number, first])
    }

    fn shape(&mut self, frame: Activation) -> Rc<FrameShape> {
        if self.shapes.len() >= MAX_SHAPES {
            self.shapes.clear();
            self.syscalls.clear();
        }
        let read = || self.binary.frame_shape(Address(frame.pc.0 - 1)).unwrap_or_default().into();
        self.shapes.entry(frame.pc).or_insert_with(read).clone()
    }

    /// A word of a function's arguments. It is there only if the function needs it after a call.
    pub fn argument(&mut self, stack: &StackCopy, activation: usize, word: u64) -> Option<Address> {
        let frame = *stack.frames.get(activation)?;
        let at = frame.sp.plus(self.shape(frame).arguments + word * 8);
        self.words.on(stack, at)
    }

    /// A method's receiver, if the method still needs it.
    pub fn live_receiver(&mut self, stack: &StackCopy, activation: usize) -> Option<Address> {
        let shape = self.shape(*stack.frames.get(activation)?);
        shape
            .live_pointers
            .contains(&shape.arguments)
            .then(|| self.argument(stack, activation, 0))?
    }

    pub fn live_pointers(&mut self, stack: &StackCopy, activation: usize) -> Vec<Address> {
        let Some(&frame) = stack.frames.get(activation) else { return Vec::new() };
        let shape = self.shape(frame);
        let words = shape.live_pointers.iter().map(|&at| self.words.on(stack, frame.sp.plus(at)));
        words.flatten().filter(|word| !word.is_null()).collect()
    }
}

/// `subject` is a pool, or a semaphore within one of these:
///
/// ```text
/// Mutex      0 state  4 sema
/// RWMutex    0 Mutex  8 writerSem  12 readerSem  16 readerCount
/// WaitGroup  0 state  8 sema
/// Cond       0 L      16 notify
/// ```
fn want(call: Call, subject: Address) -> Option<Want> {
    let at = |bytes: i64| subject.plus(bytes.cast_unsigned());
    let lock = |object, holders, pending| Want::of(Verb::Release, object, holders, pending);
    let pool = |object, pending| Want::of(Verb::Return, object, Holders::Any, pending);
    Some(match call {
        Call::Semaphore(Semaphore::Mutex) => lock(at(-4), Holders::One, Some(at(-4))),
        Call::Semaphore(Semaphore::Reader) => lock(at(-12), Holders::One, Some(at(4))),
        Call::Semaphore(Semaphore::Writer) => lock(at(8), Holders::All, None),
        Call::Semaphore(Semaphore::Descriptor) => lock(subject, Holders::One, Some(subject)),
        Call::Semaphore(Semaphore::WaitGroup) => lock(at(-8), Holders::All, None),
        Call::SqlPool => pool(subject, None),
        Call::Weighted => pool(subject, Some(subject)),
        Call::ConditionPool => pool(at(-16), Some(at(-16))),
        _ => return None,
    })
}
