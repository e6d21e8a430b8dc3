//! One process's records to events.

use super::stacks::Stacks;
use crate::{
    event::{Absence, M, Neighbour, Proc, Sample, Sched, Sighting, Sleep, Stack, Tick, Wake, What},
    sanitise::sanitise,
};
use bytemuck::{CheckedBitPattern, checked};
use gmp_probe_common::{
    ids::{Address, Tid, Turn},
    kinds::{Activity, RecordKind},
    records,
    records::{Header, Identity, Lost, ProcRecord, Resume, SchedRecord, SightingRecord, Sightings},
    sums::{Sum, Sums},
    time::Timestamp,
};
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub fn split(record: &[u8]) -> Option<(Header, &[u8])> {
    front(record)
}

fn front<T: CheckedBitPattern>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (front, rest) = bytes.split_at_checked(size_of::<T>())?;
    Some((checked::try_pod_read_unaligned(front).ok()?, rest))
}

pub fn whole<T: CheckedBitPattern>(bytes: &[u8]) -> Option<T> {
    checked::try_pod_read_unaligned(bytes).ok()
}

#[derive(Default)]
struct ThreadMemory {
    /// Waits for the record that it belongs to, which has the same time.
    stack: Option<(Timestamp, Stack)>,
    last_stack_with_p: Option<Stack>,
    last_ticked: Option<(Turn, Activity, Stack)>,
    sums: Option<Box<Sums>>,
}

#[derive(Default)]
pub struct Decoder {
    /// None while the process runs no Go program that we have read.
    pub stacks: Option<Stacks>,
    threads: FxHashMap<Tid, ThreadMemory>,
    last_ticked: [Option<Stack>; Activity::COUNT],
    /// Most sightings are of the process that the one before was of.
    last_neighbour: ([u64; 2], Arc<str>),
    lost: u64,
}

impl Decoder {
    fn sighting(&mut self, seen: &SightingRecord) -> Sighting {
        if seen.name != self.last_neighbour.0 {
            let name = bytemuck::bytes_of(&seen.name).split(|byte| *byte == 0).next();
            self.last_neighbour = (seen.name, sanitise(name.unwrap_or_default()).into());
        }
        let process = Neighbour { pid: seen.pid.known(), name: self.last_neighbour.1.clone() };
        Sighting { at: seen.at, process }
    }

    pub fn decode(&mut self, header: Header, body: &[u8]) -> Option<What> {
        let tid = header.tid;
        Some(match header.kind {
            RecordKind::Resume => What::Resume(absence(tid, &whole(body)?)),
            RecordKind::Sleep => What::Sleep(self.sleep(header, whole(body)?)),
            RecordKind::Wake => {
                let records::Wake { woken, p, cause, new_thread } = whole(body)?;
                let stack = self.stack_for(header);
                What::Wake(Wake { waker: tid, woken, cause, p: p.known(), new_thread, stack })
            }
            RecordKind::Tick => {
                let tick: records::Tick = whole(body)?;
                let (stack, records::Tick { turn, p, activity, preempt_requested, .. }) =
                    (self.stack_of_tick(header, tick), tick);
                What::Tick(Tick {
                    tid,
                    p: p.known(),
                    activity,
                    turn,
                    preempt_requested,
                    stack,
                    stack_is_borrowed: tick.stack_skipped,
                })
            }
            RecordKind::Sample => {
                let (sched, procs) = front(body)?;
                let procs = checked::try_cast_slice(procs).ok()?.iter().map(proc).collect();
                What::Sample(Box::new(Sample { tid, sched: scheduler(&sched), procs }))
            }
            RecordKind::Stack => {
                let (goroutine, words) = front::<Address>(body)?;
                let stack = self.stacks.as_mut()?.resolve(bytemuck::try_cast_slice(words).ok()?)?;
                if goroutine.is_null() {
                    self.threads.entry(tid).or_default().stack = Some((header.at, stack));
                    return None;
                }
                What::Waiter { goroutine, stack }
            }
            RecordKind::Identity => identity(tid, whole(body)?),
            RecordKind::Sightings => {
                let Sightings(sightings) = whole(body)?;
                let seen = sightings.iter().filter(|seen| seen.at.known().is_some());
                What::Neighbours { tid, sightings: seen.map(|it| self.sighting(it)).collect() }
            }
            RecordKind::Detail => What::Stage { tid, stage: whole::<records::Detail>(body)?.stage },
            RecordKind::Lost => self.new_loss(whole(body)?)?,
            RecordKind::Exit => self.exit(tid),
            RecordKind::Exec => What::Exec,
            RecordKind::KernelStack => {
                let names = sanitise(body.split(|byte| *byte == 0).next()?);
                // Frames that the stack does not have are printed as a null address.
                let functions =
                    names.split(' ').filter(|name| *name != "0x0" && !name.starts_with('['));
                What::KernelStack { tid, functions: functions.map(String::from).collect() }
            }
            // These need more than the record.
            RecordKind::MajorFault
            | RecordKind::Glimpse
            | RecordKind::Counters
            | RecordKind::Alarm => return None,
        })
    }

    pub fn exit(&mut self, tid: Tid) -> What {
        self.threads.remove(&tid);
        What::Exit { tid }
    }

    pub fn forget_threads(&mut self) {
        self.threads.clear();
    }

    pub fn new_loss(&mut self, Lost { since, total }: Lost) -> Option<What> {
        let count = total.checked_sub(self.lost).filter(|count| *count > 0)?;
        self.lost = total;
        // The stack that a later sleep refers to may be among the lost.
        self.threads.values_mut().for_each(|thread| thread.last_stack_with_p = None);
        Some(What::Lost { since, count })
    }

    pub fn stack_for(&mut self, header: Header) -> Option<Stack> {
        let (at, stack) = self.threads.get_mut(&header.tid)?.stack.take()?;
        (at == header.at).then_some(stack)
    }

    /// For a stack that was skipped, the last one of the same turn stands in, or else the last of the
    /// same activity. So each stack that was taken weighs as much as the ticks that it stands for.
    fn stack_of_tick(&mut self, header: Header, tick: records::Tick) -> Option<Stack> {
        let (taken, alike) =
            (self.stack_for(header), &mut self.last_ticked[tick.activity as usize]);
        let own = &mut self.threads.entry(header.tid).or_default().last_ticked;
        if taken.is_some() || !tick.stack_skipped {
            *own = taken.clone().map(|stack| (tick.turn, tick.activity, stack));
            alike.clone_from(&taken);
            return taken;
        }
        let own = own
            .as_ref()
            .filter(|(turn, activity, _)| (*turn, *activity) == (tick.turn, tick.activity));
        own.map(|(.., stack)| stack).or(alike.as_ref()).cloned()
    }

    fn sleep(&mut self, header: Header, sleep: records::Sleep) -> Sleep {
        let mut stack = self.stack_for(header);
        let p = sleep.p.known();
        if p.is_some() {
            let last = &mut self.threads.entry(header.tid).or_default().last_stack_with_p;
            if sleep.same_stack {
                stack.clone_from(last);
            } else {
                last.clone_from(&stack);
            }
        }
        Sleep { tid: header.tid, reason: sleep.reason, syscall: sleep.syscall.known(), p, stack }
    }

    /// What a thread's running totals have gained since they were last seen.
    pub fn new_sums(&mut self, tid: Tid, totals: &Sums) -> Option<What> {
        let before = self.threads.get(&tid).and_then(|thread| thread.sums.as_deref().copied());
        let mut gain = *totals;
        let gains: &mut [Sum] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut gain));
        for (gain, before) in
            gains.iter_mut().zip(bytemuck::cast_slice::<_, Sum>(before.as_slice()))
        {
            *gain = Sum {
                count: gain.count.saturating_sub(before.count),
                total: gain.total - before.total,
            };
        }
        if gain == Sums::default() {
            return None;
        }
        self.threads.entry(tid).or_default().sums = Some(Box::new(*totals));
        Some(What::Sums { tid, sums: Box::new(gain) })
    }
}

pub fn absence(tid: Tid, record: &Resume) -> Absence {
    Absence {
        tid,
        left_at: record.left_at,
        runnable_at: record.runnable_at,
        preempted: record.preempted,
        new_thread: record.new_thread,
        reason: record.reason,
        syscall: record.syscall.known().filter(|_| record.left_at.known().is_some()),
        cause: record.cause,
        waker: record.waker.known(),
        p: record.p.known(),
        end_is_guessed: false,
    }
}

pub fn identity(tid: Tid, identity: Identity) -> What {
    let m = (!identity.m.is_null()).then_some(M { id: identity.m_id, address: identity.m });
    What::Thread { tid, m, role: identity.role }
}

fn scheduler(record: &SchedRecord) -> Sched {
    Sched {
        occasion: record.occasion,
        gomaxprocs: record.gomaxprocs,
        idle_procs: record.idle_procs,
        spinning: record.spinning,
        world_stopping: record.world_stopping,
        polling: record.polling,
        sysmon_asleep: record.sysmon_asleep,
        global_len: record.global_len,
        global_head: record.global_head,
        followed: record.followed,
        unpolled: record.unpolled,
        descriptor_ready_at: record.descriptor_ready_at,
        descriptors_unread: record.descriptors_unread,
    }
}

fn proc(record: &ProcRecord) -> Proc {
    Proc {
        id: record.id,
        status: record.status,
        m: record.m,
        schedtick: record.schedtick,
        syscalltick: record.syscalltick,
        queue_head: record.queue_head,
        queue_tail: record.queue_tail,
        oldest: record.oldest,
        runnext: record.runnext,
        timer: record.timer,
        timer_goroutine: record.timer_goroutine,
        buried_timer: record.buried_timer,
        timers_unread: record.timers_unread,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use bytemuck::bytes_of;
    use gmp_probe_common::{
        ids::{PId, Syscall},
        kinds::SleepReason,
        maps::Slot,
        time::Nanos,
    };

    const TID: Tid = Tid(7);

    fn decode(decoder: &mut Decoder, kind: RecordKind, body: &[u8]) -> Option<What> {
        let header = Header { at: Timestamp(100), tid: TID, slot: Slot(0), kind, urgent: false };
        let record = [bytes_of(&header), body].concat();
        let (header, body) = split(&record)?;
        decoder.decode(header, body)
    }

    #[test]
    fn a_sleep_without_a_p_has_none_and_a_damaged_record_is_no_event() {
        let reason = SleepReason::Netpoll;
        let record = records::Sleep {
            p: PId::NONE,
            syscall: Syscall(281),
            reason,
            same_stack: false,
            reserved: [0; 2],
        };
        let (decoder, bytes) = (&mut Decoder::default(), bytes_of(&record));
        let sleep = Sleep { tid: TID, reason, syscall: Some(Syscall(281)), p: None, stack: None };
        assert_eq!(decode(decoder, RecordKind::Sleep, bytes), Some(What::Sleep(sleep)));
        assert_eq!(decode(decoder, RecordKind::Sleep, &bytes[1..]), None);
        assert_eq!(decode(decoder, RecordKind::Sleep, &[0xff; size_of::<records::Sleep>()]), None);
    }

    #[test]
    fn a_sample_has_as_many_ps_as_its_length_allows() {
        let sched = SchedRecord { gomaxprocs: 9, global_len: 3, ..SchedRecord::default() };
        let procs = [4, 5].map(|id| ProcRecord {
            id: PId(id),
            queue_tail: id.into(),
            ..ProcRecord::default()
        });
        let body = [bytes_of(&sched), bytemuck::cast_slice(&procs)].concat();
        let Some(What::Sample(sample)) = decode(&mut Decoder::default(), RecordKind::Sample, &body)
        else {
            panic!("no sample")
        };
        assert_eq!((sample.sched.gomaxprocs, sample.sched.global_len), (9, 3));
        assert_eq!(
            Vec::from_iter(sample.procs.iter().map(|it| (it.id.0, it.queue_len()))),
            [(4, 4), (5, 5)]
        );
    }

    #[test]
    fn running_totals_become_what_is_new() {
        let (mut decoder, since) = (Decoder::default(), Timestamp(1));
        let losses = [5, 5, 12].map(|total| decoder.new_loss(Lost { since, total }));
        assert_eq!(
            losses,
            [Some(What::Lost { since, count: 5 }), None, Some(What::Lost { since, count: 7 })]
        );

        let sums = |count| Sums {
            preemptions: Sum { count, total: Nanos(count * 10) },
            ..Sums::default()
        };
        let gain = |count| Some(What::Sums { tid: TID, sums: Box::new(sums(count)) });
        assert_eq!(
            [2, 2, 5].map(|count| decoder.new_sums(TID, &sums(count))),
            [gain(2), None, gain(3)]
        );
        decoder.exit(TID);
        assert_eq!(decoder.new_sums(TID, &sums(1)), gain(1), "a new thread has the tid");
    }
}
