//! `run --mpi` under Open MPI, MPICH and Slurm, on one host and on two. The script `cluster` makes the
//! hosts, on a network of their own.

mod failures;
mod runs;

use iocause_testkit::{Place, entries, items, need_program, read_json, said};
use serde_json::Value;
use std::path::Path;

const RUN: &str = "iocause run --mpi --dir shared --json result.json";
/// Each is followed by `-n RANKS`.
const LAUNCHERS_ON_HOSTS: [&str; 2] = ["open_mpi_on_hosts", "mpich_on_hosts"];

struct Outcome {
    place: Place,
    status: Option<i32>,
    text: String,
}

/// `None` if the test is skipped. No scratch file may be left, however the script ends.
#[track_caller]
fn cluster(script: &str) -> Option<Outcome> {
    let programs = ["mpirun.openmpi", "mpirun.mpich", "slurmd", "bindfs", "ip"];
    let place = Place::for_root().filter(|_| programs.into_iter().all(need_program))?;
    let path = format!(
        "{}:{}",
        Path::new(crate::IOCAUSE).parent()?.display(),
        std::env::var("PATH").unwrap()
    );
    let mut command = place.command("timeout");
    command.args([
        "--signal=KILL",
        "120",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mpi/cluster"),
    ]);
    let output = command.arg(script).env("PATH", path).output().unwrap();
    let text = format!("{script}\n{}", said(&output));
    let left = entries(&place.path("shared"));
    assert!(left.iter().all(|name| name.starts_with("kept")), "{left:?} is left by {text}");
    Some(Outcome { place, status: output.status.code(), text })
}

impl Outcome {
    #[track_caller]
    fn result(&self) -> Value {
        assert_eq!(self.status, Some(0), "{}", self.text);
        read_json(&self.place.path("result.json"))
    }

    #[track_caller]
    fn trial(&self) -> Value {
        self.result()["cells"][0]["trials"][0].take()
    }

    /// Lines are joined, since a report wraps them.
    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        let output = self.text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(output.contains(words), "no '{words}' in {}", self.text);
        self
    }

    #[track_caller]
    fn is_refused(&self, words: &str) {
        assert_eq!(self.says(words).status, Some(2), "{}", self.text);
        assert_eq!(self.text.matches("iocause: ").count(), 1, "{}", self.text);
        assert!(!self.place.path("result.json").exists());
    }
}

fn of_each_rank(trial: &Value, field: &str) -> Vec<u64> {
    items(&trial["ranks"]).iter().map(|rank| rank[field].as_u64().unwrap()).collect()
}
