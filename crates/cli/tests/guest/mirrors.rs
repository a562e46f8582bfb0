//! Storage that writes a file's data twice, or from other pages than the file's. It is counted once.

use super::Guest;
use iocause_core::units::MIB;
use iocause_testkit::Explained;

/// Writes 2 MiB to each of three files, in three ways. `DIRECT` stands for the second way.
const WORK: &str =
    "explain written --tracer bpf -- sh -ec 'zeros=\"dd if=/dev/zero bs=256k count=8\"
    $zeros of=flushed conv=fsync; $zeros of=direct DIRECT; $zeros of=synchronous oflag=dsync'";

fn explain_on(guest: Guest, storage: &str) -> Explained {
    explain_with(guest, storage, "oflag=direct")
}

fn explain_with(guest: Guest, storage: &str, direct: &str) -> Explained {
    let work = WORK.replace("DIRECT", direct);
    let explained = guest.run(&format!("{storage}\n{work}")).explained("written");
    let written = ["flushed", "direct", "synchronous"]
        .map(|name| explained.count(name, "device_write_bytes"));
    assert_eq!(written, [2 * MIB; 3], "{explained}");
    assert!(
        !explained.lacks("repeated-writeback").causes().contains(&"noisy-neighbour"),
        "{explained}"
    );
    explained
}

#[test]
fn md_raid1_with_a_bitmap_counts_each_byte_once() {
    let Some(guest) = Guest::new() else { return };
    let storage = "modprobe raid1
        mdadm --create /dev/md0 --run --level 1 --bitmap internal --assume-clean --size 128M -n 2 /dev/vd[ab]
        format /dev/md0";
    assert_eq!(explain_on(guest, storage).notes(), [""; 0]);
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn the_mirrors_of_btrfs_are_its_own_writes() {
    let Some(guest) = Guest::new() else { return };
    let storage = "modprobe btrfs; format /dev/vda btrfs -d raid1c3 -m raid1c3 /dev/vd[bc]";
    assert_eq!(explain_on(guest, storage).notes(), ["filesystem-writes"]);
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn what_fscrypt_encrypts_is_its_file_s() {
    let Some(guest) = Guest::new() else { return };
    let guest = guest.with_program("encrypt", include_str!("programs/encrypt.c"), &[]);
    let storage =
        "format /dev/vda ext4 -O encrypt; mkdir secret; encrypt secret; cd secret; echo >first";
    // Under fscrypt, ext4 buffers a direct write.
    assert_eq!(explain_with(guest, storage, "oflag=direct conv=fsync").notes(), [""; 0]);
}
