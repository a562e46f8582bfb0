//! Running `iocause fix`, and asking its result questions.

use crate::process::built_iocause;
use crate::{Place, read_json};
use serde_json::Value;
use std::fs;
use std::process::{Command, Output};

/// A finished `iocause fix`.
pub struct Fixed {
    pub output: Output,
    pub json: Value,
}

impl Place {
    /// `iocause fix`, with `arguments` split at spaces.
    pub fn fix_command(&self, arguments: &str) -> Command {
        as_fix(self.command(built_iocause()), arguments)
    }

    pub fn fix_command_as_nobody(&self, arguments: &str) -> Command {
        as_fix(self.unprivileged(self.reachable_iocause()), arguments)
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
        let path = self.path("fix.json");
        assert!(path.exists(), "{}", String::from_utf8_lossy(&output.stderr));
        let json = read_json(&path);
        fs::remove_file(path).unwrap();
        Fixed { output, json }
    }
}

fn as_fix(mut iocause: Command, arguments: &str) -> Command {
    iocause.args(["fix", "--json", "fix.json"]).args(arguments.split_whitespace());
    iocause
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
