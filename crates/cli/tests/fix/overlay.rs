//! On overlayfs, where a file's pages belong to the file under it.

use iocause_core::units::MIB;
use iocause_sys::page_cache;
use iocause_testkit::{Place, cold_file, result, trial_count, warm_file};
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

#[test]
fn a_run_flushes_behind_by_advice_and_says_where_a_call_did_nothing() {
    let Some(overlay) = Place::for_root().map(Overlay::mount) else { return };
    let run = |arguments: &str| {
        result(overlay.0.dir(), "run", &format!("{arguments} --dir m --rounds 1"))["cells"][0]
            .take()
    };
    let remarks = |cell: &serde_json::Value| cell["trials"][0]["remarks"].to_string();

    let flushed = run("overwrite --set size=8m --set flush_behind=1m --set cache=warm");
    assert_eq!(trial_count(&flushed, "device_write_bytes"), 8 * MIB);
    assert_eq!(flushed["trials"][0]["cache"]["cached_bytes"], 8 * MIB);
    assert!(remarks(&flushed).contains("POSIX_FADV_DONTNEED"), "{flushed}");

    let library = run("overwrite --set size=32m --set layer=cached");
    assert!(trial_count(&library, "device_write_bytes") >= 16 * MIB, "{library}");

    let eager = run("seek-update --set updates=10 --set sync=eager");
    assert!(remarks(&eager).contains("wrote nothing"), "{eager}");
}
