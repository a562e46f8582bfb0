//! A scratch directory to run programs in.

use crate::process::built_iocause;
use crate::{NOBODY, clean_command, cold_file, compile_c, need_root, printed, scratch, succeed};
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A scratch directory to run programs in, removed when dropped.
pub struct Place(TempDir);

impl Default for Place {
    fn default() -> Self {
        Self::new()
    }
}

impl Place {
    pub fn new() -> Self {
        Self(scratch())
    }

    /// Without root, the test is said to be skipped and there is no place.
    pub fn for_root() -> Option<Self> {
        need_root().then(Self::new)
    }

    /// This test runs alone, and what it starts goes before other work, where that is allowed. A
    /// sampler learns little of a program while either of them waits for a CPU.
    pub fn favoured() -> Self {
        crate::run_alone();
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
        Self::new()
    }

    /// With a file named `data`, none of which is cached.
    pub fn with_cold_data(bytes: u64) -> Self {
        let place = Self::new();
        place.cold("data", bytes);
        place
    }

    /// With C source built as `./name`.
    pub fn with_program(self, name: &str, source: &str) -> Self {
        self.compile(name, source, &[]);
        self
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn cold(&self, name: &str, size_bytes: u64) {
        cold_file(&self.path(name), size_bytes);
    }

    pub fn compile(&self, name: &str, source: &str, flags: &[&str]) {
        compile_c(self.dir(), name, source, flags);
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = clean_command(program);
        command.current_dir(self.dir());
        command
    }

    /// As [`Place::command`], but never as root, and with nothing from root's home.
    pub fn unprivileged(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", self.dir());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Puts iocause here, since an ordinary user may be unable to reach the build.
    pub fn reachable_iocause(&self) -> PathBuf {
        let copy = self.path("iocause");
        if !copy.exists() && std::fs::hard_link(built_iocause(), &copy).is_err() {
            // A copy written by this process could be held open by another thread's fork.
            succeed(clean_command("install").arg(built_iocause()).arg(&copy));
        }
        copy
    }

    /// iocause as an ordinary user, with `arguments` split at spaces.
    pub fn unprivileged_iocause(&self, arguments: &str) -> Command {
        let mut command = self.unprivileged(self.reachable_iocause());
        command.args(arguments.split_whitespace());
        command
    }

    /// Runs a script unwatched, and returns what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        printed(self.command("sh").args(["-ec", script]))
    }
}
