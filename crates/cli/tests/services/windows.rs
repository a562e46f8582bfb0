//! The windows that `top` and `monitor` are built on.

use super::rig::{Disk, Group};
use iocause_core::event::Direction;
use iocause_core::wait::WaitReason;
use iocause_diagnose::diagnosis::diagnose;
use iocause_diagnose::profile::Profile;
use iocause_diagnose::wait_reason;
use iocause_testkit::{Job, Place, eventually};
use iocause_watch::machine::{Machine, ProcessInfo, Scope, Subtree, Window, device_named, replay};
use std::time::Duration;

fn watch(disk: &Disk) -> Machine {
    let scope = Scope { devices: vec![device_named(&disk.node).unwrap()], ..Scope::default() };
    let machine = Machine::start(&scope).unwrap();
    assert_eq!(machine.missing(), [""; 0]);
    machine
}

/// The windows from now until `script` has ended.
fn during(machine: &mut Machine, length: Duration, place: &Place, script: &str) -> Vec<Window> {
    std::thread::scope(|scope| {
        let (work, mut windows) = (scope.spawn(|| place.shell(script)), Vec::new());
        loop {
            let is_last = work.is_finished();
            windows
                .push(machine.next_window(if is_last { Duration::ZERO } else { length }).unwrap());
            if is_last {
                return windows;
            }
        }
    })
}

const BRIEF: Duration = Duration::from_millis(50);

/// Each process that moved file data in a direction, with the file's path and the bytes.
fn moved(windows: &[Window], direction: Direction) -> Vec<(&ProcessInfo, &str, u64)> {
    let mut all = Vec::new();
    for window in windows {
        for process in &window.processes {
            let traffic = process.sums.traffic.iter().filter(|it| it.direction == direction);
            let path = |id| &*window.file(id).unwrap().path;
            all.extend(traffic.filter_map(|it| Some((&process.process, path(it.file?), it.bytes))));
        }
    }
    all
}

#[test]
fn write_back_is_its_writers_after_it_has_ended_and_other_devices_are_not_seen() {
    let Some(place) = Place::for_root() else { return };
    let disk = Disk::new(&place);
    let mut machine = watch(&disk);
    let script = "dd if=/dev/zero of=disk/data bs=1M count=4; dd if=/dev/zero of=elsewhere bs=1M count=1 conv=fsync; sync -f disk";
    let windows = during(&mut machine, BRIEF, &place, script);
    let written = moved(&windows, Direction::Write);
    let data = place.path("disk/data");
    assert!(
        written.iter().all(|(who, path, _)| who.program == "dd" && data == **path),
        "{written:?}"
    );
    assert_eq!(written.iter().map(|it| it.2).sum::<u64>(), 4 << 20);
    assert!(windows.iter().flat_map(|it| &it.files).all(|file| !file.path.ends_with("elsewhere")));
    let devices = || windows.iter().flat_map(|it| &it.devices);
    assert!(devices().all(|device| disk.node.ends_with(&device.info.name)));
    assert!(devices().any(|device| !device.latencies[1].is_empty()));
}

#[test]
fn a_stall_from_before_the_watch_shows_in_each_window_and_counts_once() {
    let Some(place) = Place::for_root() else { return };
    let disk = Disk::new(&place);
    let script = "exec >disk/log; fsfreeze -f disk; echo frozen >&2; echo line";
    let mut writer = Job::start(place.command("sh").args(["-c", script]));
    assert_eq!(writer.error_line(), "frozen");
    let (pid, proc) = (writer.0.id(), |name| std::fs::read_to_string(name).unwrap());
    eventually("it sleeps", || proc(format!("/proc/{pid}/stat")).contains(") D"));
    let mut machine = watch(&disk);
    let windows: Vec<Window> = (0..3).map(|_| machine.next_window(BRIEF).unwrap()).collect();
    place.shell("fsfreeze -u disk");
    assert_eq!(writer.finish(), Some(0));
    let mut count = 0;
    for window in &windows {
        let process = window.processes.iter().find(|it| it.process.pid == Some(pid)).unwrap();
        let [call] = &process.sums.calls[..] else { panic!("{process:?}") };
        assert!(window.file(call.file.unwrap()).unwrap().path.ends_with("disk/log"));
        assert_eq!(wait_reason(window.frames(call.waits[0].stack), call.call), WaitReason::Frozen);
        assert_eq!(call.waits[0].unfinished, 1);
        count += call.waits[0].count;
    }
    assert_eq!(count, 1);
    let mut profile = Profile::new(machine.evidence());
    replay(&windows, |process| process.pid == Some(pid), &mut profile);
    assert_eq!(profile.waits().longest.len(), 1);
}

#[test]
fn more_files_than_a_window_holds_are_summed_as_others_and_no_byte_is_lost() {
    let Some(place) = Place::for_root() else { return };
    let disk = Disk::new(&place);
    let mut machine = watch(&disk);
    // Nobody collects meanwhile, so the names overflow their ring too.
    place.shell("cd disk; head -c 24000 /dev/zero | split -b 2 -a 5; sync -f .");
    let windows = [machine.next_window(Duration::ZERO).unwrap()];
    let written = moved(&windows, Direction::Write);
    assert_eq!(written.iter().map(|it| it.2).sum::<u64>(), 12_000 << 12);
    assert!(
        written.iter().any(|(who, path, _)| who.program == "split" && *path == "(other files)")
    );
    let windows =
        during(&mut machine, BRIEF, &place, "dd if=/dev/zero of=disk/next count=8 conv=fsync");
    assert!(moved(&windows, Direction::Write).iter().all(|it| it.1.ends_with("disk/next")));
}

#[test]
fn a_cgroup_is_watched_alone_and_its_cap_is_found_from_the_windows() {
    let Some(place) = Place::for_root() else { return };
    let Some(group) = Group::new("blkio", &place) else { return };
    let (disk, id) = (Disk::new(&place), "5e".repeat(32));
    let (enter, below) = (group.enter(&format!("docker/{id}")), group.0.join("docker").join(&id));
    place.shell(&format!(
        "dd if=/dev/zero of=disk/data bs=1M count=4 oflag=direct
        echo $(stat -c %Hr:%Lr {}) 50 >{}/blkio.throttle.read_iops_device",
        disk.node,
        below.display()
    ));
    let scope = Scope { cgroup: Some(Subtree::at(&group.0).unwrap()), ..Scope::default() };
    let mut machine = Machine::start(&scope).unwrap();
    let read = "dd if=disk/data of=/dev/null bs=4k count=150 iflag=direct";
    let windows = during(&mut machine, 10 * BRIEF, &place, &format!("{read}; {enter} exec {read}"));
    let mut processes = windows.iter().flat_map(|it| &it.processes);
    assert!(
        processes.all(|it| it.process.container.as_ref().is_some_and(|it| it.id == id)),
        "{windows:?}"
    );
    let read = moved(&windows, Direction::Read);
    assert_eq!(
        read.iter().filter(|it| it.1.ends_with("data")).map(|it| it.2).sum::<u64>(),
        150 << 12
    );
    let mut profile = Profile::new(machine.evidence());
    replay(&windows, |process| process.program == "dd", &mut profile);
    let findings = diagnose(&profile, None).findings;
    assert!(findings.iter().any(|it| it.cause.name() == "io-limit"), "{findings:?}");
}
