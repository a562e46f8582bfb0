//! One line on a terminal that says what is going on, and is gone before the report.

use crate::output::print_stderr;
use iocause_core::text::printable;
use std::cell::Cell;
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

/// Short enough never to wrap, since a wrapped line could not be erased.
const MAX_LETTERS: usize = 78;
const TERMINAL_INTERVAL: Duration = Duration::from_millis(250);
/// In a log, where nothing can be erased, a line now and then shows that a long run is alive.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct StatusLine {
    is_terminal: bool,
    last_shown: Cell<Instant>,
}

impl StatusLine {
    pub fn new() -> Self {
        let can_erase = std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            is_terminal: can_erase && std::io::stderr().is_terminal(),
            last_shown: Cell::new(Instant::now()),
        }
    }

    pub fn show(&self, text: &str) {
        let interval = if self.is_terminal { TERMINAL_INTERVAL } else { LOG_INTERVAL };
        if self.last_shown.get().elapsed() < interval {
            return;
        }
        self.last_shown.set(Instant::now());
        let text = printable(text);
        if self.is_terminal {
            redraw(&text.chars().take(MAX_LETTERS).collect::<String>());
        } else {
            print_stderr(&format!("iocause: {text}\n"));
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.is_terminal {
            redraw("");
        }
    }
}

fn redraw(text: &str) {
    // Past anstream, which would strip the erasing code along with colours under NO_COLOR.
    let _ = write!(std::io::stderr(), "\r\x1b[K{text}");
}
