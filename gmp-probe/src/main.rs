use std::process::ExitCode;

fn main() -> ExitCode {
    gmp_probe::commands::main()
}
