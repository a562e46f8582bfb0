//! Processes that run beside a test, and waiting for what they do.

use rustix::process::{Pid, Signal};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// A process group that is killed when a test ends, however it does.
pub struct Job(pub Child);

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let command = command.process_group(0).stdin(Stdio::piped());
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("start a job"))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).expect("signal a job");
    }

    pub fn signal_group(&self, signal: Signal) {
        rustix::process::kill_process_group(self.pid(), signal).expect("signal a group");
    }

    pub fn line(&mut self) -> String {
        next_line(self.0.stdout.as_mut().expect("a pipe"))
    }

    pub fn error_line(&mut self) -> String {
        next_line(self.0.stderr.as_mut().expect("a pipe"))
    }

    /// Closes its input, and returns its exit status.
    pub fn finish(&mut self) -> Option<i32> {
        self.0.wait().expect("wait for a job").code()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            self.signal_group(Signal::KILL);
            let _ = self.0.wait();
        }
    }
}

fn next_line(pipe: impl Read) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, pipe).read_line(&mut line).expect("read a line");
    line.trim_end().to_owned()
}

/// Polls for up to a minute, and says whether `is_so` came true.
#[must_use]
pub fn comes_true(mut is_so: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_so() {
        if start.elapsed() > Duration::from_secs(60) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(what: &str, is_so: impl FnMut() -> bool) {
    assert!(comes_true(is_so), "it never came to be that {what}");
}
