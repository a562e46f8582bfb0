//! What the machine did in about a second. It stands alone, and can be stored as it is.

use crate::subtree::path_for;
use iocause_core::FileId;
use iocause_core::container::{Container, unit_of};
use iocause_core::event::{FileKind, StackId};
use iocause_core::sums::Sums;
use iocause_core::surroundings::{
    DeviceId, DeviceInfo, DeviceLoad, IoLimitUse, MemoryUse, Pressure,
};
use iocause_sys::cgroups::Membership;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Every `during_ns` in it is `0..duration_ns`. An id means the same in all windows of one watch,
/// and nothing in those of another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// Where the window before it ended, unless the clock was set.
    pub start_unix_ns: u64,
    pub duration_ns: u64,
    /// Those that waited or caused traffic.
    pub processes: Vec<ProcessWindow>,
    /// Those that its sums name, in the order of their ids. So are the stacks.
    pub files: Vec<WindowFile>,
    pub stacks: Vec<WindowStack>,
    /// The whole devices that did something or were waited for.
    pub devices: Vec<DeviceWindow>,
    /// The caps over those processes, and their use.
    pub io_limits: Vec<IoLimitUse>,
    /// The memory limits that were met, the machine's among them.
    pub memory: Vec<MemoryUse>,
    /// Of the whole machine. `None` on a kernel without `/proc/pressure`.
    pub pressure: Option<Pressure>,
    /// Waits and requests that are in no sum, not even in that of the others.
    pub lost: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessWindow {
    pub process: ProcessInfo,
    pub sums: Sums,
    /// It lies outside the cgroup that is watched, so only its traffic is known.
    pub is_neighbour: bool,
}

/// A process, for as long as it runs one program in one cgroup.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessInfo {
    pub id: u32,
    /// `None` for one outside our PID namespace, and for the two that stand for no single process.
    pub pid: Option<u32>,
    pub program: String,
    /// The path that says most about whose it is, such as `/system.slice/postgresql.service`.
    pub cgroup: Option<String>,
    /// The innermost systemd service or scope on that path.
    pub unit: Option<String>,
    pub container: Option<Container>,
    /// Its paths in the hierarchies whose limits bind it.
    pub io_cgroup: Option<String>,
    pub memory_cgroup: Option<String>,
}

impl ProcessInfo {
    /// The id of `(unknown)`: journals, swap, and write-back of data whose writer was not seen.
    pub const UNKNOWN: u32 = 0;
    /// The id of `(other)`: the sum of those that were too many to keep singly.
    pub const OTHER: u32 = u32::MAX;

    pub(crate) fn new(id: u32, pid: Option<u32>, program: String, cgroups: &Membership) -> Self {
        let cgroup = cgroups.most_telling();
        Self {
            id,
            pid,
            program,
            unit: cgroup.as_deref().and_then(unit_of).map(str::to_owned),
            container: cgroup.as_deref().and_then(Container::of),
            cgroup,
            io_cgroup: path_for(cgroups, "blkio"),
            memory_cgroup: path_for(cgroups, "memory"),
        }
    }

    /// One of those two.
    pub(crate) fn of_many(id: u32) -> Self {
        let program = if id == Self::UNKNOWN { "(unknown)" } else { "(other)" };
        Self { id, program: program.to_owned(), ..Self::default() }
    }

    pub fn is_single(&self) -> bool {
        !matches!(self.id, Self::UNKNOWN | Self::OTHER)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowFile {
    pub id: FileId,
    /// As the process that used it sees it, inside its container.
    pub path: String,
    pub kind: FileKind,
    /// Its `st_dev` and inode number. A file that a call only named has the number 0.
    pub inode: Option<(u64, u64)>,
    /// When it was first seen.
    pub size_bytes: Option<u64>,
    pub block_bytes: Option<u32>,
}

impl WindowFile {
    /// The id of `(other files)`: the sum of those that were too many to keep singly.
    pub const OTHER: FileId = FileId(u32::MAX);

    pub(crate) fn named(id: FileId, path: String) -> Self {
        Self { id, path, kind: FileKind::Data, inode: None, size_bytes: None, block_bytes: None }
    }
}

/// `iocause_diagnose::wait_reason(&frames, call)` gives the reason of a wait with this stack.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowStack {
    pub id: StackId,
    /// Innermost first.
    pub frames: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceWindow {
    /// With the filesystems that are known to lie on it.
    pub info: DeviceInfo,
    /// For everyone, whatever the scope. `None` if it did nothing.
    pub load: Option<DeviceLoad>,
    /// For reads and for writes: the middle of each bucket in nanoseconds, and its count, rising, as
    /// `Latency::of_histogram` takes them. Empty without root, and for a volume such as LVM's.
    pub latencies: [Vec<(u64, u64)>; 2],
}

impl DeviceWindow {
    pub(crate) fn idle(id: DeviceId) -> Self {
        let info =
            DeviceInfo { id, name: String::new(), filesystems: Vec::new(), is_spinning: false };
        Self { info, load: None, latencies: Default::default() }
    }
}

impl Window {
    pub fn file(&self, id: FileId) -> Option<&WindowFile> {
        self.files.binary_search_by_key(&id, |file| file.id).ok().map(|at| &self.files[at])
    }

    /// Empty for a stack that is not known.
    pub fn frames(&self, id: Option<StackId>) -> &[String] {
        let at = id.and_then(|id| self.stacks.binary_search_by_key(&id, |stack| stack.id).ok());
        at.map_or(&[], |at| &self.stacks[at].frames)
    }
}

/// Times windows on the kernel's clock, and places them in the day.
pub(crate) struct WindowClock {
    start_ns: u64,
    /// The time of day at which the kernel's clock read zero.
    origin_unix_ns: u64,
}

pub(crate) struct WindowTimes {
    /// On the kernel's clock.
    pub start_ns: u64,
    pub start_unix_ns: u64,
    pub duration_ns: u64,
}

impl WindowClock {
    pub fn start() -> Self {
        let mut clock = Self { start_ns: 0, origin_unix_ns: 0 };
        clock.turn();
        clock
    }

    pub fn elapsed_ns(&self) -> u64 {
        now_ns(ClockId::Monotonic) - self.start_ns
    }

    /// Ends a window and begins the next.
    pub fn turn(&mut self) -> WindowTimes {
        /// Less than this between two readings of the clocks is our own delay, and no step of the clock.
        const STEP_NS: u64 = 100_000_000;
        let (start_ns, end_ns) = (self.start_ns, now_ns(ClockId::Monotonic));
        let start_unix_ns = self.origin_unix_ns.wrapping_add(start_ns);
        let origin_unix_ns = now_ns(ClockId::Realtime).wrapping_sub(end_ns);
        if origin_unix_ns.abs_diff(self.origin_unix_ns) > STEP_NS {
            self.origin_unix_ns = origin_unix_ns;
        }
        self.start_ns = end_ns;
        WindowTimes { start_ns, start_unix_ns, duration_ns: end_ns - start_ns }
    }
}

fn now_ns(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
