//! `iocause explain` with the BPF tracer, on the real kernel and real programs.

mod advice;
mod calls;
mod causes;
mod filesystems;
mod real_programs;
mod report;
mod time;

use iocause_testkit::{need_root, read_json, scratch, succeed};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const IOCAUSE: &str = env!("CARGO_BIN_EXE_iocause");
const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// A scratch directory to run programs in.
struct Place(TempDir);

impl Place {
    /// `None` without root.
    fn new() -> Option<Self> {
        need_root().then(|| Self(scratch()))
    }

    fn dir(&self) -> &Path {
        self.0.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    fn cold(&self, name: &str, size_bytes: u64) {
        iocause_testkit::cold_file(&self.path(name), size_bytes);
    }

    fn compile(&self, name: &str, source: &str, flags: &[&str]) {
        iocause_testkit::compile_c(self.dir(), name, source, flags);
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).env("LC_ALL", "C");
        command
    }

    /// Runs a shell script unwatched.
    fn sh(&self, script: &str) {
        succeed(self.command("sh").args(["-ec", script]));
    }

    /// Explains a command whose words hold no spaces.
    fn explain(&self, line: &str) -> Explained {
        self.explain_words(&line.split(' ').collect::<Vec<_>>())
    }

    fn explain_sh(&self, script: &str) -> Explained {
        self.explain_words(&["sh", "-c", script])
    }

    fn explain_words(&self, words: &[&str]) -> Explained {
        self.explain_under(&[], words)
    }

    /// `wrapper` is what iocause is given before `explain`, such as the words that make a lab.
    fn explain_under(&self, wrapper: &[&str], words: &[&str]) -> Explained {
        let json = self.path("result.json");
        let mut command = self.command(IOCAUSE);
        command
            .args(wrapper)
            .args(["explain", "--tracer", "bpf", "--json"])
            .arg(&json)
            .arg("--")
            .args(words);
        let text = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert!(json.exists(), "{text}");
        let explained = Explained { json: read_json(&json), text };
        std::fs::remove_file(json).unwrap();
        assert_eq!(explained.json["lost_events"], 0, "{}", explained.text);
        explained
    }
}

struct Explained {
    json: Value,
    text: String,
}

impl Explained {
    fn list(&self, field: &str) -> &[Value] {
        self.json[field].as_array().unwrap()
    }

    fn causes(&self) -> Vec<&str> {
        self.list("findings").iter().map(|finding| finding["cause"].as_str().unwrap()).collect()
    }

    fn notes(&self) -> Vec<&str> {
        self.list("notes").iter().map(|note| note["note"].as_str().unwrap()).collect()
    }

    /// The finding of `cause`, whose first file's path must hold `name`.
    #[track_caller]
    fn finding(&self, cause: &str, name: &str) -> &Value {
        let finding = self.list("findings").iter().find(|finding| finding["cause"] == cause);
        let finding = finding.unwrap_or_else(|| panic!("no {cause}:\n{}", self.text));
        assert!(finding["files"][0].as_str().unwrap().contains(name), "{}", self.text);
        finding
    }

    /// The command succeeded, and `cause` was ruled out.
    #[track_caller]
    fn lacks(&self, cause: &str) -> &Self {
        assert_eq!(self.json["exit_status"], 0, "{}", self.text);
        assert!(self.list("ruled_out").iter().any(|out| out["cause"] == cause), "{}", self.text);
        self
    }

    #[track_caller]
    fn is_innocent(&self) -> &Self {
        assert_eq!(self.json["exit_status"], 0, "{}", self.text);
        assert_eq!(self.causes(), [""; 0], "{}", self.text);
        self
    }

    #[track_caller]
    fn file(&self, name: &str) -> &Value {
        let is_named = |file: &&Value| Path::new(file["path"].as_str().unwrap()).ends_with(name);
        self.list("files")
            .iter()
            .find(is_named)
            .unwrap_or_else(|| panic!("no {name}:\n{}", self.text))
    }

    #[track_caller]
    fn counts<const N: usize>(&self, name: &str, fields: [&str; N]) -> [u64; N] {
        fields.map(|field| self.file(name)[field].as_u64().unwrap())
    }

    #[track_caller]
    fn count(&self, name: &str, field: &str) -> u64 {
        self.counts(name, [field])[0]
    }
}
