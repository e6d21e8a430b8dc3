#![no_main]

use gmp_probe_fuzz::{Stage, read_damaged};

libfuzzer_sys::fuzz_target!(|script: &[u8]| read_damaged(Stage::Names, script));
