//! Chooses the BPF object to embed: the checked-in one, unless `cargo xtask test` has built its own.

use std::env::{self, VarError};

fn main() -> Result<(), VarError> {
    println!("cargo::rerun-if-env-changed=GMP_PROBE_BPF_DIR");
    let checked_in = env::var("CARGO_MANIFEST_DIR")? + "/bpf";
    let dir = env::var("GMP_PROBE_BPF_DIR").unwrap_or(checked_in);
    println!("cargo::rustc-env=BPF_OBJECT={dir}/{}.o", env::var("CARGO_CFG_TARGET_ARCH")?);
    Ok(())
}
