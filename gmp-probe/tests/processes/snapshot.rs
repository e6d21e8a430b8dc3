//! The state of the threads, from which a capture starts.

use crate::puppet::{OLDEST_AND_NEWEST, Puppet};
use anyhow::Result;
use gmp_probe::{
    event::Stack,
    target::{Target, process::Process, snapshot::Snapshot},
};
use gmp_probe_common::{
    ids::Pid,
    kinds::{Role, SleepReason},
};
use std::{thread::sleep, time::Duration};
use xtask::{
    go::Version,
    harness::{Fixture, exclusive, stripped_incident},
};

fn target(pid: u32) -> Result<Target> {
    Ok(Target::open(Process::open(Pid(pid))?)?)
}

#[test]
fn each_sleeping_thread_has_its_role_and_reason() -> Result<()> {
    let _alone = exclusive()?;
    for version in OLDEST_AND_NEWEST {
        let mut puppet = Puppet::start("parked", version)?;
        puppet.order("various")?;
        sleep(Duration::from_millis(300));
        let threads = Snapshot::take(&target(puppet.pid)?)?.threads;
        let count = |role, reason| {
            let alike = threads.iter().filter(|it| it.role() == role && it.p().is_none());
            alike.filter(|it| it.sleep.is_some_and(|sleep| sleep.reason == reason)).count()
        };
        let known = [
            (Role::Sysmon, SleepReason::Sysmon, 1),
            (Role::Template, SleepReason::Idle, 1),
            (Role::Locked, SleepReason::LockedGoroutine, 2),
            (Role::Worker, SleepReason::Netpoll, 1),
            // Three read the pipe, and the main goroutine reads its commands.
            (Role::Worker, SleepReason::Syscall, 4),
        ];
        for (role, reason, expected) in known {
            assert_eq!(count(role, reason), expected, "{version} {role} {reason}: {threads:#?}");
        }
        assert_eq!(count(Role::Worker, SleepReason::Idle), threads.len() - 9, "{version}");
    }
    Ok(())
}

#[test]
fn a_thread_in_c_shows_its_p_until_the_retake_and_its_go_caller() -> Result<()> {
    let _alone = exclusive()?;
    for version in [Version::minor(22), Version::NEWEST] {
        let binary = stripped_incident("cgo_p_held", version)?;
        let fixture = Fixture::start(&binary, &[], Duration::from_secs(60))?;
        let target = target(fixture.pid())?;
        let mut symbols = target.symboliser();
        let (mut with_p, mut without_p) = (0, 0);
        for _ in 0..400 {
            for thread in Snapshot::take(&target)?.threads {
                let stack = symbols.frames(&thread.stack.raw());
                if thread.sleep.is_some_and(|sleep| sleep.reason == SleepReason::Cgo)
                    && Stack::new(stack)
                        .is_some_and(|it| it.culprit().function == "main.holdPInCgo")
                {
                    *(if thread.p().is_some() { &mut with_p } else { &mut without_p }) += 1;
                }
            }
            sleep(Duration::from_millis(2));
        }
        assert!(with_p > 0 && without_p > 0, "{version}: {with_p} with a P, {without_p} without");
    }
    Ok(())
}
