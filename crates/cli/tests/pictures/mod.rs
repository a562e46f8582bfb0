//! `--html`, `--csv` and `iocause report`, through the real binary and a real browser.

mod account;
mod browser;
mod csv;
mod pages;
mod perfetto;
mod saved;
mod size;

use iocause_core::document::Document;
use iocause_experiment::run_result::RunResult;
use iocause_testkit::{iocause, printed, read_json};
use iocause_workload::trial::RankResult;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Results that earlier versions saved. They must always open.
const FIXTURES: [&str; 9] =
    ["compare", "explain", "explain-log", "fix", "plan", "receive", "run", "run-model", "survey"];

/// A file name with all that could break out of a page, a table or a terminal.
const HOSTILE: &[u8] = b"=1+1,\"x\"<img src=x onerror=alert(1)><script>&amp;\x1b[31m\n\xff";
const HOSTILE_AS_TEXT: &str =
    r#"=1+1,"x"<img src=x onerror=alert(1)><script>&amp;\u{1b}[31m\n\xff"#;

fn hostile() -> &'static OsStr {
    OsStr::from_bytes(HOSTILE)
}

fn fixture(name: &str) -> PathBuf {
    crate::fixtures::fixture(&format!("early/{name}.json"))
}

/// A result that was written by hand, with waits, a stall, a neighbour and findings that overlap.
fn made_up() -> serde_json::Value {
    serde_json::from_str(include_str!("made-up.json")).unwrap()
}

/// As [`made_up`], with a hostile name for every file, process, device and frame.
fn made_up_hostile() -> serde_json::Value {
    let name = serde_json::Value::from(iocause_core::text::from_bytes(HOSTILE)).to_string();
    let mut json = include_str!("made-up.json").to_owned();
    for plain in ["16404", "postgres", "restic", "cron", "nvme0n1", "backup", "odd_driver_wait"] {
        json = json.replace(plain, &name[1..name.len() - 1]);
    }
    serde_json::from_str(&json).unwrap()
}

/// A saved MPI run with its ranks made into `count`, on hosts with hostile names, one of them slow.
fn many_ranks(count: usize) -> serde_json::Value {
    let saved = crate::fixtures::fixture("0.1.0/results/run-mpi.json");
    let mut document: Document<RunResult> = serde_json::from_value(read_json(&saved)).unwrap();
    for trial in &mut document.body.cells[0].trials {
        let copy = |rank: usize| {
            let host = format!("{}{}", iocause_core::text::from_bytes(HOSTILE), rank / 8);
            let model = &trial.ranks[if rank / 8 == 5 { 3 } else { rank % 2 }];
            RankResult { rank: rank as u32, host, ..model.clone() }
        };
        trial.ranks = (0..count).map(copy).collect();
    }
    iocause_experiment::run::analyse(&mut document.body);
    serde_json::to_value(document).unwrap()
}

fn page_from(result: &serde_json::Value) -> String {
    let saved = iocause_report::SavedResult::parse(result.to_string().as_bytes()).unwrap();
    saved.body.html(&saved.environment)
}

fn page_of(result: &Path) -> String {
    printed(iocause(Path::new("/"), "report --html -").arg(result))
}

/// The markup of the section with this id.
#[track_caller]
fn section<'a>(page: &'a str, id: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("<section id=\"{id}\">")).expect(id);
    rest.split_once("</section>").unwrap().0
}
