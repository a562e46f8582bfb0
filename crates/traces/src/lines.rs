//! The lines of a log of any length, in bounded memory.

use iocause_core::text::BYTE_ORDER_MARK;
use iocause_core::units::show_bytes;
use std::io::{self, Read};

/// Of a longer line, the first and last halves of this are kept. What is between them is the data
/// that `strace -s` prints, which nothing here needs.
const MAX_LINE_BYTES: usize = 1 << 20;
/// Input with no line end in this much, such as a device, is no log.
const MAX_UNBROKEN_BYTES: usize = 256 << 20;
const FIRST_BUFFER_BYTES: usize = 64 << 10;

pub struct Line<'a> {
    /// Without the spaces and line ends around it.
    pub text: &'a [u8],
    /// Counted from 1.
    pub number: u64,
    /// Only the last line can lack a newline, and then it may have been cut.
    pub has_newline: bool,
}

pub struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    /// The part of the buffer that has been read in and not yet given out.
    start: usize,
    end: usize,
    number: u64,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: vec![0; FIRST_BUFFER_BYTES], start: 0, end: 0, number: 0 }
    }

    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        let (mut unsearched, mut read_bytes) = (self.start, 0);
        let (line_end, has_newline) = loop {
            if let Some(index) = memchr::memchr(b'\n', &self.buffer[unsearched..self.end]) {
                break (unsearched + index, true);
            }
            if read_bytes > MAX_UNBROKEN_BYTES {
                let (line, limit) = (self.number + 1, show_bytes(MAX_UNBROKEN_BYTES as u64));
                return Err(io::Error::other(format!("line {line} is longer than {limit}")));
            }
            self.make_room();
            unsearched = self.end;
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) if self.start == self.end => return Ok(None),
                Ok(0) => break (self.end, false),
                Ok(len) => (self.end, read_bytes) = (self.end + len, read_bytes + len),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        };
        let mut text = &self.buffer[self.start..line_end];
        self.start = line_end + usize::from(has_newline);
        self.number += 1;
        if self.number == 1 {
            text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        }
        Ok(Some(Line { text: text.trim_ascii(), number: self.number, has_newline }))
    }

    fn make_room(&mut self) {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end < self.buffer.len() {
            return;
        }
        if self.end < 2 * MAX_LINE_BYTES {
            self.buffer.resize(2 * self.end, 0);
        } else {
            self.buffer.copy_within(self.end - MAX_LINE_BYTES / 2.., MAX_LINE_BYTES / 2);
            self.end = MAX_LINE_BYTES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_line_keeps_its_ends_and_not_its_middle() {
        let log = format!("\u{feff}one\r\nhead{}tail\n last", "x".repeat(9 * MAX_LINE_BYTES));
        let mut lines = Lines::new(log.as_bytes());
        assert_eq!(lines.next_line().unwrap().unwrap().text, b"one");
        let huge = lines.next_line().unwrap().unwrap().text;
        assert!(huge.starts_with(b"head") && huge.ends_with(b"tail"));
        assert!(huge.len() <= 2 * MAX_LINE_BYTES);
        let last = lines.next_line().unwrap().unwrap();
        assert_eq!((last.text, last.number, last.has_newline), (&b"last"[..], 3, false));
        assert!(lines.next_line().unwrap().is_none());
    }
}
