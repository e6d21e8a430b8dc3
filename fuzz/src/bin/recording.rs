#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| drop(gmp_probe_fuzz::replay_content(content)));
