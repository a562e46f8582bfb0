//! Reads the words and numbers that files in `/proc` are made of.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// Parses the first `LEN` bytes of what an open `/proc` file says now.
pub fn reread<const LEN: usize, T>(
    file: &File,
    parse: impl FnOnce(&[u8]) -> Option<T>,
) -> Option<T> {
    let mut bytes = [0; LEN];
    let len = file.read_at(&mut bytes, 0).ok()?;
    parse(&bytes[..len])
}

pub(super) fn number(word: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(std::str::from_utf8(word).ok()?, radix).ok()
}

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub fn numbers(text: &[u8]) -> impl Iterator<Item = u64> {
    words(text).filter_map(|word| number(word, 10))
}

/// The number after `label`.
pub fn value_of(text: &[u8], label: &[u8], radix: u32) -> Option<u64> {
    number(words(&text[memchr::memmem::find(text, label)? + label.len()..]).next()?, radix)
}
