//! The shared memory that holds the ledger.
//!
//! It is a System V segment because that is reached by a number: no descriptor for the program to
//! close, and no name to clean up. Marked as removed at once, it lasts until its last user has gone.

use iocause_shim::Ledger;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

pub(super) struct Segment {
    id: i32,
    ledger: NonNull<Ledger>,
}

impl Segment {
    pub fn create() -> io::Result<Self> {
        let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600;
        // SAFETY: none of the calls touches existing memory; the kernel picks the address.
        let (id, address, error) = unsafe {
            let id = libc::shmget(libc::IPC_PRIVATE, size_of::<Ledger>(), flags);
            if id < 0 {
                return Err(io::Error::last_os_error());
            }
            let address = libc::shmat(id, std::ptr::null(), 0);
            let error = io::Error::last_os_error();
            libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
            (id, address, error)
        };
        let ledger =
            NonNull::new(address.cast()).filter(|_| address as isize != -1).ok_or(error)?;
        let segment = Self { id, ledger };
        segment.ledger().token.store(RandomState::new().hash_one(id), Relaxed);
        Ok(segment)
    }

    pub fn ledger(&self) -> &Ledger {
        // SAFETY: it is attached until we are dropped, and all zeroes is an empty ledger.
        unsafe { self.ledger.as_ref() }
    }

    /// How the shim finds it.
    pub fn address(&self) -> String {
        format!("{}:{}", self.id, self.ledger().token.load(Relaxed))
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: no reference to the ledger outlives `self`.
        unsafe { libc::shmdt(self.ledger.as_ptr().cast()) };
    }
}
