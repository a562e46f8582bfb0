//! `--learn`: what a list spares the program, and what it leaves alone.

use super::{READER, evict_all, own_bytes, small_files};
use iocause_core::units::{KIB, MIB};
use iocause_testkit::{Fixed, Place, cold_file, evict, need_root, refusal};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};

const SCATTER: &str = "./reader scatter data 1 3000";
const SCATTERED_BYTES: u64 = 3000 * 8 * KIB;
const FILES: &str = "./reader files d 1 2000";
const FILES_BYTES: u64 = 2000 * 8 * KIB;

fn place() -> Place {
    let place = Place::favoured().with_program("reader", READER);
    place.cold("data", 128 * MIB);
    place
}

fn cold_run(place: &Place, command: &str) -> Fixed {
    evict_all(place.dir());
    place
        .finish(&mut place.fix_command_as_nobody(&format!("--learn list -- {command}")))
        .succeeded()
}

#[track_caller]
fn assert_spared(fixed: &Fixed, needed_bytes: u64) {
    assert!(
        own_bytes(fixed) < needed_bytes / 2,
        "it read {} itself: {}",
        own_bytes(fixed),
        fixed.report()
    );
    fixed.assert_did("prefetch", needed_bytes / 2);
}

#[test]
fn scattered_reads_and_faults_are_fetched_on_the_second_run() {
    let place = place();
    for (command, needed_bytes) in
        [(SCATTER, SCATTERED_BYTES), ("./reader map data 1 3000", SCATTERED_BYTES / 2)]
    {
        let first = cold_run(&place, command);
        assert!(
            own_bytes(&first) >= needed_bytes && first.bytes("prefetch") == 0,
            "{}",
            first.report()
        );
        assert_spared(&cold_run(&place, command), needed_bytes);
        fs::remove_file(place.path("list")).unwrap();
    }
}

#[test]
fn another_way_stops_the_fetching_and_becomes_the_list() {
    let place = place();
    small_files(&place.path("d"), 2000);
    cold_run(&place, SCATTER);
    let astray = cold_run(&place, FILES);
    assert!(astray.bytes("prefetch") <= SCATTERED_BYTES / 4, "{}", astray.report());
    assert_eq!(astray.json["list"]["went_another_way"], true);
    let again = cold_run(&place, FILES);
    assert_spared(&again, FILES_BYTES);
    assert!(!again.json["actions"].to_string().contains("/data\""), "{}", again.report());
}

#[test]
fn a_warm_run_fetches_nothing_and_keeps_the_list() {
    let place = place();
    cold_run(&place, SCATTER);
    iocause_testkit::pin(&place.path("data"));
    let list = fs::read(place.path("list")).unwrap();
    let warm = place.fix(&format!("--learn list -- {SCATTER}"));
    assert!(
        warm.bytes("prefetch") < MIB && fs::read(place.path("list")).unwrap() == list,
        "{}",
        warm.report()
    );
}

#[test]
fn a_changed_file_is_skipped_unless_the_program_shows_that_the_list_still_fits() {
    let place = place();
    let data = File::options().write(true).open(place.path("data")).unwrap();
    cold_run(&place, SCATTER);
    data.set_len(128 * MIB + 1).unwrap();
    let grown = cold_run(&place, SCATTER);
    assert!(own_bytes(&grown) >= SCATTERED_BYTES);
    grown.assert_skipped("changed");
    data.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_spared(&cold_run(&place, SCATTER), SCATTERED_BYTES);
}

#[test]
fn no_fifo_or_device_is_opened_and_no_access_time_moves() {
    if !need_root() {
        return;
    }
    let place = Place::favoured().with_program("reader", READER);
    small_files(&place.path("d"), 2000);
    cold_run(&place, FILES);
    // The program passes over all these, though they are in its list.
    place.shell(
        "cd d; rm 000[0-5]?; for n in 0 1 2 3 4 5 6 7 8 9; do
             mkfifo 0000$n 0001$n; mknod 0002$n c 1 3; mknod 0003$n c 1 5; ln -s 00100 0004$n; ln -s . 0005$n
         done; chmod 600 000[6-9]? 001??; touch -ahd @1000 00[01]?? ",
    );
    let watcher = rustix::fs::inotify::init(rustix::fs::inotify::CreateFlags::NONBLOCK).unwrap();
    for n in 0..40 {
        // A close is reported only for a file that was really opened.
        let flags = rustix::fs::inotify::WatchFlags::CLOSE;
        rustix::fs::inotify::add_watch(&watcher, place.path(&format!("d/{n:05}")), flags).unwrap();
    }
    evict_all(place.dir());
    let fixed = place.fix(&format!("--learn list -- {FILES}"));
    assert!(fixed.json["actions"].to_string().contains("/d/001"), "{}", fixed.report());
    fixed.assert_skipped("changed");
    assert_eq!(rustix::io::read(&watcher, &mut [0; 4096]), Err(rustix::io::Errno::AGAIN));
    for n in 0..200 {
        assert_eq!(
            fs::symlink_metadata(place.path(&format!("d/{n:05}"))).unwrap().atime(),
            1000,
            "{n}"
        );
    }
}

#[test]
fn a_lease_is_never_broken() {
    if !need_root() {
        return;
    }
    let place = place();
    chown(place.path("data"), Some(iocause_testkit::NOBODY), None).unwrap();
    cold_run(&place, SCATTER);
    let leased = cold_run(&place, &format!("{SCATTER} lease"));
    leased.assert_skipped("lease");
    assert!(own_bytes(&leased) >= SCATTERED_BYTES);
}

#[test]
fn no_more_is_fetched_ahead_than_the_cgroup_has_room_for() {
    let Some(place) = need_root().then(place) else { return };
    let own = fs::read_to_string("/proc/self/cgroup").unwrap();
    let Some((_, parent)) = own.lines().find_map(|line| line.split_once(":memory:")) else {
        iocause_testkit::skip("it needs version 1 of the memory controller");
        return;
    };
    let many = "./reader scatter data 1 12000";
    cold_run(&place, many);
    evict(&place.path("data"));
    let group = format!("/sys/fs/cgroup/memory{parent}/iocause-test-learn-{}", std::process::id());
    let printed = place.shell(&format!(
        "mkdir {group}; trap 'rmdir {group}' EXIT; echo 24M >{group}/memory.limit_in_bytes
         sh -c 'echo $$ >{group}/cgroup.procs; exec ./iocause fix --json fix.json --learn list -- {many}'"
    ));
    let json = iocause_testkit::read_json(&place.path("fix.json"));
    let fetched: u64 =
        json["actions"].as_array().unwrap().iter().map(|it| it["bytes"].as_u64().unwrap()).sum();
    // What is fetched too early is dropped again before its use, and read twice.
    let (own_bytes, needed_bytes) = (printed.trim().parse::<u64>().unwrap(), 4 * SCATTERED_BYTES);
    assert!(
        fetched > needed_bytes / 2 && fetched + own_bytes < needed_bytes * 3 / 2,
        "{fetched} and {own_bytes}"
    );
}

#[test]
fn what_is_not_a_sound_list_is_refused_and_left_as_it_is() {
    let place = Place::new();
    place.fix("--learn list -- true");
    let list = fs::read(place.path("list")).unwrap();
    let changed = |place: usize| [&list[..place], &[list[place] + 1], &list[place + 1..]].concat();
    for (bytes, words) in [
        (b"my notes\n".to_vec(), "not a list"),
        (list[..list.len() - 1].to_vec(), "damaged at byte 28: it ends early"),
        (changed(16), "version 2"),
        (changed(28), "checksum"),
        (changed(27), "over the limit"),
    ] {
        fs::write(place.path("bad"), &bytes).unwrap();
        let said = refusal(&mut place.fix_command("--learn bad -- touch ran"));
        assert!(said.contains(words) && said.contains("--learn bad"), "{said}");
        assert_eq!(fs::read(place.path("bad")).unwrap(), bytes);
    }
    place.shell("mkfifo fifo; ln -s nowhere dangling");
    for name in ["fifo", "dangling", ".", "/dev/null", "absent/list", "fix.json"] {
        refusal(&mut place.fix_command(&format!("--learn {name} -- touch ran")));
    }
    assert!(!place.path("ran").exists());
}

#[test]
fn a_file_that_the_command_makes_in_the_lists_place_is_kept() {
    let place = Place::new();
    let fixed = place.fix_script("--learn list", "echo mine >list");
    assert!(fixed.report().contains("could not be saved"), "{}", fixed.report());
    assert_eq!(fs::read_to_string(place.path("list")).unwrap(), "mine\n");
    cold_file(&place.path("empty"), 0);
    place.fix("--learn empty -- true");
    assert!(fs::read(place.path("empty")).unwrap().starts_with(b"iocause-learned"));
}
