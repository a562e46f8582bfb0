//! Runs iocause in a scratch directory, as an ordinary user wherever the tracer allows it.

use iocause_testkit::{need_root, read_json, scratch, succeed};
use rustix::process::{Pid, Signal};
use serde_json::Value;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const NOBODY: u32 = 65534;

/// The tracers that this user can run.
pub fn tracers() -> Vec<&'static str> {
    if need_root() { vec!["bpf", "ptrace", "proc"] } else { vec!["ptrace", "proc"] }
}

pub struct Bench {
    directory: TempDir,
    /// iocause, where an ordinary user can reach it.
    pub iocause: PathBuf,
}

impl Bench {
    pub fn new() -> Self {
        let directory = scratch();
        let (built, iocause) = (env!("CARGO_BIN_EXE_iocause"), directory.path().join("iocause"));
        if std::fs::hard_link(built, &iocause).is_err() {
            // A copy written by this process could be held open by another test's fork.
            succeed(Command::new("cp").arg(built).arg(&iocause));
        }
        Self { directory, iocause }
    }

    /// What this test starts goes before other work, where that is allowed. A sampler learns little
    /// of a program that spends its few seconds waiting for a CPU.
    pub fn favoured() -> Self {
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
        Self::new()
    }

    pub fn dir(&self) -> &Path {
        self.directory.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn as_is(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).stdin(Stdio::null());
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", self.dir());
        command
    }

    pub fn unprivileged(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.as_is(program);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// `program`, as the user that `tracer` is tested with.
    pub fn for_tracer(&self, tracer: &str, program: impl AsRef<OsStr>) -> Command {
        if tracer == "bpf" { self.as_is(program) } else { self.unprivileged(program) }
    }

    pub fn explain(&self, tracer: &str) -> Command {
        let _ = std::fs::remove_file(self.path("report.json"));
        let mut command = self.for_tracer(tracer, &self.iocause);
        command.args(["explain", "--tracer", tracer, "--json", "report.json"]);
        command
    }

    pub fn explain_script(&self, tracer: &str, script: &str) -> Report {
        succeed(self.explain(tracer).args(["--", "sh", "-c", script]));
        self.report()
    }

    pub fn report(&self) -> Report {
        Report(read_json(&self.path("report.json")))
    }
}

pub struct Report(pub Value);

impl Report {
    fn list(&self, name: &str) -> &[Value] {
        self.0[name].as_array().expect("a list")
    }

    /// Costliest first.
    pub fn causes(&self) -> Vec<&str> {
        self.list("findings").iter().filter_map(|finding| finding["cause"].as_str()).collect()
    }

    pub fn files_blamed_for(&self, cause: &str) -> Vec<&str> {
        let findings = self.list("findings").iter().filter(|finding| finding["cause"] == cause);
        let files = findings.flat_map(|finding| finding["files"].as_array().expect("files"));
        files.filter_map(Value::as_str).collect()
    }

    /// The row of the file with this last part to its path, or null.
    pub fn file(&self, name: &str) -> &Value {
        let is_named =
            |row: &&Value| Path::new(row["path"].as_str().expect("a path")).ends_with(name);
        self.list("files").iter().find(is_named).unwrap_or(&Value::Null)
    }

    pub fn is_unchecked(&self, cause: &str) -> bool {
        self.list("not_checked").iter().any(|entry| entry["cause"] == cause)
    }

    /// What most of the time went to, leaving out the wait for a CPU, which other tests cause.
    pub fn main_use_of_time(&self) -> &str {
        let mut uses = self.list("time").iter().filter_map(|share| share["spent_on"].as_str());
        uses.find(|spent_on| *spent_on != "run-queue").expect("an account of the time")
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names =
            ["tracer", "verdict", "seconds", "time", "findings", "ruled_out", "not_visible"];
        names.iter().try_for_each(|name| writeln!(out, "{name}: {}", self.0[name]))
    }
}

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

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
