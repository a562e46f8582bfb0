//! Nearly every wait of varied work gets a reason, on each filesystem.

use crate::IOCAUSE;
use iocause_testkit::{Place, need_program};
use serde_json::Value;

const STORE: &str = r#"
#include <fcntl.h>
#include <sys/mman.h>
int main(int count, char **words) {
    char *map = mmap(0, 4 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, open(words[1], O_RDWR), 0);
    for (int page = 0; page < 1024; page += 7) map[page << 12] = 1;
    return msync(map, 4 << 20, MS_SYNC);
}"#;
/// Mounting again is what makes the files and their metadata cold.
const PREPARE: &str = r#"
    root=$PWD
    mkdir -p lower/tree
    for n in 1 2 3 4 5 6; do
        mkdir lower/tree/$n
        head -c 400k /dev/urandom | split -b 8k - lower/tree/$n/
    done
    head -c 8M /dev/urandom > lower/cold
    device=$(findmnt -no SOURCE .) options=$(findmnt -no OPTIONS .)
    cd /; umount "$root"; mount -o "$options" "$device" "$root"; cd "$root"
"#;
const OVERLAY: &str = "mkdir upper work merged
    mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged; cd merged";

fn seconds(rows: &[Value], is_wanted: impl Fn(&Value) -> bool) -> f64 {
    rows.iter().filter(|row| is_wanted(row)).map(|row| row["seconds"].as_f64().unwrap()).sum()
}

fn waits_are_named(filesystem: &str, enter: &str, own_reasons: &[&str]) {
    let needed = [&format!("mkfs.{filesystem}"), "sqlite3", "fsfreeze"];
    let Some(place) = Place::for_root().filter(|_| needed.into_iter().all(need_program)) else {
        return;
    };
    place.compile("store", STORE, &[]);
    std::fs::write(place.path("work.sh"), include_str!("programs/varied_work.sh")).unwrap();
    let spec = format!("fs={filesystem},mount=discard,dirty_limit=8m");
    let here = place.dir().to_str().unwrap();
    let prepare = format!("{PREPARE}{enter}\nexec \"$@\" {here}/work.sh \"$root\" {here}/store");
    let wrapper = ["lab", &spec, "--", "sh", "-ec", &prepare, "sh", IOCAUSE];
    let explained = place.explain_under(&wrapper, &["sh", "-e"]);
    assert_eq!(explained.json["exit_status"], 0, "{explained}");

    let (waits, stacks) = (explained.list("waits"), explained.list("wait_stacks"));
    let blocked_seconds = explained.json["blocked_seconds"].as_f64().unwrap();
    for rows in [waits, stacks] {
        assert!((seconds(rows, |_| true) - blocked_seconds).abs() < 1e-6, "{rows:?}");
    }
    let unknown: Vec<&Value> = stacks.iter().filter(|row| row["reason"] == "unknown").collect();
    let named_share = 1.0 - seconds(waits, |row| row["reason"] == "unknown") / blocked_seconds;
    println!("{filesystem}: {named_share:.4} of {blocked_seconds:.2} s is named");
    assert!(named_share >= 0.95, "{named_share} is named, but not {unknown:#?}");

    let reasons = ["data-read", "metadata-read", "data-write", "journal", "frozen", "file-lock"];
    for reason in reasons.iter().chain(own_reasons) {
        assert!(waits.iter().any(|row| row["reason"] == *reason), "no {reason} in {waits:?}");
    }
}

#[test]
fn waits_on_ext4_are_named() {
    waits_are_named("ext4", "cd lower", &["device-flush", "dirty-limit", "inode-lock"]);
}

#[test]
fn waits_on_xfs_are_named() {
    waits_are_named("xfs", "cd lower", &["device-flush", "dirty-limit", "inode-lock"]);
}

#[test]
fn waits_on_btrfs_are_named() {
    waits_are_named("btrfs", "cd lower", &["device-flush", "inode-lock"]);
}

#[test]
fn waits_on_an_overlay_are_named() {
    waits_are_named("ext4", OVERLAY, &["device-flush", "dirty-limit", "inode-lock"]);
}
