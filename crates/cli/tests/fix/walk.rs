//! With no list: running ahead of a tree walk.

use super::disk::Disk;
use super::{READER, evict_all, own_bytes, small_files};
use iocause_core::units::KIB;
use iocause_testkit::{Fixed, Place, need_program, need_root, read_json, succeed};

const TREE_BYTES: u64 = 3200 * 8 * KIB;

/// A program whose every call takes long leaves a helper time to act, on a busy machine too.
const SLOWLY: &str = "strace -f -o /dev/null";

#[test]
fn the_usual_tools_are_run_ahead_of() {
    if !need_root() || !need_program("rsync") {
        return;
    }
    let place = Place::favoured();
    (0..16).for_each(|n| small_files(&place.path(&format!("tree/{}/{n}", n % 4)), 100));
    small_files(&place.path("beside"), 100);
    place.reachable_iocause();
    // On a slow disk the tools wait for most of their time, whatever the machine.
    let script = r#"here=$OLDPWD; cp -r "$here/tree" "$here/beside" .; sync -f .
        for walk in "tar cf $here/copy.tar tree" 'grep -rc m tree' "cp -r tree $here/copy" "rsync -r tree $here/synced"; do
            find tree beside -type f -exec python3 -c 'import os, sys
for name in sys.argv[1:]:
    with open(name) as file: os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)' {} +
            "$here/iocause" fix --json "$here/${walk%% *}.json" -- $walk
        done"#;
    let lab = ["lab", "size=64m,latency=1ms", "--", "sh", "-ec", script];
    let output = succeed(place.command("./iocause").args(lab));
    for tool in ["tar", "grep", "cp", "rsync"] {
        let json = read_json(&place.path(&format!("{tool}.json")));
        let fixed = Fixed { output: output.clone(), json };
        assert!(fixed.bytes("prefetch") > 1600 * 8 * KIB / 2, "{tool}: {}", fixed.report());
        assert!(!fixed.json["actions"].to_string().contains("/beside/"), "{tool}");
    }
    place.shell("diff -r tree copy; diff -r tree synced/tree; mkdir out; tar xf copy.tar -C out; diff -r tree out/tree");
}

#[test]
fn only_a_program_that_reads_every_file_in_turn_has_them_fetched() {
    let place = Place::favoured().with_program("reader", READER);
    small_files(&place.path("d"), 3200);
    let run = |arguments: &str| {
        evict_all(&place.path("d"));
        place
            .finish(&mut place.fix_command_as_nobody(&format!("-- ./reader {arguments} 3200")))
            .succeeded()
    };
    // An ordinary user may list another's directory only when that leaves its access time as it is.
    if rustix::process::geteuid().is_root() {
        evict_all(&place.path("d"));
        place.shell("touch -ad @1000 d");
        let fixed = place.finish(&mut place.fix_command_as_nobody("-- ./reader files d 0 3200"));
        assert!(own_bytes(&fixed) >= TREE_BYTES);
        assert_eq!(place.shell("stat -c %X d; chown nobody d"), "1000\n");
    }
    assert!(own_bytes(&run("files d 0")) < TREE_BYTES / 2);
    for arguments in ["files d 1", "sparse d 0"] {
        let fixed = run(arguments);
        assert!(fixed.bytes("prefetch") < TREE_BYTES / 20, "{arguments}: {}", fixed.report());
    }
}

#[test]
fn a_walk_that_reads_no_data_gets_inodes_and_directories_alone() {
    if !need_root() || !need_program("strace") {
        return;
    }
    let disk = Disk::new(Place::favoured());
    (0..600).for_each(|n| small_files(&disk.0.path(&format!("m/tree/{}/{n}", n % 20)), 4));
    for options in ["", "--learn list", "--learn list"] {
        let has_list = disk.0.path("list").exists();
        disk.remount();
        let fixed = disk.0.fix(&format!("{options} -- {SLOWLY} du -s m/tree"));
        if options.is_empty() || has_list {
            let directories_bytes = 600 * 4 * KIB;
            let expected = directories_bytes / 4..directories_bytes * 2;
            assert!(expected.contains(&fixed.bytes("prefetch")), "{options}: {}", fixed.report());
        }
    }
}
