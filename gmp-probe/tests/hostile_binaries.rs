//! A quick, seeded run of what `fuzz/` does at length: damage must not make the reader panic.

#[path = "../../fuzz/src/damage.rs"]
mod damage;

use damage::{Stage, Subject};
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use std::cell::Cell;
use xtask::{go::Version, host::Arch, matrix::Build};

fn survives_damage(stage: Stage) {
    for (go, build, arch) in
        [(Version::OLDEST, Build::Plain, Arch::Arm64), (Version::NEWEST, Build::Lld, Arch::HOST)]
    {
        let file = std::fs::read(build.unstripped(go, arch).unwrap().go_file()).unwrap();
        let subject = Subject::new(file, stage);
        let config = Config {
            cases: 200,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let byte = prop_oneof![Just(0), Just(0xff), Just(0x80), any::<u8>()];
        let (intact, effects) = (subject.read_damaged(&[]), Cell::new(0));
        TestRunner::new(config)
            .run(&vec((any::<[u8; 4]>(), any::<[u8; 3]>(), vec(byte, 8)), 1..40), |patches| {
                let script = patches
                    .iter()
                    .flat_map(|(read, place, bytes)| [&read[..], place, bytes].concat());
                let outcome = subject.read_damaged(&script.collect::<Vec<_>>());
                effects.set(effects.get() + u32::from(outcome != intact));
                Ok(())
            })
            .unwrap();
        assert!(effects.get() > 0, "the damage never reached anything that matters");
    }
}

#[test]
fn damaged_elf_headers() {
    survives_damage(Stage::Elf);
}

#[test]
fn damaged_function_tables() {
    survives_damage(Stage::Pclntab);
    survives_damage(Stage::Names);
}

#[test]
fn damaged_types_and_code() {
    survives_damage(Stage::Types);
}
