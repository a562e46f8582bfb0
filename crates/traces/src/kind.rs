//! Tells the kinds of trace apart, by their first bytes and never by a file's name.

use super::{iolog, recording, strace};
use iocause_core::text::BYTE_ORDER_MARK;

/// How much of a file [`Format::of`] should see. A program can print a lot before its first call.
pub(crate) const HEAD_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq)]
pub enum Format {
    Recording,
    Iolog,
    Strace(strace::Style),
}

/// What a file is instead, and what to do about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotATrace {
    #[error("it is empty")]
    Empty,
    #[error("it is compressed; give it unpacked, as in `{0} -dc FILE | iocause explain --trace -`")]
    Compressed(&'static str),
    #[error("it is UTF-16 text; convert it with `iconv -f utf-16 -t utf-8`")]
    Utf16,
    #[error("its lines end in CR alone; convert it with `tr '\\r' '\\n'`")]
    CarriageReturns,
    #[error("it is the summary of `strace -c`, which holds no calls; run strace without -c")]
    StraceSummary,
    #[error("it is JSON, such as a saved result; a recording is made by `explain --record`")]
    Json,
    #[error("it is not a recording, an strace log or a fio iolog")]
    Unknown,
}

impl Format {
    pub fn of(head: &[u8]) -> Result<Self, NotATrace> {
        let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start();
        let first_line = text.split(|byte| *byte == b'\n').next().unwrap_or(text);
        match text {
            [] => Err(NotATrace::Empty),
            _ if head.iter().zip(recording::MAGIC).all(|(a, b)| a == b) => Ok(Self::Recording),
            [0x1f, 0x8b, ..] => Err(NotATrace::Compressed("gzip")),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Err(NotATrace::Compressed("zstd")),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Err(NotATrace::Compressed("xz")),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Err(NotATrace::Compressed("bzip2")),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(NotATrace::Utf16),
            [0x7f, b'E', b'L', b'F', ..] => Err(NotATrace::Unknown),
            _ if first_line == text && is_log_with_carriage_returns(text) => {
                Err(NotATrace::CarriageReturns)
            }
            _ if iolog::version_in(first_line.trim_ascii_end()).is_some() => Ok(Self::Iolog),
            _ => strace::Style::of(head).map(Self::Strace).ok_or_else(|| {
                if memchr::memmem::find(text, b"usecs/call").is_some() {
                    NotATrace::StraceSummary
                } else if text.starts_with(b"{") {
                    NotATrace::Json
                } else {
                    NotATrace::Unknown
                }
            }),
        }
    }
}

/// Read as one long line, such a log would seem to hold one call.
fn is_log_with_carriage_returns(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    let with_newlines = line.iter().map(|byte| if *byte == b'\r' { b'\n' } else { *byte });
    line.contains(&b'\r') && Format::of(&with_newlines.collect::<Vec<u8>>()).is_ok()
}
