//! Knows which files have a lease, which opening them would break.
//!
//! Only `/proc/locks` tells. The kernel makes its reader sleep for an RCU grace period, some 20 ms,
//! unless it was read a moment ago. So one thread reads it again and again while there is work, and
//! the fetching threads consult the latest reading.

use iocause_sys::helper_process;
use iocause_sys::procfs::{ProcDir, leased_inodes};
use iocause_watch::inspect::cpu_time;
use rustix::process::Pid;

use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(2);
/// A server with many locks takes long to list them.
const PAUSE_PER_READING_COST: u32 = 20;
/// A reading serves for this many intervals.
const INTERVALS_A_READING_SERVES: u32 = 4;
const LINGERING: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Leases {
    state: Mutex<State>,
    asked: Condvar,
    answered: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` if the table cannot be read.
    inode_numbers: Option<Vec<u64>>,
    readings: u64,
    valid_until: Option<Instant>,
    wanted_until: Option<Instant>,
    is_closed: bool,
}

/// Sits out the first reading's sleep while the command starts. A thread of ours would keep iocause
/// from exiting meanwhile, so a process does it, which is then left to end by itself.
pub fn prime() -> Option<Pid> {
    helper_process::spawn(c"lease-reader", |_| drop(std::fs::read("/proc/locks")))
        .ok()
        .map(|it| it.0)
}

fn is_ahead(time: Option<Instant>) -> bool {
    time.is_some_and(|time| Instant::now() < time)
}

impl Leases {
    /// Devices are not compared, since the table and `stat` disagree on them for btrfs and overlayfs.
    pub fn may_cover(&self, inode_number: u64) -> bool {
        let mut state = self.state.lock().unwrap();
        state.wanted_until = Some(Instant::now() + LINGERING);
        if !is_ahead(state.valid_until) {
            self.asked.notify_one();
            let stale = state.readings;
            state = self
                .answered
                .wait_while(state, |it| it.readings == stale && !it.is_closed)
                .unwrap();
        }
        state.is_closed
            || state.inode_numbers.as_ref().is_none_or(|all| all.contains(&inode_number))
    }

    /// The reading thread's whole life.
    pub fn keep_current(&self) {
        let proc = ProcDir::root().ok();
        loop {
            let is_idle = |it: &mut State| !it.is_closed && !is_ahead(it.wanted_until);
            if self.asked.wait_while(self.state.lock().unwrap(), is_idle).unwrap().is_closed {
                return;
            }
            let before = cpu_time();
            let table = proc.as_ref().and_then(|proc| proc.read("locks"));
            let inode_numbers = table.map(|table| leased_inodes(&table));
            let pause = INTERVAL.max((cpu_time() - before) * PAUSE_PER_READING_COST);
            let mut state = self.state.lock().unwrap();
            state.inode_numbers = inode_numbers;
            state.readings += 1;
            state.valid_until = Some(Instant::now() + pause * INTERVALS_A_READING_SERVES);
            self.answered.notify_all();
            drop(self.asked.wait_timeout(state, pause));
        }
    }

    pub fn close(&self) {
        self.state.lock().unwrap().is_closed = true;
        self.asked.notify_all();
        self.answered.notify_all();
    }
}
