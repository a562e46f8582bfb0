//! Where errors go.

use super::*;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Opens a file on which the first call of one kind fails, and tells whether it has yet.
fn fail_once(
    fixture: &Fixture,
    options: &Options,
    victim: Call,
) -> (CachedFile, impl Fn() -> bool + use<>) {
    let has_failed = Arc::new(AtomicBool::new(false));
    let failed = Arc::clone(&has_failed);
    let file = fixture.open_faulty(options, move |call| {
        if call == victim && !failed.swap(true, SeqCst) {
            Fault::Errno(libc::EIO)
        } else {
            Fault::None
        }
    });
    (file, move || has_failed.load(SeqCst))
}

fn errno(result: io::Result<()>) -> Option<i32> {
    result.err().and_then(|error| error.raw_os_error())
}

#[test]
fn a_background_failure_is_reported_once_and_its_data_is_kept() {
    for options in both_backings() {
        let fixture = Fixture::new(&[]);
        let (mut file, has_failed) =
            fail_once(&fixture, &options.max_dirty_age(Duration::ZERO), Call::Write);
        file.write_all(b"precious").unwrap();
        eventually(has_failed);
        assert_eq!(errno(file.flush()), Some(libc::EIO));
        file.close().unwrap();
        assert_eq!(fixture.contents(), b"precious");
    }
}

#[test]
fn data_that_the_kernel_lost_fails_every_later_sync() {
    for victim in [Call::Sync, Call::Push] {
        let fixture = Fixture::new(&[]);
        let (mut file, has_failed) =
            fail_once(&fixture, &Options::new().max_dirty_age(Duration::ZERO), victim);
        file.write_all(b"gone").unwrap();
        eventually(|| victim == Call::Sync || has_failed());
        assert_eq!([file.sync(), file.sync_data(), file.close()].map(errno), [Some(libc::EIO); 3]);
    }
}

#[test]
fn close_reports_its_own_failure_and_a_late_one() {
    for victim in [Call::Close, Call::Write] {
        let fixture = Fixture::new(&[]);
        let (mut file, _) = fail_once(&fixture, &Options::new(), victim);
        file.write_all(b"late").unwrap();
        assert_eq!(errno(file.close()), Some(libc::EIO));
    }
}

#[test]
fn a_full_disk_stops_the_writer_at_the_budget() {
    let fixture = Fixture::new(&[]);
    let full = |call| if call == Call::Write { Fault::Errno(libc::ENOSPC) } else { Fault::None };
    let mut file = fixture.open_faulty(&Options::new().memory_budget(1 << 20), full);
    assert_eq!(errno(file.write_all(&pattern(4 << 20, 0))), Some(libc::ENOSPC));
    assert!(file.len() <= 1 << 20);
    let mut kept = vec![0; file.len() as usize];
    file.read_exact_at(&mut kept, 0).unwrap();
    assert!(kept == pattern(kept.len(), 0));
    assert_eq!([file.flush(), file.close()].map(errno), [Some(libc::ENOSPC); 2]);
}

#[test]
fn a_write_does_not_wait_for_a_read_of_the_same_block() {
    for options in both_backings() {
        let fixture = Fixture::new(&[1; 100_000]);
        let gate = Arc::new(std::sync::Barrier::new(2));
        let inside = Arc::clone(&gate);
        let file = fixture.open_faulty(&options, move |call| {
            if call == Call::Read {
                inside.wait();
                inside.wait();
            }
            Fault::None
        });
        let mut got = [0; 4];
        std::thread::scope(|scope| {
            scope.spawn(|| file.read_exact_at(&mut got, 0).unwrap());
            gate.wait();
            file.write_all_at(&[2, 2], 1).unwrap();
            gate.wait();
        });
        assert_eq!(got, [1, 2, 2, 1]);
    }
}
