//! One emulated machine, which the tests take in turn. `scripts/guest/run` boots it.

use iocause_testkit::{
    Explained, clean_command, need_program, read_json, scratch, skip, stderr, succeed,
};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use tempfile::TempDir;

/// The status with which `scripts/guest/prepare` says that the kernel cannot be had here.
const UNAVAILABLE: i32 = 77;

/// It is never dropped. The runner sees its input end with this process, and stops the guest.
static MACHINE: Mutex<Option<Child>> = Mutex::new(None);

/// `6.1`, or whichever `IOCAUSE_GUEST` names.
pub fn kernel() -> String {
    std::env::var("IOCAUSE_GUEST").unwrap_or_else(|_| "6.1".to_owned())
}

fn is_arm64() -> bool {
    kernel().contains("arm64")
}

fn script(name: &str) -> Command {
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/guest");
    let mut command = clean_command(scripts.join(name));
    command.arg(kernel());
    command
}

/// The directory that the guest can reach. Each test has a folder in it.
fn shared() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

/// A test's folder in the guest's reach, with the programs that go in and the results that come out.
pub struct Guest {
    folder: TempDir,
    log: String,
}

impl Guest {
    /// Where no guest can run, the test is said to be skipped and there is none.
    pub fn new() -> Option<Self> {
        let emulator = if is_arm64() { "qemu-system-aarch64" } else { "qemu-system-x86_64" };
        let can_run = (cfg!(target_arch = "x86_64") || skip("it needs an x86-64 machine"))
            && need_program(emulator)
            && need_program("apt-get");
        let prepared = can_run.then(|| script("prepare").output().unwrap())?;
        if prepared.status.code() == Some(UNAVAILABLE) {
            skip(&stderr(&prepared));
            return None;
        }
        assert!(prepared.status.success(), "{}", stderr(&prepared));
        let folder = tempfile::Builder::new().prefix("guest-").tempdir_in(shared()).unwrap();
        Some(Self { folder, log: String::new() })
    }

    fn program_path(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path("bin")).unwrap();
        self.path("bin").join(name)
    }

    /// With C source built as the program `name`, on the guest's `PATH`.
    pub fn with_program(self, name: &str, source: &str, flags: &[&str]) -> Self {
        let sources = scratch();
        let source_path = sources.path().join("program.c");
        fs::write(&source_path, source).unwrap();
        let mut compiler = clean_command(if is_arm64() { "aarch64-linux-gnu-gcc" } else { "cc" });
        compiler.args(["-O1", "-D_GNU_SOURCE", "-pthread", "-o"]);
        succeed(compiler.args([self.program_path(name), source_path]).args(flags));
        self
    }

    /// With the `load` of the scenarios.
    pub fn with_load(self) -> Self {
        self.with_program("load", include_str!("../explain/programs/load.c"), &[])
    }

    /// Runs a bash script, which must succeed. `scripts/guest/prelude.sh` says what it can use.
    #[track_caller]
    pub fn run(mut self, script: &str) -> Self {
        fs::write(self.path("script"), script).unwrap();
        let answer = self.ask();
        let log = fs::read(self.path("script.log")).unwrap_or_default();
        self.log = String::from_utf8_lossy(&log).into_owned();
        let status = answer.split_whitespace().next();
        assert_eq!(status, Some("0"), "on Linux {}:\n{}", kernel(), self.log);
        self
    }

    /// The runner's answer to this folder's script, or nothing if the guest died.
    fn ask(&self) -> String {
        let mut machine = MACHINE.lock().unwrap_or_else(PoisonError::into_inner);
        let runner = machine.get_or_insert_with(|| self.boot());
        let name = self.folder.path().file_name().unwrap().display();
        let mut answer = String::new();
        if writeln!(runner.stdin.as_mut().unwrap(), "{name}/script").is_ok() {
            BufReader::new(runner.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        }
        if answer.is_empty() || answer.contains("spent") {
            runner.wait().unwrap();
            *machine = None;
        }
        answer
    }

    /// The first script brings iocause along, and it stays for the others.
    fn boot(&self) -> Child {
        let binary = std::env::var_os("IOCAUSE_GUEST_BINARY").unwrap_or(crate::IOCAUSE.into());
        fs::copy(binary, self.program_path("iocause")).unwrap();
        let mut runner = script("run");
        runner.arg(shared()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    }

    /// What the script printed.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// Where a file is that the script left in `$OUT`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The result of the script's `explain NAME …`, or whatever else it left as `$OUT/NAME.json`.
    pub fn explained(&self, name: &str) -> Explained {
        let json = read_json(&self.path(&format!("{name}.json")));
        Explained { json, text: format!("{name}, on Linux {}:\n{}", kernel(), self.log()) }
    }
}
