//! What every tracer must say of a lock, of one long sleep, and of a program that it cannot see into.

use iocause_testkit::{Explained, Job, Place, need_program, skip, succeed, tracers};
use serde_json::Value;

/// A process named `flock` that holds a lock on `locked` until its input is closed.
fn holder(place: &Place) -> Job {
    let script = "umask 0; exec flock locked sh -c 'echo held; cat'";
    let mut holder = Job::start(place.command("sh").args(["-c", script]));
    assert_eq!(holder.line(), "held");
    holder
}

#[track_caller]
fn lock_row<'a>(report: &'a Explained, field: &str) -> &'a Value {
    let row = report.list(field).iter().find(|row| row["reason"] == "file-lock");
    let row = row.unwrap_or_else(|| panic!("no lock in {}: {report}", report.json[field]));
    assert!(row["path"].as_str().is_some_and(|path| path.ends_with("/locked")), "{row}");
    row
}

#[test]
fn a_wait_for_a_lock_is_one_stall_and_names_the_holder() {
    for tracer in tracers().into_iter().filter(|_| need_program("flock")) {
        let place = Place::favoured();
        let holder = holder(&place);
        let report = place.explain_script(tracer, "flock --wait 1 locked true; true");
        let holders = &lock_row(&report, "waits")["holders"];
        assert_eq!(holders[0]["pid"], holder.0.id(), "{tracer}: {holders}");
        assert_eq!(holders[0]["program"], "flock");
        let stall = lock_row(&report, "stalls");
        assert!(stall["seconds"].as_f64().unwrap() > 0.5, "{tracer}: {stall}");
    }
}

#[test]
fn a_sleep_that_outlasts_the_watch_is_a_stall() {
    for tracer in tracers().into_iter().filter(|_| need_program("flock")) {
        let place = Place::favoured();
        let _holder = holder(&place);
        let report = place.explain_script(tracer, "flock locked true >&- 2>&- & sleep 1");
        let stall = lock_row(&report, "stalls");
        assert!(stall["seconds"].as_f64().unwrap() > 0.5, "{tracer}: {stall}");
    }
}

#[test]
fn a_write_to_a_frozen_filesystem_is_one_stall() {
    let Some(place) = Place::for_root().filter(|_| need_program("fsfreeze")) else { return };
    let (iocause, json) = (place.reachable_iocause(), place.path("report.json"));
    for tracer in tracers() {
        let user =
            if tracer == "bpf" { "" } else { "setpriv --reuid 65534 --regid 65534 --clear-groups" };
        // The thaw is timed from the moment that the writer says it is about to write.
        let script = format!(
            "exec 3> data; fsfreeze --freeze .
            {user} {iocause:?} explain --tracer {tracer} --json {json:?} -- \
                sh -c 'echo; echo late >&3' | {{ read line; sleep 1; fsfreeze --unfreeze .; }}"
        );
        let _ = std::fs::remove_file(&json);
        succeed(place.command(&iocause).args(["lab", "fs=ext4", "--", "sh", "-c", &script]));
        let report = place.explained();
        let stall = &report.json["stalls"][0];
        assert_eq!(stall["reason"], "frozen", "{tracer}: {report}");
        assert!(stall["path"].as_str().unwrap().ends_with("/data"), "{tracer}: {stall}");
        assert!(stall["seconds"].as_f64().unwrap() > 0.5, "{tracer}: {stall}");
    }
}

#[test]
fn ptrace_tells_a_copy_up_from_a_later_open() {
    let Some(place) = Place::for_root() else { return };
    let (iocause, json) = (place.reachable_iocause(), place.path("report.json"));
    let script = format!(
        "mkdir l u w m; head -c 200M /dev/zero > l/data; chmod 666 l/data
        mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay m; cd m
        setpriv --reuid 65534 --regid 65534 --clear-groups {iocause:?} explain --tracer ptrace \
            --json {json:?} -- sh -c 'echo >> data; echo >> data'"
    );
    succeed(place.command(&iocause).args(["lab", "fs=ext4", "--", "sh", "-ec", &script]));
    let report = place.explained();
    let finding = report.finding("overlay-copy-up", "data");
    assert_eq!(finding["figures"]["copied_bytes"], 200 << 20, "{finding}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_program_gets_no_all_clear() {
    const SLEEP_AND_EXIT: &str = r#"
        void _start(void) {
            int call = 162, time[2] = {0, 400000000};
            __asm__ volatile("int $0x80" : "+a"(call) : "b"(time), "c"(0) : "memory");
            __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
        }"#;
    let place = Place::favoured();
    place.compile("old", SLEEP_AND_EXIT, &["-m32", "-nostdlib", "-static", "-fno-pic"]);
    if place.command(place.path("old")).output().is_err() {
        skip("this kernel runs no 32-bit programs");
        return;
    }
    for tracer in tracers() {
        let report = place.explain_script(tracer, "./old");
        assert_eq!(report.json["verdict"], "inconclusive", "{report}");
        assert!(report.json["not_visible"].to_string().contains("32-bit"), "{report}");
        assert!(report.is_unchecked("sync-storm"), "{report}");
    }
}
