//! Lets a test that needs the machine's CPUs and disk run while no other does.
//!
//! Every test that makes a scratch directory shares a lock on the test program's file, until its
//! thread ends. A test that must be alone takes that lock for itself.

use std::cell::OnceCell;
use std::fs::File;

thread_local!(static LOCK: OnceCell<File> = const { OnceCell::new() });

fn test_program() -> File {
    File::open(std::env::current_exe().expect("the test's path")).expect("open the test program")
}

pub(crate) fn share() {
    // The harness names each test's thread. One that a test started would wait for that test.
    if std::thread::current().name().is_some() {
        LOCK.with(|lock| {
            lock.get_or_init(|| {
                let file = test_program();
                file.lock_shared().expect("share the machine");
                file
            });
        });
    }
}

/// Waits until no other test runs, and keeps others waiting until this one ends.
pub fn run_alone() {
    LOCK.with(|lock| lock.get_or_init(test_program).lock().expect("take the machine"));
}
