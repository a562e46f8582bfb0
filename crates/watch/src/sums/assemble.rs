//! Puts the kernel's sums of one window together by process, in the project's vocabulary.

use super::layout::{
    ASYNCHRONOUSLY, BY_APPEND, BY_STORE, DIRECTLY, FOR_METADATA, GOES_OUT, IN_BACKGROUND,
    OF_SUBJECT, OrderCode, SYNCHRONOUSLY, Sum, SumKey, Summed, THE_OTHERS,
};
use super::names::Names;
use crate::bpf::neighbours::middle_ns;
use crate::bpf::record::{WaitCode, WaitContext, device_number};
use crate::bpf::syscalls::SyscallTable;
use crate::window::{DeviceWindow, ProcessInfo, ProcessWindow, Window, WindowFile, WindowStack};
use iocause_core::FileId;
use iocause_core::event::{Activity, Direction, FileKind, StackId};
use iocause_core::sums::{CallSum, Manner, ReadOrder, Sums, TrafficSum, WaitSum};
use iocause_core::surroundings::DeviceId;
use iocause_core::wait::CallKind;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
struct Gathered {
    calls: BTreeMap<(Option<FileId>, CallKind, Manner), CallSum>,
    rest: Sums,
}

struct Assembly<'a> {
    names: &'a mut Names,
    syscalls: &'a SyscallTable,
    /// On the kernel's clock.
    start_ns: u64,
    /// By id, and by whether it is a neighbour.
    processes: BTreeMap<(u32, bool), Gathered>,
    files: BTreeMap<FileId, WindowFile>,
    stacks: BTreeSet<StackId>,
    devices: BTreeMap<DeviceId, DeviceWindow>,
}

/// The window's processes, files, stacks and latencies. It began at `start_ns` on the kernel's clock.
pub fn assemble(
    sums: Vec<(SumKey, Sum)>,
    start_ns: u64,
    names: &mut Names,
    syscalls: &SyscallTable,
) -> Window {
    let (processes, files, stacks, devices) = Default::default();
    let mut assembly = Assembly { names, syscalls, start_ns, processes, files, stacks, devices };
    sums.iter().for_each(|(key, sum)| assembly.add(key, sum));
    let Assembly { names, processes, files, stacks, mut devices, .. } = assembly;
    devices
        .values_mut()
        .flat_map(|it| &mut it.latencies)
        .for_each(|buckets| buckets.sort_unstable());
    let process = |((id, is_neighbour), Gathered { calls, rest })| ProcessWindow {
        process: names.process(id).unwrap_or_else(|| ProcessInfo::of_many(id)),
        sums: Sums { calls: calls.into_values().collect(), ..rest },
        is_neighbour,
    };
    Window {
        processes: processes.into_iter().map(process).collect(),
        files: files.into_values().collect(),
        stacks: stacks.into_iter().map(|id| WindowStack { id, frames: names.frames(id) }).collect(),
        devices: devices.into_values().collect(),
        ..Window::default()
    }
}

impl Assembly<'_> {
    fn add(&mut self, key: &SumKey, sum: &Sum) {
        let Some(what) = Summed::from_repr(key.what) else { return };
        let activity = match what {
            Summed::OfWaits => return self.add_waits(key, sum),
            Summed::OfTraffic => return self.add_traffic(key, sum),
            Summed::OfLatency => {
                let device = self
                    .devices
                    .entry(disk_of(key))
                    .or_insert_with(|| DeviceWindow::idle(disk_of(key)));
                let bucket = (middle_ns(key.number as u16), sum.count);
                return device.latencies[direction_of(key) as usize].push(bucket);
            }
            Summed::OfKernelCpu => return self.process(key).rest.kernel_cpu_ns += sum.amount,
            Summed::OfCpu => Some(Activity::Cpu),
            Summed::OfRunQueue => Some(Activity::RunQueue),
            Summed::OfSleep => WaitCode::from_repr(key.number as u8).and_then(WaitCode::activity),
        };
        self.process(key).rest.time.push((activity.unwrap_or(Activity::Other), sum.amount));
    }

    fn add_waits(&mut self, key: &SumKey, sum: &Sum) {
        let (file, call, manner) = (self.file(key), self.call_of(key), manner_of(key));
        let wait = WaitSum {
            stack: self.names.stack(key.place),
            count: sum.count,
            ns: sum.amount,
            longest_ns: sum.longest_ns,
            longest_end_ns: sum.longest_end_ns.saturating_sub(self.start_ns),
            unfinished: sum.unfinished as u32,
        };
        self.stacks.extend(wait.stack);
        let empty = || CallSum { file, call, manner, count: 0, bytes: 0, waits: Vec::new() };
        let calls = self.process(key).calls.entry((file, call, manner)).or_insert_with(empty);
        calls.count += sum.calls;
        calls.bytes = calls.bytes.saturating_add(sum.bytes);
        calls.add(wait);
    }

    fn add_traffic(&mut self, key: &SumKey, sum: &Sum) {
        let traffic = TrafficSum {
            device: Some(disk_of(key)),
            file: self.file(key),
            direction: direction_of(key),
            is_metadata: key.has(FOR_METADATA),
            call: (key.number != IN_BACKGROUND).then(|| self.call_of(key)),
            manner: manner_of(key),
            requests: sum.count,
            bytes: sum.amount,
            turns: sum.calls,
            adjoining_bytes: sum.bytes,
        };
        self.process(key).rest.traffic.push(traffic);
    }

    fn process(&mut self, key: &SumKey) -> &mut Gathered {
        let id = match key.process {
            0 => ProcessInfo::UNKNOWN,
            id if id != THE_OTHERS && self.names.knows_process(id) => id,
            _ => ProcessInfo::OTHER,
        };
        self.processes.entry((id, !key.has(OF_SUBJECT))).or_default()
    }

    fn file(&mut self, key: &SumKey) -> Option<FileId> {
        if key.file == 0 {
            return None;
        }
        let others = || WindowFile::named(WindowFile::OTHER, "(other files)".to_owned());
        let file = self.names.file(key.file).cloned().unwrap_or_else(others);
        // One path may have come as a call's name, as an inode, and as the program that it holds.
        let rank = |file: &WindowFile| (file.size_bytes.is_some(), file.kind != FileKind::Data);
        let id = file.id;
        if self.files.get(&id).is_none_or(|known| rank(known) < rank(&file)) {
            self.files.insert(id, file);
        }
        Some(id)
    }

    fn call_of(&self, key: &SumKey) -> CallKind {
        match WaitContext::from_repr(key.doing.into()).unwrap_or(WaitContext::ItsCall) {
            WaitContext::ItsCall => self.syscalls.kind(key.number as u16),
            WaitContext::Reading => CallKind::Read,
            WaitContext::Writing => CallKind::Write,
            WaitContext::Flushing => CallKind::Flush,
            WaitContext::Faulting => CallKind::Fault,
        }
    }
}

fn disk_of(key: &SumKey) -> DeviceId {
    DeviceId(device_number(key.place as u32))
}

fn direction_of(key: &SumKey) -> Direction {
    if key.has(GOES_OUT) { Direction::Write } else { Direction::Read }
}

fn manner_of(key: &SumKey) -> Manner {
    Manner {
        is_direct: key.has(DIRECTLY),
        is_synchronous: key.has(SYNCHRONOUSLY),
        is_asynchronous: key.has(ASYNCHRONOUSLY),
        is_append: key.has(BY_APPEND),
        is_store: key.has(BY_STORE),
        order: match OrderCode::from_repr(key.order) {
            None | Some(OrderCode::Unordered) => None,
            Some(OrderCode::Forward) => Some(ReadOrder::Forward),
            Some(OrderCode::Backward) => Some(ReadOrder::Backward),
            Some(OrderCode::Strided) => Some(ReadOrder::Strided),
            Some(OrderCode::Scattered) => Some(ReadOrder::Scattered),
        },
    }
}
