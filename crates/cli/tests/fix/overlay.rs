//! On overlayfs, where a file's pages belong to the file under it.

use iocause_core::units::MIB;
use iocause_sys::page_cache;
use iocause_testkit::{Place, cold_file, warm_file};
use std::fs::File;

/// An overlay at `m`, whose lower layer is `l`.
struct Overlay(Place);

impl Overlay {
    fn mount(place: Place) -> Self {
        place.shell(
            "mkdir -p l u w m; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w overlay m",
        );
        Self(place)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        let _ = self.0.command("umount").args(["--lazy", "m"]).status();
    }
}

#[test]
fn no_flush_behind_is_claimed() {
    let Some(overlay) = Place::for_root().map(Overlay::mount) else { return };
    cold_file(&overlay.0.path("m/data"), 64 * MIB);
    let fixed = overlay.0.fix("-- dd if=/dev/zero of=m/data bs=1448 count=46000 conv=notrunc");
    fixed.assert_did("read-ahead", 32 * MIB);
    assert_eq!(fixed.bytes("flush-behind"), 0);
    fixed.assert_skipped("overlayfs");
}

#[test]
fn cached_files_of_both_layers_are_seen_to_be_cached() {
    let Some(place) = Place::for_root() else { return };
    place.shell("mkdir l");
    warm_file(&place.path("l/lower"), MIB);
    let overlay = Overlay::mount(place);
    warm_file(&overlay.0.path("m/upper"), MIB);
    for name in ["m/lower", "m/upper"] {
        let file = File::open(overlay.0.path(name)).unwrap();
        let cached =
            || [page_cache::cached_bytes_if_quick(&file), page_cache::cached_bytes(&file).unwrap()];
        assert_eq!(cached(), [Some(MIB); 2], "{name}");
        assert_eq!(page_cache::evict(&file).unwrap(), Some(0), "{name}");
        assert_eq!(cached(), [Some(0); 2], "{name}");
    }
}
