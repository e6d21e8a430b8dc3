//! Symbolises a running, stripped program's stack, and compares with what its runtime makes of it.

use anyhow::{Context, Result};
use gmp_probe::{
    event::{Frame, Origin},
    target::{RawStack, Symboliser, Target, process::Process},
};
use gmp_probe_common::ids::{Address, Pid};
use std::{collections::HashMap, sync::Arc};
use xtask::{go::Version, harness, matrix::Build};

/// What a program from `fixtures/binaries` prints before it is ready.
#[derive(Default)]
struct Printed {
    returns: Vec<Address>,
    /// Each as `function file line`.
    frames: Vec<String>,
    addresses: HashMap<String, Address>,
}

impl Printed {
    fn read(program: &mut harness::Process) -> Result<Self> {
        let mut printed = Self::default();
        loop {
            match program.await_stderr("")?.trim().split_once(' ') {
                None => return Ok(printed),
                Some(("frame", frame)) => printed.frames.push(frame.into()),
                Some(("return", pc)) => printed.returns.push(Address(pc.parse()?)),
                Some((name, pc)) => {
                    printed.addresses.insert(name.into(), Address(pc.parse()?));
                }
            }
        }
    }
}

pub fn check(go: Version, build: Build) -> Result<()> {
    let mut program = harness::Process::spawn(&mut build.stripped(go)?.command())?;
    let printed = Printed::read(&mut program)?;
    let target = Target::open(Process::open(Pid(program.pid()))?)?;
    assert_eq!(target.gomaxprocs()?, 1);
    let mut symboliser = target.symboliser();
    check_go_stack(&mut symboliser, &printed, build);
    check_frameless_leaf(&target, &mut symboliser, &printed)?;
    if build.calls_c() {
        check_c_frames(&mut symboliser, &printed, build);
    }
    Ok(())
}

fn names(frames: &[Arc<Frame>]) -> Vec<&str> {
    frames.iter().map(|frame| frame.function.as_str()).collect()
}

fn check_go_stack(symboliser: &mut Symboliser, printed: &Printed, build: Build) {
    let mut pcs = printed.returns.clone();
    pcs[0].0 -= 1;
    // Neither garbage nor whatever lies past goexit belongs to the stack.
    pcs.insert(1, Address(0xdead));
    pcs.push(printed.returns[0]);
    let frames = symboliser.frames(&RawStack { pcs: &pcs, leaf_return: Address::NULL });

    // The runtime leaves out most wrappers.
    let describe = |frame: &Frame| format!("{} {} {}", frame.function, frame.file, frame.line);
    let is_shown = |frame: &&Arc<Frame>| {
        frame.origin != Origin::Generated || printed.frames.contains(&describe(frame))
    };
    let shown: Vec<_> = frames.iter().filter(is_shown).map(|frame| describe(frame)).collect();
    assert_eq!(shown, printed.frames);

    let own: Vec<_> = frames.into_iter().filter(|frame| frame.origin == Origin::Program).collect();
    let callers: &[&str] = match build {
        Build::CShared | Build::CArchive => &["main.calledBack", "main.passPointer", "main.Run"],
        _ if build.calls_c() => &["main.calledBack", "main.passPointer", "main.Run", "main.main"],
        _ => &["main.main"],
    };
    let innermost = ["main.printStack", "main.inlinedInner", "main.inlinedOuter"];
    assert_eq!(names(&own), [&innermost, callers].concat());
}

fn check_frameless_leaf(
    target: &Target,
    symboliser: &mut Symboliser,
    printed: &Printed,
) -> Result<()> {
    let leaf_return = printed.returns[0];
    let mut stack = |leaf| symboliser.frames(&RawStack { pcs: &[leaf], leaf_return });
    assert_eq!(
        names(&stack(target.layout().code.futex.start)),
        ["runtime.futex", "main.printStack"]
    );
    let with_frame = target.probe_sites()?.stopm.address.plus(16);
    assert_eq!(names(&stack(with_frame)).last(), Some(&"runtime.stopm"));
    let entry = symboliser.function(target.layout().code.sysmon.start).context("no sysmon")?;
    assert_eq!((entry.function.as_str(), entry.origin), ("runtime.sysmon", Origin::Library));
    Ok(())
}

fn check_c_frames(symboliser: &mut Symboliser, printed: &Printed, build: Build) {
    let [slow_call, c_return, nanosleep] =
        ["slow_call", "c_return", "nanosleep"].map(|name| printed.addresses[name]);
    let mut stack =
        |pcs: &[Address], leaf_return| symboliser.frames(&RawStack { pcs, leaf_return });
    let frames = stack(&[slow_call], c_return);
    assert!(
        frames.len() == 2 && frames.iter().all(|frame| frame.origin == Origin::C),
        "{frames:?}"
    );
    // Only the host of an archive is not stripped.
    if build == Build::CArchive {
        assert_eq!(names(&frames), ["slow_call", "return_address_in_c"]);
    } else {
        assert!(frames[0].function.starts_with(&format!("{}+0x", frames[0].file)), "{frames:?}");
    }
    assert_eq!(stack(&[slow_call], c_return.plus(1)).len(), 1, "that word follows no call");
    assert_eq!(stack(&[slow_call, c_return], c_return).len(), 2, "the walk has the caller already");
    // Elsewhere the address of a library's function may be that of a stub in the executable.
    if matches!(build, Build::CShared | Build::CgoPie | Build::Lld) {
        let frame = &stack(&[nanosleep], Address::NULL)[0];
        assert_eq!((frame.function.as_str(), frame.file.as_str()), ("nanosleep", "libc.so.6"));
    }
}
