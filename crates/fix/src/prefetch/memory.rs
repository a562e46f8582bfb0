//! How far ahead of the program the cache may be filled.

use iocause_sys::cgroups::{Cgroup, Controller, Membership};
use iocause_sys::mounts;
use iocause_sys::pressure::memory_bytes;
use iocause_sys::procfs::ProcDir;
use std::time::{Duration, Instant};

const REREAD: Duration = Duration::from_millis(100);
/// The rest is for the program's own growth, and for what it has read and may read again.
const FREE_BYTES_PER_BYTE_AHEAD: u64 = 4;

pub struct MemoryBudget {
    pid: u32,
    known: Option<(u64, Instant)>,
}

impl MemoryBudget {
    pub fn of_process(pid: u32) -> Self {
        Self { pid, known: None }
    }

    /// The most bytes that may be fetched and not yet used.
    pub fn ahead_bytes(&mut self) -> u64 {
        let known = self.known.filter(|(_, when)| when.elapsed() < REREAD);
        let read = || (self.free_bytes().unwrap_or(0) / FREE_BYTES_PER_BYTE_AHEAD, Instant::now());
        self.known.insert(known.unwrap_or_else(read)).0
    }

    /// A page is charged to whoever reads it in, so our own cgroups bind as well as the program's.
    fn free_bytes(&self) -> Option<u64> {
        let (proc, mounts) = (ProcDir::root().ok()?, mounts::all());
        let cgroups_of = |pid| {
            Membership(proc.process(pid).ok()?.read("cgroup")?).cgroups(Controller::Memory, &mounts)
        };
        let mut cgroups: Vec<Cgroup> =
            [self.pid, std::process::id()].into_iter().filter_map(cgroups_of).flatten().collect();
        cgroups.sort();
        cgroups.dedup();
        let machine = memory_bytes(&proc, &["MemAvailable:"])?;
        Some(cgroups.iter().filter_map(Cgroup::free_memory_bytes).fold(machine, u64::min))
    }
}
