//! A reader that is one among hundreds of busy threads gets too little of a CPU to keep up with them.

use rustix::process::{Pid, getpriority_process, setpriority_process};

const HIGHEST: i32 = -20;

/// The thread that made this goes before others, until it is dropped.
pub struct RaisedPriority {
    thread: Pid,
    before: i32,
}

impl RaisedPriority {
    /// `None` without the right to. A process that the thread starts meanwhile would inherit it.
    pub fn new() -> Option<Self> {
        let thread = rustix::thread::gettid();
        let before = getpriority_process(Some(thread)).ok()?;
        setpriority_process(Some(thread), HIGHEST).ok()?;
        Some(Self { thread, before })
    }
}

impl Drop for RaisedPriority {
    fn drop(&mut self) {
        // Lowering one's own priority cannot be refused.
        let _ = setpriority_process(Some(self.thread), self.before);
    }
}
