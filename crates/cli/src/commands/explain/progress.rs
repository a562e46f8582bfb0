//! Shows that a running process is being watched, with live totals on a terminal.

use iocause_core::Counts;
use iocause_core::evidence::Tracer;
use iocause_core::units::{show_bytes, show_plural};
use iocause_watch::Target;
use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

const CLEAR_REST_OF_LINE: &str = "\x1b[K";

/// Its line is cleared when it is dropped.
pub struct Progress {
    is_live: bool,
}

impl Progress {
    /// A command has the terminal to itself, so for one this shows nothing.
    pub fn start(target: &Target, tracer: Tracer) -> Self {
        let Target::Process { pid, duration } = target else { return Self { is_live: false } };
        let until = match duration {
            Some(duration) => format!("for {duration:?}"),
            None => "until it ends".to_owned(),
        };
        show(&format!(
            "Watching process {pid} with {} {until}. Ctrl-C gives the report now.\n",
            tracer.name()
        ));
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self { is_live: stderr().is_terminal() && !is_dumb }
    }

    pub fn update(&self, elapsed: Duration, totals: impl FnOnce() -> Counts) {
        if self.is_live {
            // A line that wraps could not be written over.
            let columns = rustix::termios::tcgetwinsize(stderr()).map_or(0, |size| size.ws_col);
            let mut line = line(elapsed, totals());
            line.truncate(usize::from(columns).wrapping_sub(1));
            show(&format!("\r{line}{CLEAR_REST_OF_LINE}"));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_live {
            show(&format!("\r{CLEAR_REST_OF_LINE}"));
        }
    }
}

fn line(elapsed: Duration, totals: Counts) -> String {
    let calls = |calls: Option<u64>, noun, bytes: Option<u64>| {
        Some(format!("{} ({})", show_plural(calls?, noun), show_bytes(bytes?)))
    };
    let parts = [
        Some(format!("{} s", elapsed.as_secs())),
        calls(totals.read_calls, "read", totals.read_bytes),
        calls(totals.write_calls, "write", totals.write_bytes),
        totals.sync_calls.map(|count| show_plural(count, "flush")),
        totals.device_read_bytes.map(|bytes| format!("disk read {}", show_bytes(bytes))),
        totals.device_write_bytes.map(|bytes| format!("wrote {}", show_bytes(bytes))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

/// Written as it is: where colour is off, the usual output would drop the escape that clears the line.
fn show(text: &str) {
    let _ = stderr().write_all(text.as_bytes());
}
