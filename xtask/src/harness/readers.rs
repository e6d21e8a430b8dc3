//! Other people's programs, which read what gmp-probe writes.

use std::path::{Path, PathBuf};
use std::{fs, process::Command};

use anyhow::{Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use super::Process;
use crate::{cache, debian, host};

const PERFETTO_VERSION: &str = "0.60.0";

pub fn provide_chromium() -> Result<()> {
    debian::provide("chromium", &["chromium"])
}

/// A directory for `PYTHONPATH`, with Perfetto's own protobuf classes.
pub fn perfetto_for_python() -> Result<PathBuf> {
    cache::tool(&format!("perfetto-{PERFETTO_VERSION}"), |dir| {
        debian::provide("pip3", &["python3-pip"])?;
        let sh = Shell::new()?;
        let options = ["--quiet", "--disable-pip-version-check", "--root-user-action=ignore"];
        let install = cmd!(sh, "pip3 install {options...} --target {dir}");
        Ok(install.arg(format!("perfetto=={PERFETTO_VERSION}")).quiet().run()?)
    })
}

/// Opens an HTML report in headless Chromium, and runs `script` in it once it is drawn, as the body
/// of an async function of `timeline`. Returns what that returns; any error in the page is one here.
pub fn run_in_page(page: &Path, script: &str) -> Result<Value> {
    provide_chromium()?;
    let scratch = tempfile::tempdir()?;
    let driven = scratch.path().join("page.html");
    let driver = format!(
        r#"<script>
        const tell = (outcome) => console.log(`\noutcome ${{JSON.stringify(outcome)}}\n`);
        addEventListener("error", (event) => tell({{ error: event.message }}));
        Promise.resolve().then(() => ready).then(async (timeline) => {{ {script} }})
          .then((value) => tell({{ value }}), (error) => tell({{ error: error.stack }}));
        </script>"#
    );
    fs::write(&driven, fs::read_to_string(page)? + &driver)?;

    let mut chromium = Command::new("chromium");
    chromium
        .args(["--headless", "--disable-gpu", "--no-first-run", "--window-size=1440,900"])
        .args(["--disable-background-networking", "--disable-component-update", "--disable-sync"])
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"])
        .arg(format!("--user-data-dir={}", scratch.path().join("profile").display()))
        .args(host::is_root().then_some("--no-sandbox"))
        .arg(&driven);
    let line = Process::spawn(&mut chromium)?.await_stderr("outcome ")?;
    let mut outcome: Value = serde_json::from_str(line.trim_start_matches("outcome "))?;
    ensure!(outcome["error"].is_null(), "the page failed: {}", outcome["error"]);
    Ok(outcome["value"].take())
}
