//! Standard output and standard error.

use anyhow::Context;
use std::io::{self, Write};

pub(super) const STDOUT_FAILED: &str = "cannot write to standard output";

/// A reader that has left, such as `head`, is no error.
pub(super) fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

fn write_stream(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    unless_reader_left(stream.write_all(bytes).and_then(|()| stream.flush()))
}

/// Prints text as it is, keeping its colours only where they are wanted.
pub fn print_stdout(text: &str) -> anyhow::Result<()> {
    write_stream(anstream::stdout().lock(), text.as_bytes()).context(STDOUT_FAILED)
}

/// As [`print_stdout`], on standard error.
pub fn print_stderr(text: &str) {
    // With standard error broken there is nobody left to tell.
    let _ = write_stream(anstream::stderr().lock(), text.as_bytes());
}

/// Says something on standard error that is not a failure.
pub fn print_note(note: &str) {
    let lines: Vec<String> = note.lines().map(iocause_core::text::printable).collect();
    print_stderr(&format!("iocause: note: {}\n", lines.join("\n")));
}
