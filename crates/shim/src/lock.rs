//! A lock between processes that survives the death of its owner.

use crate::sys::{self, SignalsBlocked};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A priority-inheriting futex. It holds its owner's thread id, so the kernel knows when that has died.
#[repr(transparent)]
pub struct Lock(AtomicU32);

/// Signals stay blocked for as long as the lock is held, so no handler can wait for its own thread.
pub struct Guard<'a> {
    lock: &'a Lock,
    thread: u32,
    _signals: SignalsBlocked,
}

impl Lock {
    pub fn acquire(&self) -> Guard<'_> {
        loop {
            if let Some(guard) = self.attempt(libc::FUTEX_LOCK_PI) {
                return guard;
            }
        }
    }

    pub fn try_acquire(&self) -> Option<Guard<'_>> {
        self.attempt(libc::FUTEX_TRYLOCK_PI)
    }

    fn attempt(&self, operation: i32) -> Option<Guard<'_>> {
        let (signals, thread) = (SignalsBlocked::new(), sys::thread_id());
        let is_ours = match self.0.compare_exchange(0, thread, Acquire, Relaxed) {
            Ok(_) => true,
            Err(owner) => match sys::futex(&self.0, operation) {
                // A deadlock is with an earlier program of this process, which exec ended.
                Ok(()) | Err(libc::EDEADLK) => true,
                Err(libc::ESRCH) => self.take_from(owner, thread),
                Err(_) => false,
            },
        };
        is_ours.then(|| Guard { lock: self, thread, _signals: signals })
    }

    fn take_from(&self, dead_owner: u32, thread: u32) -> bool {
        let is_unchanged = |word: u32| (word ^ dead_owner) & libc::FUTEX_TID_MASK == 0;
        self.0.fetch_update(Acquire, Relaxed, |word| is_unchanged(word).then_some(thread)).is_ok()
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        if self.lock.0.compare_exchange(self.thread, 0, Release, Relaxed).is_err() {
            let _ = sys::futex(&self.lock.0, libc::FUTEX_UNLOCK_PI);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_excludes_other_threads() {
        let (lock, count) = (Lock(AtomicU32::new(0)), AtomicU32::new(0));
        let add = || {
            let _guard = lock.acquire();
            let before = count.load(Relaxed);
            std::thread::yield_now();
            count.store(before + 1, Relaxed);
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| (0..50).for_each(|_| add()))));
        });
        assert_eq!(count.into_inner(), 200);
    }

    #[test]
    fn it_outlives_its_owner() {
        let lock = Lock(AtomicU32::new(0));
        std::thread::scope(|scope| drop(scope.spawn(|| core::mem::forget(lock.acquire()))));
        drop(lock.acquire());
        assert_eq!(lock.0.into_inner(), 0);
    }
}
