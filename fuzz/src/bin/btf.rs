#![no_main]

use gmp_probe::capture::bpf::btf::KernelTypes;

const MAGIC_AND_VERSION: u32 = 0x0001_eb9f;
const STRINGS: &[u8] = b"\0s\0a\0b\0";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // As a whole file, and as the types of a file whose header and names are right.
    let len = bytes.len() as u32;
    let header = [MAGIC_AND_VERSION, 24, 0, len, len, STRINGS.len() as u32].map(u32::to_ne_bytes);
    for file in [bytes, &[header.as_flattened(), bytes, STRINGS].concat()] {
        if let Ok(types) = KernelTypes::parse(file) {
            let _ = ["s.a", "s.a.b", "s.b.a.s"].map(|path| types.offset(path));
        }
    }
});
