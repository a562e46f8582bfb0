//! `--pid`: a process that was running first, perhaps in a container, and that must be left unharmed.

use super::behaviour::interrupted_on_terminal;
use iocause_testkit::{
    Explained, Job, Place, eventually, need_program, need_root, succeed, tracers,
};
use rustix::process::Signal;
use std::process::Command;

/// A shell whose child already has its file open, and flushes until the test ends.
const STORM: &str = "dd if=/dev/zero of=data bs=512 count=1000000 oflag=dsync; true";

fn attachable() -> impl Iterator<Item = &'static str> {
    tracers().into_iter().filter(|tracer| *tracer != "ptrace")
}

fn start_storm(place: &Place, command: &mut Command) -> Job {
    let job = Job::start(command);
    await_growth(place);
    job
}

fn await_growth(place: &Place) {
    let size = || place.path("data").metadata().map_or(0, |file| file.len());
    let before = size();
    eventually("the file grows", || size() > before);
}

fn explain_pid(place: &Place, tracer: &str, job: &Job) -> Command {
    let mut explain = place.explain_command(tracer);
    explain.args(["--pid", &job.0.id().to_string()]);
    explain
}

fn assert_storm(report: &Explained, path: &str) {
    assert_eq!(report.files_blamed_for("sync-storm"), [path], "{report}");
    assert_eq!(report.json["findings"][0]["processes"][0]["program"], "dd", "{report}");
}

#[test]
fn a_running_child_and_its_open_file_are_found() {
    for tracer in attachable() {
        let place = Place::favoured();
        let storm = start_storm(&place, place.unprivileged("sh").args(["-c", STORM]));
        succeed(explain_pid(&place, tracer, &storm).args(["--for", "1s"]));
        assert_storm(&place.explained(), place.path("data").to_str().unwrap());

        let mut watcher = Job::start(&mut explain_pid(&place, tracer, &storm));
        assert!(watcher.error_line().contains(tracer));
        watcher.signal(Signal::KILL);
        watcher.finish();
        await_growth(&place);
    }
}

#[test]
fn later_children_are_followed_and_the_watch_ends_with_the_process() {
    for tracer in attachable() {
        let place = Place::favoured();
        let script = "read go; dd if=/dev/zero of=data bs=512 count=2000 oflag=dsync; true";
        let mut program = Job::start(place.unprivileged("sh").args(["-c", script]));
        let mut watcher = Job::start(&mut explain_pid(&place, tracer, &program));
        watcher.error_line();
        assert_eq!(program.finish(), Some(0));
        assert_eq!(watcher.finish(), Some(0));
        assert_storm(&place.explained(), place.path("data").to_str().unwrap());
    }
}

#[test]
fn a_terminal_shows_live_totals_until_ctrl_c() {
    if !need_program("python3") {
        return;
    }
    for tracer in attachable() {
        let place = Place::favoured();
        let storm = start_storm(&place, place.unprivileged("sh").args(["-c", STORM]));
        let explain = explain_pid(&place, tracer, &storm);
        let (status, shown) = interrupted_on_terminal(&place, tracer, &explain, "1 s ");
        assert_eq!(status, Some(0), "{shown}");
        assert!(shown.contains(" writes") && shown.contains("sync-storm"), "{shown}");
        await_growth(&place);
    }
}

#[test]
fn a_process_in_a_container_is_explained_with_its_own_paths() {
    if !need_root() {
        return;
    }
    for tracer in attachable() {
        let place = Place::favoured();
        let inside = format!("mount --bind . /mnt && cd /mnt && {STORM}");
        let mut container = place.command("unshare");
        container.args(["--mount-proc", "--pid", "--kill-child", "sh", "-c", &inside]);
        let storm = start_storm(&place, &mut container);
        let pid = storm.0.id().to_string();
        let arguments =
            ["explain", "--json", "report.json", "--tracer", tracer, "--for", "1s", "--pid", &pid];
        succeed(place.command(place.reachable_iocause()).args(arguments));
        assert_storm(&place.explained(), "/mnt/data");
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
            let place = Place::favoured();
            let mut inside = place.command("unshare");
            inside.args([namespaces, "--pid", "--kill-child", "sh", "-c", script]);
            succeed(inside.arg(place.reachable_iocause()).arg(tracer));
            assert_storm(&place.explained(), place.path("data").to_str().unwrap());
        }
    }
}

#[test]
fn a_process_that_cannot_be_watched_gets_advice() {
    let place = Place::favoured();
    let idle = Job::start(&mut place.command("cat"));
    let pid = idle.0.id().to_string();
    let mut cases =
        vec![("auto", "4294967295", 2, "no running process"), ("ptrace", &pid, 1, "cannot attach")];
    if need_root() {
        cases.push(("auto", &pid, 1, "as that user"));
    }
    for (tracer, pid, status, advice) in cases {
        let output =
            place.explain_command(tracer).args(["--pid", pid, "--for", "1s"]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{said}");
        assert!(said.contains(advice), "{said}");
    }
}
