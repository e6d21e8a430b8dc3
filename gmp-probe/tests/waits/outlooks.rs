//! What the machine code of either architecture is found to do next, without running it.

use anyhow::{Context, Result, ensure};
use gmp_probe::target::go::{Act, Elf, GoBinary, Outlooks, Verb};
use std::{fs, iter::successors};
use xtask::{fixture::Fixture, go::Version, host::Arch};

/// A program, one of its functions, the end of the name of one that this calls, and what follows.
const CASES: [(&str, &str, &str, &[Verb]); 5] = [
    ("lock_other_instance", "main.(*cache).compact", "time.Sleep", &[Verb::Release]),
    ("lock_bystanders", "main.(*table).sleepUnlocked", "time.Sleep", &[Verb::Take]),
    ("lock_bystanders", "main.(*table).sleepBefore", "time.Sleep", &[Verb::Take]),
    (
        "deadlock_lock_and_channel",
        "main.(*hub).subscribe",
        "lockSlow",
        &[Verb::Release, Verb::Receive],
    ),
    ("deadlock_lock_and_channel", "main.(*hub).publish", "lockSlow", &[Verb::Send, Verb::Release]),
];

pub fn check(version: Version, arch: Arch) -> Result<()> {
    for (program, caller, callee, expected) in CASES {
        let path = Fixture::program("waits", program).stripped().arch(arch).build(version)?;
        let binary = GoBinary::parse(Elf::parse(Box::new(fs::read(path)?))?)?;
        let first = binary.function_at(binary.text().start);
        let mut functions =
            successors(first, |it| binary.function_at(it.code().start.plus(it.code().len)));
        let code =
            functions.find(|it| it.name().as_deref() == Some(caller)).context(caller)?.code();
        let name_called = |pc| binary.function_at(binary.direct_callee(pc)?)?.name();
        let mut pcs = (0..code.len).map(|offset| code.start.plus(offset));
        let pc = pcs
            .find(|&pc| name_called(pc).is_some_and(|name| name.ends_with(callee)))
            .context(callee)?;

        let outlook = Outlooks::new(&binary, binary.wait_layout()?.defer_closure).resuming_at(pc);
        let verbs: Vec<_> = outlook
            .iter()
            .filter_map(|act| if let Act::On(verb, _) = act { Some(*verb) } else { None })
            .collect();
        // Some releases defer through a closure that only a running process can resolve.
        let is_deferred = matches!(outlook.last(), Some(Act::Call { .. }))
            && verbs == expected[..expected.len() - 1];
        let mut rest = verbs.iter();
        let follows = expected.iter().all(|wanted| rest.any(|verb| verb == wanted));
        ensure!(
            verbs.first() == expected.first() && (follows || is_deferred),
            "{caller}: {outlook:?}"
        );
    }
    Ok(())
}
