//! How much a text report says, and how wide it is.

use std::os::fd::AsFd;

/// Narrower than this, tables would lose too much. Wider, sentences are hard to read.
const MIN_COLUMNS: usize = 80;
pub(crate) const MAX_COLUMNS: usize = 100;

#[derive(Debug, Clone, Copy)]
pub struct Screen {
    pub is_verbose: bool,
    pub columns: usize,
}

impl Screen {
    /// For text that goes to `stream`, which need not be a terminal.
    pub fn of(stream: impl AsFd, is_verbose: bool) -> Self {
        let columns = match rustix::termios::tcgetwinsize(stream) {
            Ok(size) if size.ws_col > 0 => usize::from(size.ws_col).clamp(MIN_COLUMNS, MAX_COLUMNS),
            _ => MAX_COLUMNS,
        };
        Self { is_verbose, columns }
    }
}

impl Default for Screen {
    fn default() -> Self {
        Self { is_verbose: false, columns: MAX_COLUMNS }
    }
}
