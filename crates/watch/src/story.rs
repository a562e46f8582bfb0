//! Tells windows as a stream of events about some of their processes.

use crate::window::{ProcessInfo, ProcessWindow, Window, WindowFile};
use iocause_core::event::{Direction, FileInfo, Inode, Stack, StackId, TaskId, TaskInfo};
use iocause_core::file_table::{FileTable, LruMap};
use iocause_core::sums::Sums;
use iocause_core::surroundings::{
    DeviceId, DeviceInfo, DeviceLoad, IoLimitUse, Neighbour, NeighbourTraffic, Pressure, Requests,
    Surroundings,
};
use iocause_core::{Event, EventSink, FileId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

const REMEMBERED_PROCESSES: usize = 1 << 12;
/// An event must fit in a frame of a recording.
const MAX_SUMS_AN_EVENT: usize = 256;

/// What a stream has been told of so far.
pub struct Story {
    files: LruMap<FileId, WindowFile>,
    stacks: FxHashSet<StackId>,
    processes: LruMap<u32, ()>,
}

impl Story {
    pub fn new() -> Self {
        Self {
            files: LruMap::new(FileTable::REMEMBERED_PATHS / 4),
            stacks: FxHashSet::default(),
            processes: LruMap::new(REMEMBERED_PROCESSES),
        }
    }

    /// Tells the subjects' sums, everyone else's traffic, and the devices' latencies.
    pub fn tell(
        &mut self,
        window: &Window,
        during_ns: &Range<u64>,
        is_subject: impl Fn(&ProcessWindow) -> bool,
        sink: &mut dyn EventSink,
    ) {
        for process in &window.processes {
            match is_subject(process) {
                true => self.tell_subject(window, process, during_ns, sink),
                false => tell_neighbour(window, process, during_ns, sink),
            }
        }
        for device in &window.devices {
            let sides = [Direction::Read, Direction::Write].into_iter().zip(&device.latencies);
            for (direction, buckets) in sides.filter(|(_, buckets)| !buckets.is_empty()) {
                let (device, buckets) = (device.info.id, buckets.clone());
                surround(Surroundings::DeviceLatency { device, direction, buckets }, sink);
            }
        }
        if window.lost > 0 {
            sink.record(&Event::Lost(window.lost));
        }
    }

    fn tell_subject(
        &mut self,
        window: &Window,
        ProcessWindow { process, sums, .. }: &ProcessWindow,
        during_ns: &Range<u64>,
        sink: &mut dyn EventSink,
    ) {
        let task = TaskId(process.id);
        if let Some(pid) = process.pid.filter(|_| self.processes.get(&process.id).is_none()) {
            self.processes.insert(process.id, ());
            sink.record(&Event::Task(TaskInfo { id: task, pid, program: process.program.clone() }));
        }
        // A stream takes a file that it was not told of for one of the others.
        for file in files_of(window, sums).filter(|file| file.id != WindowFile::OTHER) {
            if self.files.get(&file.id).is_none_or(|told| told != file) {
                self.files.insert(file.id, file.clone());
                sink.record(&Event::File(FileInfo {
                    kind: file.kind,
                    inode: file.inode.map(|(device, number)| Inode { device, number }),
                    size_bytes: file.size_bytes,
                    block_bytes: file.block_bytes,
                    ..FileInfo::named(file.id, (&file.path).into())
                }));
            }
        }
        let stacks = sums.calls.iter().flat_map(|call| &call.waits).filter_map(|wait| wait.stack);
        for id in stacks.filter(|id| self.stacks.insert(*id)) {
            let kernel_frames = window.frames(Some(id)).to_vec();
            sink.record(&Event::Stack(Stack { id, kernel_frames, program_frames: Vec::new() }));
        }
        let traffic = sums.traffic.chunks(MAX_SUMS_AN_EVENT);
        let traffic = traffic.map(|part| Sums { traffic: part.to_vec(), ..Sums::default() });
        let calls = sums.calls.chunks(MAX_SUMS_AN_EVENT);
        let calls = calls.map(|part| Sums { calls: part.to_vec(), ..Sums::default() });
        let time =
            Sums { time: sums.time.clone(), kernel_cpu_ns: sums.kernel_cpu_ns, ..Sums::default() };
        for sums in traffic.chain(calls).chain([time]).filter(|it| *it != Sums::default()) {
            sink.record(&Event::Sums { task, during_ns: during_ns.clone(), sums: Box::new(sums) });
        }
    }
}

fn files_of<'a>(window: &'a Window, sums: &'a Sums) -> impl Iterator<Item = &'a WindowFile> {
    let ids = sums.calls.iter().map(|it| it.file).chain(sums.traffic.iter().map(|it| it.file));
    ids.filter_map(|id| window.file(id?))
}

fn surround(event: Surroundings, sink: &mut dyn EventSink) {
    sink.record(&Event::Surroundings(Box::new(event)));
}

fn tell_neighbour(
    window: &Window,
    ProcessWindow { process, sums, .. }: &ProcessWindow,
    during_ns: &Range<u64>,
    sink: &mut dyn EventSink,
) {
    let mut by_device: BTreeMap<DeviceId, ([Requests; 2], FxHashMap<FileId, u64>)> =
        BTreeMap::new();
    for traffic in sums.traffic.iter().filter(|it| !it.is_metadata) {
        let Some(device) = traffic.device else { continue };
        let (sides, files) = by_device.entry(device).or_default();
        let side = &mut sides[traffic.direction as usize];
        side.count = side.count.saturating_add(traffic.requests);
        side.bytes = side.bytes.saturating_add(traffic.bytes);
        if let Some(file) = traffic.file.filter(|file| *file != WindowFile::OTHER) {
            let bytes = files.entry(file).or_default();
            *bytes = bytes.saturating_add(traffic.bytes);
        }
    }
    for (device, ([reads, writes], files)) in by_device {
        let busiest = files.into_iter().max_by_key(|(file, bytes)| (*bytes, *file));
        let traffic = NeighbourTraffic {
            device,
            during_ns: during_ns.clone(),
            neighbour: Neighbour {
                pid: process.pid,
                process: process.is_single().then(|| process.program.clone()),
                cgroup: process.cgroup.clone(),
            },
            path: busiest.and_then(|(file, _)| Some(window.file(file)?.path.clone())),
            is_estimate: reads.count == 0 && writes.count == 0,
            reads,
            writes,
        };
        surround(Surroundings::Neighbour(traffic), sink);
    }
}

/// What the subjects of some windows used, and so what is told of their surroundings.
#[derive(Default)]
struct Used<'a> {
    devices: BTreeMap<DeviceId, (&'a DeviceInfo, BTreeSet<u64>)>,
    io_cgroups: BTreeSet<&'a str>,
    memory_cgroups: BTreeSet<&'a str>,
}

impl<'a> Used<'a> {
    fn add(&mut self, window: &'a Window, subject: &'a ProcessWindow) {
        self.io_cgroups.extend(subject.process.io_cgroup.as_deref());
        self.memory_cgroups.extend(subject.process.memory_cgroup.as_deref());
        let filesystems: BTreeSet<u64> =
            files_of(window, &subject.sums).filter_map(|file| Some(file.inode?.0)).collect();
        for info @ DeviceInfo { id, filesystems: held, .. } in
            window.devices.iter().map(|it| &it.info)
        {
            let has_traffic = subject.sums.traffic.iter().any(|it| it.device == Some(*id));
            // A device counts as used by having some filesystem, if only itself.
            let held = held.iter().filter(|it| filesystems.contains(it));
            for filesystem in held.chain(has_traffic.then_some(&id.0)) {
                self.devices.entry(*id).or_insert((info, BTreeSet::new())).1.insert(*filesystem);
            }
        }
    }

    fn tell(&self, window: &Window, during_ns: &Range<u64>, sink: &mut dyn EventSink) {
        let during_ns = || during_ns.clone();
        for load in window.devices.iter().filter_map(|device| device.load.clone()) {
            surround(Surroundings::DeviceLoad(DeviceLoad { during_ns: during_ns(), ..load }), sink);
        }
        for usage in &window.io_limits {
            // In version 1, a cap on I/O does not reach the cgroups below it.
            let (cgroup, reaches_down) =
                (&usage.limit.cgroup, usage.limit.file.ends_with("/io.max"));
            let binds =
                |own: &&str| own == cgroup || (reaches_down && Path::new(own).starts_with(cgroup));
            if self.io_cgroups.iter().any(binds) {
                surround(
                    Surroundings::IoLimit(IoLimitUse { during_ns: during_ns(), ..usage.clone() }),
                    sink,
                );
            }
        }
        for usage in &window.memory {
            let binds =
                |cgroup| self.memory_cgroups.iter().any(|own| Path::new(own).starts_with(cgroup));
            if usage.cgroup.as_ref().is_none_or(binds) {
                surround(Surroundings::Memory(usage.clone()), sink);
            }
        }
        if let Some(pressure) = window.pressure.clone() {
            surround(Surroundings::Pressure(Pressure { during_ns: during_ns(), ..pressure }), sink);
        }
    }
}

/// Tells `sink` the story of the processes that `is_subject` picks, from `Surroundings::Clock` to
/// `Event::End`. All other processes' traffic is their neighbours'. The windows are of one watch, and
/// in order.
pub fn replay<'a>(
    windows: impl IntoIterator<Item = &'a Window>,
    is_subject: impl Fn(&ProcessInfo) -> bool,
    sink: &mut dyn EventSink,
) {
    let windows: Vec<&Window> = windows.into_iter().collect();
    let is_subject = |it: &ProcessWindow| !it.is_neighbour && is_subject(&it.process);
    let mut used = Used::default();
    for window in &windows {
        window.processes.iter().filter(|it| is_subject(it)).for_each(|it| used.add(window, it));
    }
    let unix_ns = windows.first().map_or(0, |first| first.start_unix_ns);
    surround(Surroundings::Clock { unix_ns }, sink);
    for (info, filesystems) in used.devices.values() {
        let filesystems = filesystems.iter().copied().collect();
        surround(Surroundings::Device(DeviceInfo { filesystems, ..(*info).clone() }), sink);
    }
    let (mut story, mut elapsed_ns) = (Story::new(), 0);
    for window in windows {
        // A clock that was set back must not make windows overlap.
        let start_ns = window.start_unix_ns.saturating_sub(unix_ns).max(elapsed_ns);
        elapsed_ns = start_ns.saturating_add(window.duration_ns);
        used.tell(window, &(start_ns..elapsed_ns), sink);
        story.tell(window, &(start_ns..elapsed_ns), is_subject, sink);
    }
    sink.record(&Event::End { elapsed_ns });
}
