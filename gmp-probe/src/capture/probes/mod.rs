//! Keeps attached the probe sets that the level calls for, and no others.

mod links;
mod set;
mod softirqs;
pub mod tick;
mod watchdog;

pub use links::Entry;
pub use set::{ProbeSet, is_essential, usual_hooks};

use super::bpf::programs::{Link, Programs};
use crate::{
    event::Level,
    target::{Target, process::ClockOffset},
};
use anyhow::Result;
use gmp_probe_common::{ids::Pid, kinds::Hook, time::Timestamp};
use links::{Attachment, SharedLinks};
use softirqs::SoftirqRest;
use tick::TickPlan;
use watchdog::Watchdog;

pub const UPROBE_NEEDS: &str =
    "Uprobes need a kernel with CONFIG_UPROBE_EVENTS, and on recent kernels CAP_SYS_ADMIN.";

pub struct Attachments {
    pub programs: Programs,
    tick: TickPlan,
    links: SharedLinks,
    on: Vec<ProbeSet>,
    /// They are not asked for again.
    refused: Vec<Hook>,
    softirq_rest: SoftirqRest,
    pub wants_faults: bool,
    watchdog: Watchdog,
}

impl Attachments {
    pub fn new(programs: Programs, tick: TickPlan, clock: ClockOffset) -> Result<Self> {
        let links = SharedLinks::default();
        let watchdog = Watchdog::start(links.clone(), clock)?;
        let (on, refused, softirq_rest) = Default::default();
        Ok(Self { programs, tick, links, on, refused, softirq_rest, wants_faults: false, watchdog })
    }

    /// Says that the collector still runs. Without that, everything comes off after a second.
    pub fn keep_alive(&self) {
        self.watchdog.feed();
    }

    /// When everything came off, if it has. The next [`Self::fit`] attaches it again.
    pub fn take_cut(&mut self) -> Option<Timestamp> {
        let mut links = self.links.lock();
        let at = links.cut_at.take()?;
        links.detach(|_| true);
        self.on.clear();
        Some(at)
    }

    pub fn review_softirqs(&mut self, rate_per_cpu: f64, now: Timestamp) {
        self.softirq_rest.review(rate_per_cpu, now);
    }

    pub fn fit<'a>(
        &mut self,
        level: Level,
        targets: impl Iterator<Item = &'a Target>,
    ) -> Result<()> {
        let had_uprobes = self.on.contains(&ProbeSet::Uprobes);
        for set in ProbeSet::ALL {
            let rests = set == ProbeSet::Softirqs && self.softirq_rest.is_on()
                || set == ProbeSet::Faults && !self.wants_faults;
            match (self.on.contains(&set), set.is_used_at(level) && !rests) {
                (false, true) => self.attach(set)?,
                (true, false) => self.detach(set),
                _ => {}
            }
        }
        targets.filter(|_| !had_uprobes).for_each(|target| self.follow(target));
        Ok(())
    }

    fn attach(&mut self, set: ProbeSet) -> Result<()> {
        self.on.push(set);
        for &hook in set.hooks().iter().filter(|_| set != ProbeSet::Uprobes) {
            if self.refused.contains(&hook) || hook == Hook::Census {
                continue;
            }
            let attach = |programs: &mut Programs| match hook {
                Hook::MajorFault => programs.watch_major_faults(),
                _ => Ok(vec![programs.attach_tracepoint(hook)?]),
            };
            match self.keep(hook, None, Entry::Call, attach) {
                Err(error) if !is_essential(hook) => {
                    log::warn!("{error:#}; carrying on without it, which changes no verdict");
                    self.refused.push(hook);
                }
                attached => attached?,
            }
        }
        if let (ProbeSet::Tick, TickPlan { period, needs_own_timer: true }) = (set, self.tick) {
            let started =
                self.keep(Hook::Tick, None, Entry::Call, |programs| programs.start_timers(period));
            started.map_err(|error| tick::explain_refusal(&error))?;
        }
        Ok(())
    }

    fn detach(&mut self, set: ProbeSet) {
        self.on.retain(|other| *other != set);
        self.links.lock().detach(|it| set.hooks().contains(&it.hook));
    }

    /// It attaches under the lock, so that the watchdog misses no link.
    fn keep<L: IntoIterator<Item = Link>>(
        &mut self,
        hook: Hook,
        pid: Option<Pid>,
        entry: Entry,
        attach: impl FnOnce(&mut Programs) -> Result<L>,
    ) -> Result<()> {
        let mut links = self.links.lock();
        if links.cut_at.is_none() {
            let new = attach(&mut self.programs)?.into_iter();
            links.attached.extend(new.map(|link| Attachment { hook, pid, entry, link }));
            self.watchdog.feed();
        }
        Ok(())
    }

    /// Places a target's uprobes, if that set is on.
    pub fn follow(&mut self, target: &Target) {
        // A process that is exiting has no name, and needs no warning.
        if self.on.contains(&ProbeSet::Uprobes)
            && let Err(error) = self.place_uprobes(target)
            && target.process().name_now().is_some()
        {
            log::warn!(
                "{error:#}; wakes will show fewer steps, and verdicts stand. {UPROBE_NEEDS}"
            );
        }
    }

    fn place_uprobes(&mut self, target: &Target) -> Result<()> {
        let (sites, pid) = (target.probe_sites()?, Some(target.process().pid()));
        let sites = [
            (Hook::Stopm, sites.stopm),
            (Hook::Startm, sites.startm),
            (Hook::Handoffp, sites.handoffp),
        ];
        let placed = sites.map(|(hook, site)| {
            let attach = |programs: &mut Programs| {
                Ok([programs.attach_uprobe(hook, target, site.file_offset)?])
            };
            self.keep(
                hook,
                pid,
                if site.kernel_emulates { Entry::Trap } else { Entry::TwoTraps },
                attach,
            )
        });
        placed.into_iter().collect()
    }

    pub fn unfollow(&mut self, pid: Pid) {
        self.links.lock().detach(|it| it.pid == Some(pid));
    }

    /// For each hook that is attached, its dearest entry.
    pub fn entries(&self) -> [Option<Entry>; Hook::COUNT] {
        let mut hooks = [None; Hook::COUNT];
        for Attachment { hook, entry, .. } in &self.links.lock().attached {
            hooks[*hook as usize] = hooks[*hook as usize].max(Some(*entry));
        }
        hooks
    }
}

impl Drop for Attachments {
    fn drop(&mut self) {
        self.links.lock().detach_all();
    }
}
