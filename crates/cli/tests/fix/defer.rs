//! `--defer-flushes`: which flushes wait, and what is on the disk afterwards.

use super::FLUSHER;
use super::disk::Disk;
use iocause_testkit::{Fixed, Job, Place, eventually, need_program};
use rustix::process::Signal;
use std::fs;

/// Two in three of these are `fsync` or `fdatasync`.
const FILES: u64 = 150;
const FLUSH_FILES: &str = "./flusher files m/in 150";
/// The final flush, and a journal's timer, may each empty the device's cache a few times.
const FEW: u64 = 20;

fn furnished(place: Place) -> Place {
    place.compile("flusher", FLUSHER, &["-static"]);
    place
}

fn disk() -> Option<Disk> {
    let disk = Disk::new(furnished(Place::for_root()?));
    disk.0.shell("mkdir -m 777 m/in m/inside; sync -f m");
    Some(disk)
}

fn deferred(fixed: &Fixed) -> u64 {
    let actions = fixed.json["actions"].as_array().unwrap().iter();
    actions
        .filter(|it| it["action"] == "defer-flush")
        .map(|it| it["flushes"].as_u64().unwrap())
        .sum()
}

/// The flushes that `script` had deferred, and those that reached the device.
fn counts(disk: &Disk, script: &str) -> (u64, u64) {
    let before = disk.flushes();
    let fixed = disk.0.fix_script("--defer-flushes m/in", script);
    (deferred(&fixed), disk.flushes() - before)
}

#[track_caller]
fn assert_files_survive(disk: &Disk, directory: &str) {
    let found = disk.after_a_power_cut(&format!("cd {directory}; cat $(seq 0 {})", FILES - 1));
    assert!(found == (0..FILES).map(|n| format!("{n:3000}")).collect::<String>());
}

#[test]
fn a_static_programs_flushes_wait_and_all_is_on_the_disk_at_the_end() {
    let Some(disk) = disk() else { return };
    let before = disk.flushes();
    let command =
        &mut disk.0.fix_command_as_nobody(&format!("--defer-flushes m/in -- {FLUSH_FILES}"));
    let fixed = disk.0.finish(command).succeeded();
    assert_files_survive(&disk, "in");
    assert!(disk.flushes() - before < FEW);
    assert_eq!((deferred(&fixed), fixed.bytes("defer-flush")), (FILES + 1, FILES * 3000));
}

#[test]
fn the_same_holds_where_the_listener_is_taken() {
    let Some(disk) = disk() else { return };
    let (before, mut command) = (disk.flushes(), disk.0.command("./flusher"));
    command.args([
        "listened",
        crate::IOCAUSE,
        "fix",
        "--json",
        "fix.json",
        "--defer-flushes",
        "m/in",
        "--",
    ]);
    let fixed = disk.0.finish(command.args(FLUSH_FILES.split(' '))).succeeded();
    assert_files_survive(&disk, "in");
    assert!(disk.flushes() - before < FEW && deferred(&fixed) == FILES + 1, "{}", fixed.report());
}

#[test]
fn files_are_made_durable_after_a_failure_and_wherever_they_were_moved() {
    let Some(disk) = disk() else { return };
    let script =
        format!("mkdir m/new; ./flusher files m/new {FILES}; mv m/new m/moved; kill -KILL $$");
    let fixed = disk.0.finish(disk.0.fix_command("--defer-flushes m/new -- sh -ec").arg(script));
    assert_eq!((fixed.output.status.code(), deferred(&fixed)), (Some(137), FILES + 1));
    assert_files_survive(&disk, "moved");
}

#[test]
fn only_what_lies_under_the_path_waits() {
    let Some(disk) = disk() else { return };
    disk.0.shell(
        "ln -s ../inside m/in/out; ln -s in m/door; : >m/inside/twin; ln m/inside/twin m/in/twin",
    );
    let twin = "for n in $(seq 50); do echo >>m/in/twin; sync m/in/twin; done";
    let rebound = "unshare -m sh -ec 'mount --bind m/inside m/in; ./flusher files m/in 150'";
    for script in [
        "./flusher files m/inside 150",
        "./flusher files m/in/out 150",
        twin,
        rebound,
        "./flusher others m/in 17",
    ] {
        let (deferred, real) = counts(&disk, script);
        assert!(deferred == 0 && real >= 50, "{deferred} deferred, {real} real: {script}");
    }
    assert_eq!(counts(&disk, "./flusher files m/door 150").0, FILES + 1);
    assert_eq!(counts(&disk, "unshare -m ./flusher files m/in 150").0, FILES + 1);
    disk.0.shell("mkdir m/in/memory; mount -t tmpfs tmpfs m/in/memory");
    assert_eq!(counts(&disk, "./flusher files m/in/memory 150").0, 0);
}

#[test]
fn a_go_programs_flush_waits() {
    if need_program("go") {
        let place = Place::with_cold_data(1 << 20);
        fs::write(place.path("writer.go"), include_str!("programs/writer.go")).unwrap();
        place.shell("go build writer.go");
        assert_eq!(deferred(&place.fix("--defer-flushes data -- ./writer data")), 1);
    }
}

#[test]
fn no_signal_makes_a_flush_fail() {
    let place = furnished(Place::new());
    assert!(deferred(&place.fix("--defer-flushes . -- ./flusher signals . 20000")) >= 20_000);
}

/// Flushes some files, and once `go` exists flushes others, also under signals.
fn lingering() -> String {
    format!(
        "{FLUSH_FILES}; mkdir m/in/late
         (until [ -e go ]; do sleep 0.02; done
          ./flusher files m/in/late {FILES} && ./flusher signals m/in/late 300; echo $? >status.new
          mv status.new status) >/dev/null 2>&1 &"
    )
}

#[track_caller]
fn assert_late_flushes_are_real(disk: &Disk) {
    let before = disk.flushes();
    fs::write(disk.0.path("go"), "").unwrap();
    eventually("the survivor ends", || disk.0.path("status").exists());
    assert_eq!(fs::read_to_string(disk.0.path("status")).unwrap(), "0\n");
    assert!(disk.flushes() - before >= FILES / 2);
    assert_files_survive(disk, "in");
}

#[test]
fn a_process_that_outlives_the_command_gets_real_flushes() {
    let Some(disk) = disk() else { return };
    let fixed = disk.0.fix_script("--defer-flushes m/in", &lingering());
    assert!(fixed.report().contains("left processes running"), "{}", fixed.report());
    assert_late_flushes_are_real(&disk);
}

#[test]
fn killing_iocause_makes_flushes_real_again() {
    let Some(disk) = disk() else { return };
    let script = format!("{} echo ready; wait", lingering());
    let mut job = Job::start(disk.0.fix_command("--defer-flushes m/in -- sh -c").arg(script));
    assert_eq!(job.line(), "ready");
    job.signal(Signal::KILL);
    job.finish();
    assert_late_flushes_are_real(&disk);
}

#[test]
fn a_final_flush_that_fails_fails_iocause() {
    let Some(place) = Place::for_root() else { return };
    place.shell("mkdir small; mount -t tmpfs -o size=32m tmpfs small");
    let disk = Disk::in_image(place, "small/image", "noatime");
    let fill = "--defer-flushes m -- dd if=/dev/urandom of=m/file bs=1M count=40 conv=fsync";
    let fixed = disk.0.finish(&mut disk.0.fix_command(fill));
    assert_eq!((fixed.output.status.code(), &fixed.json["exit_status"]), (Some(125), &0.into()));
    assert!(fixed.report().contains("NOT DURABLE"), "{}", fixed.report());
}

#[test]
fn a_command_that_cannot_be_traced_runs_with_real_flushes() {
    let place = furnished(Place::new());
    let mut traced = place.command(crate::IOCAUSE);
    traced.args("fix --defer-flushes other --".split(' ')).arg(crate::IOCAUSE);
    traced.args("fix --json fix.json --defer-flushes . -- ./flusher files . 3".split(' '));
    let fixed = place.finish(&mut traced).succeeded();
    assert_eq!(deferred(&fixed), 0);
    fixed.assert_skipped("cannot be traced");
}
