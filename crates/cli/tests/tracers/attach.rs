//! `--pid`: a process that was running first, perhaps in a container, and that must be left unharmed.

use crate::behaviour::interrupted_on_terminal;
use crate::harness::{Bench, Job, Report, eventually, tracers};
use iocause_testkit::{need_program, need_root, succeed};
use rustix::process::Signal;
use std::process::Command;

/// A shell whose child already has its file open, and flushes until the test ends.
const STORM: &str = "dd if=/dev/zero of=data bs=512 count=1000000 oflag=dsync; true";

fn attachable() -> impl Iterator<Item = &'static str> {
    tracers().into_iter().filter(|tracer| *tracer != "ptrace")
}

fn start_storm(bench: &Bench, command: &mut Command) -> Job {
    let job = Job::start(command);
    await_growth(bench);
    job
}

fn await_growth(bench: &Bench) {
    let size = || bench.path("data").metadata().map_or(0, |file| file.len());
    let before = size();
    eventually("the file grows", || size() > before);
}

fn explain_pid(bench: &Bench, tracer: &str, job: &Job) -> Command {
    let mut explain = bench.explain(tracer);
    explain.args(["--pid", &job.0.id().to_string()]);
    explain
}

fn assert_storm(report: &Report, path: &str) {
    assert_eq!(report.files_blamed_for("sync-storm"), [path], "{report}");
    assert_eq!(report.0["findings"][0]["processes"][0]["program"], "dd", "{report}");
}

#[test]
fn a_running_child_and_its_open_file_are_found() {
    for tracer in attachable() {
        let bench = Bench::favoured();
        let storm = start_storm(&bench, bench.unprivileged("sh").args(["-c", STORM]));
        succeed(explain_pid(&bench, tracer, &storm).args(["--for", "1s"]));
        assert_storm(&bench.report(), bench.path("data").to_str().unwrap());

        let mut watcher = Job::start(&mut explain_pid(&bench, tracer, &storm));
        assert!(watcher.error_line().contains(tracer));
        watcher.signal(Signal::KILL);
        watcher.finish();
        await_growth(&bench);
    }
}

#[test]
fn later_children_are_followed_and_the_watch_ends_with_the_process() {
    for tracer in attachable() {
        let bench = Bench::favoured();
        let script = "read go; dd if=/dev/zero of=data bs=512 count=2000 oflag=dsync; true";
        let mut program = Job::start(bench.unprivileged("sh").args(["-c", script]));
        let mut watcher = Job::start(&mut explain_pid(&bench, tracer, &program));
        watcher.error_line();
        assert_eq!(program.finish(), Some(0));
        assert_eq!(watcher.finish(), Some(0));
        assert_storm(&bench.report(), bench.path("data").to_str().unwrap());
    }
}

#[test]
fn a_terminal_shows_live_totals_until_ctrl_c() {
    if !need_program("python3") {
        return;
    }
    for tracer in attachable() {
        let bench = Bench::favoured();
        let storm = start_storm(&bench, bench.unprivileged("sh").args(["-c", STORM]));
        let explain = explain_pid(&bench, tracer, &storm);
        let (status, shown) = interrupted_on_terminal(&bench, tracer, &explain, "\r1 s ");
        assert_eq!(status, Some(0), "{shown}");
        assert!(shown.contains(" writes") && shown.contains("sync-storm"), "{shown}");
        await_growth(&bench);
    }
}

#[test]
fn a_process_in_a_container_is_explained_with_its_own_paths() {
    if !need_root() {
        return;
    }
    for tracer in attachable() {
        let bench = Bench::favoured();
        let inside = format!("mount --bind . /mnt && cd /mnt && {STORM}");
        let mut container = bench.as_is("unshare");
        container.args(["--mount-proc", "--pid", "--kill-child", "sh", "-c", &inside]);
        let storm = start_storm(&bench, &mut container);
        let pid = storm.0.id().to_string();
        let arguments =
            ["explain", "--json", "report.json", "--tracer", tracer, "--for", "1s", "--pid", &pid];
        succeed(bench.as_is(&bench.iocause).args(arguments));
        assert_storm(&bench.report(), "/mnt/data");
    }
}

#[test]
fn iocause_works_inside_a_pid_namespace() {
    if !need_root() {
        return;
    }
    let explain = r#""$0" explain --json report.json --tracer "$1""#;
    let dd = "dd if=/dev/zero of=data bs=512 oflag=dsync";
    let attached = format!("{dd} count=1000000 & {explain} --for 0.7s --pid $!");
    let launched = format!("{explain} -- {dd} count=1000");
    let cases =
        [("bpf", &attached), ("proc", &attached), ("bpf", &launched), ("ptrace", &launched)];
    // Without --mount-proc, /proc is that of the outer namespace.
    for namespaces in ["--mount-proc", "--mount"] {
        for (tracer, script) in cases {
            let bench = Bench::favoured();
            let mut inside = bench.as_is("unshare");
            inside.args([namespaces, "--pid", "--kill-child", "sh", "-c", script]);
            succeed(inside.arg(&bench.iocause).arg(tracer));
            assert_storm(&bench.report(), bench.path("data").to_str().unwrap());
        }
    }
}

#[test]
fn a_process_that_cannot_be_watched_gets_advice() {
    let bench = Bench::favoured();
    let idle = Job::start(&mut bench.as_is("cat"));
    let pid = idle.0.id().to_string();
    let mut cases =
        vec![("auto", "4294967295", 2, "no running process"), ("ptrace", &pid, 1, "cannot attach")];
    if need_root() {
        cases.push(("auto", &pid, 1, "as that user"));
    }
    for (tracer, pid, status, advice) in cases {
        let output = bench.explain(tracer).args(["--pid", pid, "--for", "1s"]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{said}");
        assert!(said.contains(advice), "{said}");
    }
}
