//! Tools and build products that are made once and kept.

use crate::host::announce;
use anyhow::{Context, Result};
use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
};
use xshell::{Cmd, Shell, cmd};

/// Where tools are kept.
pub fn dir() -> Result<PathBuf> {
    Ok(base()?.join("gmp-probe"))
}

/// `$XDG_CACHE_HOME`, or `~/.cache`.
pub fn base() -> Result<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    configured
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home directory to keep tools in: set XDG_CACHE_HOME")
}

/// The directory of the tool `name`, which `install` fills the first time.
pub fn tool(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let home = dir()?.join(name);
    make_once(&home, |partial| {
        announce(format_args!("installing {name} in {}", home.display()));
        install(partial).with_context(|| format!("cannot install {name}"))
    })?;
    Ok(home)
}

/// Makes the directory `dir` unless it exists. `make` creates it under another name, so that an
/// interrupted attempt is never taken for a whole one. Parallel callers wait for the first.
pub fn make_once(dir: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if dir.exists() {
        return Ok(());
    }
    let _lock = lock(&dir.with_added_extension("lock"))?;
    if dir.exists() {
        return Ok(());
    }
    let partial = dir.with_added_extension("partial");
    Shell::new()?.remove_path(&partial)?;
    make(&partial)?;
    fs::rename(&partial, dir).with_context(|| format!("cannot create {}", dir.display()))
}

/// Excludes other threads and processes until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let acquire = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::create(path)?;
        file.lock().map(|()| file)
    };
    acquire().with_context(|| format!("cannot lock {}", path.display()))
}

/// Unpacks one conda-forge package, without its dependencies, into `prefix`.
pub fn install_from_conda_forge(package: &str, version: &str, prefix: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let options = ["--yes", "--quiet", "--no-deps", "--channel", "conda-forge"];
    cmd!(sh, "micromamba create {options...} --prefix {prefix} {package}={version}")
        .ignore_stdout()
        .run()?;
    Ok(())
}

/// Compiles a program into `prefix/bin`. Unoptimised, because that would take longer than it saves.
pub fn cargo_install<'a>(
    sh: &'a Shell,
    package: &str,
    version: &str,
    prefix: &Path,
) -> Result<Cmd<'a>> {
    let install = cmd!(sh, "cargo install {package}@{version} --locked --debug --root {prefix}");
    // Otherwise cargo advises the user to put the temporary directory on PATH.
    let path = format!("{}:{}/bin", sh.var("PATH")?, prefix.display());
    Ok(install.env("CARGO_PROFILE_DEV_DEBUG", "false").env("PATH", path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        sync::atomic::{AtomicU32, Ordering},
        thread,
    };

    #[test]
    fn parallel_callers_make_a_directory_once() -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let dir = scratch.path().join("tool-1.2");
        let attempts = AtomicU32::new(0);
        let make = |partial: &Path| {
            attempts.fetch_add(1, Ordering::Relaxed);
            Ok(fs::create_dir(partial)?)
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| make_once(&dir, make).unwrap());
            }
        });
        assert_eq!(attempts.into_inner(), 1);
        Ok(())
    }

    #[test]
    fn a_failed_attempt_is_not_kept() -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let dir = scratch.path().join("tool");
        let failed = make_once(&dir, |partial| {
            fs::create_dir_all(partial.join("half"))?;
            anyhow::bail!("interrupted")
        });
        assert!(failed.is_err() && !dir.exists());
        make_once(&dir, |partial| Ok(fs::create_dir(partial)?))?;
        assert!(dir.exists() && !dir.join("half").exists());
        Ok(())
    }
}
