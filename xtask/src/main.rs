use anyhow::Result;
use clap::Parser;
use std::{
    ffi::OsString,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};
use xtask::{
    accuracy, bench, bpf, demo, dist,
    host::{Arch, announce, as_root},
    lint, matrix, test, vm, workspace,
};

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
    /// Build gmp-probe and run it as root: cargo xtask run -- --pid 1234
    #[command(disable_help_flag = true)]
    Run {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Start a sick Go program and print its diagnosis
    Demo,
    /// Check formatting, clippy, go vet, licences and the GitHub workflows
    Lint,
    /// Lint, then run all tests on this kernel, with BPF objects built from source
    Test {
        /// Skip the lints, and pass these to `cargo test`: a name, or --test FILE
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        selection: Vec<OsString>,
    },
    /// Diagnose incidents on Debian's kernels, under QEMU
    Vm {
        /// All of them by default
        machines: Vec<vm::Machine>,
    },
    /// Build a static tarball and a .deb in target/dist, and test them
    Dist {
        #[arg(default_values_t = Arch::ALL)]
        architectures: Vec<Arch>,
        /// Also test `cargo install --git` of the last commit, which compiles everything again
        #[arg(long)]
        check_install: bool,
    },
    /// Run the .deb under systemd and in containers, in a Debian guest under QEMU
    CheckDeploy(vm::deploy::Options),
    /// Diagnose programs whose truth is known, and print how often the diagnosis is right
    Accuracy(accuracy::Options),
    /// Record those programs again, for `cargo test` to replay
    Record(accuracy::recorded::Options),
    /// Measure what gmp-probe costs, beside other tracers
    Bench(bench::Options),
    /// Diagnose a stripped program from every Go release, built in every way
    Matrix(matrix::Options),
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
        Task::Record(options) => accuracy::recorded::run(&options)?,
        Task::Matrix(options) => matrix::run(&options)?,
        Task::Bench(options) => bench::run(&options)?,
        Task::Build { bpf_only } => {
            bpf::refresh()?;
            if !bpf_only {
                announce(format_args!("built {}", workspace::build_release()?.display()));
            }
        }
        Task::Run { args } => {
            bpf::refresh()?;
            let sh = xshell::Shell::new()?;
            let gmp_probe = as_root(&sh, workspace::build_release()?)?.args(args);
            // In our place, so that signals and the exit status are gmp-probe's own.
            return Err(Command::from(gmp_probe).exec().into());
        }
        Task::Demo => demo::run()?,
        Task::Lint => lint::run()?,
        Task::Test { selection } => test::run(&selection)?,
        Task::Vm { machines } => vm::run(&machines)?,
        Task::CheckDeploy(options) => vm::deploy::run(options)?,
        Task::Dist { architectures, check_install } => {
            for arch in architectures {
                dist::check::packages(&dist::build(arch)?)?;
            }
            if check_install {
                dist::check::cargo_install()?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
