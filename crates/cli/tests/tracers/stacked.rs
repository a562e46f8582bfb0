//! The BPF tracer where a file's data lies in another inode, in other pages, or on several devices.

use crate::IOCAUSE;
use iocause_core::units::MIB;
use iocause_testkit::{Explained, Place, need_program};

/// Defines `cold NAME MIB`, and `disk NAME`, which prints a new loop device that lasts while it is in use.
const FUNCTIONS: &str =
    "cold() { dd if=/dev/urandom of=$1 bs=1M count=$2 conv=fsync; dd if=$1 iflag=nocache count=0; }
    disk() { truncate -s 256m $1; losetup --find --show $1 | tee -a $top/disks; }
    top=$PWD; trap '[ ! -e $top/disks ] || xargs losetup -d < $top/disks' EXIT";
const OVERLAY: &str = "mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay merged";

/// Runs a script with mounts of its own, in which `explain ARGUMENTS` makes the result.
fn run(place: &Place, script: &str) -> Explained {
    let explain =
        format!("explain() {{ {IOCAUSE} explain --tracer bpf --json $top/report.json \"$@\"; }}");
    let script = format!("{FUNCTIONS}\n{explain}\n{script}");
    let output =
        iocause_testkit::succeed(place.command("unshare").args(["-m", "sh", "-ec", &script]));
    Explained { text: iocause_testkit::stderr(&output), ..place.explained() }
}

/// The rows of the files in a folder, by their paths within the place.
fn rows_with_reads(place: &Place, explained: &Explained) -> Vec<(String, u64)> {
    let mut rows: Vec<_> = (explained.list("files").iter().filter(|row| row["kind"] != "code"))
        .filter_map(|row| {
            let path = row["path"].as_str()?.strip_prefix(place.dir().to_str()?)?;
            Some((path.to_owned(), row["device_read_bytes"].as_u64().filter(|bytes| *bytes > 0)?))
        })
        .collect();
    rows.sort();
    rows
}

#[test]
fn on_an_overlay_io_uring_and_mappings_have_the_overlay_s_path() {
    let Some(place) = Place::for_root().filter(|_| need_program("fio")) else { return };
    let place = place.with_program("touches", include_str!("programs/touches.c"));
    let script = format!(
        "mkdir l u w merged; for name in cached direct fixed mapped; do cold l/$name 1; done
        cp touches l; sync l/touches; dd if=l/touches iflag=nocache count=0; {OVERLAY}; cd merged
        explain -- sh -ec 'ring=\"fio --name=job --ioengine=io_uring --rw=randread --thread --readonly\"
            $ring --filename=cached; $ring --filename=direct --direct=1
            $ring --filename=fixed --registerfiles; ./touches scan mapped'"
    );
    let explained = run(&place, &script);
    let names = ["cached", "direct", "fixed", "mapped"];
    let expected = names.map(|name| (format!("/merged/{name}"), MIB));
    assert_eq!(rows_with_reads(&place, &explained), expected, "{explained}");
    assert_eq!(names.map(|name| explained.count(name, "read_bytes")), [MIB, MIB, MIB, 0]);
}

#[test]
fn a_file_that_was_mapped_before_the_watch_has_the_overlay_s_path() {
    let Some(place) = Place::for_root() else { return };
    let place = place.with_program("touches", include_str!("programs/touches.c"));
    let script = format!(
        "mkdir l u w merged; cold l/data 1; {OVERLAY}; mkfifo go ready said
        ./touches pick merged/data wait < go > ready & program=$!
        exec 3> go; read line < ready
        explain --pid $program 2> said 3>&- &
        {{ read line; echo >&3; cat >&2; }} < said; wait"
    );
    let explained = run(&place, &script);
    assert_eq!(
        rows_with_reads(&place, &explained),
        [("/merged/data".to_owned(), MIB)],
        "{explained}"
    );
}

#[test]
fn the_mirrors_of_btrfs_are_its_own_writes() {
    let Some(place) = Place::for_root().filter(|_| need_program("mkfs.btrfs")) else { return };
    let script = "a=$(disk a) b=$(disk b) c=$(disk c); mkfs.btrfs -q -d raid1c3 -m raid1c3 $a $b $c
        mkdir top; mount -o device=$b,device=$c $a top; cd top
        explain -- sh -ec 'dd if=/dev/zero of=cached bs=1M count=8 conv=fsync
            dd if=/dev/zero of=direct bs=1M count=2 oflag=direct
            for turn in 1 2 3; do dd if=/dev/zero of=again bs=4k count=1 conv=notrunc,fsync; done'";
    let explained = run(&place, script);
    let written =
        ["cached", "direct", "again"].map(|name| explained.count(name, "device_write_bytes"));
    assert_eq!(written, [8 * MIB, 2 * MIB, 3 * 4096], "{explained}");
    assert_eq!(explained.lacks("repeated-writeback").notes(), ["filesystem-writes"]);
    assert!(explained.json["notes"][0]["bytes"].as_u64().unwrap() >= 20 * MIB, "{explained}");
}

#[test]
fn a_file_that_btrfs_compresses_is_unmeasured_and_not_called_unwritten() {
    let Some(place) = Place::for_root().filter(|_| need_program("mkfs.btrfs")) else { return };
    // The second gains its attribute only after the tracer has described it.
    let script = "a=$(disk a); mkfs.btrfs -q $a; mkdir top; mount $a top; cd top; touch early; chattr +c early
        explain -- sh -ec 'dd if=/dev/zero of=early bs=1M count=4; sync -f .
            touch late; sleep 0.1; chattr +c late; dd if=/dev/zero of=late bs=1M count=4 conv=fsync'";
    let explained = run(&place, script);
    let is_unmeasured = |name| explained.file(name)["device_write_bytes"].is_null();
    assert_eq!(
        (["early", "late"].map(is_unmeasured), explained.notes()),
        ([true; 2], vec![]),
        "{explained}"
    );
    assert!(explained.is_unchecked("repeated-writeback"), "{explained}");
}
