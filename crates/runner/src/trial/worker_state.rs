//! What a running worker shares with the other workers and with the thread that supervises them.

use iocause_workload::trial::WorkerResult;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

/// The longest that a worker sleeps without looking for an order.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What a worker is told. Each overrules those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Run,
    /// Its time is up, and its stream may still finish its work.
    TimeUp,
    Abort,
}

/// On cache lines of its own, so that one worker's counting does not slow another's.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct WorkerState {
    order: AtomicU8,
    calls: AtomicU64,
    bytes: AtomicU64,
    is_measuring: AtomicBool,
    pub mark: Mark,
    awaits_goal: AtomicBool,
    /// One more than the requests that it is to catch up with, once those are known.
    goal: Mark,
    snapshot: Mutex<Option<Box<WorkerResult>>>,
}

impl WorkerState {
    #[inline]
    pub fn order(&self) -> Order {
        match self.order.load(Relaxed) {
            0 => Order::Run,
            1 => Order::TimeUp,
            _ => Order::Abort,
        }
    }

    pub fn give(&self, order: Order) {
        self.order.fetch_max(order as u8, Relaxed);
    }

    /// Only its own worker counts, so no locked instruction is needed.
    #[inline]
    pub fn count_transfer(&self, bytes: u64) {
        self.calls.store(self.calls.load(Relaxed) + 1, Relaxed);
        self.bytes.store(self.bytes.load(Relaxed) + bytes, Relaxed);
    }

    /// Its reads and writes so far, and their bytes.
    pub fn transfers(&self) -> (u64, u64) {
        (self.calls.load(Relaxed), self.bytes.load(Relaxed))
    }

    pub fn publish(&self, result: WorkerResult) {
        *self.snapshot.lock().unwrap_or_else(PoisonError::into_inner) = Some(result.into());
    }

    /// What it last published, which is nothing before it starts.
    pub fn snapshot(&self) -> WorkerResult {
        self.snapshot
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_deref()
            .cloned()
            .unwrap_or_default()
    }

    pub fn ask_for_goal(&self) {
        self.awaits_goal.store(true, SeqCst);
    }

    pub fn awaits_goal(&self) -> bool {
        self.awaits_goal.load(SeqCst)
    }

    pub fn give_goal(&self, requests: u64) {
        self.goal.raise(requests + 1);
    }

    /// `None` if none is given within `timeout`.
    pub fn goal(&self, timeout: Duration) -> Option<u64> {
        self.goal.wait(1, timeout).then(|| self.goal.value.load(SeqCst) - 1)
    }

    pub fn begin_measuring(&self) {
        self.is_measuring.store(true, Relaxed);
    }

    pub fn is_measuring(&self) -> bool {
        self.is_measuring.load(Relaxed)
    }
}

/// A rising number that others can wait for. Raising it takes no lock while nobody waits.
#[derive(Debug, Default)]
pub struct Mark {
    value: AtomicU64,
    waiters: AtomicU32,
    lock: Mutex<()>,
    raised: Condvar,
}

impl Mark {
    /// A worker's last mark.
    pub const ENDED: u64 = u64::MAX;

    pub fn raise(&self, value: u64) {
        self.value.fetch_max(value, SeqCst);
        if self.waiters.load(SeqCst) > 0 {
            drop(self.lock.lock());
            self.raised.notify_all();
        }
    }

    pub fn has_reached(&self, value: u64) -> bool {
        self.value.load(SeqCst) >= value
    }

    /// Returns whether it reached `value` in time.
    pub fn wait(&self, value: u64, timeout: Duration) -> bool {
        self.waiters.fetch_add(1, SeqCst);
        let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.raised.wait_timeout_while(guard, timeout, |()| !self.has_reached(value)));
        self.waiters.fetch_sub(1, SeqCst);
        self.has_reached(value)
    }
}
