//! Files and processes, as a report names them.

use iocause_core::text::from_os;
use iocause_diagnose::Finding;
use std::path::Path;

pub(crate) struct Names {
    prefix: String,
}

impl Names {
    pub fn under(here: &Path) -> Self {
        Self { prefix: format!("{}/", from_os(here).trim_end_matches('/')) }
    }

    /// From the directory of the finding's first file.
    pub fn beside(finding: &Finding) -> Self {
        let directory = finding.files.first().and_then(|path| path.rsplit_once('/'));
        Self { prefix: format!("{}/", directory.unwrap_or_default().0) }
    }

    pub fn of<'a>(&self, path: &'a str) -> &'a str {
        match path.strip_prefix(&self.prefix).filter(|_| self.prefix != "/") {
            Some("") => "./",
            rest => rest.unwrap_or(path),
        }
    }

    /// One name for several files. `paths` must not be empty.
    pub fn of_many(&self, paths: &[&str]) -> String {
        format!("files under {}", self.of(usual_directory(paths)))
    }
}

/// The deepest directory that holds most of `paths`, with a slash at its end.
fn usual_directory<'a>(paths: &[&'a str]) -> &'a str {
    let mut sorted = paths.to_vec();
    sorted.sort_unstable();
    // Whatever most paths begin with, the middle one does too.
    let middle = sorted[sorted.len() / 2];
    let holds_most = |directory: &&str| {
        sorted.iter().filter(|path| path.starts_with(directory)).count() * 4 >= sorted.len() * 3
    };
    let mut directories = middle.rmatch_indices('/').map(|(at, _)| &middle[..=at]);
    directories.find(holds_most).unwrap_or("./")
}

/// `restic (pid 5120)`, with as much of that as is known.
pub(crate) fn process(program: Option<&str>, pid: Option<u32>) -> Option<String> {
    match (program.filter(|name| !name.is_empty()), pid) {
        (Some(program), Some(pid)) => Some(format!("{program} (pid {pid})")),
        (Some(program), None) => Some(program.to_owned()),
        (None, pid) => pid.map(|pid| format!("process {pid}")),
    }
}
