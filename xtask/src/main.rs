use anyhow::Result;
use clap::Parser;
use std::process::ExitCode;
use xtask::{accuracy, bench, bpf, host::announce, workspace};

/// The project's chores. Each gets the tools that it needs, and says so first.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Regenerate the BPF objects if their sources have changed, then build gmp-probe
    Build {
        /// Stop after the BPF objects
        #[arg(long)]
        bpf_only: bool,
    },
    /// Diagnose programs whose truth is known, and print how often the diagnosis is right
    Accuracy(accuracy::Options),
    /// Measure what gmp-probe costs, beside other tracers
    Bench(bench::Options),
}

fn main() -> ExitCode {
    run(Task::parse()).unwrap_or_else(|error| {
        announce(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(task: Task) -> Result<ExitCode> {
    match task {
        Task::Accuracy(options) => accuracy::run(&options)?,
        Task::Bench(options) => bench::run(&options)?,
        Task::Build { bpf_only } => {
            bpf::refresh()?;
            if !bpf_only {
                announce(format_args!("built {}", workspace::build_release()?.display()));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
