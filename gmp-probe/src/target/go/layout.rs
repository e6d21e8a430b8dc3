//! Fills in the layout that BPF receives. Every difference between Go releases is decided here.

use super::{BinaryError, Globals, GoBinary, error::OrUnsupported, types::Type};
use gmp_probe_common::layout::{
    BLOCK_BYTES, CodeRange, GLayout, GoLayout, MLayout, Offset, P_HEAD_BYTES, PLayout, PollLayout,
    RuntimeCode, TimerLayout,
};

/// The runtime's structs that can be asked for their fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeStruct {
    G,
    M,
    P,
    Timer,
    Channel,
    PollDesc,
}

/// One struct's descriptor, with its name for errors.
pub struct Fields<'a> {
    name: &'static str,
    descriptor: Type<'a>,
}

impl Fields<'_> {
    /// `path` may lead through nested structs: `sched.sp`.
    pub fn offset(&self, path: &str) -> Result<Offset, BinaryError> {
        let field = self.descriptor.field(path);
        Ok(field.or_missing(format_args!("the field {path} of runtime.{}", self.name))?.0)
    }

    pub fn size(&self) -> Result<u64, BinaryError> {
        self.descriptor.size().or_missing(format_args!("the size of runtime.{}", self.name))
    }

    /// The struct that a pointer field leads to.
    pub(super) fn pointee(&self, path: &str, name: &'static str) -> Result<Self, BinaryError> {
        let descriptor = self.descriptor.field(path).and_then(|(_, pointer)| pointer.element());
        Ok(Self {
            name,
            descriptor: descriptor.or_missing(format_args!("the type runtime.{name}"))?,
        })
    }

    fn near(&self, path: &str) -> Result<Offset, BinaryError> {
        self.within(path, BLOCK_BYTES)
    }

    /// The offset of a field that BPF reads as part of the struct's first `bytes`.
    fn within(&self, path: &str, bytes: usize) -> Result<Offset, BinaryError> {
        let offset = self.offset(path)?;
        if usize::from(offset.0) + 8 > bytes {
            let reason = format!("{path} lies too deep in runtime.{}", self.name);
            return Err(BinaryError::Unsupported(reason));
        }
        Ok(offset)
    }

    /// The offset of a field that BPF reads together with the one `distance` bytes on.
    fn paired(&self, path: &str, next: &str, distance: u16) -> Result<Offset, BinaryError> {
        let offset = self.offset(path)?;
        if offset.0.checked_add(distance) != Some(self.offset(next)?.0) {
            let reason = format!("{next} does not follow {path} in runtime.{}", self.name);
            return Err(BinaryError::Unsupported(reason));
        }
        Ok(offset)
    }
}

impl GoBinary {
    /// Finds a descriptor in the code that allocates the struct, or through a field of another.
    pub fn fields(&self, of: RuntimeStruct) -> Result<Fields<'_>, BinaryError> {
        let (name, descriptor) = match of {
            RuntimeStruct::G => ("g", self.type_in("runtime.malg", "goid")?),
            RuntimeStruct::P => ("p", self.type_in("runtime.procresize", "runqhead")?),
            RuntimeStruct::Channel => ("hchan", self.type_in("runtime.makechan", "recvq")?),
            RuntimeStruct::PollDesc => ("pollDesc", self.type_in("runtime.init", "rg")?),
            RuntimeStruct::M => {
                let m = self.fields(RuntimeStruct::G)?.descriptor.field("m");
                ("m", m.and_then(|(_, pointer)| pointer.element()))
            }
            RuntimeStruct::Timer => {
                let timer = self.fields(RuntimeStruct::PollDesc)?.descriptor.field("rt");
                ("timer", timer.map(|(_, timer)| timer))
            }
        };
        let descriptor = descriptor.or_missing(format_args!("the type runtime.{name}"))?;
        Ok(Fields { name, descriptor })
    }

    /// The struct with a field `marker` that `function` mentions, itself or as the pointer type
    /// of a global interface value.
    fn type_in(&self, function: &str, marker: &str) -> Result<Option<Type<'_>>, BinaryError> {
        const MAX_CANDIDATES: usize = 256;
        let elf = &self.table.elf;
        let references = self.references_in(function)?;
        Ok(references.into_iter().take(MAX_CANDIDATES).find_map(|address| {
            let candidate = if self.table.module.is_variable(address) {
                Type::at(elf, &self.version, elf.pointer(address)?).element()?
            } else {
                Type::at(elf, &self.version, address)
            };
            candidate.field(marker).map(|_| candidate)
        }))
    }

    /// All but `g_slot`, which may be known only to the process: see [`Self::g_slot`].
    pub fn layout(&self, globals: &Globals) -> Result<GoLayout, BinaryError> {
        // Without them, stacks would pair one function's name with another's line.
        let inlining = self.required_function("runtime.sysmon")?.has_readable_inlining();
        inlining.then_some(()).or_missing("the tables of inlined calls")?;
        Ok(GoLayout {
            text: self.text(),
            code: self.runtime_code()?,
            g_slot: 0,
            allp: globals.allp,
            allm: globals.allm,
            epfd: globals.epfd,
            sched: globals.sched,
            timer: self.timer_layout()?,
            m: self.m_layout()?,
            p: self.p_layout()?,
            g: self.g_layout()?,
            poll: self.poll_layout()?,
        })
    }

    /// `old` before go1.`minor`, and `new` from it on.
    pub(super) fn since<T>(&self, minor: u16, old: T, new: T) -> T {
        if self.version.minor() < minor { old } else { new }
    }

    fn runtime_code(&self) -> Result<RuntimeCode, BinaryError> {
        let required = |name| self.required_function(name).map(|function| function.code());
        // The linker drops a function that nothing calls, or that PGO has inlined into every caller.
        // Without one of these, a sleep or a wake only gets a more general label.
        let optional = |name| required(name).unwrap_or(CodeRange::default());
        Ok(RuntimeCode {
            find_runnable: required(self.since(
                19,
                "runtime.findrunnable",
                "runtime.findRunnable",
            ))?,
            stoplockedm: optional("runtime.stoplockedm"),
            gcstopm: optional("runtime.gcstopm"),
            exitsyscall_no_p: required(self.since(
                26,
                "runtime.exitsyscall0",
                "runtime.exitsyscallNoP",
            ))?,
            wakep: optional("runtime.wakep"),
            handoffp: optional("runtime.handoffp"),
            injectglist: optional("runtime.injectglist"),
            startlockedm: optional("runtime.startlockedm"),
            start_the_world: optional("runtime.startTheWorldWithSema"),
            resetspinning: optional("runtime.resetspinning"),
            wake_net_poller: optional("runtime.wakeNetPoller"),
            gosched: optional("runtime.goschedImpl"),
            lock2: required("runtime.lock2")?,
            stop_the_world: required("runtime.stopTheWorldWithSema")?,
            for_each_p: required(self.since(22, "runtime.forEachP", "runtime.forEachPInternal"))?,
            futex: required("runtime.futex")?,
            usleep: required("runtime.usleep")?,
            sysmon: required("runtime.sysmon")?,
            template_thread: required("runtime.templateThread")?,
            goroutine_ready: optional("runtime.goroutineReady"),
            send_time: optional("time.sendTime"),
            gcenable: required("runtime.gcenable")?,
            wake_scavenger: required(self.since(
                19,
                "runtime.bgscavenge.func1",
                "runtime.(*scavengerState).init.func1",
            ))?,
        })
    }

    fn m_layout(&self) -> Result<MLayout, BinaryError> {
        let m = self.fields(RuntimeStruct::M)?;
        Ok(MLayout {
            g0: m.near("g0")?,
            procid: m.near("procid")?,
            mstartfn: m.near("mstartfn")?,
            curg: m.near("curg")?,
            p: m.near("p")?,
            nextp: m.near("nextp")?,
            oldp: m.near("oldp")?,
            id: m.near("id")?,
            spinning: m.near("spinning")?,
            incgo: m.near("incgo")?,
            isextra: self.since(20, Ok(Offset::ABSENT), m.near("isextra"))?,
            park: m.near("park")?,
            alllink: m.near("alllink")?,
            lockedg: m.near("lockedg")?,
            syscalltick: m.offset("syscalltick")?,
        })
    }

    fn timer_heap_field(&self) -> &'static str {
        self.since(23, "timers", "timers.heap")
    }

    fn p_layout(&self) -> Result<PLayout, BinaryError> {
        let p = self.fields(RuntimeStruct::P)?;
        Ok(PLayout {
            id: p.within("id", P_HEAD_BYTES)?,
            status: p.within("status", P_HEAD_BYTES)?,
            schedtick: p.within("schedtick", P_HEAD_BYTES)?,
            syscalltick: p.within("syscalltick", P_HEAD_BYTES)?,
            m: p.within("m", P_HEAD_BYTES)?,
            runqhead: p.paired("runqhead", "runqtail", 4)?,
            runq: p.offset("runq")?,
            runnext: p.offset("runnext")?,
            timer_heap: p.offset(self.timer_heap_field())?,
            earliest_timer: p.offset(self.since(23, "timer0When", "timers.minWhenHeap"))?,
            earliest_modified_timer: p.offset(self.since(
                23,
                "timerModifiedEarliest",
                "timers.minWhenModified",
            ))?,
            reserved: 0,
        })
    }

    fn g_layout(&self) -> Result<GLayout, BinaryError> {
        let g = self.fields(RuntimeStruct::G)?;
        Ok(GLayout {
            stack_lo: g.paired("stack.lo", "stack.hi", 8)?,
            m: g.near("m")?,
            sched_sp: g.near("sched.sp")?,
            sched_pc: g.near("sched.pc")?,
            sched_bp: g.near("sched.bp")?,
            syscallsp: g.near("syscallsp")?,
            syscallpc: g.near("syscallpc")?,
            atomicstatus: g.near("atomicstatus")?,
            goid: g.near("goid")?,
            preempt: g.near("preempt")?,
            tracking_seq: g.near("trackingSeq")?,
            startpc: g.near("startpc")?,
            gopc: g.offset("gopc")?,
        })
    }

    fn timer_layout(&self) -> Result<TimerLayout, BinaryError> {
        // Values of `timer.status`, before Go 1.23.
        const WAITING: u32 = 1;
        const MODIFIED_EARLIER: u32 = 7;
        const MODIFIED_LATER: u32 = 8;
        // Bits of `timer.state`, from Go 1.23. A stopped timer has a third bit set.
        const HEAPED: u32 = 1;
        const MODIFIED: u32 = 2;

        let timer = self.fields(RuntimeStruct::Timer)?;
        let heap = self.fields(RuntimeStruct::P)?.descriptor.field(self.timer_heap_field());
        let entry_bytes = heap.and_then(|(_, heap)| heap.element()?.size()?.try_into().ok());
        Ok(TimerLayout {
            fires_at_when: self.since(23, 1 << WAITING, 1 << HEAPED | 1 << (HEAPED | MODIFIED)),
            fires_at_nextwhen: self.since(23, 1 << MODIFIED_EARLIER | 1 << MODIFIED_LATER, 0),
            entry_bytes: entry_bytes.or_missing("the type of a P's timer heap")?,
            state: timer.offset(self.since(23, "status", "state"))?,
            when: timer.offset("when")?,
            nextwhen: self.since(23, timer.offset("nextwhen"), Ok(Offset::ABSENT))?,
            f: timer.offset("f")?,
            arg_data: Offset(timer.near("arg")?.0 + 8),
            channel_receiver: self.fields(RuntimeStruct::Channel)?.offset("recvq.first")?,
            reserved: 0,
        })
    }

    fn poll_layout(&self) -> Result<PollLayout, BinaryError> {
        let poll = self.fields(RuntimeStruct::PollDesc)?;
        // The constants of runtime/tagptr_64bit.go, which leave no trace in the binary's tables.
        let (tag_bits, align_bits) = self.since(21, (0, 0), self.since(25, (19, 3), (24, 9)));
        Ok(PollLayout { tag_bits, align_bits, rg: poll.offset("rg")?, wg: poll.offset("wg")? })
    }
}
