//! The BPF maps that say which processes are watched and how, and that hold their counts.

use super::programs::Programs;
use anyhow::{Context, Result, ensure};
use aya::{
    Ebpf,
    maps::{Array, HashMap, IterableMap, Map, MapData, MapError, PerCpuArray},
};
use gmp_probe_common::{
    ids::Pid,
    maps::{
        Counters, KernelProcess, Slot, TargetConfig, TargetState, ThreadTrace, filter_position,
    },
};
use std::{fs::File, os::fd::AsFd};

/// A value of one of our maps.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Value<T>(T);

// SAFETY: it has no padding, and the map holds only zeros or what we or our programs wrote as a `T`.
unsafe impl<T: bytemuck::NoUninit> aya::Pod for Value<T> {}

pub struct Tables {
    filter: Array<MapData, u64>,
    processes: HashMap<MapData, u64, Value<Slot>>,
    configs: Array<MapData, Value<TargetConfig>>,
    states: Array<MapData, Value<TargetState>>,
    threads: HashMap<MapData, u32, Value<ThreadTrace>>,
    counters: PerCpuArray<MapData, Value<Counters>>,
    identified: Array<MapData, Value<KernelProcess>>,
    /// Two processes can share a bit of the filter.
    admitted: Vec<KernelProcess>,
}

pub fn take<M: TryFrom<Map, Error = MapError>>(bpf: &mut Ebpf, name: &str) -> Result<M> {
    Ok(bpf.take_map(name).with_context(|| format!("the BPF object has no {name}"))?.try_into()?)
}

/// A process that the programs report on.
pub struct Admission {
    kernel: KernelProcess,
    /// Keeps the kernel from reusing the `struct pid` that we know the process by.
    _proc_dir: File,
}

impl Tables {
    pub fn take_from(bpf: &mut Ebpf) -> Result<Self> {
        Ok(Self {
            filter: take(bpf, "FILTER")?,
            processes: take(bpf, "PROCESSES")?,
            configs: take(bpf, "CONFIGS")?,
            states: take(bpf, "STATES")?,
            threads: take(bpf, "THREADS")?,
            counters: take(bpf, "COUNTERS")?,
            identified: take(bpf, "IDENTIFIED")?,
            admitted: Vec::new(),
        })
    }

    /// Records begin to flow as soon as this returns.
    pub fn admit(
        &mut self,
        programs: &mut Programs,
        pid: Pid,
        slot: Slot,
        config: TargetConfig,
    ) -> Result<Admission> {
        let proc_dir = File::open(format!("/proc/{pid}")).context("it has exited")?;
        programs.identify(proc_dir.as_fd())?;
        let Value(kernel) = self.identified.get(&0, 0)?;
        // A wrong filter would see nothing, and silence is a valid result.
        ensure!(
            kernel.pid == pid,
            "BPF takes it for pid {}: this kernel is not understood",
            kernel.pid
        );
        self.states.set(slot.0.into(), &Value(TargetState::default()), 0)?;
        self.configure(slot, config)?;
        self.processes.insert(&kernel.pid_struct, &Value(slot), 0)?;
        self.admitted.push(kernel);
        self.rewrite_filter(kernel)?;
        Ok(Admission { kernel, _proc_dir: proc_dir })
    }

    pub fn dismiss(&mut self, admission: &Admission) -> Result<()> {
        self.admitted.retain(|other| other.pid_struct != admission.kernel.pid_struct);
        self.rewrite_filter(admission.kernel)?;
        Ok(self.processes.remove(&admission.kernel.pid_struct)?)
    }

    fn rewrite_filter(&mut self, changed: KernelProcess) -> Result<()> {
        let (word, _) = filter_position(changed.tgid);
        let positions = self.admitted.iter().map(|process| filter_position(process.tgid));
        let bits = positions.filter(|(at, _)| *at == word).fold(0, |bits, (_, bit)| bits | bit);
        Ok(self.filter.set(word, &bits, 0)?)
    }

    pub fn configure(&mut self, slot: Slot, config: TargetConfig) -> Result<()> {
        Ok(self.configs.set(slot.0.into(), &Value(config), 0)?)
    }

    pub fn state(&self, slot: Slot) -> Result<TargetState> {
        Ok(self.states.get(&slot.0.into(), 0)?.0)
    }

    /// Of every watched process. A thread that exits meanwhile is left out.
    pub fn threads(&self) -> Vec<ThreadTrace> {
        // The walk starts over when its last key is deleted, so under thread churn it may not end.
        let most = self.threads.map().info().map_or(0, |info| info.max_entries() as usize) * 2;
        self.threads.iter().take(most).flatten().map(|(_, Value(thread))| thread).collect()
    }

    pub fn forget(&mut self, thread: &ThreadTrace) {
        // It can only fail if the thread has exited and removed itself.
        let _ = self.threads.remove(&thread.absence.kernel_tid);
    }

    /// Summed over the CPUs.
    pub fn counters(&self) -> Result<Counters> {
        let mut total = Counters::default();
        let sums: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut total));
        for Value(cpu) in self.counters.get(&0, 0)?.iter() {
            let words: &[u64] = bytemuck::cast_slice(std::slice::from_ref(cpu));
            sums.iter_mut().zip(words).for_each(|(sum, word)| *sum += word);
        }
        Ok(total)
    }
}
