//! Running `iocause explain`, and asking its result questions.

use crate::json::summary;
use crate::process::built_iocause;
use crate::{Place, causes, file, finding, items, read_json, stderr, succeed};
use serde_json::Value;
use std::ffi::OsStr;
use std::process::Command;

/// A finished `iocause explain`.
pub struct Explained {
    pub json: Value,
    /// The report, or where that was not kept, the main fields of the JSON.
    pub text: String,
}

/// With the BPF tracer, which must lose no event.
impl Place {
    /// Explains a command whose words hold no spaces.
    pub fn explain(&self, line: &str) -> Explained {
        self.explain_words(&line.split(' ').collect::<Vec<_>>())
    }

    pub fn explain_sh(&self, script: &str) -> Explained {
        self.explain_words(&["sh", "-c", script])
    }

    pub fn explain_words(&self, words: &[&str]) -> Explained {
        self.explain_under(&[], words)
    }

    /// `wrapper` is what iocause is given before `explain`, such as the words that make a lab.
    pub fn explain_under(&self, wrapper: &[&str], words: &[&str]) -> Explained {
        let json = self.path("result.json");
        let mut command = self.command(built_iocause());
        command
            .args(wrapper)
            .args(["explain", "--tracer", "bpf", "--json"])
            .arg(&json)
            .arg("--")
            .args(words);
        let text = stderr(&command.output().unwrap());
        assert!(json.exists(), "{text}");
        let explained = Explained { json: read_json(&json), text };
        std::fs::remove_file(json).unwrap();
        assert_eq!(explained.json["lost_events"], 0, "{}", explained.text);
        explained
    }
}

/// With any tracer, as an ordinary user wherever the tracer allows it.
impl Place {
    /// `program`, as the user that `tracer` is tested with.
    pub fn for_tracer(&self, tracer: &str, program: impl AsRef<OsStr>) -> Command {
        if tracer == "bpf" { self.command(program) } else { self.unprivileged(program) }
    }

    /// `iocause explain`, which saves what [`Place::explained`] reads.
    pub fn explain_command(&self, tracer: &str) -> Command {
        let _ = std::fs::remove_file(self.path("report.json"));
        let mut command = self.for_tracer(tracer, self.reachable_iocause());
        command.args(["explain", "--tracer", tracer, "--json", "report.json"]);
        command
    }

    pub fn explain_script(&self, tracer: &str, script: &str) -> Explained {
        succeed(self.explain_command(tracer).args(["--", "sh", "-c", script]));
        self.explained()
    }

    /// The result in `report.json`.
    pub fn explained(&self) -> Explained {
        read_json(&self.path("report.json")).into()
    }
}

impl From<Value> for Explained {
    fn from(json: Value) -> Self {
        Self { text: summary(&json), json }
    }
}

impl std::fmt::Display for Explained {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.text)
    }
}

impl Explained {
    pub fn list(&self, field: &str) -> &[Value] {
        items(&self.json[field])
    }

    pub fn causes(&self) -> Vec<&str> {
        causes(&self.json)
    }

    /// The causes that lie in the program. What lies around it depends on the machine's other work.
    pub fn own_causes(&self) -> Vec<&str> {
        let around =
            ["noisy-neighbour", "io-limit", "slow-device", "cache-thrash", "journal-stall"];
        self.causes().into_iter().filter(|cause| !around.contains(cause)).collect()
    }

    /// The finding of `cause`, whose first file's path must hold `name`.
    #[track_caller]
    pub fn finding(&self, cause: &str, name: &str) -> &Value {
        let finding = finding(&self.json, cause);
        assert!(finding["files"][0].as_str().unwrap().contains(name), "{self}");
        finding
    }

    #[track_caller]
    pub fn file(&self, name: &str) -> &Value {
        file(&self.json, name)
    }

    pub fn notes(&self) -> Vec<&str> {
        self.list("notes").iter().map(|note| note["note"].as_str().unwrap()).collect()
    }

    /// The command succeeded, and `cause` was ruled out.
    #[track_caller]
    pub fn lacks(&self, cause: &str) -> &Self {
        assert_eq!(self.json["exit_status"], 0, "{}", self.text);
        assert!(self.list("ruled_out").iter().any(|out| out["cause"] == cause), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn has_no_findings(&self) -> &Self {
        assert_eq!(self.json["exit_status"], 0, "{}", self.text);
        assert_eq!(self.own_causes(), [""; 0], "{}", self.text);
        self
    }

    #[track_caller]
    pub fn counts<const N: usize>(&self, name: &str, fields: [&str; N]) -> [u64; N] {
        fields.map(|field| self.file(name)[field].as_u64().unwrap())
    }

    #[track_caller]
    pub fn count(&self, name: &str, field: &str) -> u64 {
        self.counts(name, [field])[0]
    }

    pub fn files_blamed_for(&self, cause: &str) -> Vec<&str> {
        let findings = self.list("findings").iter().filter(|finding| finding["cause"] == cause);
        let files = findings.flat_map(|finding| finding["files"].as_array().expect("files"));
        files.filter_map(Value::as_str).collect()
    }

    pub fn is_unchecked(&self, cause: &str) -> bool {
        self.list("not_checked").iter().any(|entry| entry["cause"] == cause)
    }

    /// What most of the time went to, leaving out the wait for a CPU, which other tests cause.
    pub fn main_use_of_time(&self) -> &str {
        let mut uses = self.list("time").iter().filter_map(|share| share["spent_on"].as_str());
        uses.find(|spent_on| *spent_on != "run-queue").expect("an account of the time")
    }

    /// The finding of `cause` gives advice with these words, and all its advice says what is risked.
    #[track_caller]
    pub fn advises(&self, cause: &str, name: &str, words: &str) {
        let advice = self.finding(cause, name)["advice"].as_array().unwrap();
        assert!(
            advice.iter().any(|advice| advice["text"].as_str().unwrap().contains(words)),
            "{}",
            self.text
        );
        assert!(
            advice
                .iter()
                .all(|advice| advice["durability"].as_str().is_some_and(|text| !text.is_empty()))
        );
    }
}
