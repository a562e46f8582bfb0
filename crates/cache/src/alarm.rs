//! One timer thread for all files, so that a file which is written briefly needs no thread at all.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

static TIMER: Mutex<Timer> =
    Mutex::new(Timer { alarms: BTreeMap::new(), next_id: 0, wakes_at: None });
static CHANGED: Condvar = Condvar::new();

struct Timer {
    alarms: BTreeMap<Alarm, Box<dyn FnOnce() + Send>>,
    next_id: u64,
    /// `None` while there is no thread.
    wakes_at: Option<Instant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Alarm {
    due: Instant,
    id: u64,
}

fn timer() -> MutexGuard<'static, Timer> {
    TIMER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Alarm {
    /// `ring` runs with the timer locked, so no lock that it takes may be held around these calls.
    pub fn set(due: Instant, ring: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let mut timer = timer();
        match timer.wakes_at {
            None => drop(std::thread::Builder::new().name("cache-timer".into()).spawn(keep_time)?),
            Some(wakes_at) if due < wakes_at => CHANGED.notify_one(),
            Some(_) => {}
        }
        timer.wakes_at = Some(timer.wakes_at.map_or(due, |wakes_at| wakes_at.min(due)));
        timer.next_id += 1;
        let alarm = Self { due, id: timer.next_id };
        timer.alarms.insert(alarm, Box::new(ring));
        Ok(alarm)
    }

    /// Afterwards, the alarm is not ringing and never will.
    pub fn cancel(self) {
        timer().alarms.remove(&self);
    }
}

fn keep_time() {
    let mut timer = timer();
    while let Some(first) = timer.alarms.first_entry() {
        let due = first.key().due;
        let Some(wait) = due.checked_duration_since(Instant::now()) else {
            first.remove()();
            continue;
        };
        timer.wakes_at = Some(due);
        timer = CHANGED.wait_timeout(timer, wait).unwrap_or_else(PoisonError::into_inner).0;
    }
    timer.wakes_at = None;
}
