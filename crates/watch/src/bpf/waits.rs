//! Turns sleeps into [`Wait`]s.
//!
//! Only a call's end shows whether it is reported, and which request a wait on a ring was for. So the
//! waits in a call are held until then, and stand alone if no call comes to own them.

use super::files::Files;
use super::record::{self, KNOWN_STACKS, Record, split_frames};
use iocause_core::event::{Call, Process, Stack, StackId, TaskId, Via};
use iocause_core::file_table::LruMap;
use iocause_core::wait::{CallKind, Wait};
use iocause_core::{Event, EventSink};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use zerocopy::FromBytes;

const MAX_HELD_WAITS: usize = 64;
const MAX_SLEEPERS: usize = 1 << 13;

pub struct Waits {
    /// By the kernel's hash of their addresses, which differ where names do not.
    stacks: LruMap<u64, StackId>,
    stacks_by_frames: FxHashMap<Vec<String>, StackId>,
    /// The path and the lock's holder of each sleep in progress.
    paths: FxHashMap<TaskId, PathBuf>,
    holders: FxHashMap<TaskId, Process>,
    held: FxHashMap<TaskId, HeldWaits>,
}

struct HeldWaits {
    /// The low bits of the call's start, on the kernel's clock.
    call: u32,
    path: Option<PathBuf>,
    waits: Vec<Wait>,
}

impl Waits {
    pub fn new() -> Self {
        Self {
            stacks: LruMap::new(4 * KNOWN_STACKS),
            stacks_by_frames: FxHashMap::default(),
            paths: FxHashMap::default(),
            holders: FxHashMap::default(),
            held: FxHashMap::default(),
        }
    }

    pub fn learn_stack(&mut self, record: &Record, text: &[u8], sink: &mut dyn EventSink) {
        let Some((frames, _)) = split_frames(record, text) else { return };
        let kernel_frames = telling_frames(frames);
        let count = self.stacks_by_frames.len();
        let id = match self.stacks_by_frames.get(&kernel_frames) {
            Some(id) => *id,
            None if count >= KNOWN_STACKS => return,
            None => {
                // The stacks of reads have odd ids.
                let id = StackId(2 * (count as u32 + 1));
                self.stacks_by_frames.insert(kernel_frames.clone(), id);
                sink.record(&Event::Stack(Stack { id, kernel_frames, program_frames: Vec::new() }));
                id
            }
        };
        self.stacks.insert(record.offset, id);
    }

    pub fn stack(&mut self, hash: u64) -> Option<StackId> {
        self.stacks.get(&hash).copied()
    }

    pub fn learn_path(&mut self, task: TaskId, path: PathBuf) {
        if self.paths.len() < MAX_SLEEPERS {
            self.paths.insert(task, path);
        }
    }

    pub fn learn_holder(&mut self, task: TaskId, text: &[u8]) {
        let Ok((holder, _)) = record::Process::read_from_prefix(text) else { return };
        if holder.pid != 0 && self.holders.len() < MAX_SLEEPERS {
            self.holders.insert(task, Process { program: holder.name(), pid: holder.pid });
        }
    }

    /// A sleep has ended that turned out to be no wait.
    pub fn forget_sleep(&mut self, task: TaskId) {
        if !self.paths.is_empty() || !self.holders.is_empty() {
            self.paths.remove(&task);
            self.holders.remove(&task);
        }
    }

    pub fn add(&mut self, mut wait: Wait, call: u32, files: &mut Files, sink: &mut dyn EventSink) {
        let (task, path) = (wait.task, self.paths.remove(&wait.task));
        wait.holder = self.holders.remove(&task);
        if !wait.is_in_call {
            wait.file = wait.file.or_else(|| Some(files.announce(&path?, sink)));
            return sink.record(&Event::Wait(wait));
        }
        if self.held.len() >= MAX_SLEEPERS {
            self.release_all(files, sink);
        } else if self.held.get(&task).is_some_and(|held| held.call != call) {
            self.release(task, files, sink);
        }
        let held = self.held.entry(task).or_insert(HeldWaits { call, path, waits: Vec::new() });
        held.waits.push(wait);
        if held.waits.len() >= MAX_HELD_WAITS {
            held.send(true, files, sink);
        }
    }

    /// Sends the waits of a timed call that is about to be sent, which began at `kernel_start_ns`.
    pub fn end_call(
        &mut self,
        call: &Call,
        kernel_start_ns: u64,
        files: &mut Files,
        sink: &mut dyn EventSink,
    ) {
        let Some(mut held) = self.take(call.task) else { return };
        let is_its_own = held.call == kernel_start_ns as u32;
        for wait in held.waits.iter_mut().filter(|_| is_its_own) {
            wait.file = Some(call.op.file());
            wait.call = if call.via == Via::Fault { CallKind::Fault } else { call.op.into() };
        }
        held.send(is_its_own, files, sink);
    }

    /// Sends a task's held waits as ones that stand alone.
    pub fn release(&mut self, task: TaskId, files: &mut Files, sink: &mut dyn EventSink) {
        if let Some(mut held) = self.take(task) {
            held.send(false, files, sink);
        }
    }

    pub fn release_all(&mut self, files: &mut Files, sink: &mut dyn EventSink) {
        self.held.drain().for_each(|(_, mut held)| held.send(false, files, sink));
    }

    fn take(&mut self, task: TaskId) -> Option<HeldWaits> {
        if self.held.is_empty() { None } else { self.held.remove(&task) }
    }
}

impl HeldWaits {
    fn send(&mut self, is_in_call: bool, files: &mut Files, sink: &mut dyn EventSink) {
        for wait in self.waits.drain(..) {
            let file = wait.file.or_else(|| Some(files.announce(self.path.as_ref()?, sink)));
            sink.record(&Event::Wait(Wait { is_in_call, file, ..wait }));
        }
    }
}

/// Leaves out the tracer and the scheduler, and cuts each name to that of its function.
pub fn telling_frames(frames: impl Iterator<Item = String>) -> Vec<String> {
    const PLUMBING: [&str; 6] =
        ["bpf_", "traceiter_", "schedule", "io_schedule", "preempt_schedule", "0x"];
    let is_plumbing = |frame: &String| {
        PLUMBING.iter().any(|start| frame.trim_start_matches('_').starts_with(start))
    };
    let bare = |mut frame: String| {
        // A module's name follows a space, and the compiler's suffix a dot.
        frame.truncate(frame.find([' ', '.']).unwrap_or(frame.len()));
        frame
    };
    frames.skip_while(is_plumbing).map(bare).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_keeps_the_bare_names_below_the_scheduler() {
        let frames = [
            "bpf_prog_1f_sched_switch",
            "__bpf_trace_sched_switch",
            "__schedule",
            "io_schedule",
            "xlog_wait_on_iclog.isra.0 [xfs]",
            "xfs_file_fsync [xfs]",
        ];
        let told = telling_frames(frames.into_iter().map(str::to_owned));
        assert_eq!(told, ["xlog_wait_on_iclog", "xfs_file_fsync"]);
    }
}
