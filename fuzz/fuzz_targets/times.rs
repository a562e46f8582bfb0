#![no_main]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| iocause_fuzz::times(bytes));
