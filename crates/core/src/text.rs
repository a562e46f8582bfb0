//! Keeps users' text, such as file names, as text in every output.

use std::ffi::OsStr;
use std::fmt::Write;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Bytes as a string, with each byte that is not UTF-8 written as `\xNN`.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// A path or an argument as a string, for results.
pub fn from_os(name: impl AsRef<OsStr>) -> String {
    from_bytes(name.as_ref().as_encoded_bytes())
}

/// Text that cannot move the cursor, change colours or reorder a line on a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_unprintable(letter) {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// A path or an argument for a message, where a newline in it would pass for a line of ours.
pub fn show_name(name: impl AsRef<OsStr>) -> String {
    printable(&from_os(name))
}

fn is_unprintable(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One argument, quoted so that a shell gives back the same bytes.
pub fn shell_word(word: impl AsRef<OsStr>) -> String {
    let bytes = word.as_ref().as_encoded_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+./:,@%=".contains(byte);
    if bytes.first().is_some_and(|first| *first != b'=') && bytes.iter().all(is_plain) {
        return from_bytes(bytes);
    }
    match std::str::from_utf8(bytes) {
        Ok(text) if !text.chars().any(is_unprintable) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

/// A command line that can be pasted into a shell.
pub fn shell_command(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_stay_text() {
        assert_eq!(from_bytes(b"a\xffb"), r"a\xffb");
        assert_eq!(printable("é\n\x1b[31m"), r"é\n\u{1b}[31m");
        assert_eq!(shell_command(["bs=1k", "", "it's", "a\nb"]), r"bs=1k '' 'it'\''s' $'a\nb'");
    }
}
