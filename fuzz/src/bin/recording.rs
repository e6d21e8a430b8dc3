#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| for version in [1, 2] {
    drop(gmp_probe_fuzz::replay_content(version, content))
});
