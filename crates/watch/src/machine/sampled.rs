//! What `/proc` shows of a machine without root.
//!
//! Anyone may see that a thread is in uninterruptible sleep. Looking at every thread is too dear to do
//! often, so a slow round finds the processes that sleep so or move data, and only their threads are
//! sampled often. Each sighting stands for the time since the sample before. A user's own processes also
//! show the function that they sleep in, their call with its file, and their counters.

use crate::bpf::syscalls::SyscallTable;
use crate::subtree::Subtree;
use crate::surroundings::census::ProcessTable;
use crate::surroundings::family::{Family, Identity};
use crate::surroundings::owners::open_paths;
use crate::surroundings::pace::{self, Pace};
use crate::window::{ProcessInfo, ProcessWindow, Window, WindowClock, WindowFile, WindowStack};
use iocause_core::FileId;
use iocause_core::event::{Direction, StackId};
use iocause_core::evidence::Facts;
use iocause_core::file_table::{FileTable, LruMap};
use iocause_core::sums::{CallSum, Manner, Sums, TrafficSum, WaitSum};
use iocause_core::surroundings::DeviceId;
use iocause_core::text::from_os;
use iocause_core::wait::CallKind;
use iocause_sys::block_devices;
use iocause_sys::cgroups::Membership;
use iocause_sys::mounts::{self, Mount};
use iocause_sys::procfs::{ProcDir, Scheduling, TaskState};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const FACTS: Facts =
    Facts::SUMS.union(Facts::WAITS).union(Facts::CALL_TIMES).union(Facts::DEVICE_READ_BYTES);

const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);
const ROUND_INTERVAL: Duration = Duration::from_millis(250);
/// Samples take at most one part in this many of a CPU, and so do rounds.
const REST_PER_COST: u32 = 100;
/// A process is sampled for this long after it last slept on storage or moved data.
const INTEREST: Duration = Duration::from_secs(3);
const MAX_SAMPLED_PROCESSES: usize = 256;
const MAX_FUNCTIONS: usize = 1 << 10;

struct Active {
    info: ProcessInfo,
    cgroups: Arc<Membership>,
    noticed: Instant,
    /// For each thread, its count of turns on a CPU at the last sample, and how long it had slept by then.
    threads: FxHashMap<u32, (u64, u64)>,
    sums: Sums,
    /// The disk of the file that it last waited for.
    disk: Option<DeviceId>,
}

pub struct Sampled {
    proc: ProcDir,
    disks: Vec<DeviceId>,
    cgroup: Option<Subtree>,
    syscalls: SyscallTable,
    clock: WindowClock,
    samples: Pace,
    rounds: Pace,
    sampled: Instant,
    counters: ProcessTable,
    active: BTreeMap<u32, Active>,
    /// By a process's id and the time at which it began.
    process_ids: LruMap<(u32, u64), u32>,
    last_process_id: u32,
    mounts: Vec<Mount>,
    file_ids: FileTable,
    files: BTreeMap<FileId, WindowFile>,
    functions: Vec<String>,
}

impl Sampled {
    pub fn start(disks: Vec<DeviceId>, cgroup: Option<Subtree>) -> io::Result<Self> {
        let mut sampled = Self {
            proc: ProcDir::root()?,
            disks,
            cgroup,
            syscalls: SyscallTable::new(),
            clock: WindowClock::start(),
            samples: Pace::new(REST_PER_COST),
            rounds: Pace::new(REST_PER_COST),
            sampled: Instant::now(),
            counters: ProcessTable::default(),
            active: BTreeMap::new(),
            process_ids: LruMap::new(16 * MAX_SAMPLED_PROCESSES),
            last_process_id: 0,
            mounts: Vec::new(),
            file_ids: FileTable::default(),
            files: BTreeMap::new(),
            functions: Vec::new(),
        };
        sampled.poll();
        sampled.close_window();
        Ok(sampled)
    }

    /// Takes the samples that are due, and returns how long to sleep before the next call.
    pub fn poll(&mut self) -> Duration {
        if self.rounds.is_due() {
            let cost = pace::cost_of(|| self.make_round());
            self.rounds.rest(cost, ROUND_INTERVAL);
        }
        if self.samples.is_due() {
            let cost = pace::cost_of(|| self.sample());
            self.samples.rest(cost, SAMPLE_INTERVAL);
        }
        if self.active.is_empty() { ROUND_INTERVAL / 2 } else { SAMPLE_INTERVAL }
    }

    pub fn memberships(&self) -> impl Iterator<Item = Arc<Membership>> {
        self.active
            .values()
            .map(|process| process.cgroups.clone())
            .collect::<FxHashSet<_>>()
            .into_iter()
    }

    pub fn close_window(&mut self) -> Window {
        let times = self.clock.turn();
        self.add_traffic();
        let mut processes = Vec::new();
        for process in self.active.values_mut().filter(|it| it.sums != Sums::default()) {
            let sums = std::mem::take(&mut process.sums);
            processes.push(ProcessWindow {
                process: process.info.clone(),
                sums,
                is_neighbour: false,
            });
        }
        self.active.retain(|_, process| process.noticed.elapsed() < INTEREST);
        self.mounts = mounts::all();
        let waits = || processes.iter().flat_map(|it| &it.sums.calls).flat_map(|call| &call.waits);
        let stacks = (0..)
            .map(StackId)
            .zip(&self.functions)
            .filter(|(id, _)| waits().any(|it| it.stack == Some(*id)));
        Window {
            start_unix_ns: times.start_unix_ns,
            duration_ns: times.duration_ns,
            files: std::mem::take(&mut self.files).into_values().collect(),
            stacks: stacks
                .map(|(id, function)| WindowStack { id, frames: vec![function.clone()] })
                .collect(),
            processes,
            ..Window::default()
        }
    }

    fn pids_in_scope(&self) -> Vec<u32> {
        self.cgroup.as_ref().map_or_else(|| self.proc.numbered("."), Subtree::pids)
    }

    fn make_round(&mut self) {
        for pid in self.pids_in_scope() {
            let is_asleep =
                |tid: &u32| is_uninterruptible(&self.proc, &format!("{pid}/task/{tid}/stat"));
            if !self.active.contains_key(&pid)
                && self.proc.numbered(&format!("{pid}/task")).iter().any(is_asleep)
            {
                self.notice(pid);
            }
        }
    }

    fn notice(&mut self, pid: u32) -> Option<&mut Active> {
        let identity = Identity::of(&self.proc, pid).filter(|it| !it.is_kernel_thread)?;
        if !self.active.contains_key(&pid) && self.active.len() < MAX_SAMPLED_PROCESSES {
            let id = self.process_ids.get_or_default((pid, identity.start_ticks));
            if *id == 0 {
                self.last_process_id = self.last_process_id % (u32::MAX / 2) + 1;
                *id = self.last_process_id;
            }
            let directory = self.proc.process(pid).ok()?;
            let cgroups = Arc::new(Membership(directory.read("cgroup").unwrap_or_default()));
            let info = ProcessInfo::new(*id, Some(pid), directory.program(), &cgroups);
            let (threads, sums, disk) = Default::default();
            self.active.insert(
                pid,
                Active { info, cgroups, noticed: Instant::now(), threads, sums, disk },
            );
        }
        let process = self.active.get_mut(&pid)?;
        process.noticed = Instant::now();
        Some(process)
    }

    fn sample(&mut self) {
        let ns = std::mem::replace(&mut self.sampled, Instant::now()).elapsed().as_nanos() as u64;
        let mut active = std::mem::take(&mut self.active);
        for (pid, process) in &mut active {
            let earlier = std::mem::take(&mut process.threads);
            for tid in self.proc.numbered(&format!("{pid}/task")) {
                let Ok(task) = self.proc.task(tid) else { continue };
                let counters = task.open("schedstat").ok().and_then(|file| Scheduling::read(&file));
                let (turns, mut slept_ns) = (counters.map_or(0, |it| it.slices), 0);
                if let Some((turns_before, slept_before_ns)) = earlier.get(&tid).copied()
                    && is_uninterruptible(&task, "stat")
                {
                    // One that has not run since the last sample is in the same sleep.
                    let count = turns.saturating_sub(turns_before);
                    slept_ns = if count == 0 && turns > 0 { slept_before_ns + ns } else { 0 };
                    let longest_end_ns = self.clock.elapsed_ns();
                    let wait = WaitSum {
                        count,
                        ns,
                        longest_ns: slept_ns,
                        longest_end_ns,
                        ..WaitSum::default()
                    };
                    self.add_wait(process, &task, wait);
                }
                process.threads.insert(tid, (turns, slept_ns));
            }
        }
        self.active = active;
    }

    fn add_wait(&mut self, process: &mut Active, task: &ProcDir, wait: WaitSum) {
        let (call, path) = match task.open("syscall").ok().and_then(|file| TaskState::read(&file)) {
            Some(TaskState::InFault) => (CallKind::Fault, None),
            Some(TaskState::InCall(call)) => {
                let kind = self.syscalls.kind(call.number as u16);
                let is_on_descriptor = matches!(
                    kind,
                    CallKind::Read | CallKind::Write | CallKind::Flush | CallKind::List
                );
                (
                    kind,
                    is_on_descriptor.then(|| task.link(&format!("fd/{}", call.args[0]))).flatten(),
                )
            }
            _ => (CallKind::Other, None),
        };
        let path = path.filter(|path| path.is_absolute());
        let filesystem = path.as_deref().and_then(|path| self.filesystem_at(path));
        process.disk = filesystem.and_then(disk_of).or(process.disk);
        process.noticed = Instant::now();
        if !self.is_watched(process.disk) {
            return;
        }
        let file = path.map(|path| {
            let (id, _) = self.file_ids.id(&path);
            let inode = filesystem.map(|filesystem| (filesystem, 0));
            self.files.insert(id, WindowFile { inode, ..WindowFile::named(id, from_os(&path)) });
            id
        });
        let calls = &mut process.sums.calls;
        let at =
            calls.iter().position(|it| (it.file, it.call) == (file, call)).unwrap_or_else(|| {
                calls.push(CallSum {
                    file,
                    call,
                    manner: Manner::default(),
                    count: 0,
                    bytes: 0,
                    waits: Vec::new(),
                });
                calls.len() - 1
            });
        calls[at].count += wait.count;
        calls[at].add(WaitSum { stack: self.stack_of(task.wait_channel()), ..wait });
    }

    fn stack_of(&mut self, function: String) -> Option<StackId> {
        let known = self.functions.iter().position(|known| *known == function);
        let at = known.or_else(|| {
            let is_named = !matches!(&*function, "" | "0") && self.functions.len() < MAX_FUNCTIONS;
            is_named.then(|| self.functions.push(function)).map(|()| self.functions.len() - 1)
        });
        at.map(|at| StackId(at as u32))
    }

    fn add_traffic(&mut self) {
        let scope = self.cgroup.as_ref().map(|cgroup| FxHashSet::from_iter(cgroup.pids()));
        let mut grown = self.counters.take(&self.proc, &Family::new(0)).others;
        grown.retain(|(pid, _)| scope.as_ref().is_none_or(|scope| scope.contains(pid)));
        for (pid, counters) in grown {
            let sides = [
                (Direction::Read, counters.device_read_bytes),
                (Direction::Write, counters.device_write_bytes()),
            ];
            if sides.iter().all(|(_, bytes)| *bytes == 0) {
                continue;
            }
            let Some(waited_for) = self.notice(pid).map(|process| process.disk) else { continue };
            let device = waited_for.or_else(|| self.disk_of_open_files(pid));
            let is_watched = self.is_watched(device);
            let Some(process) = self.active.get_mut(&pid).filter(|_| is_watched) else { continue };
            process.sums.traffic.extend(sides.into_iter().filter(|(_, bytes)| *bytes > 0).map(
                |(direction, bytes)| {
                    let (file, is_metadata, call, manner, requests, turns, adjoining_bytes) =
                        Default::default();
                    TrafficSum {
                        device,
                        file,
                        direction,
                        is_metadata,
                        call,
                        manner,
                        requests,
                        bytes,
                        turns,
                        adjoining_bytes,
                    }
                },
            ));
        }
    }

    /// The disk of the file that a process opened last.
    fn disk_of_open_files(&self, pid: u32) -> Option<DeviceId> {
        let process = self.proc.process(pid).ok()?;
        open_paths(&process).find_map(|(_, path)| disk_of(self.filesystem_at(&path)?))
    }

    fn filesystem_at(&self, path: &Path) -> Option<u64> {
        let holding = self.mounts.iter().filter(|mount| path.starts_with(&mount.point));
        holding.max_by_key(|mount| mount.point.as_os_str().len()).map(|mount| mount.device)
    }

    fn is_watched(&self, disk: Option<DeviceId>) -> bool {
        self.disks.is_empty() || disk.is_some_and(|disk| self.disks.contains(&disk))
    }
}

fn disk_of(filesystem: u64) -> Option<DeviceId> {
    (rustix::fs::major(filesystem) != 0).then(|| block_devices::whole(DeviceId(filesystem)))
}

fn is_uninterruptible(directory: &ProcDir, stat: &str) -> bool {
    let text = directory.read(stat).unwrap_or_default();
    memchr::memrchr(b')', &text).is_some_and(|end| text[end..].starts_with(b") D"))
}
