//! The runtime's global variables, found from the code that uses them.

use super::{BinaryError, GoBinary, error::OrUnsupported};
use gmp_probe_common::{
    ids::Address,
    layout::{BLOCK_BYTES, Offset, SchedLayout},
};

const LASTPOLL: Offset = Offset(8);

/// Run-time addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Globals {
    pub sched: SchedLayout,
    /// A slice of `*p`.
    pub allp: Address,
    /// The head of the list through `m.alllink`.
    pub allm: Address,
    /// The first `m` itself, not a pointer to it.
    pub m0: Address,
    /// An `int32`.
    pub gomaxprocs: Address,
    pub epfd: Address,
}

/// The pair that lets `allgs` be read without its lock. Read `len` first, as the runtime does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllGs {
    /// `allglen`.
    pub len: Address,
    /// `allgptr`, which points to an array of `*g`.
    pub array: Address,
}

impl GoBinary {
    /// The global variables that a function mentions, in the order of its code.
    pub(super) fn variables_in(&self, function: &str) -> Result<Vec<Address>, BinaryError> {
        let mut references = self.references_in(function)?;
        references.retain(|&address| self.table.module.is_variable(address));
        Ok(references)
    }

    fn first_variable(
        &self,
        name: &str,
        function: &str,
        accept: impl FnMut(&Address) -> bool,
    ) -> Result<Address, BinaryError> {
        let found = self.variables_in(function)?.into_iter().find(accept);
        found.or_missing(format_args!("runtime.{name} in {function}"))
    }

    pub fn globals(&self) -> Result<Globals, BinaryError> {
        let sched = self.sched()?;
        let in_sched = |address: &Address| sched_offset(sched.address, *address).is_some();
        let m0 = self.first_variable("m0", "runtime.mexit", |_| true)?;
        // mexit takes sched.lock, and then unlinks its M.
        let after_lock =
            self.variables_in("runtime.mexit")?.into_iter().skip_while(|it| !in_sched(it));
        let allm = after_lock.into_iter().find(|it| !in_sched(it)).or_missing("runtime.allm")?;
        let globals = Globals {
            sched,
            allp: self.first_variable("allp", "runtime.preemptall", |_| true)?,
            allm,
            m0,
            gomaxprocs: self
                .first_variable("gomaxprocs", "runtime.procresize", |it| !in_sched(it))?,
            epfd: self.first_variable("epfd", "runtime.netpoll", |&it| {
                self.table.elf.value::<i32>(it) == Some(-1)
            })?,
        };
        self.cross_check(&globals)?;
        Ok(globals)
    }

    /// `schedt` has no type descriptor: three fields come from code, the rest from their neighbours.
    fn sched(&self) -> Result<SchedLayout, BinaryError> {
        let lastpoll = self.first_variable("sched.lastpoll", "runtime.wakeNetPoller", |_| true)?;
        let address = Address(lastpoll.0.wrapping_sub(LASTPOLL.0.into()));
        let first_field = |name: &str, function: &str| {
            let fields = self.variables_in(function)?;
            let offset = fields.into_iter().find_map(|it| sched_offset(address, it));
            offset.or_missing(format_args!("runtime.sched.{name} in {function}"))
        };
        // PGO, which came with Go 1.20, can inline a function that has few callers out of existence.
        let spinner = self.since(20, "runtime.resetspinning", "runtime.wakep");
        let nmspinning = first_field("nmspinning", spinner)?;
        let gcwaiting =
            first_field("gcwaiting", self.since(20, "runtime.gcstopm", "runtime.findRunnable"))?;
        // Go 1.20 put `needspinning`, and with it padding, in front of the queue.
        let runq = nmspinning + if self.version.minor() < 20 { 4 } else { 12 };
        Ok(SchedLayout {
            address,
            lastpoll: LASTPOLL,
            npidle: Offset(nmspinning.saturating_sub(4)),
            nmspinning: Offset(nmspinning),
            runq_head: Offset(runq),
            runq_tail: Offset(runq + 8),
            runq_len: Offset(runq + 16),
            gcwaiting: Offset(gcwaiting),
            sysmonwait: Offset(gcwaiting + 16),
        })
    }

    /// `schedtrace` prints most of what was found, so its code is a second witness.
    fn cross_check(&self, globals: &Globals) -> Result<(), BinaryError> {
        let printed = self.variables_in("runtime.schedtrace")?;
        let sched = &globals.sched;
        for (name, address) in [
            ("allp", globals.allp),
            ("allm", globals.allm),
            ("gomaxprocs", globals.gomaxprocs),
            ("sched.npidle", sched.address.field(sched.npidle)),
            ("sched.nmspinning", sched.address.field(sched.nmspinning)),
            ("sched.runq's length", sched.address.field(sched.runq_len)),
            ("sched.gcwaiting", sched.address.field(sched.gcwaiting)),
            ("sched.sysmonwait", sched.address.field(sched.sysmonwait)),
        ] {
            if !printed.contains(&address) {
                let reason = format!("runtime.schedtrace disagrees about where runtime.{name} is");
                return Err(BinaryError::Unsupported(reason));
            }
        }
        Ok(())
    }

    pub fn all_gs(&self) -> Result<AllGs, BinaryError> {
        let pair_in = |function| match self.variables_in(function).ok()?[..] {
            [len, array, ..] => Some(AllGs { len, array }),
            _ => None,
        };
        // The second is a function of its own only where inlining is off.
        let pair = pair_in("runtime.forEachGRace").or_else(|| pair_in("runtime.atomicAllG"));
        pair.or_missing("runtime.allglen and runtime.allgptr")
    }

    /// The text of each `g.waitreason`, by number, as tracebacks print it.
    pub fn wait_reasons(&self) -> Result<Vec<String>, BinaryError> {
        const STRING_BYTES: u64 = 16;
        let text =
            |table: Address, index| self.table.elf.go_string(table.plus(index * STRING_BYTES));
        let table_in = |function| {
            let references = self.references_in(function).ok()?;
            references.into_iter().find(|&it| text(it, 1).as_deref() == Some("GC assist marking"))
        };
        let table = table_in("runtime.goroutineheader")
            .or_else(|| table_in("runtime.waitReason.String"))
            .or_missing("runtime.waitReasonStrings")?;
        // The length is not recorded, so a neighbouring table may add names that no goroutine has.
        let named = (1..=u8::MAX).map_while(|reason| text(table, reason.into()));
        Ok([String::new()].into_iter().chain(named).collect())
    }
}

/// Leaves room in the block that BPF reads for the neighbours that are derived from a field.
fn sched_offset(sched: Address, address: Address) -> Option<u16> {
    let offset = address.0.checked_sub(sched.0)?;
    (offset < BLOCK_BYTES as u64 - 32).then_some(offset as u16)
}
