//! One line on a terminal that says what is going on, and is gone before the report.

use crate::output::print_stderr;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use iocause_core::text::printable;
use std::cell::Cell;
use std::time::{Duration, Instant};

const TERMINAL_INTERVAL: Duration = Duration::from_millis(250);
/// In a log, where nothing can be erased, a line now and then shows that a long run is alive.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// It starts no thread, since a lab forks and enters a namespace while it is shown.
pub struct StatusLine {
    bar: ProgressBar,
    last_shown: Cell<Instant>,
}

impl StatusLine {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, last_shown: Cell::new(Instant::now()) }
    }

    pub fn show(&self, text: &str) {
        let is_log = self.bar.is_hidden();
        if self.last_shown.get().elapsed() < if is_log { LOG_INTERVAL } else { TERMINAL_INTERVAL } {
            return;
        }
        self.last_shown.set(Instant::now());
        if is_log {
            print_stderr(&format!("iocause: {}\n", printable(text)));
        } else {
            self.bar.set_message(printable(text));
        }
    }

    /// For a line that is not worth a place in a log. The caller sets its pace.
    pub fn show_on_terminal(&self, text: impl FnOnce() -> String) {
        if !self.bar.is_hidden() {
            self.bar.set_message(printable(&text()));
        }
    }
}
