//! What a stack's return addresses say, which is the same for every goroutine that has them.

use crate::{
    event::{Frame, Origin, Stack},
    target::{Symboliser, snapshot::Activation, symbols::is_injected},
};
use gmp_probe_common::ids::Address;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use std::{cell::Cell, num::NonZeroUsize, rc::Rc, sync::Arc};

const MAX_TRACES: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
/// The functions under which servers run their handlers, by how their names end.
const HANDLERS: [&str; 3] = [".ServeHTTP", "grpc.(*Server).handleStream", ".(*service).call"];

/// The call that a goroutine is blocked in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Semaphore(Semaphore),
    Send,
    Receive,
    Select,
    /// `database/sql` has no connection free.
    SqlPool,
    /// `net/http` is dialling, or has reached its limit for the host.
    HttpPool,
    /// `golang.org/x/sync/semaphore`.
    Weighted,
    /// The connection's own goroutine has the socket.
    HttpReply,
    /// `sync.Cond`, in a function that is named as those that take from a pool are.
    ConditionPool,
    Condition,
    Sleep,
    /// A method of `internal/poll.FD`, parked or in its syscall.
    Descriptor(Transfer),
    Syscall,
    C,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Semaphore {
    Mutex,
    /// `RWMutex.RLock`, behind a writer.
    Reader,
    /// `RWMutex.Lock`, behind readers.
    Writer,
    Descriptor,
    WaitGroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Accept,
    Read,
    Write,
    /// Such as a sync or a close.
    Other,
}

pub struct Trace {
    pub stack: Stack,
    /// For each activation, the index in `stack` of its own function.
    pub own_frames: Vec<u16>,
    pub call: Call,
    /// The activation whose arguments say what the call waits for.
    pub subject: usize,
    /// The function that waits is named as those that take from a pool are.
    pub is_named_a_pool: bool,
    pub is_handler: bool,
    pub has_program_code: bool,
    /// Some of that is no dependency's.
    pub has_own_code: bool,
    /// One of the runtime's own goroutines.
    pub is_system: bool,
    /// A wait here has been seen to begin or to end.
    pub turns_over: Cell<bool>,
    /// How often a goroutine here has been passed over as a holder, unless one ever was a holder.
    pub acquittals: Cell<Option<u32>>,
    /// Whether the channel here is used as a pool, once that is known.
    pub borrows: Cell<Option<bool>>,
}

pub struct Traces {
    symbols: Symboliser,
    known: LruCache<Vec<Address>, Option<Rc<Trace>>, FxBuildHasher>,
    pcs: Vec<Address>,
}

impl Traces {
    pub fn new(symbols: Symboliser) -> Self {
        Self { symbols, known: LruCache::with_hasher(MAX_TRACES, FxBuildHasher), pcs: Vec::new() }
    }

    pub fn of(&mut self, frames: &[Activation], created_at: Address) -> Option<Rc<Trace>> {
        self.pcs.clear();
        self.pcs.extend(frames.iter().map(|frame| frame.pc).chain([created_at]));
        if let Some(trace) = self.known.get(&self.pcs) {
            return trace.clone();
        }
        let trace =
            Trace::new(&self.pcs[..frames.len()], created_at, &mut self.symbols).map(Rc::new);
        self.known.put(self.pcs.clone(), trace.clone());
        trace
    }

    /// Whether the function that starts at `entry` is one of the runtime's own goroutines.
    pub fn is_system(&mut self, entry: Address) -> bool {
        self.symbols
            .function(entry)
            .is_some_and(|start| start.is_runtime() && start.function != "runtime.main")
    }

    /// The function that made the `go` statement whose return address this is.
    pub fn creator(&mut self, created_at: Address) -> Option<Arc<Frame>> {
        self.symbols.frames_at(Address(created_at.0.checked_sub(1)?)).pop()
    }
}

impl Trace {
    fn new(pcs: &[Address], created_at: Address, symbols: &mut Symboliser) -> Option<Self> {
        let (mut frames, mut own_frames) = (Vec::<Arc<Frame>>::new(), Vec::new());
        for &pc in pcs {
            let is_exact = symbols.is_entry(pc) || frames.last().is_some_and(|it| is_injected(it));
            frames.extend(symbols.frames_at(Address(pc.0.wrapping_sub((!is_exact).into()))));
            own_frames.push(frames.len().checked_sub(1)? as u16);
        }
        let (call, subject) = Call::of(&frames);
        let is_named_a_pool = frames.get(subject).is_some_and(|frame| takes_from_a_pool(frame));
        let has_own_code = frames.iter().any(|frame| frame.is_own());
        let has_program_code = frames.iter().any(|frame| frame.origin == Origin::Program);
        let is_handler =
            |frame: &Arc<Frame>| HANDLERS.iter().any(|it| frame.function.ends_with(it));
        let is_system = frames.iter().all(|it| is_plumbing(it) || it.origin == Origin::Generated);
        let is_handler = frames.iter().any(is_handler);
        symbols.add_creator(&mut frames, created_at);
        Some(Self {
            subject: own_frames.partition_point(|&own| usize::from(own) < subject),
            own_frames,
            call,
            is_named_a_pool,
            is_handler,
            has_program_code,
            has_own_code,
            is_system,
            stack: Stack::new(frames)?,
            turns_over: Cell::new(false),
            acquittals: Cell::new(Some(0)),
            borrows: Cell::new(None),
        })
    }

    /// The function of an activation, without those inlined in it.
    pub fn function(&self, activation: usize) -> &str {
        &self.stack.frames()[usize::from(self.own_frames[activation])].function
    }

    /// The index in `stack` of that function or, if it is a wrapper, of the one inlined in it.
    pub fn named_frame(&self, activation: usize) -> Option<u16> {
        let first = activation.checked_sub(1).map_or(0, |inner| self.own_frames[inner] + 1);
        let own = *self.own_frames.get(activation)?;
        let is_written =
            |&index: &u16| self.stack.frames()[usize::from(index)].origin != Origin::Generated;
        (first..=own).rfind(is_written).or(Some(own))
    }

    pub fn activation_of(&self, function: &str) -> Option<usize> {
        (0..self.own_frames.len()).find(|&index| self.function(index) == function)
    }
}

impl Call {
    /// With the index of the frame that has the call's subject.
    fn of(frames: &[Arc<Frame>]) -> (Self, usize) {
        let depth = frames.iter().take_while(|frame| is_plumbing(frame)).count();
        let inner = |name: &str| frames[..depth].iter().position(|frame| frame.function == name);
        let caller = frames.get(depth).map_or("", |frame| frame.function.as_str());
        if let (Some(at), Some(semaphore)) = (inner("runtime.semacquire1"), Semaphore::of(caller)) {
            return (Self::Semaphore(semaphore), at);
        }
        let mut library = frames.iter().take_while(|frame| frame.origin != Origin::Program);
        if let Some(at) = library.position(|it| it.function.starts_with("internal/poll.(*FD).")) {
            // `Fsync` and its like do not keep their receiver where it can be found.
            return match Transfer::of(&frames[at..]) {
                Transfer::Other if caller.starts_with("syscall.Syscall") => (Self::Syscall, depth),
                transfer => (Self::Descriptor(transfer), at),
            };
        }
        let is_select = inner("runtime.selectgo").is_some();
        let call = match caller {
            "database/sql.(*DB).conn" if is_select => Self::SqlPool,
            "net/http.(*Transport).getConn" if is_select => Self::HttpPool,
            "net/http.(*persistConn).roundTrip" if is_select => Self::HttpReply,
            _ if is_select && caller.ends_with("/semaphore.(*Weighted).Acquire") => Self::Weighted,
            _ if is_select => Self::Select,
            "sync.(*Cond).Wait"
                if frames.get(depth + 1).is_some_and(|it| takes_from_a_pool(it)) =>
            {
                return (Self::ConditionPool, depth.saturating_sub(1));
            }
            "sync.(*Cond).Wait" => Self::Condition,
            "time.Sleep" => Self::Sleep,
            _ if inner("runtime.chansend").is_some() => Self::Send,
            _ if inner("runtime.chanrecv").is_some() => Self::Receive,
            _ if inner("runtime.cgocall").is_some() => Self::C,
            _ if caller.starts_with("syscall.Syscall") => Self::Syscall,
            _ => Self::Other,
        };
        (call, depth)
    }
}

impl Semaphore {
    fn of(function: &str) -> Option<Self> {
        Some(match function.strip_prefix("internal/").unwrap_or(function) {
            "sync.(*Mutex).lockSlow" => Self::Mutex,
            "sync.(*RWMutex).RLock" => Self::Reader,
            "sync.(*RWMutex).Lock" => Self::Writer,
            "sync.(*WaitGroup).Wait" => Self::WaitGroup,
            "poll.(*fdMutex).rwlock" => Self::Descriptor,
            _ => return None,
        })
    }
}

impl Transfer {
    /// `frames` begins with the method of `poll.FD`.
    fn of(frames: &[Arc<Frame>]) -> Self {
        let method = frames[0].function.rsplit("(*FD).").next().unwrap_or_default();
        match method {
            "Accept" => Self::Accept,
            _ if method.contains("Read") || method == "Pread" => Self::Read,
            _ if method.contains("Write") || method == "Pwrite" => Self::Write,
            _ => Self::Other,
        }
    }
}

/// As `Acquire` or `(*connPool).get` do.
fn takes_from_a_pool(frame: &Frame) -> bool {
    let name = frame.function.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let (owner, method) = name.rsplit_once('.').unwrap_or_default();
    method.contains("acquire")
        || (owner.contains("pool") && ["get", "borrow"].iter().any(|it| method.starts_with(it)))
}

/// The runtime, and what it lends to other packages under their names.
fn is_plumbing(frame: &Frame) -> bool {
    frame.is_runtime() || (frame.origin == Origin::Library && frame.function.contains(".runtime_"))
}
