use iocause_testkit::{cold_file, compile_c, read_json, scratch, succeed};
use serde_json::Value;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;
pub const NOBODY: u32 = 65_534;
pub const IOCAUSE: &str = env!("CARGO_BIN_EXE_iocause");

/// A scratch directory to run commands in.
pub struct Place(TempDir);

/// A finished `iocause fix`.
pub struct Fixed {
    pub output: Output,
    pub json: Value,
}

impl Place {
    pub fn new() -> Self {
        Self(scratch())
    }

    /// With a file named `data`, none of which is cached.
    pub fn with_cold_data(bytes: u64) -> Self {
        let place = Self::new();
        cold_file(&place.join("data"), bytes);
        place
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Builds `./scan`.
    pub fn with_scan(self) -> Self {
        compile_c(self.path(), "scan", include_str!("programs/scan.c"), &[]);
        self
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path());
        command
    }

    pub fn shell(&self, script: &str) -> String {
        String::from_utf8(succeed(self.command("sh").args(["-c", script])).stdout).unwrap()
    }

    /// `iocause fix`, with `arguments` split at spaces.
    pub fn fix_command(&self, arguments: &str) -> Command {
        self.fix_by(IOCAUSE, arguments)
    }

    /// The same as an ordinary user, who may not be able to reach the build directory.
    pub fn fix_command_as_nobody(&self, arguments: &str) -> Command {
        succeed(self.command("install").args([IOCAUSE, "iocause"]));
        let mut command = self.fix_by(self.join("iocause"), arguments);
        command.uid(NOBODY).gid(NOBODY);
        command
    }

    fn fix_by(&self, iocause: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = self.command(iocause);
        command.args(["fix", "--json", "fix.json"]).args(arguments.split_whitespace());
        command
    }

    pub fn fix(&self, arguments: &str) -> Fixed {
        self.finish(&mut self.fix_command(arguments)).succeeded()
    }

    pub fn fix_script(&self, options: &str, script: &str) -> Fixed {
        self.finish(self.fix_command(options).args(["--", "sh", "-c", script])).succeeded()
    }

    pub fn finish(&self, command: &mut Command) -> Fixed {
        self.result_of(command.output().unwrap())
    }

    pub fn result_of(&self, output: Output) -> Fixed {
        let path = self.join("fix.json");
        assert!(path.exists(), "{}", String::from_utf8_lossy(&output.stderr));
        let json = read_json(&path);
        fs::remove_file(path).unwrap();
        Fixed { output, json }
    }
}

impl Fixed {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.output.status.success(), "{}: {}", self.output.status, self.report());
        self
    }

    pub fn report(&self) -> String {
        String::from_utf8_lossy(&self.output.stderr).into_owned()
    }

    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&self.output.stdout).into_owned()
    }

    /// The bytes of one kind of action, over all files.
    pub fn bytes(&self, action: &str) -> u64 {
        let actions = self.json["actions"].as_array().unwrap().iter();
        actions.filter(|it| it["action"] == action).map(|it| it["bytes"].as_u64().unwrap()).sum()
    }

    #[track_caller]
    pub fn assert_did(&self, action: &str, least_bytes: u64) {
        assert!(self.bytes(action) >= least_bytes, "too little {action}: {}", self.report());
    }

    #[track_caller]
    pub fn assert_did_nothing(&self) {
        assert_eq!(self.json["actions"], serde_json::json!([]), "{}", self.report());
    }

    #[track_caller]
    pub fn assert_skipped(&self, words: &str) {
        let mut skipped = self.json["skipped"].as_array().unwrap().iter();
        let is_found = skipped.any(|it| it["reason"].as_str().unwrap().contains(words));
        assert!(is_found, "nothing was skipped for '{words}': {}", self.report());
    }
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(mut is_done: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if is_done() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("it did not happen within a minute");
}
