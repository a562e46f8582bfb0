//! The arguments of a call, which are read only as far as they are asked for.

use super::syntax::{is_name_byte, take_number};
use iocause_core::op::OpenFlags;
use memchr::memmem;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// The text between a call's brackets. As an iterator, it gives each argument from the left,
/// without the name that `-N` puts before it.
#[derive(Debug, Clone, Copy)]
pub struct Arguments<'a>(pub &'a [u8]);

impl<'a> Iterator for Arguments<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let text = without_name(self.0.trim_ascii_start());
        let (mut index, mut depth) = (0, 0usize);
        while index < text.len() && (text[index] != b',' || depth > 0) {
            match text[index] {
                b'"' => index += quoted_len(&text[index..]) - 1,
                b'<' if text.get(index + 1) == Some(&b'<') => index += 1,
                b'<' => index += annotation_len(&text[index..]) - 1,
                b'[' | b'{' | b'(' => depth += 1,
                b']' | b'}' | b')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            index += 1;
        }
        self.0 = text.get(index + 1..).unwrap_or_default();
        (!text.is_empty()).then(|| &text[..index])
    }
}

impl<'a> Arguments<'a> {
    pub fn next_number(&mut self) -> Option<u64> {
        number(self.next()?)
    }

    /// Takes off the last argument, which must be a plain one such as a number.
    pub fn pop(&mut self) -> Option<&'a [u8]> {
        let comma = self.0.iter().rposition(|byte| *byte == b',')?;
        let last = without_name(self.0[comma + 1..].trim_ascii());
        self.0 = &self.0[..comma];
        Some(last)
    }

    /// The items of an argument such as `[3, 4]`.
    pub fn of_list(argument: &'a [u8]) -> Option<Self> {
        Some(Self(argument.strip_prefix(b"[")?.strip_suffix(b"]")?))
    }
}

fn without_name(argument: &[u8]) -> &[u8] {
    let len = argument.iter().take_while(|byte| is_name_byte(**byte)).count();
    argument[len..].strip_prefix(b"=").unwrap_or(argument)
}

fn quoted_len(text: &[u8]) -> usize {
    let mut index = 1;
    while let Some(step) = text.get(index..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[index + step] == b'"' {
            return index + step + 1;
        }
        index += step + 2;
    }
    text.len()
}

/// strace escapes `>` in a path, but not in `<TCP:[a->b]>`, and nests `</dev/null<char 1:3>>`.
fn annotation_len(text: &[u8]) -> usize {
    let is_last = |index: &usize| {
        matches!(text.get(index + 1), None | Some(b',' | b']' | b'}' | b' ' | b'(' | b')'))
    };
    memchr::memchr_iter(b'>', text).find(is_last).map_or(1, |index| index + 1)
}

/// An offset or a length. None is above `i64::MAX`, so two of them can be added.
pub fn number(argument: &[u8]) -> Option<u64> {
    take_number(argument).map(|(value, _)| value).filter(|value| i64::try_from(*value).is_ok())
}

/// A descriptor, and what `-y` says that it is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Descriptor<'a> {
    pub number: u32,
    pub annotation: Option<&'a [u8]>,
}

pub fn descriptor(argument: &[u8]) -> Option<Descriptor<'_>> {
    let (number, rest) = take_number(argument)?;
    Some(Descriptor { number: number.try_into().ok()?, annotation: annotation(rest) })
}

/// What is between the angle brackets at the start of `text`.
pub fn annotation(text: &[u8]) -> Option<&[u8]> {
    let inner = text.strip_prefix(b"<")?;
    let inner = inner.get(..annotation_len(text).checked_sub(2)?)?;
    Some(inner.strip_suffix(b" (deleted)").unwrap_or(inner))
}

/// The text of a quoted argument.
pub fn path(argument: &[u8]) -> Option<PathBuf> {
    let inner = argument.strip_prefix(b"\"")?;
    Some(unescape(inner.get(..quoted_len(argument).checked_sub(2)?)?))
}

pub fn unescape(mut text: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(slash) = memchr::memchr(b'\\', text) {
        bytes.extend_from_slice(&text[..slash]);
        let (byte, rest) = match &text[slash + 1..] {
            [b'x', rest @ ..] => take_code(rest, 16, 2),
            rest @ [b'0'..=b'7', ..] => take_code(rest, 8, 3),
            [b'n', rest @ ..] => (b'\n', rest),
            [b'r', rest @ ..] => (b'\r', rest),
            [b't', rest @ ..] => (b'\t', rest),
            [b'v', rest @ ..] => (0x0b, rest),
            [b'f', rest @ ..] => (0x0c, rest),
            [other, rest @ ..] => (*other, rest),
            rest @ [] => (b'\\', rest),
        };
        bytes.push(byte);
        text = rest;
    }
    bytes.extend_from_slice(text);
    OsString::from_vec(bytes).into()
}

fn take_code(text: &[u8], radix: u32, max_digits: usize) -> (u8, &[u8]) {
    let digits = text.iter().take(max_digits).map_while(|byte| char::from(*byte).to_digit(radix));
    let (code, len) = digits.fold((0, 0), |(code, len), digit| (code * radix + digit, len + 1));
    (code as u8, &text[len..])
}

/// What follows `name`, such as `st_size=`, in a structure.
pub fn field<'a>(text: &'a [u8], name: &str) -> Option<&'a [u8]> {
    memmem::find(text, name.as_bytes()).map(|start| &text[start + name.len()..])
}

pub fn mentions(text: &[u8], word: &str) -> bool {
    field(text, word).is_some()
}

/// The flags of an open or of a single read or write, and whether `O_CLOEXEC` is among them.
pub fn open_flags(text: &[u8]) -> (OpenFlags, bool) {
    let (mut flags, mut closes_on_exec) = (OpenFlags::empty(), false);
    for word in text.split(|byte| !byte.is_ascii_uppercase() && *byte != b'_') {
        closes_on_exec |= word.ends_with(b"_CLOEXEC");
        flags |= match word {
            b"O_RDONLY" => OpenFlags::READ,
            b"O_WRONLY" => OpenFlags::WRITE,
            b"O_RDWR" => OpenFlags::READ | OpenFlags::WRITE,
            b"O_CREAT" => OpenFlags::CREATE,
            b"O_EXCL" => OpenFlags::EXCLUSIVE,
            b"O_TRUNC" => OpenFlags::TRUNCATE,
            b"O_APPEND" | b"RWF_APPEND" => OpenFlags::APPEND,
            b"O_DIRECT" => OpenFlags::DIRECT,
            b"O_DSYNC" | b"RWF_DSYNC" => OpenFlags::DATA_SYNC,
            b"O_SYNC" | b"RWF_SYNC" => OpenFlags::SYNC,
            b"O_DIRECTORY" => OpenFlags::DIRECTORY,
            _ => OpenFlags::empty(),
        };
    }
    (flags, closes_on_exec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_an_argument_do_not_split_it() {
        let parts =
            [r"3</a,\76b>(deleted)", r#""x\", y"..."#, "[{a=1, b=2<TCP:[c->d]>}]", "1<<3", "4"];
        let text = parts.join(", ");
        assert_eq!(Arguments(text.as_bytes()).collect::<Vec<_>>(), parts.map(str::as_bytes));
        let annotation = descriptor(parts[0].as_bytes()).unwrap().annotation.unwrap();
        assert_eq!(unescape(annotation), PathBuf::from("/a,>b"));
    }

    #[test]
    fn escapes_give_the_bytes() {
        assert_eq!(path(br#""\303\251\x41\n\0011\\""#).unwrap(), PathBuf::from("éA\n\u{1}1\\"));
    }
}
