//! The lists of `fix --learn`.

use crate::assert_printable;
use iocause_fix::PrefetchList;

pub fn prefetch_list(bytes: &[u8]) {
    // A fuzzer cannot guess a checksum, so the bytes are also tried with the right one after them.
    let sealed = [bytes, &crc32fast::hash(bytes).to_le_bytes()].concat();
    for bytes in [bytes, &sealed] {
        match PrefetchList::parse(bytes) {
            Ok(list) => assert_eq!(list.to_bytes(), bytes),
            Err(error) => assert_printable(&error.to_string()),
        }
    }
}
