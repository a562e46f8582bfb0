//! The same figures on other filesystems, where the kernel takes other paths to the device.

use crate::IOCAUSE;
use iocause_core::units::MIB;
use iocause_testkit::{Explained, Place, assert_near, need_program};

const MAKE_COLD: &str =
    "dd if=/dev/urandom of=data bs=1M count=4 conv=fsync; dd if=data iflag=nocache count=0";

fn explain_in_lab(place: &Place, spec: &str, prepare: &str, script: &str) -> Explained {
    let wrapper =
        ["lab", spec, "--", "sh", "-ec", &format!("{prepare}; exec \"$@\""), "sh", IOCAUSE];
    place.explain_under(&wrapper, &["sh", "-c", script])
}

#[test]
fn ext4_xfs_btrfs_and_overlays_agree() {
    let Some(place) =
        Place::for_root().filter(|_| need_program("mkfs.xfs") && need_program("mkfs.btrfs"))
    else {
        return;
    };
    let overlay =
        "mkdir l u w m; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay m; cd m;";
    let script = "dd if=data of=direct bs=64k iflag=direct oflag=direct
        dd if=/dev/zero of=data bs=1000 count=4194 conv=notrunc,fsync";
    for (spec, mount) in [("fs=ext4", ""), ("fs=xfs", ""), ("fs=btrfs", ""), ("fs=ext4", overlay)] {
        let explained = explain_in_lab(&place, spec, &format!("{mount} {MAKE_COLD}"), script);
        assert_eq!(explained.causes(), ["read-before-write"], "{spec} {mount}: {}", explained.text);
        // btrfs serves the first direct read through the cache, and reads a little ahead.
        assert_near(explained.count("data", "device_read_bytes"), 8 * MIB, 0.02);
        assert_near(explained.count("data", "device_write_bytes"), 4 * MIB, 0.01);
        assert_eq!(
            explained.count("direct", "device_write_bytes"),
            4 * MIB,
            "{spec} {mount}: {}",
            explained.text
        );
    }
}

#[test]
fn compressed_write_back_is_unmeasured_and_says_so() {
    let Some(place) = Place::for_root().filter(|_| need_program("mkfs.btrfs")) else { return };
    let script = "dd if=/dev/zero of=data bs=1M count=8 conv=fsync";
    let explained = explain_in_lab(&place, "fs=btrfs,mount=compress", ":", script);
    assert!(explained.file("data")["device_write_bytes"].is_null(), "{}", explained.text);
    assert!(explained.json["not_visible"].to_string().contains("compressed"));
    assert_eq!(explained.notes(), [""; 0]);
}
