//! Threads that bring inodes, directories and file data into the cache.
//!
//! Advice starts a read and returns, but a lookup or a listing waits for its blocks. So it takes
//! several threads to keep the device busy. None keeps a file open while it is idle.

use super::fetcher::{Fetch, Fetcher, Outcome, split};
use super::leases::Leases;
use super::need::Need;
use iocause_sys::signals;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, Once};
use std::time::Duration;

const THREADS: usize = 8;
/// At this much less priority, all the threads together weigh about as much as one of the program's.
const NICENESS: i32 = 9;
/// A thread takes this many fetches at a time, if they are in one directory.
const FETCHES_A_TURN: usize = 16;
const MOST_OUTCOMES: usize = 1 << 18;
/// A thread that is stuck on a dead mount must not keep iocause from reporting.
const FINAL_PATIENCE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Outcomes {
    pub by_path: FxHashMap<OsString, Outcome>,
    /// All that was fetched, also for paths that there was no room for.
    pub bytes: u64,
}

/// Its threads start with the first piece of work.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    has_finished: Condvar,
    leases: Leases,
    fetched_bytes: AtomicU64,
    start: Once,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Fetch>,
    busy_threads: usize,
    outcomes: FxHashMap<OsString, Outcome>,
    is_closed: bool,
}

impl Default for Pool {
    fn default() -> Self {
        let (state, has_work, has_finished, leases, fetched_bytes) = Default::default();
        let start = Once::new();
        Self(Arc::new(Shared { state, has_work, has_finished, leases, fetched_bytes, start }))
    }
}

impl Pool {
    pub fn add(&self, fetches: Vec<Fetch>) {
        if !fetches.is_empty() {
            self.0.state.lock().unwrap().queue.extend(fetches);
            self.wake();
        }
    }

    pub fn add_first(&self, fetch: Fetch) {
        self.0.state.lock().unwrap().queue.push_front(fetch);
        self.wake();
    }

    fn wake(&self) {
        self.0.start.call_once(|| {
            let shared = self.0.clone();
            if !spawn(move || shared.leases.keep_current()) {
                self.0.leases.close();
            }
            for _ in 0..THREADS {
                let shared = self.0.clone();
                spawn(move || shared.work());
            }
        });
        self.0.has_work.notify_one();
    }

    /// Forgets what has not been begun.
    pub fn clear(&self) {
        self.0.state.lock().unwrap().queue.clear();
    }

    pub fn is_busy(&self) -> bool {
        let state = self.0.state.lock().unwrap();
        state.busy_threads > 0 || !state.queue.is_empty()
    }

    pub fn has_started(&self) -> bool {
        self.0.start.is_completed()
    }

    pub fn fetched_bytes(&self) -> u64 {
        self.0.fetched_bytes.load(Relaxed)
    }

    /// Counts what another thread of ours read for the program.
    pub fn credit(&self, path: &Path, bytes: u64) {
        self.0.note(&mut self.0.state.lock().unwrap(), path, Outcome { bytes, obstacle: None });
    }

    pub fn close(&self) -> Outcomes {
        let shared = &self.0;
        shared.state.lock().unwrap().is_closed = true;
        shared.leases.close();
        shared.has_work.notify_all();
        let (state, is_busy) = (shared.state.lock().unwrap(), |it: &mut State| it.busy_threads > 0);
        let (mut state, _) =
            shared.has_finished.wait_timeout_while(state, FINAL_PATIENCE, is_busy).unwrap();
        Outcomes { by_path: std::mem::take(&mut state.outcomes), bytes: self.fetched_bytes() }
    }
}

/// Says whether the thread could be made. Signals must go to the thread that waits for the command.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> bool {
    signals::while_blocked(|| {
        std::thread::Builder::new().name("prefetch".into()).spawn(work).is_ok()
    })
}

impl Shared {
    fn work(&self) {
        // SAFETY: the call takes no pointer. On Linux it changes this thread alone.
        unsafe { libc::nice(NICENESS) };
        let mut fetcher = Fetcher::new(&self.leases);
        let mut state = self.state.lock().unwrap();
        loop {
            state =
                self.has_work.wait_while(state, |it| it.queue.is_empty() && !it.is_closed).unwrap();
            if state.is_closed {
                return;
            }
            let turn = take_turn(&mut state.queue);
            state.busy_threads += 1;
            let is_more_left = !state.queue.is_empty();
            drop(state);
            if is_more_left {
                self.has_work.notify_one();
            }
            let outcomes = fetcher.fetch_all(&turn);
            state = self.state.lock().unwrap();
            for (path, mut outcome) in outcomes {
                // Once the pool is closed, every file passes for leased.
                outcome.obstacle = outcome.obstacle.filter(|_| !state.is_closed);
                self.note(&mut state, path, outcome);
            }
            state.busy_threads -= 1;
            if state.is_closed {
                self.has_finished.notify_all();
            }
        }
    }

    fn note(&self, state: &mut State, path: &Path, outcome: Outcome) {
        self.fetched_bytes.fetch_add(outcome.bytes, Relaxed);
        if (outcome.bytes > 0 || outcome.obstacle.is_some()) && state.outcomes.len() < MOST_OUTCOMES
        {
            let known = state.outcomes.entry(path.as_os_str().to_owned()).or_default();
            *known = Outcome { bytes: known.bytes + outcome.bytes, ..outcome };
        }
    }
}

/// The next few fetches in one directory. A listing is sure to wait, so it goes alone.
fn take_turn(queue: &mut VecDeque<Fetch>) -> Vec<Fetch> {
    let directory = queue.front().map(|first| split(&first.path).0);
    let is_beside = |it: &&Fetch| it.need != Need::Listing && Some(split(&it.path).0) == directory;
    let count = queue.iter().take(FETCHES_A_TURN).take_while(is_beside).count();
    queue.drain(..count.max(1).min(queue.len())).collect()
}
