#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    electd::fuzzing::peer_messages(bytes);
});
