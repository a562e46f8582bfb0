//! Says what a task waits for from the kernel function that it sleeps in (`wchan`).

use iocause_core::event::Activity;

/// For when the task's call may not be read.
pub fn waiting_in_function(function: &str) -> Activity {
    const NAMES: [(&[&str], Activity); 7] = [
        (&["pipe"], Activity::Pipe),
        (&["futex"], Activity::Lock),
        (&["semtimedop", "locks_", "setlk"], Activity::FileLock),
        (&["nanosleep"], Activity::Timer),
        (&["do_wait", "kernel_clone"], Activity::Child),
        (&["unix_", "sk_", "skb_", "sock_", "inet_", "tcp_"], Activity::Socket),
        (&["tty"], Activity::Terminal),
    ];
    let named = NAMES.iter().find(|(parts, _)| parts.iter().any(|part| function.contains(part)));
    named.map_or(Activity::Other, |(_, activity)| *activity)
}

/// Whether a task that sleeps in `function` is being paused for dirty write-back.
pub fn is_throttle(function: &str) -> bool {
    function.starts_with("balance_dirty_pages")
}

/// Whether flushes sleep in `function`. Reads sleep in some of these too.
pub fn is_flush_like(function: &str) -> bool {
    let parts =
        ["sync", "writeback", "submit_bio_wait", "commit", "xlog", "folio_wait", "page_bit"];
    parts.iter().any(|part| function.contains(part))
}
