//! The content of a recording: every code, and the order of every field.
//!
//! This file alone decides them, so the Rust types may be reordered freely, and a new or renamed
//! field or variant does not compile until it is listed here. Never change or reuse a number.
//!
//! The format grows without a new version by a new event, a new code, or a field at the end of its
//! list. An older reader skips an event that has a code it does not know. It cannot skip a `Sample`,
//! which the next is told relative to, so `Occasion` and `PStatus` are closed.

use super::{
    dialect::Dialect,
    symbols::Symbol,
    wire::{
        Change, Decoded, Decoder, Encoder, Undecodable, Wire, Word, changes, codes, fields,
        newtypes, word,
    },
};
use crate::event::{goroutines::*, *};
use gmp_probe_common::{
    ids::{Address, MId, PId, Pid, Syscall, Tid},
    kinds::{Activity, Hook, Occasion, PStatus, Role, SleepReason, Stage, WakeCause},
    sums::{Sum, Sums},
    time::{Nanos, Timestamp},
};
use std::sync::Arc;

pub const VERSION: u32 = 2;

macro_rules! events {
    ($($code:literal $variant:ident $(($value:ident))? $({ $($field:ident),+ $(; $($added:ident),+)? })?,)+) => {
        #[inline]
        pub fn put_event(event: &Event, out: &mut Encoder) {
            match &event.what {$(
                What::$variant $(($value))? $({ $($field,)+ $($($added),+)? })? => out.record(event.at, $code, |_out| {
                    $(_out.put($value);)?
                    $($(_out.put($field);)+ $($(_out.put($added);)+)?)?
                }),
            )+}
        }

        /// None for the definition of a symbol.
        #[inline(always)]
        pub fn get_record<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Option<Event>> {
            let at = Timestamp(input.difference(input.context.at.0)?);
            input.context.at = at;
            let code = input.word()?;
            D::fields(input, |input| {
                let what = match code {
                    $($code => {
                        $(let $value = input.get()?;)?
                        $($(let $field = input.get()?;)+ $($(let $added = input.get_added()?;)+)?)?
                        What::$variant $(($value))? $({ $($field,)+ $($($added),+)? })?
                    })+
                    _ => return define(code, input).map(|()| None),
                };
                Ok(Some(Event { at, what }))
            })
        }
    };
}

fn define<D: Dialect>(code: u64, input: &mut Decoder<D>) -> Decoded<()> {
    match code {
        String::CODE => String::define(input).map(drop),
        Arc::<Frame>::CODE => Arc::<Frame>::define(input).map(drop),
        Stack::CODE => Stack::define(input).map(drop),
        Address::CODE => Address::define(input).map(drop),
        _ => Err(Undecodable::UnknownCode),
    }
}

events! {
    0 Start(host),
    1 Program(program),
    2 Exec,
    3 Thread { tid, m, role },
    4 Sleep(sleep),
    5 AsleepAtStart(sleep),
    6 Wake(wake),
    7 Resume(absence),
    8 StillAway(absence),
    9 Neighbours { tid, sightings },
    10 Tick(tick),
    11 Sample(sample),
    12 Waiter { goroutine, stack },
    13 Stage { tid, stage },
    14 Sums { tid, sums },
    15 Exit { tid },
    16 Lost { since, count },
    17 Quota(quota),
    18 Latencies(buckets),
    19 Meter(meter),
    20 Clock,
    21 End(ending),
    22 Coverage(coverage),
    23 Goroutines(sample),
    24 Gc(state),
    25 Memory(state),
    26 MajorFault { mapping },
    27 KernelStack { tid, functions },
    28 Counters(counters),
}

fields! {
    Criteria { threshold, trigger }
    Host {
        pid, name, container, architecture, kernel, allowed_cpus, collector, tick_period, unix_time,
    }
    Container { id, name, pod; namespace }
    Coverage { sleeps, scheduler }
    Program { name, go_version, go_version_tested, gomaxprocs; other_runtimes }
    M { id, address }
    Sleep { tid, reason, syscall, p, stack }
    Wake { waker, woken, cause, p, new_thread, stack }
    Absence {
        tid, preempted, new_thread, reason, syscall, cause, waker, p, left_at, runnable_at;
        end_is_guessed
    }
    Sighting { at, process }
    Neighbour { pid, name }
    Tick { tid, p, activity, preempt_requested, turn, stack; stack_is_borrowed }
    Sample { tid, sched, procs }
    GoroutineSample { span, share_read, groups, resources }
    Group { stack, doing, endpoint, duty, count, age, resource; keeps_thread }
    Resource { address, holders, needs_all, all_examined }
    Holder { group, frame }
    Sum { count, total }
    Quota { limit, visible, throttling }
    CpuLimit { quota, period, cgroup }
    Throttling { periods, throttled_periods, throttled_time }
    LatencyBucket { lower, upper, count }
    Meter { span, level, ceiling, budget, cost, target_cpu, host_cpus, hits, preempt_signals }
    Cost { bpf, dispatch, traps, collector, bystanders }
    Frame { function, file, line, origin; dependency }
    GcState { cycles, paused, gogc, memory_limit, live_heap, heap_goal }
    MemoryState { cgroup, limit, is_soft, usage, swap, limit_hits, major_faults }
    Counters { tid, running, run_queue, sleeps, asleep, new_thread }
}

changes! {
    Sched {
        0 occasion, 1 idle_procs, 2 spinning, 3 polling, 4 global_len, 5 global_head, 6 followed,
        7 unpolled, 8 descriptor_ready_at, 9 sysmon_asleep, 10 world_stopping, 11 gomaxprocs,
        12 descriptors_unread,
    }
    Proc {
        0 schedtick, 1 syscalltick, 2 status, 3 m, 4 runnext, 5 queue_head, 6 queue_tail, 7 oldest,
        8 timer, 9 timer_goroutine, 10 buried_timer, 11 timers_unread;
        id
    }
}

codes! {
    Architecture { 0 Amd64, 1 Arm64 }
    Role { 0 Unknown, 1 Worker, 2 Sysmon, 3 Locked, 4 Template, 5 Extra, 6 CThread }
    SleepReason {
        0 Unknown, 1 Idle, 2 LockedGoroutine, 3 NoP, 4 StopTheWorld, 5 Netpoll, 6 Sysmon,
        7 StealBackoff, 8 RuntimeLock, 9 Syscall, 10 Cgo, 11 RawSyscall, 12 PageFault, 13 Runtime,
        14 Stopped,
    }
    WakeCause {
        0 Unknown, 1 Ready, 2 Handoff, 3 Poller, 4 Timer, 5 LockedGoroutine, 6 WorldRestart,
        7 WorkSearch, 8 Yield, 9 Runtime, 10 Signal, 11 CallReturn,
    }
    PStatus { 0 Idle, 1 Running, 2 Syscall, 3 Stopped, 4 Dead }
    Activity { 0 Goroutine, 1 Scheduler, 2 Spinning, 3 Syscall, 4 Cgo }
    Occasion { 0 Tick, 1 SwitchOut, 2 Wake }
    Stage { 0 Stopm, 1 Startm, 2 Handoffp, 3 FutexWake, 4 NoSleeper }
    Hook {
        0 SchedSwitch, 1 SchedWaking, 2 SchedWakeupNew, 3 SchedMigrateTask, 4 SchedProcessExit,
        5 SchedProcessExec, 6 Tick, 7 SoftirqExit, 8 SignalGenerate, 9 FutexEnter, 10 FutexExit,
        11 Stopm, 12 Startm, 13 Handoffp, 14 TimedSleep, 15 MajorFault, 16 Census,
    }
    Level { 0 Full, 1 Base, 2 Sparse, 3 Summed, 4 Sampled }
    Ending { 0 TimeUp, 1 Interrupted, 2 TargetExited, 3 Triggered }
    SleepsSeen { 0 None, 1 Notable, 2 All, 3 Glimpsed }
    Duty { 0 Idle, 1 Background, 2 Request }
    Doing {
        0 Running, 1 Runnable, 2 Lock, 3 Pool, 4 Send, 5 Receive, 6 WaitGroup, 7 Condition, 8 Sleep,
        9 Reply, 10 Transmit, 11 Listen, 12 PipeRead, 13 PipeWrite, 14 File, 15 Syscall, 16 CCall,
        17 Runtime,
    }
    Origin { 0 Program, 1 Library, 2 Generated, 3 C }
}

newtypes!(Pid, Tid, MId, PId, Syscall, Nanos);

impl Wire for Sched {
    fn put(&self, out: &mut Encoder) {
        let before = std::mem::replace(&mut out.context.sched, *self);
        out.fields(|out| self.put_after(&before, out));
    }

    #[inline]
    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        let before = input.context.sched;
        input.context.sched = D::fields(input, |input| Self::get_after(&before, input))?;
        Ok(input.context.sched)
    }
}

impl Wire for Proc {
    fn put(&self, out: &mut Encoder) {
        out.put(&self.id);
        let before = out.context.procs.insert(self.id, *self).unwrap_or_default();
        out.fields(|out| self.put_after(&before, out));
    }

    #[inline]
    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        let id = input.get()?;
        let before = input.context.procs.get(&id).copied().unwrap_or_default();
        let proc = Self { id, ..D::fields(input, |input| Self::get_after(&before, input))? };
        input.context.procs.insert(id, proc);
        Ok(proc)
    }
}

/// Its arrays follow the order of Rust enums, so they are written as lists of codes and sums.
impl Wire for Sums {
    fn put(&self, out: &mut Encoder) {
        fn used<K>(keys: impl IntoIterator<Item = K>, sums: &[Sum]) -> Vec<(K, Sum)> {
            let all = keys.into_iter().zip(sums.iter().copied());
            all.filter(|(_, sum)| *sum != Sum::default()).collect()
        }
        out.put(&used(SleepReason::ALL, &self.sleeps));
        out.put(&used(WakeCause::ALL, &self.wakes));
        out.put(&self.preemptions);
    }

    fn get<D: Dialect>(input: &mut Decoder<D>) -> Decoded<Self> {
        let (mut sleeps, mut wakes) =
            ([Sum::default(); SleepReason::COUNT], [Sum::default(); WakeCause::COUNT]);
        for (reason, sum) in input.get::<Vec<(SleepReason, Sum)>>()? {
            sleeps[reason as usize] = sum;
        }
        for (cause, sum) in input.get::<Vec<(WakeCause, Sum)>>()? {
            wakes[cause as usize] = sum;
        }
        Ok(Self { sleeps, wakes, preemptions: input.get()? })
    }
}
