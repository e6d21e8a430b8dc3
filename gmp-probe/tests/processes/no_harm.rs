//! However gmp-probe comes and goes, the target and the host end as they began.

use crate::puppet::{OLDEST_AND_NEWEST, Puppet};
use anyhow::Result;
use gmp_probe::target::process::Process;
use gmp_probe_common::ids::Pid;
use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::FileExt,
    thread,
    time::{Duration, Instant},
};
use xtask::{
    go::Version,
    harness::{self, Signal, exclusive},
};

const ALL_PROBES: [&str; 2] = ["--probes", "all"];

fn churning(version: Version) -> Result<Puppet> {
    let mut target = Puppet::start("puppet", version)?;
    (0..2).try_for_each(|_| target.order("churn 1"))?;
    Ok(target)
}

/// How many bytes of the program's code differ from its file.
pub fn patched_bytes(target: &Puppet) -> Result<usize> {
    let process = Process::open(Pid(target.pid))?;
    let text = process.mappings()?.into_iter().find(|it| it.executable && it.inode != 0).unwrap();
    let mut in_memory = vec![0; (text.end.0 - text.start.0) as usize];
    let mut in_file = in_memory.clone();
    process.memory().read(text.start, &mut in_memory)?;
    process.open_mapping(&text)?.read_exact_at(&mut in_file, text.offset)?;
    Ok(in_memory.iter().zip(&in_file).filter(|(ours, theirs)| ours != theirs).count())
}

/// The kernel's ids of BPF objects. A link always holds a program, so programs cover links.
#[derive(Debug, Default, PartialEq)]
struct BpfObjects {
    programs: BTreeSet<u32>,
    maps: BTreeSet<u32>,
}

impl BpfObjects {
    fn add_those_of(&mut self, pid: u32) -> Result<()> {
        for descriptor in fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten() {
            let info = fs::read_to_string(descriptor.path()).unwrap_or_default();
            let id = |key| {
                info.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<u32>().ok())
            };
            self.programs.extend(id("prog_id:"));
            self.maps.extend(id("map_id:"));
        }
        Ok(())
    }

    /// The kernel frees them some grace periods after their last descriptor is closed.
    fn assert_freed(mut self) {
        assert!(!self.programs.is_empty() && !self.maps.is_empty(), "none was ever seen");
        let deadline = Instant::now() + Duration::from_secs(20);
        while self != Self::default() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(50));
            self.programs
                .retain(|&id| aya::programs::loaded_programs().flatten().any(|it| it.id() == id));
            self.maps.retain(|&id| aya::maps::MapInfo::from_id(id).is_ok());
        }
        assert_eq!(self, Self::default(), "left behind");
    }
}

fn assert_unharmed(mut target: Puppet) -> Result<()> {
    assert_eq!(patched_bytes(&target)?, 0);
    target.order("progress")?;
    target.leave()
}

#[test]
fn only_the_watched_process_is_patched_and_only_meanwhile() -> Result<()> {
    let _alone = exclusive()?;
    let (mut target, twin) = (churning(Version::NEWEST)?, churning(Version::NEWEST)?);
    let probe = target.watch(&ALL_PROBES)?;
    let late_twin = churning(Version::NEWEST)?;
    target.order("progress")?;
    assert!(patched_bytes(&target)? > 0, "the uprobes were never placed");
    assert_eq!((patched_bytes(&twin)?, patched_bytes(&late_twin)?), (0, 0));
    probe.interrupt()?.succeeded()?;
    assert_unharmed(target)
}

/// A cycle mostly waits for the kernel, so four run side by side, two to a target.
#[test]
fn forty_attaches_under_stack_growth_and_gc_leave_no_trace() -> Result<()> {
    let _alone = exclusive()?;
    let targets = OLDEST_AND_NEWEST.map(churning).into_iter().collect::<Result<Vec<_>>>()?;
    let cycle = |pid| -> Result<BpfObjects> {
        let mut objects = BpfObjects::default();
        for _ in 0..10 {
            let probe = harness::Probe::attach_open_ended(
                crate::puppet::GMP_PROBE.as_ref(),
                pid,
                &ALL_PROBES,
            )?;
            objects.add_those_of(probe.process.pid())?;
            thread::sleep(Duration::from_millis(20));
            probe.interrupt()?.succeeded()?;
        }
        Ok(objects)
    };
    let pids = targets.iter().flat_map(|target| [target.pid; 2]);
    let runs: Vec<_> = pids.map(|pid| thread::spawn(move || cycle(pid))).collect();
    for run in runs {
        run.join().unwrap()?.assert_freed();
    }
    targets.into_iter().try_for_each(assert_unharmed)
}

#[test]
fn kill_9_at_any_moment_leaves_no_trace() -> Result<()> {
    let _alone = exclusive()?;
    let target = churning(Version::NEWEST)?;
    let whole_run =
        || harness::Process::spawn(target.probe(&ALL_PROBES).args(["--duration", "200ms"]));
    let began = Instant::now();
    whole_run()?.finish()?.succeeded()?;
    let length = began.elapsed();

    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut objects = BpfObjects::default();
    for _ in 0..12 {
        let mut probe = whole_run()?;
        thread::sleep(length * (random.next_u32() % 1000) / 1000);
        // It may have finished already.
        _ = objects.add_those_of(probe.pid());
        _ = probe.signal(Signal::KILL);
        probe.finish()?;
        assert_eq!(patched_bytes(&target)?, 0);
    }
    objects.assert_freed();
    assert_unharmed(target)
}
