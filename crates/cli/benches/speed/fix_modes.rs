//! What `iocause fix` gains by a list, ahead of a tree walk and by deferring flushes, on real programs.

use crate::pair::{Side, compare, median, seconds};
use iocause_testkit::{Place, cold_file, evict, listing, succeed};
use rustix::fs::{Advice, fadvise};
use std::fs;
use std::process::Command;

const ROUNDS: usize = 7;

/// A filesystem of its own at `m`, whose inodes and directories can be made cold too.
struct Volume(Place);

impl Volume {
    fn new() -> Self {
        let place = Place::new();
        place.reachable_iocause();
        place.shell(
            "fallocate -l 2g image; mkfs.ext4 -q -E nodiscard,lazy_itable_init=0 image; mkdir m",
        );
        let volume = Self(place);
        volume.mount();
        volume
    }

    /// Without direct I/O, the cache of the image would stand in for the device.
    fn mount(&self) {
        self.0.shell("loop=$(losetup --find --show --direct-io=on image); mount -o noatime $loop m; losetup -d $loop");
    }

    fn remount(&self) {
        self.0.shell("umount m");
        self.mount();
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        let _ = self.0.command("umount").args(["--lazy", "m"]).status();
    }
}

/// `line` is split at spaces, and a `~` in a word stands for one.
fn command(place: &Place, line: &str) -> Command {
    let mut words = line.split_whitespace().map(|word| word.replace('~', " "));
    let mut command = place.command(words.next().unwrap());
    command.args(words);
    command
}

/// Prints the share of the difference between a cold and a warm run that `options` remove.
/// `COPY` in `line` stands for a new name in memory.
fn cold_and_warm(place: &Place, line: &str, options: &str, make_cold: &dyn Fn()) {
    let fixed = format!("./iocause fix {options} -- {line}");
    let _ = fs::remove_file(place.path("list"));
    let run_once = |line: &str| {
        let memory = tempfile::tempdir_in("/dev/shm").unwrap();
        seconds(&mut command(
            place,
            &line.replace("COPY", &format!("{}/copy", memory.path().display())),
        ))
    };
    let run = |line: &str, is_cold: bool| {
        if is_cold {
            make_cold();
        } else {
            run_once(line);
        }
        run_once(line)
    };
    let first = run(&fixed, true);
    let mut times = [const { Vec::new() }; 3];
    let [cold, helped, warm] = &mut times;
    let side = |times: &mut Vec<f64>, line, is_cold| *times.push_mut(run(line, is_cold));
    let sides: &mut [Side] = &mut [
        ("cold", &mut || side(cold, line, true)),
        ("cold, fixed", &mut || side(helped, &fixed, true)),
        ("warm", &mut || side(warm, line, false)),
    ];
    compare(&fixed, "s", ROUNDS, sides);
    let [cold, helped, warm] = times.map(median);
    println!(
        "  {:.0}% of the difference removed; the first run took {first:.3} s",
        100.0 * (cold - helped) / (cold - warm)
    );
}

/// The system's C headers, as often as it takes to make 15,000 entries.
fn plant_tree(volume: &Volume) {
    volume.0.shell("mkdir m/tree; n=0; while [ $(find m/tree | wc -l) -lt 15000 ]; do cp -r /usr/include m/tree/$((n += 1)); done");
    println!("The tree has {} entries.", volume.0.shell("find m/tree | wc -l").trim());
}

pub fn learn() {
    let volume = Volume::new();
    let place = &volume.0;
    let learn = |line: &str| cold_and_warm(place, line, "--learn list", &|| volume.remount());
    plant_tree(&volume);
    place.shell("cd m/tree; git init -q; git add .; git -c user.name=a -c user.email=a@b -c gc.auto=0 commit -qm all; sleep 1; git status");
    learn("git -C m/tree status");

    place.shell(
        "cp -rL $(dirname $(dirname $(readlink -f $(command -v javac)))) m/jdk 2>/dev/null || test -d m/jdk/lib
         echo 'class Hello { public static void main(String[] a) { System.out.println(1); } }' >m/Hello.java
         m/jdk/bin/javac m/Hello.java",
    );
    learn("m/jdk/bin/java -cp m Hello");
    learn("m/jdk/bin/java m/Hello.java");

    let fill = "CREATE TABLE t(k, v); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500000) \
                INSERT INTO t SELECT i * 7919 % 500009, randomblob(400) FROM n; CREATE INDEX by_k ON t(k)";
    succeed(place.command("sqlite3").args(["m/db", fill]));
    learn("sqlite3 m/db SELECT~sum(length(v))~FROM~t~WHERE~k<8000");
}

pub fn walks() {
    let volume = Volume::new();
    plant_tree(&volume);
    for line in [
        "tar cf COPY m/tree",
        "rsync -a m/tree COPY",
        "cp -r m/tree COPY",
        "grep -rc include m/tree",
        "du -s m/tree",
    ] {
        cold_and_warm(&volume.0, line, "", &|| volume.remount());
    }
}

pub fn deferred_flushes() {
    let volume = Volume::new();
    let place = &volume.0;
    place.shell(
        "mkdir -p package/DEBIAN; cp -r /usr/include package/files
         printf 'Package: p\\nVersion: 1\\nArchitecture: all\\nMaintainer: m\\nDescription: d\\n' >package/DEBIAN/control
         dpkg-deb -Zgzip -z1 --build package p.deb",
    );
    println!("The package has {} entries.", place.shell("find package/files | wc -l").trim());
    let run = |script: &str| {
        place.shell("rm -rf m/root; mkdir -p m/root/var/lib/dpkg/updates; : >m/root/var/lib/dpkg/status; sync -f m");
        let unpack = "dpkg --root=m/root --log=/dev/null --unpack p.deb";
        seconds(place.command("sh").args(["-ec", &script.replace("UNPACK", unpack)]))
    };
    let sides: &mut [Side] = &mut [
        ("eatmydata, then sync", &mut || run("eatmydata UNPACK; sync -f m")),
        ("--defer-flushes", &mut || run("./iocause fix --defer-flushes m/root -- UNPACK")),
        ("unaided", &mut || run("UNPACK")),
    ];
    compare("dpkg --unpack", "s", ROUNDS, sides);
}

/// Each list is learned from a cold run, so that it is a full one.
pub fn harmless_when_warm() {
    let place = Place::new();
    place.reachable_iocause();
    place.shell("cp -r /usr/include tree; sync -f .");
    cold_file(&place.path("data"), 256 << 20);
    for line in [
        "grep -rcE [a-z]+_t\\b tree tree",
        "sha256sum data",
        "sh -c for~n~in~$(seq~500);do~/bin/true;done",
    ] {
        evict(&place.path("data"));
        let files =
            listing(&place.path("tree")).into_iter().filter(|(_, size_bytes)| *size_bytes > 0);
        let files =
            files.map(|(name, _)| place.path("tree").join(name)).filter(|path| !path.is_symlink());
        files.for_each(|path| {
            fadvise(fs::File::open(path).unwrap(), 0, None, Advice::DontNeed).unwrap()
        });
        let _ = fs::remove_file(place.path("list"));
        let (default, learned) =
            (format!("./iocause fix -- {line}"), format!("./iocause fix --learn list -- {line}"));
        succeed(&mut command(&place, &learned));
        let sides: &mut [Side] = &mut [
            ("unaided", &mut || seconds(&mut command(&place, line))),
            ("fix", &mut || seconds(&mut command(&place, &default))),
            ("--learn", &mut || seconds(&mut command(&place, &learned))),
        ];
        compare(line, "s", 15, sides);
    }
}
