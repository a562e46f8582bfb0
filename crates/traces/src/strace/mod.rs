//! strace's logs, as people really make them.
//!
//! A line is split into its parts (`syntax`, `arguments`), pieces of a call are put together
//! (`stitch`) and given to their task (`reader`), and each whole call becomes events (`calls` and
//! the three files that extend it) with the help of what earlier calls showed (`tasks`, `files`).
//! Text that is not understood is skipped, because a program's own output may be anywhere.

mod arguments;
mod calls;
mod descriptors;
mod errno;
mod files;
mod metadata;
mod per_task;
mod reader;
mod stitch;
mod style;
mod syntax;
mod tasks;
mod transfers;

pub use per_task::read_family;
pub use style::Style;

use super::lines::Lines;
use iocause_core::event::EventSink;
use std::io::{self, Read};

/// Gives `sink` the log's events. Returns whether its last line was cut short and so left out.
pub fn read(style: &Style, input: impl Read, sink: &mut dyn EventSink) -> io::Result<bool> {
    let (mut lines, mut reader) = (Lines::new(input), reader::Reader::new(style, sink));
    while let Some(line) = lines.next_line()? {
        reader.line(&line, None);
    }
    let is_cut = reader.is_cut;
    reader.finish();
    Ok(is_cut)
}

#[cfg(test)]
mod tests;
