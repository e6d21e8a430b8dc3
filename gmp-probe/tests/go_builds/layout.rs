//! Every offset and address that the reader finds, against the linker's own record.

use crate::dwarf::Oracle;
use anyhow::{Context, Result};
use gmp_probe::target::go::{Elf, GSlot, GoBinary, RuntimeStruct};
use gmp_probe_common::{ids::Address, layout::*};
use object::{Endianness, Object, RelocationFlags, elf, read::elf::ProgramHeader};
use std::mem::offset_of;
use xtask::{go::Version, host::Arch, matrix::Build, pgo};

pub fn check(go: Version, build: Build, arch: Arch) -> Result<()> {
    let file = std::fs::read(build.unstripped(go, arch)?.go_file())?;
    let oracle = Oracle::read(&file)?;
    let binary = GoBinary::parse(Elf::parse(Box::new(file.clone()))?)?;
    assert_eq!(binary.version().to_string(), format!("go{go}"));
    let layout = binary.layout(&binary.globals()?)?;
    for name in pgo::INLINED {
        let is_inlined = binary.runtime_function(&format!("runtime.{name}")).is_none();
        assert_eq!(is_inlined, build == Build::Pgo, "{name}");
    }
    check_variables(&binary, &oracle)?;
    check_collector(&binary, &oracle, go)?;
    check_structs(&layout, &oracle);
    check_functions(&layout, &oracle)?;
    check_g_slot(binary.g_slot()?, build, arch, &oracle)?;
    check_probe_sites(&binary, &file, go, arch)?;
    for (of, name) in [(RuntimeStruct::G, "g"), (RuntimeStruct::M, "m"), (RuntimeStruct::P, "p")] {
        assert_eq!(Some(binary.fields(of)?.size()?), oracle.size(name));
    }
    check_without_sections(&layout, file.clone())?;
    let reasons = binary.wait_reasons()?;
    assert_eq!(reasons[..3], ["", "GC assist marking", "IO wait"]);
    assert!(reasons.iter().any(|reason| reason == "preempted"), "{reasons:?}");
    Ok(())
}

/// As `sstrip` leaves a file.
fn check_without_sections(layout: &GoLayout, mut file: Vec<u8>) -> Result<()> {
    file[offset_of!(elf::FileHeader64<Endianness>, e_shnum)..][..2].fill(0);
    let binary = GoBinary::parse(Elf::parse(Box::new(file))?)?;
    assert_eq!(&binary.layout(&binary.globals()?)?, layout);
    Ok(())
}

fn check_variables(binary: &GoBinary, oracle: &Oracle) -> Result<()> {
    let (globals, all_gs) = (binary.globals()?, binary.all_gs()?);
    for (name, found) in [
        ("allp", globals.allp),
        ("allm", globals.allm),
        ("m0", globals.m0),
        ("gomaxprocs", globals.gomaxprocs),
        ("epfd", globals.epfd),
        ("allglen", all_gs.len),
        ("allgptr", all_gs.array),
    ] {
        assert_eq!(found, oracle.symbol(&format!("runtime.{name}"))?, "{name}");
    }
    let at = |path| oracle.offset("schedt", path);
    let sched = SchedLayout {
        address: oracle.symbol("runtime.sched")?,
        lastpoll: at("lastpoll"),
        npidle: at("npidle"),
        nmspinning: at("nmspinning"),
        runq_head: at("runq.head"),
        runq_tail: at("runq.tail"),
        runq_len: at("runqsize runq.size"),
        gcwaiting: at("gcwaiting"),
        sysmonwait: at("sysmonwait"),
    };
    assert_eq!(globals.sched, sched);
    let histogram = binary.time_to_run(&globals).context("no sched.timeToRun")?;
    assert_eq!(histogram.address, sched.address.field(at("timeToRun.counts")));
    assert_eq!(
        histogram.bucket_count() * 8,
        usize::from(oracle.offset("timeHistogram", "underflow").0)
    );
    Ok(())
}

fn check_collector(binary: &GoBinary, oracle: &Oracle, go: Version) -> Result<()> {
    let (stats, controller) =
        (oracle.symbol("runtime.memstats")?, oracle.symbol("runtime.gcController")?);
    let setting = |path| controller.field(oracle.offset("gcControllerState", path));
    let found = binary.gc_layout().context("the collector's state was not found")?;
    assert_eq!(found.cycles, stats.field(oracle.offset("mstats", "numgc")));
    assert_eq!(found.paused, stats.field(oracle.offset("mstats", "pause_total_ns")));
    assert_eq!(found.gogc, setting("gcPercent"));
    assert_eq!(found.memory_limit, (go.minor >= 19).then(|| setting("memoryLimit")));
    assert_eq!(found.live_heap, setting("heapMarked"));
    assert_eq!(found.heap_goal, setting("lastHeapGoal heapGoal"));
    Ok(())
}

fn check_structs(layout: &GoLayout, oracle: &Oracle) {
    let at = |path| oracle.offset("m", path);
    let m = MLayout {
        g0: at("g0"),
        procid: at("procid"),
        mstartfn: at("mstartfn"),
        curg: at("curg"),
        p: at("p"),
        nextp: at("nextp"),
        oldp: at("oldp"),
        id: at("id"),
        spinning: at("spinning"),
        incgo: at("incgo"),
        isextra: at("isextra"),
        park: at("park"),
        alllink: at("alllink"),
        lockedg: at("lockedg"),
        syscalltick: at("syscalltick"),
    };
    let at = |path| oracle.offset("p", path);
    let p = PLayout {
        id: at("id"),
        status: at("status"),
        schedtick: at("schedtick"),
        syscalltick: at("syscalltick"),
        m: at("m"),
        runqhead: at("runqhead"),
        runq: at("runq"),
        runnext: at("runnext"),
        timer_heap: at("timers.heap timers"),
        earliest_timer: at("timers.minWhenHeap timer0When"),
        earliest_modified_timer: at("timers.minWhenModified timerModifiedEarliest"),
        reserved: 0,
    };
    let at = |path| oracle.offset("g", path);
    let g = GLayout {
        stack_lo: at("stack.lo"),
        m: at("m"),
        sched_sp: at("sched.sp"),
        sched_pc: at("sched.pc"),
        sched_bp: at("sched.bp"),
        syscallsp: at("syscallsp"),
        syscallpc: at("syscallpc"),
        atomicstatus: at("atomicstatus"),
        goid: at("goid"),
        preempt: at("preempt"),
        tracking_seq: at("trackingSeq"),
        startpc: at("startpc"),
        gopc: at("gopc"),
    };
    let at = |path| oracle.offset("timer", path);
    let timer = TimerLayout {
        entry_bytes: oracle.size("timerWhen").unwrap_or(8) as u16,
        state: at("state status"),
        when: at("when"),
        nextwhen: at("nextwhen"),
        f: at("f"),
        arg_data: at("arg.data"),
        channel_receiver: oracle.offset("hchan", "recvq.first"),
        ..layout.timer
    };
    let at = |path| oracle.offset("pollDesc", path);
    let poll = PollLayout { rg: at("rg"), wg: at("wg"), ..layout.poll };
    assert_eq!((layout.m, layout.p, layout.g, layout.timer, layout.poll), (m, p, g, timer, poll));
}

fn check_functions(layout: &GoLayout, oracle: &Oracle) -> Result<()> {
    let code = &layout.code;
    for (found, names) in [
        (layout.text, "runtime.text"),
        (code.find_runnable, "runtime.findRunnable runtime.findrunnable"),
        (code.stoplockedm, "runtime.stoplockedm"),
        (code.gcstopm, "runtime.gcstopm"),
        (code.exitsyscall_no_p, "runtime.exitsyscallNoP runtime.exitsyscall0"),
        (code.wakep, "runtime.wakep"),
        (code.handoffp, "runtime.handoffp"),
        (code.injectglist, "runtime.injectglist"),
        (code.startlockedm, "runtime.startlockedm"),
        (code.start_the_world, "runtime.startTheWorldWithSema"),
        (code.resetspinning, "runtime.resetspinning"),
        (code.wake_net_poller, "runtime.wakeNetPoller"),
        (code.gosched, "runtime.goschedImpl"),
        (code.lock2, "runtime.lock2"),
        (code.stop_the_world, "runtime.stopTheWorldWithSema"),
        (code.for_each_p, "runtime.forEachPInternal runtime.forEachP"),
        (code.futex, "runtime.futex.abi0 runtime.futex"),
        (code.usleep, "runtime.usleep.abi0 runtime.usleep"),
        (code.sysmon, "runtime.sysmon"),
        (code.template_thread, "runtime.templateThread"),
        (code.goroutine_ready, "runtime.goroutineReady"),
        (code.send_time, "time.sendTime"),
        (code.gcenable, "runtime.gcenable"),
        (code.wake_scavenger, "runtime.(*scavengerState).init.func1 runtime.bgscavenge.func1"),
    ] {
        // PGO leaves nothing of some.
        assert_eq!(found.start, oracle.symbol(names).unwrap_or(Address::NULL), "{names}");
    }
    Ok(())
}

/// Works the slot out as the ELF ABI for thread-local storage does.
fn check_g_slot(slot: GSlot, build: Build, arch: Arch, oracle: &Oracle) -> Result<()> {
    if !build.calls_c() && build != Build::Plugin {
        assert_eq!(slot, if arch == Arch::Amd64 { GSlot::Fixed(-8) } else { GSlot::Register });
    } else if build == Build::CShared {
        let r_type =
            if arch == Arch::Amd64 { elf::R_X86_64_TPOFF64 } else { elf::R_AARCH64_TLS_TPREL };
        let mut relocations = oracle.elf.dynamic_relocations().context("no relocations")?;
        let word = relocations.find(|(_, it)| it.flags() == RelocationFlags::Elf { r_type });
        assert!(matches!(slot, GSlot::StoredAt(at) if Some(at.0) == word.map(|(at, _)| at)));
    } else {
        let (headers, endian) = (oracle.elf.elf_program_headers(), Endianness::Little);
        let block = headers.iter().find(|it| it.p_type(endian) == elf::PT_TLS).context("no TLS")?;
        let align = |bytes: u64| bytes.next_multiple_of(block.p_align(endian)).cast_signed();
        let start = if arch == Arch::Amd64 { -align(block.p_memsz(endian)) } else { align(16) };
        let inside = oracle.symbol("runtime.tls_g runtime.tlsg")?.0.cast_signed();
        assert_eq!(slot, GSlot::Fixed(start + inside));
    }
    Ok(())
}

/// The instruction after the stack check is the one that begins to make the frame.
fn check_probe_sites(binary: &GoBinary, file: &[u8], go: Version, arch: Arch) -> Result<()> {
    const PUSH_RBP: u8 = 0x55;
    let sites = binary.probe_sites()?;
    for site in [sites.stopm, sites.startm, sites.handoffp] {
        let function = binary.function_at(site.address).context("a site is in a function")?;
        assert_eq!(function.name().as_deref(), Some(site.function));
        let is_push = arch == Arch::Amd64 && file[site.file_offset as usize] == PUSH_RBP;
        assert_eq!(
            (site.kernel_emulates, is_push),
            (is_push, arch == Arch::Amd64 && go.minor >= 21)
        );
        let next = site.address.plus(if is_push { 1 } else { 4 });
        assert_eq!(function.frame_bytes(Address(next.0 - 1)), Some(0), "{site:?}");
        assert!(function.frame_bytes(next) > Some(0), "{site:?}");
    }
    Ok(())
}
