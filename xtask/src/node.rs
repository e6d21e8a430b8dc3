//! The npm packages that check and test the HTML page.

use crate::{
    cache,
    host::{announce, has},
    workspace,
};
use anyhow::{Result, ensure};
use xshell::cmd;

/// Installs those of `package-lock.json` in `node_modules`, unless they are there.
pub fn provide_packages() -> Result<()> {
    const INSTALLED_LOCK: &str = "node_modules/.installed-lock.json";
    ensure!(has("npm"), "the HTML page is checked with Node.js 26 or later: see nodejs.org");
    let _alone = cache::lock(&workspace::target_dir().join("npm.lock"))?;
    let sh = workspace::shell()?;
    let wanted = sh.read_file("package-lock.json")?;
    if sh.read_file(INSTALLED_LOCK).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    announce("installing ESLint, TypeScript and Playwright's driver in node_modules");
    cmd!(sh, "npm ci --no-audit --no-fund").run()?;
    Ok(sh.write_file(INSTALLED_LOCK, wanted)?)
}
