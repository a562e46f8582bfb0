//! The `waits` tracer: programs in the kernel (`crates/watch/bpf/sums`) sum waits and requests, and
//! this module collects the sums a window at a time.

mod assemble;
mod batch;
mod layout;
mod load;
mod names;
mod views;

pub use layout::MAX_DISKS;
pub use load::{Filter, Whose};

use crate::bpf::syscalls::SyscallTable;
use crate::window::{Window, WindowClock};
use iocause_core::evidence::Facts;
use iocause_sys::cgroups::Membership;
use iocause_sys::procfs::ProcDir;
use layout::Visit;
use load::Probes;
use names::Names;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;

pub const FACTS: Facts = Facts::SUMS
    .union(Facts::WAITS)
    .union(Facts::CALL_TIMES)
    .union(Facts::THROTTLING)
    .union(Facts::DEVICE_READ_BYTES)
    .union(Facts::DEVICE_WRITE_BYTES)
    .union(Facts::DEVICE_REQUESTS);

/// The hierarchies that name a process or limit it. Version 2 lists no controller.
const TELLING_CONTROLLERS: [&str; 4] = ["", "name=systemd", "blkio", "memory"];
/// A flood of new files must not keep a window open.
const MAX_NAMES_A_DRAIN: usize = 1 << 14;

pub struct Collector {
    proc: ProcDir,
    probes: Probes,
    syscalls: SyscallTable,
    names: Names,
    clock: WindowClock,
    reported_lost: u64,
    sees_everyone: bool,
}

impl Collector {
    /// Loads and attaches the programs. The error says what to do.
    pub fn start(filter: &Filter) -> io::Result<Self> {
        let (proc, syscalls) = (ProcDir::root()?, SyscallTable::new());
        let mut hierarchies = crate::subtree::hierarchies_in(&Membership(
            proc.read("self/cgroup").unwrap_or_default(),
        ));
        hierarchies
            .retain(|(_, names)| names.split(',').any(|it| TELLING_CONTROLLERS.contains(&it)));
        let bits = hierarchies.iter().filter_map(|(id, _)| 1u64.checked_shl(*id)).sum();
        let probes = Probes::attach(filter, &syscalls, bits)?;
        let names = Names::new(hierarchies, probes.tallies()?.loader_view);
        let sees_everyone = filter.has_neighbours || matches!(filter.subjects, Whose::Everyone);
        Ok(Self {
            proc,
            probes,
            syscalls,
            names,
            clock: WindowClock::start(),
            reported_lost: 0,
            sees_everyone,
        })
    }

    /// Whether all processes' traffic is seen.
    pub fn sees_everyone(&self) -> bool {
        self.sees_everyone
    }

    /// Makes subjects of a process's threads, and of all that they start. Returns whether it has any.
    pub fn follow(&mut self, pid: u32) -> io::Result<bool> {
        let before = self.probes.tallies()?.followed;
        self.probes.visit_tasks(Visit::ToFollow, pid)?;
        Ok(self.probes.tallies()?.followed != before)
    }

    /// Finds who is asleep already and who has dirty files, and begins the first window.
    pub fn begin(&mut self) -> io::Result<()> {
        self.probes.visit_files()?;
        self.close_window()?;
        self.probes.visit_tasks(Visit::ToBegin, 0)
    }

    /// Leaves out the sleep of a command that has been held until now.
    pub fn release(&mut self) -> io::Result<()> {
        self.probes.visit_tasks(Visit::ToRelease, 0)
    }

    /// Readable when names come so fast that [`Self::drain_names`] should not wait for its turn.
    pub fn wakeup(&self) -> BorrowedFd<'_> {
        // SAFETY: the ring owns the descriptor, and lives as long as `self`.
        unsafe { BorrowedFd::borrow_raw(self.probes.names.as_raw_fd()) }
    }

    pub fn drain_names(&mut self) {
        for _ in 0..MAX_NAMES_A_DRAIN {
            let Some(record) = self.probes.names.next() else { break };
            self.names.learn(&record, &self.proc);
        }
    }

    /// The cgroups of the processes that were met since the last call.
    pub fn take_memberships(&mut self) -> impl Iterator<Item = Arc<Membership>> {
        self.names.met.drain()
    }

    /// Ends a window and begins the next. Its devices have only their latencies.
    pub fn close_window(&mut self) -> io::Result<Window> {
        self.probes.visit_tasks(Visit::ToClose, 0)?;
        self.probes.turn()?;
        let times = self.clock.turn();
        let sums = self.probes.take_sums()?;
        self.drain_names();
        let window = assemble::assemble(sums, times.start_ns, &mut self.names, &self.syscalls);
        if self.names.age() {
            self.probes.begin_generation()?;
        }
        let all_lost = self.probes.lost()?;
        let lost = all_lost.saturating_sub(std::mem::replace(&mut self.reported_lost, all_lost));
        Ok(Window {
            start_unix_ns: times.start_unix_ns,
            duration_ns: times.duration_ns,
            lost,
            ..window
        })
    }

    /// Stops all tracing. One more window can be closed.
    pub fn detach(&mut self) {
        self.probes.detach();
    }
}
