//! The lines of a small file that a person wrote, whatever editor saved it.

use crate::host::{Host, MAX_SCRIPT_BYTES};
use iocause_core::text::printable;
use iocause_core::units::show_bytes;
use iocause_workload::plan::LoadError;
use std::fmt;
use std::path::{Path, PathBuf};

const MAX_LINE_BYTES: usize = 64 << 10;

const SHOWN_LETTERS: usize = 200;

/// Where something was written: a line of a file, or an argument.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Origin {
    name: String,
    line: Option<(usize, String)>,
}

impl Origin {
    pub fn line(file: &str, number: usize, text: &str) -> Self {
        Self { name: file.to_owned(), line: Some((number, shorten(text))) }
    }

    /// An argument as it was typed, or a whole file by its name.
    pub fn argument(text: &str) -> Self {
        Self { name: text.to_owned(), line: None }
    }

    pub fn error(&self, problem: impl AsRef<str>) -> ScriptError {
        let words: Vec<String> = problem.as_ref().split(' ').map(shorten).collect();
        ScriptError { origin: self.clone(), problem: words.join(" ") }
    }
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(SHOWN_LETTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Something that is wrong with a line, or worth saying about it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct ScriptError {
    origin: Origin,
    problem: String,
}

impl fmt::Display for ScriptError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, problem) = (printable(&self.origin.name), printable(&self.problem));
        match &self.origin.line {
            Some((number, text)) => {
                write!(out, "{name}:{number}: {problem}\n  line {number}: {}", printable(text))
            }
            None => write!(out, "{name}: {problem}"),
        }
    }
}

impl From<ScriptError> for LoadError {
    fn from(error: ScriptError) -> Self {
        Self::Refused(error.to_string())
    }
}

/// Adds a file to the `total` of a script and its includes.
pub fn count_bytes(total: &mut usize, name: &str, bytes: &[u8]) -> Result<(), ScriptError> {
    // Each file counts for a little at least, so includes cannot multiply without bound.
    *total += bytes.len().max(256);
    if *total > MAX_SCRIPT_BYTES {
        let limit = show_bytes(MAX_SCRIPT_BYTES as u64);
        return Err(Origin::argument(name).error(format!("the limit is {limit}, with includes")));
    }
    Ok(())
}

/// Reads a file that `parent` names, from the working directory or else from beside `parent`.
pub(crate) fn read_named(
    host: &dyn Host,
    parent: &Path,
    name: &str,
) -> Result<(PathBuf, Vec<u8>), String> {
    let read = |path: PathBuf| host.read(&path).map(|bytes| (path, bytes));
    let found = read(name.into()).or_else(|_| read(parent.with_file_name(name)));
    found.map_err(|error| format!("cannot read '{name}': {error}"))
}

pub struct Line {
    /// Counts from 1.
    pub number: usize,
    /// Trimmed, with bytes that are not UTF-8 replaced by U+FFFD.
    pub text: String,
    pub is_utf8: bool,
}

impl Line {
    pub fn check_length(&self) -> Result<(), String> {
        if self.text.len() > MAX_LINE_BYTES {
            return Err(format!("a line may hold {MAX_LINE_BYTES} bytes at most"));
        }
        Ok(())
    }
}

/// Reads UTF-8 or marked UTF-16, with LF, CRLF or CR after each line.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = Line> + use<> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    let text = text.into_owned();
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    let (mut start, mut number) = (0, 0);
    std::iter::from_fn(move || {
        let line = text.get(start..)?.split_terminator(ending).next()?;
        start += line.len() + 1;
        number += 1;
        let is_utf8 = !(has_errors && line.contains(char::REPLACEMENT_CHARACTER));
        Some(Line { number, text: line.trim().to_owned(), is_utf8 })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_editor_gives_the_same_lines() {
        let utf16 = "\u{feff}a\r\n\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = ["a\n\nb\n", "\u{feff}a \r\n\r\n\tb", "a\r\rb\r"].map(Vec::from);
        for bytes in saved.into_iter().chain([utf16]) {
            assert_eq!(lines(&bytes).map(|line| line.text).collect::<Vec<_>>(), ["a", "", "b"]);
        }
    }

    #[test]
    fn only_the_line_with_a_stray_byte_is_marked() {
        let marks: Vec<_> = lines(b"caf\xc3\xa9\ncaf\xe9\n").map(|line| line.is_utf8).collect();
        assert_eq!(marks, [true, false]);
    }
}
