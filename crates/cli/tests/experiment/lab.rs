use iocause_testkit::{
    Place, ends_with, entries, eventually, iocause, need_program, need_root, refusal, scratch,
    stdout, succeed,
};
use rustix::process::{Pid, Signal};
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// Sets `$device` to the lab's directory in /sys.
const FIND_DEVICE: &str = "device=/sys/block/$(basename $(findmnt -no SOURCE .))";

fn in_lab(dir: &Path, spec: &str, script: &str) -> Command {
    let mut command = iocause(dir, &format!("lab {spec} -- sh -ec"));
    command.arg(format!("{FIND_DEVICE}; {script}"));
    command
}

/// A number that the kernel gives each attachment, since another test may reuse the device at once.
fn attachment(device: &str) -> Option<String> {
    let is_attached = Path::new(device).join("loop").exists();
    is_attached.then(|| fs::read_to_string(format!("{device}/diskseq")).unwrap())
}

fn is_running(pid: &str) -> bool {
    fs::read_link(format!("/proc/{pid}/cwd")).is_ok()
}

#[test]
fn each_filesystem_has_the_settings_asked_for_and_all_run_at_once() {
    if !need_root() || !need_program("mkfs.xfs") || !need_program("mkfs.btrfs") {
        return;
    }
    let dir = scratch();
    let script = "echo data > file; sync file; findmnt -no FSTYPE,OPTIONS .; stat -fc block=%S .
                  echo readahead=$(cat $device/queue/read_ahead_kb)";
    let labs = [
        (
            "fs=ext4,block=1k,mount=sync+noatime+data=journal",
            "ext4 block=1024 sync noatime data=journal",
        ),
        ("fs=xfs,block=32k,readahead=64k,disk=ssd", "xfs block=32768 readahead=64"),
        ("fs=btrfs,mount=compress=zstd:3,dirty_limit=8m", "btrfs compress=zstd:3"),
    ];
    std::thread::scope(|scope| {
        for (spec, expected) in labs {
            let mut command = in_lab(dir.path(), spec, script);
            scope.spawn(move || {
                let seen = stdout(&succeed(&mut command));
                let words: Vec<&str> = seen.split([' ', ',', '\n']).collect();
                assert!(expected.split(' ').all(|word| words.contains(&word)), "{spec}: {seen}");
            });
        }
    });
    assert!(entries(dir.path()).is_empty());
}

#[test]
fn an_emulated_disk_returns_what_was_written_and_says_what_it_is() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let script = "head -c 3000000 /dev/urandom > $OLDPWD/data; cp $OLDPWD/data copy; sync copy
                  dd if=copy iflag=direct bs=1M status=none | cmp - $OLDPWD/data";
    let said = ends_with(&mut in_lab(dir.path(), "disk=hdd,size=32m", script), 0);
    assert!(said.contains("emulated disk (35 MiB/s, seek 8.00 ms"), "{said}");
}

#[test]
fn the_commands_status_is_ours_and_its_leftovers_end() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let output = in_lab(dir.path(), "size=16m", "sleep 600 & echo $!; exit 7").output().unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert!(!is_running(stdout(&output).trim()));
    ends_with(&mut iocause(dir.path(), "lab size=16m -- no-such-program"), 127);
    assert!(entries(dir.path()).is_empty());
}

#[test]
fn what_a_command_mounts_in_the_lab_is_not_removed_with_it() {
    if !need_root() {
        return;
    }
    let (dir, precious) = (scratch(), scratch());
    fs::write(precious.path().join("data"), "keep").unwrap();
    let script = "mkdir inner; mount --bind $PRECIOUS inner; mount --bind $PRECIOUS $IOCAUSE_LAB";
    succeed(in_lab(dir.path(), "size=16m", script).env("PRECIOUS", precious.path()));
    assert_eq!(fs::read(precious.path().join("data")).unwrap(), b"keep");
    assert!(entries(dir.path()).is_empty());
}

#[test]
fn nothing_is_left_after_sigkill_in_the_middle_of_writing() {
    if !need_root() {
        return;
    }
    for (disk, whole_group) in [("native", false), ("hdd", false), ("hdd", true)] {
        let dir = scratch();
        let script =
            "echo $device $$; while :; do dd if=/dev/zero of=f bs=1M count=16 status=none; done";
        let spec = format!("disk={disk},size=64m,readahead=52k,dirty_limit=2m");
        let mut command = in_lab(dir.path(), &spec, script);
        let mut child =
            command.stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (device, shell) = line.split_once(' ').unwrap();
        let read_ahead = || fs::read_to_string(format!("{device}/queue/read_ahead_kb")).unwrap();
        let ours = attachment(device);
        assert!(ours.is_some());
        assert_eq!(read_ahead(), "52\n");
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
        assert!(!mounts.contains(dir.path().to_str().unwrap()));

        if whole_group {
            rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        } else {
            child.kill().unwrap();
        }
        child.wait().unwrap();

        eventually("the device is detached", || attachment(device) != ours);
        assert_ne!(read_ahead(), "52\n");
        assert!(!is_running(shell));
        assert!(entries(dir.path()).is_empty());
    }
}

#[test]
fn refusals_name_the_remedy() {
    let dir = scratch();
    let lab = |spec: &str| iocause(dir.path(), &format!("lab {spec} -- /bin/true"));
    assert!(refusal(&mut lab("fs=zfs")).contains("ext4, xfs or btrfs"));
    assert!(
        ends_with(&mut Place::new().unprivileged_iocause("lab -- true"), 125)
            .contains("needs root")
    );
    if !need_root() {
        return;
    }
    assert!(ends_with(lab("fs=xfs").env("PATH", dir.path()), 125).contains("package xfsprogs"));
    assert!(ends_with(&mut lab("size=16m,mount=nonsense"), 125).contains("option 'nonsense'"));
    assert!(ends_with(&mut lab("size=8t"), 125).contains("--dir"));
    assert!(entries(dir.path()).is_empty());
}
