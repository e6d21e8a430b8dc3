//! Writes gmp-probe's man pages and shell completions. It is a program of its own so that xtask
//! does not have to compile gmp-probe first.

use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use gmp_probe::commands::Cli;
use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "gmp-probe"),
    (Shell::Fish, "fish/vendor_completions.d", "gmp-probe.fish"),
    (Shell::Zsh, "zsh/vendor-completions", "_gmp-probe"),
];

#[derive(Parser)]
struct Options {
    /// The directory that will be installed as /usr/share
    share: PathBuf,
}

fn main() -> io::Result<()> {
    let Options { share } = Options::parse();
    let create_dir = |path| {
        let dir = share.join(path);
        fs::create_dir_all(&dir).map(|()| dir)
    };
    clap_mangen::generate_to(Cli::command(), create_dir("man/man1")?)?;
    for (shell, dir, name) in COMPLETIONS {
        let mut file = File::create(create_dir(dir)?.join(name))?;
        clap_complete::generate(shell, &mut Cli::command(), "gmp-probe", &mut file);
    }
    Ok(())
}
