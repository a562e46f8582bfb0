//! Shares a script's entries out among workers, and keeps the order that matters between them.
//!
//! Tasks run side by side, as they did. A task waits only for those that had ended before it began,
//! and for another's call that made, removed or lengthened the file that it uses. Every wait is for
//! an earlier entry, so there can be no deadlock.
//!
//! One pass over the entries builds all the workers. A lane is a worker being built. A task takes the
//! first lane that is free when it starts, so a thousand short processes in a row need one thread. For
//! each file the pass remembers the entry that last changed it and each lane's last use since, as a
//! readers-writer lock would: a use waits for the change, and a change waits for all the uses. A wait
//! becomes a [`Step::Await`] in one lane and a [`Step::Post`] in the other. Marks only rise, so a wait
//! is left out if the lane has already waited for a later entry of the same lane.

use super::{Entry, IO_MODE_FLAGS, Pace, Script};
use crate::{EngineKind, Phase, Start, Step, Worker};
use iocause_core::event::TaskId;
use iocause_core::op::{AccessHint, FileId, Op, OpenFlags};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// More tasks than this at once share threads.
const MAX_LANES: usize = 256;
/// A shorter sleep would take longer than it asks for.
const SHORTEST_PAUSE_NS: u64 = 50_000;

/// A task's calls and its page faults need different engines.
type StreamKey = (TaskId, bool);

/// An entry, by its position in the script, and the lane that makes it.
#[derive(Clone, Copy)]
struct LaneEntry {
    lane: usize,
    index: usize,
}

/// One worker's steps, being built.
#[derive(Default)]
struct Lane {
    /// With the position of the entry that each is for.
    steps: Vec<(usize, Option<Step>)>,
    is_mapped: bool,
    /// The position of the last entry of the tasks that it has been given.
    busy_until: usize,
    descriptors: FxHashMap<FileId, Descriptor>,
    /// The latest entry of each other lane that it has waited for.
    awaited: FxHashMap<usize, usize>,
    until_ns: u64,
}

#[derive(Clone, Copy)]
struct Descriptor {
    flags: OpenFlags,
    /// The step that closes it, if there is one.
    closed_at: Option<usize>,
    is_random: bool,
}

impl Descriptor {
    fn new(flags: OpenFlags) -> Self {
        Self { flags, closed_at: None, is_random: false }
    }
}

#[derive(Clone, Default)]
struct FileOrder {
    exists: bool,
    size_bytes: u64,
    /// What last made, emptied or removed it.
    changed: Option<LaneEntry>,
    lengthened: Option<LaneEntry>,
    /// Each lane's last use since it was changed.
    uses: Vec<LaneEntry>,
}

struct Scheduler<'a> {
    script: &'a Script,
    lanes: Vec<Lane>,
    files: Vec<FileOrder>,
    is_awaited: Vec<bool>,
}

pub fn phase(script: &Script, pace: Pace) -> Phase {
    let stream = |entry: &Entry| (entry.task, entry.is_mapped);
    let entries = || script.entries.iter().enumerate();
    let last: FxHashMap<StreamKey, usize> =
        entries().map(|(index, entry)| (stream(entry), index)).collect();
    let first_ns = script.entries.iter().map(|entry| entry.start_ns).min().unwrap_or(0);
    let mut scheduler = Scheduler::new(script);
    let mut lane_of: FxHashMap<StreamKey, usize> = FxHashMap::default();
    let mut latest: FxHashMap<TaskId, LaneEntry> = FxHashMap::default();
    for (index, entry) in entries() {
        let last = last[&stream(entry)];
        let lane =
            *lane_of.entry(stream(entry)).or_insert_with(|| scheduler.begin(entry, index, last));
        let now = LaneEntry { lane, index };
        scheduler.wait(now, latest.insert(entry.task, now));
        scheduler.order(now, entry.op);
        let lane = &mut scheduler.lanes[lane];
        if pace == Pace::Recorded {
            lane.keep_pace(index, entry.start_ns - first_ns);
        }
        lane.perform(index, entry);
        if index == lane.busy_until {
            lane.close_all(index);
        }
    }
    let Scheduler { lanes, is_awaited, .. } = scheduler;
    let workers = lanes.into_iter().enumerate().map(|(at, lane)| lane.into_worker(at, &is_awaited));
    Phase::new("replay", workers.collect())
}

impl<'a> Scheduler<'a> {
    fn new(script: &'a Script) -> Self {
        let files = script.files.iter().map(|file| FileOrder {
            exists: file.spec.start != Start::Absent,
            size_bytes: if let Start::File { size_bytes, .. } = file.spec.start {
                size_bytes
            } else {
                0
            },
            ..FileOrder::default()
        });
        Self {
            script,
            lanes: Vec::new(),
            files: files.collect(),
            is_awaited: vec![false; script.entries.len()],
        }
    }

    /// Finds a lane for the stream that starts with `entry`.
    fn begin(&mut self, entry: &Entry, index: usize, last: usize) -> usize {
        let suitable =
            self.lanes.iter().enumerate().filter(|(_, lane)| lane.is_mapped == entry.is_mapped);
        let soonest_free = suitable.min_by_key(|(_, lane)| lane.busy_until);
        let is_taken =
            |(_, lane): &(usize, &Lane)| lane.busy_until < index || self.lanes.len() >= MAX_LANES;
        let lane = soonest_free.filter(is_taken).map(|(lane, _)| lane).unwrap_or_else(|| {
            self.lanes.push(Lane {
                is_mapped: entry.is_mapped,
                busy_until: index,
                ..Lane::default()
            });
            self.lanes.len() - 1
        });
        for other in 0..self.lanes.len() {
            let ended = LaneEntry { lane: other, index: self.lanes[other].busy_until };
            self.wait(LaneEntry { lane, index }, Some(ended).filter(|ended| ended.index < index));
        }
        self.lanes[lane].busy_until = self.lanes[lane].busy_until.max(last);
        lane
    }

    fn wait(&mut self, now: LaneEntry, earlier: Option<LaneEntry>) {
        let Some(earlier) = earlier.filter(|earlier| earlier.lane != now.lane) else { return };
        let lane = &mut self.lanes[now.lane];
        if lane.awaited.get(&earlier.lane).is_none_or(|awaited| *awaited < earlier.index) {
            lane.awaited.insert(earlier.lane, earlier.index);
            lane.push(
                now.index,
                Step::Await { worker: earlier.lane as u32, mark: mark(earlier.index) },
            );
            self.is_awaited[earlier.index] = true;
        }
    }

    fn order(&mut self, now: LaneEntry, op: Op) {
        let file = op.file();
        let order = &mut self.files[file.0 as usize];
        match op {
            Op::Open { flags, .. }
                if flags.contains(OpenFlags::TRUNCATE)
                    || flags.contains(OpenFlags::CREATE) && !order.exists =>
            {
                self.change(now, file, Some(0));
            }
            Op::Truncate { len, .. } => self.change(now, file, Some(len)),
            Op::MakeDirectory { .. } => self.change(now, file, Some(0)),
            Op::Unlink { .. } | Op::RemoveDirectory { .. } => self.change(now, file, None),
            Op::Rename { to, .. } => {
                let size_bytes = order.size_bytes;
                self.change(now, file, None);
                self.change(now, to, Some(size_bytes));
            }
            Op::Write { offset, len, .. } if offset.saturating_add(len) > order.size_bytes => {
                (order.size_bytes, order.lengthened) = (offset.saturating_add(len), Some(now));
                self.note_use(now, file);
            }
            Op::Read { .. } => {
                let lengthened = order.lengthened;
                self.wait(now, lengthened);
                self.note_use(now, file);
            }
            _ => self.note_use(now, file),
        }
    }

    fn note_use(&mut self, now: LaneEntry, file: FileId) {
        let order = &mut self.files[file.0 as usize];
        match order.uses.iter_mut().find(|used| used.lane == now.lane) {
            Some(used) => *used = now,
            None => order.uses.push(now),
        }
        let changed = order.changed;
        self.wait(now, changed);
    }

    /// `size_bytes` is `None` for a file that is gone.
    fn change(&mut self, now: LaneEntry, file: FileId, size_bytes: Option<u64>) {
        let (exists, size_bytes) = (size_bytes.is_some(), size_bytes.unwrap_or(0));
        let after = FileOrder { exists, size_bytes, changed: Some(now), ..FileOrder::default() };
        let before = std::mem::replace(&mut self.files[file.0 as usize], after);
        before.uses.into_iter().chain(before.changed).for_each(|used| self.wait(now, Some(used)));
        self.script.file(file).parent.into_iter().for_each(|parent| self.note_use(now, parent));
    }
}

fn mark(index: usize) -> u64 {
    index as u64 + 1
}

impl Lane {
    fn push(&mut self, index: usize, step: Step) {
        self.steps.push((index, Some(step)));
    }

    fn keep_pace(&mut self, index: usize, ns: u64) {
        if ns >= self.until_ns.saturating_add(SHORTEST_PAUSE_NS) {
            self.until_ns = ns;
            self.push(index, Step::Until { ns });
        }
    }

    fn perform(&mut self, index: usize, entry: &Entry) {
        let mut op = entry.op;
        match &mut op {
            Op::Open { file, flags } => {
                // Appends have their offsets, which `O_APPEND` would overrule.
                *flags -= OpenFlags::APPEND;
                self.descriptors.insert(*file, Descriptor::new(*flags));
            }
            Op::Close { file } => match self.descriptors.get_mut(file) {
                Some(Descriptor { closed_at: closed_at @ None, .. }) => {
                    *closed_at = Some(self.steps.len())
                }
                _ => return self.steps.push((index, None)),
            },
            Op::Read { file, .. } => {
                self.ensure_open(index, *file, OpenFlags::READ, Some(entry.flags))
            }
            Op::Write { file, .. } => {
                self.ensure_open(index, *file, OpenFlags::WRITE, Some(entry.flags))
            }
            Op::Truncate { file, .. } | Op::Allocate { file, .. } => {
                self.ensure_open(index, *file, OpenFlags::WRITE, None)
            }
            Op::Advise { file, hint: AccessHint::Random, .. } => {
                self.ensure_open(index, *file, OpenFlags::empty(), None);
                self.descriptors.entry(*file).and_modify(|descriptor| descriptor.is_random = true);
            }
            Op::Sync { file, .. } | Op::Writeback { file, .. } | Op::Advise { file, .. } => {
                self.ensure_open(index, *file, OpenFlags::empty(), None);
            }
            Op::Rename { file, to } => {
                // The descriptor under the new name is still the replaced file's.
                self.descriptors.remove(to);
                self.descriptors
                    .entry(*file)
                    .and_modify(|descriptor| descriptor.flags = OpenFlags::empty());
            }
            _ => {}
        }
        self.push(index, Step::Do(op));
    }

    /// Sees to a fit descriptor, where the program's was inherited, shared or duplicated.
    fn ensure_open(
        &mut self,
        index: usize,
        file: FileId,
        access: OpenFlags,
        io_mode: Option<OpenFlags>,
    ) {
        let fits = |flags: OpenFlags| {
            flags.contains(access) && io_mode.is_none_or(|io_mode| flags & IO_MODE_FLAGS == io_mode)
        };
        if let Some(descriptor) = self.descriptors.get_mut(&file).filter(|open| fits(open.flags)) {
            // It was a duplicate that was closed.
            descriptor.closed_at.take().into_iter().for_each(|step| self.steps[step].1 = None);
            return;
        }
        let mut flags = OpenFlags::READ | io_mode.unwrap_or_default();
        if !access.is_empty() {
            // The program can write to a file that has lost its name.
            flags |= OpenFlags::WRITE | OpenFlags::CREATE;
        }
        // The advice belongs to the program's descriptor, which this one stands in for too.
        let is_random = self.descriptors.get(&file).is_some_and(|old| old.is_random);
        self.descriptors.insert(file, Descriptor { is_random, ..Descriptor::new(flags) });
        self.push(index, Step::Do(Op::Open { file, flags }));
        if is_random {
            let hint = AccessHint::Random;
            self.push(index, Step::Do(Op::Advise { file, offset: 0, len: 0, hint }));
        }
    }

    /// What the end of a process does.
    fn close_all(&mut self, index: usize) {
        for (file, descriptor) in std::mem::take(&mut self.descriptors) {
            if descriptor.closed_at.is_none() {
                self.push(index, Step::Do(Op::Close { file }));
            }
        }
    }

    fn into_worker(self, position: usize, is_awaited: &[bool]) -> Worker {
        let mut steps = Vec::with_capacity(self.steps.len());
        for entry in self.steps.chunk_by(|a, b| a.0 == b.0) {
            let index = entry[0].0;
            steps.extend(entry.iter().filter_map(|(_, step)| *step));
            steps.extend(is_awaited[index].then_some(Step::Post { mark: mark(index) }));
        }
        let lengths = steps.iter().filter_map(|step| match step {
            Step::Do(Op::Read { len, .. } | Op::Write { len, .. }) => Some(*len),
            _ => None,
        });
        let (longest, total) =
            (lengths.clone().max().unwrap_or(0), lengths.fold(0, u64::saturating_add));
        let steps: Arc<Vec<Step>> = Arc::new(steps);
        let mut worker =
            Worker::of_steps(format!("thread {}", position + 1), longest.max(1), move || {
                let steps = Arc::clone(&steps);
                (0..steps.len()).map(move |index| steps[index])
            });
        worker.engine = if self.is_mapped { EngineKind::Mmap } else { EngineKind::Psync };
        worker.expected_bytes = Some(total);
        worker.tolerates_errors = true;
        worker
    }
}
