//! What is written is read back, and nothing else passes for it.

use crate::{
    decode, encode, five_stalls,
    fuzzing::{recording_of, replay_content},
    released,
    script::{Script, stack},
};
use gmp_probe::{
    event::{Ending, Event, What},
    recording::{ReadError, Replayed, Window},
};
use gmp_probe_common::ids::Address;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

const HEADER_BYTES: usize = 16;

fn waiters(functions: impl IntoIterator<Item = String>) -> Vec<Event> {
    let mut script = Script::new(1);
    for function in functions {
        script.at(1, What::Waiter { goroutine: Address(1), stack: stack(&function).unwrap() });
    }
    script.at(2, What::End(Ending::TimeUp));
    script.events
}

fn first_chunk(recording: &[u8]) -> Vec<u8> {
    let (len, rest) = recording[HEADER_BYTES..].split_first_chunk().unwrap();
    zstd::decode_all(&rest[4..][..u32::from_le_bytes(*len) as usize]).unwrap()
}

#[test]
fn every_kind_of_event_comes_back_as_it_was() {
    for events in [released::specimen(), five_stalls("main.f")] {
        assert_eq!(decode(&encode(&events), Window::default()).unwrap(), (events, Replayed::WHOLE));
    }
}

#[test]
fn more_symbols_than_the_tables_hold_come_back() {
    let events = waiters((0..40_000).map(|n| format!("{:500}", n % 30_000)));
    assert!(decode(&encode(&events), Window::default()).unwrap().0 == events);
}

#[test]
fn names_from_a_file_are_sanitised() {
    let forged = encode(&waiters(["a\x1b[2J\nb".into()]));
    assert_eq!(decode(&forged, Window::default()).unwrap().0, waiters(["a�[2J�b".into()]));
}

#[test]
fn a_file_cut_anywhere_opens_up_to_its_last_whole_chunk() {
    let events = five_stalls("main.f");
    let (bytes, mut lengths) = (encode(&events), Vec::new());
    for len in 0..bytes.len() {
        match decode(&bytes[..len], Window::default()) {
            Err(ReadError::Empty) if lengths.is_empty() => {}
            Ok((mut read, Replayed { cut_short: Some(length), skipped: 0 })) => {
                assert_eq!(read.pop().unwrap().what, What::End(Ending::Interrupted));
                assert!(events.starts_with(&read));
                lengths.push(length);
            }
            other => panic!("cut at {len}: {other:?}"),
        }
    }
    lengths.dedup();
    assert!(lengths.len() >= 3 && lengths.is_sorted(), "{lengths:?}");
}

#[test]
fn no_flipped_bit_changes_the_events_unnoticed() {
    let events = five_stalls("main.f");
    let bytes = encode(&events);
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        // A zstd frame has a few bits that mean nothing.
        if let Ok((read, replayed)) = decode(&damaged, Window::default()) {
            assert!(read == events && replayed == Replayed::WHOLE, "bit {bit}");
        }
    }
}

#[test]
fn events_and_fields_that_a_later_release_adds_are_passed_over() {
    let events = waiters([]);
    let mut content = first_chunk(&encode(&events));
    // Each record is a time, a code, a length and the fields. The last is `End`, with one field.
    let (length_at, ending) = (content.len() - 2, content[content.len() - 1]);
    assert_eq!(content[length_at - 1..=length_at], [21, 1]);
    content.splice(length_at.., [3, ending, 0xaa, 0xbb]);
    let time_at = length_at - 3;
    content.splice(time_at..time_at, [0, 60, 2, 0xcc, 0xdd]);
    let read = decode(&recording_of(2, &content), Window::default()).unwrap();
    assert_eq!(read, (events, Replayed { cut_short: None, skipped: 1 }));
}

#[test]
fn a_chunk_that_unpacks_to_too_much_is_refused() {
    let mut content = first_chunk(&encode(&waiters([])));
    assert!(decode(&recording_of(2, &content), Window::default()).is_ok());
    content.resize(9 << 20, 0);
    let refusal = decode(&recording_of(2, &content), Window::default());
    assert!(matches!(refusal, Err(ReadError::DamagedStart)), "{refusal:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// A quick run of what `fuzz/` does at length. Each forgery is kept only if the file still
    /// decodes, so that they add up and reach the model.
    #[test]
    fn forged_numbers_never_cause_a_panic(
        version in 1..=2_u32,
        name in select(&["real", "specimen"]),
        forgeries in vec((any::<Index>(), prop_oneof![0..4_u64, any::<u64>(), Just(u64::MAX), (0..64).prop_map(|bits| 1_u64 << bits)]), 1..60),
    ) {
        let recording = released::read(&format!("v{version}-{name}"));
        let mut content = first_chunk(&recording);
        for (place, number) in forgeries {
            let start = place.index(content.len());
            let len = content[start..].iter().take_while(|byte| **byte >= 0x80).count() + 1;
            let number = integer_encoding::VarInt::encode_var_vec(number);
            let forged = [&content[..start], &number, content.get(start + len..).unwrap_or_default()].concat();
            if decode(&recording_of(version, &forged), Window::default()).is_ok() {
                content = forged;
            }
        }
        let outcome = replay_content(version, &content);
        prop_assert!(matches!(outcome, Ok(()) | Err(ReadError::EndsBeforeWindow(_))), "{outcome:?}");
    }
}
