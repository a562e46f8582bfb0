//! PostMark's calls and reports, against the installed program.

use super::failures;
use crate::IOCAUSE;
use iocause_testkit::{command, listing, need_program, refusal, run, run_json, scratch, succeed};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

const OURS: &str = "iocause compat postmark";

/// The calls on PostMark's files, each as its name, its file, and the bytes that it moved.
fn calls(program: &str, config: &str) -> Vec<String> {
    let scratch = scratch();
    let dir = scratch.path();
    ["one", "two", "three"].iter().for_each(|name| fs::create_dir(dir.join(name)).unwrap());
    fs::write(dir.join("config"), config).unwrap();
    let program = program.replace("iocause", IOCAUSE);
    let traced = "openat,read,write,close,unlink,unlinkat,mkdir,mkdirat,rmdir";
    run(dir, &format!("strace -ff -qq -y -s0 -e trace={traced} -o trace {program} config"));
    let traces = listing(dir).into_iter().filter(|(name, _)| name.starts_with("trace."));
    let text: String =
        traces.map(|(name, _)| fs::read_to_string(dir.join(name)).unwrap()).collect();
    text.lines().filter_map(|line| call(line, dir.to_str().unwrap())).collect()
}

fn call(line: &str, dir: &str) -> Option<String> {
    let (name, rest) = line.split_once('(')?;
    let descriptor =
        rest.split(['<', '>']).nth(1).filter(|_| !rest.starts_with('"')).unwrap_or(dir);
    let path = format!("{descriptor}/{}", rest.split('"').nth(1).unwrap_or_default());
    // iocause works in a private directory inside each location.
    let parts = path.strip_prefix(dir)?.split('/');
    let parts: Vec<&str> =
        parts.filter(|part| !part.is_empty() && !part.contains("iocause")).collect();
    parts.last()?.trim_start_matches('s').parse::<u32>().ok()?;
    let detail = match name {
        "read" | "write" => rest.rsplit_once(", ")?.1.replace(' ', ""),
        "openat" => rest.split(", ").nth(2)?.split(')').next()?.replace("|O_NOCTTY", ""),
        _ => String::new(),
    };
    let detail = detail.replace("|O_CLOEXEC", "").replace("|O_LARGEFILE", "");
    let name = if line.contains("AT_REMOVEDIR") { "rmdir" } else { name.trim_end_matches("at") };
    Some(format!("{name} {} {detail}", parts.join("/")))
}

fn any_config() -> impl Strategy<Value = String> {
    let locations = ["", "one", "+one 2\nset location +two 1\nset location +three 4"];
    let blocks = || prop_oneof![Just(512u32), Just(4096), 300..9000u32];
    let files =
        (1..=i32::MAX, 1..25u32, 10..60u32, 0..4u32, prop::sample::select(locations.to_vec()));
    let sizes = (prop_oneof![Just(4096u32), 1..9000u32], prop_oneof![Just(0u32), 0..20_000u32]);
    let calls = (blocks(), blocks(), any::<bool>(), -1..=10, -1..=10);
    (files, sizes, calls).prop_map(
        |(files, (low, more), (read, write, buffering, reads, creates))| {
            let (seed, number, transactions, subdirectories, location) = files;
            let location = if location.is_empty() {
                String::new()
            } else {
                format!("set location {location}")
            };
            format!(
                "set seed {seed}\nset number {number}\nset transactions {transactions}\n\
             set subdirectories {subdirectories}\n{location}\nset size {low} {}\nset read {read}\n\
             set write {write}\nset buffering {buffering}\nset bias read {reads}\n\
             set bias create {creates}\nrun\nquit\n",
                low + more
            )
        },
    )
}

#[test]
fn any_config_makes_postmarks_calls() {
    if !need_program("postmark") || !need_program("strace") {
        return;
    }
    let mut runner = TestRunner::deterministic();
    let configs: Vec<_> =
        (0..40).map(|_| any_config().new_tree(&mut runner).unwrap().current()).collect();
    let wrong = failures(&configs, |config| {
        let [theirs, ours] = ["postmark", OURS].map(|program| calls(program, config));
        assert!(theirs.len() >= 4, "{config}");
        let at = (0..theirs.len().max(ours.len())).find(|at| theirs.get(*at) != ours.get(*at))?;
        Some(format!(
            "{config:?}\n  at {at}: PostMark {:?}, iocause {:?}",
            theirs.get(at),
            ours.get(at)
        ))
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_session_prints_what_postmarks_does() {
    if !need_program("postmark") {
        return;
    }
    let scratch = scratch();
    let dir = scratch.path();
    fs::write(dir.join(".pmrc"), "set number 20\nset transactions 50\nset size 1024 3000\n")
        .unwrap();
    let typed = "show\nrun\nset location +. 2\nset subdirectories 2\nset read 2048\nset report terse\n\
        show\nrun\nrun saved\nrun saved\nquit\n";
    fs::write(dir.join("typed"), typed).unwrap();
    let [theirs, ours] = ["postmark", OURS].map(|program| {
        let output = succeed(command(dir, program).stdin(File::open(dir.join("typed")).unwrap()));
        let saved = fs::read_to_string(dir.join("saved")).unwrap();
        fs::remove_file(dir.join("saved")).unwrap();
        // Times and rates depend on the clock; a terse line has nothing else.
        let timeless = |line: &str| match line.split(' ').count() {
            13 if line.starts_with(|letter: char| letter.is_ascii_digit()) => "terse".to_owned(),
            _ if line.contains("seconds") => "seconds".to_owned(),
            _ => line.split(" (").next().unwrap().to_owned(),
        };
        (String::from_utf8(output.stdout).unwrap() + &saved)
            .lines()
            .map(timeless)
            .collect::<Vec<_>>()
    });
    assert_eq!(ours, theirs);
}

#[test]
fn the_built_in_and_a_config_file_run_the_same_sequence() {
    let scratch = scratch();
    let dir = scratch.path();
    fs::write(dir.join("config"), "\u{feff}# mail\r\nSET number 30\r\nset bias read 2\r\nrun")
        .unwrap();
    let counts = |workload: &str| {
        let words = format!(
            "iocause run {workload} --set transactions=80 --set seed=7 --rounds 1 --json -"
        );
        let trial = run_json(dir, &words)["cells"][0]["trials"][0].take();
        ["read_bytes", "write_bytes", "write_calls"].map(|count| trial[count].as_u64().unwrap())
    };
    assert_eq!(counts("config"), counts("postmark --set number=30 --set bias_read=2"));
    assert_ne!(counts("config"), counts("postmark --set number=30"));
    assert_eq!(listing(dir).len(), 1);
}

#[test]
fn a_run_that_is_out_of_files_has_no_report() {
    let scratch = scratch();
    fs::write(scratch.path().join("config"), "set number 3\nset bias create 0\nrun").unwrap();
    let printed = run(scratch.path(), &format!("{OURS} config"));
    assert!(printed.contains("out of files!") && !printed.contains("seconds"), "{printed}");
}

#[test]
fn a_signal_ends_a_session_that_waits_at_its_prompt() {
    let scratch = scratch();
    fs::write(scratch.path().join("config"), "set number 5\nset transactions 1\nrun").unwrap();
    let mut session = command(scratch.path(), &format!("{OURS} config"));
    let mut session = session.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (_keyboard, screen) = (session.stdin.take(), session.stdout.take().unwrap());
    BufReader::new(screen).skip_until(b'>').unwrap();
    kill_process(Pid::from_child(&session), Signal::TERM).unwrap();
    assert_eq!(session.wait().unwrap().code(), Some(143));
}

#[test]
fn no_shell_runs_and_no_file_of_the_users_is_lost() {
    let scratch = scratch();
    let dir = scratch.path();
    fs::write(dir.join("1"), "mine").unwrap();
    fs::write(
        dir.join("config"),
        "set location .\nset number 5\nset transactions 3\n!touch ran\nrun",
    )
    .unwrap();
    let before = listing(dir);
    for program in ["iocause run", OURS] {
        assert!(
            refusal(&mut command(dir, &format!("{program} config")))
                .contains("config:4: '!' is refused")
        );
    }
    assert_eq!(listing(dir), before);
}

#[test]
fn an_equals_sign_may_follow_a_setting() {
    let dir = scratch();
    let shown = |config: &str| {
        fs::write(dir.path().join("config"), config).unwrap();
        iocause_testkit::run(dir.path(), "iocause compat postmark config")
    };
    let spaced =
        shown("set number 200\nset size 1000 2000\nset bias read 3\nset location a=b\nshow");
    assert!(spaced.contains("files is 200") && spaced.contains("a=b"), "{spaced}");
    assert_eq!(
        shown("set number=200\nset size = 1000 2000\nset bias read=3\nset location=a=b\nshow"),
        spaced
    );
}
