//! SHA-256, in hexadecimal.

use anyhow::Result;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use xshell::Shell;

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One hash of the contents of `files` and of their names relative to `base`.
pub fn of_files(base: &Path, files: &[PathBuf]) -> Result<String> {
    let sh = Shell::new()?;
    let mut listing = String::new();
    for file in files {
        let name = file.strip_prefix(base).unwrap_or(file).display();
        listing += &format!("{}  {name}\n", sha256(sh.read_binary_file(file)?));
    }
    Ok(sha256(listing))
}
