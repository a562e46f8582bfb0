//! Finds a program's scans by looking at `/proc`, which needs no privilege and slows no call.
//!
//! A thread that waits for the disk shows its call and arguments, so `pwrite` is seen as well as
//! `write`. Once read-ahead works the thread no longer waits. A cursor is then followed in `fdinfo`;
//! a `pwrite` scan is seen again when it catches up with what was read.

use super::descriptor::Descriptor;
use super::family::{Process, ProcessTree, Thread};
use super::files::AdvisedFiles;
use super::flushes::Flushes;
use super::pace::{Pace, Seen};
use crate::policy::CallSample;
use crate::result::{FixResult, Skipped};
use iocause_core::event::Direction;
use iocause_core::op::OpenFlags;
use iocause_core::{FileId, Op};
use iocause_sys::procfs::{DescriptorInfo, IoCounters, ProcDir, TaskState, Transfers};
use iocause_watch::inspect::cpu_time;
use iocause_watch::inspect::memory::Memory;
use iocause_watch::inspect::requests::{Length, Request, Transfer, open_flags};
use std::fs::File;
use std::time::{Duration, Instant};

const THREADS_A_SAMPLE: usize = 64;
const MOST_CURSORS: usize = 64;
const DESCRIPTORS_IN_A_SEARCH: usize = 256;
const CURSOR_IDLE_LIMIT: Duration = Duration::from_millis(250);
const PAUSE_PER_SEARCH_COST: u32 = 200;

#[derive(Default)]
pub(super) struct Sampler {
    cursors: Vec<Cursor>,
    flushes: Flushes,
    pace: Pace,
    next_search: Option<Instant>,
    has_looked: bool,
    was_refused_calls: bool,
}

pub(super) struct Sample {
    pub pause: Duration,
    /// The program itself has read from a device, and was caught waiting in a buffered call.
    pub has_met_a_wait: bool,
}

/// A descriptor whose position is worth reading at each sample.
struct Cursor {
    descriptor: Descriptor,
    info: File,
    last: DescriptorInfo,
    last_moved: Instant,
    file: FileId,
    direction: Direction,
    call_bytes: u64,
}

impl Sampler {
    pub fn has_looked(&self) -> bool {
        self.has_looked
    }

    pub fn look(&mut self, family: &mut ProcessTree, files: &mut AdvisedFiles) -> Sample {
        self.has_looked = true;
        let (start, fetched_bytes) = (cpu_time(), files.fetched_bytes());
        let (mut is_busy, mut has_met_a_wait, mut is_worth_a_burst) = (false, false, false);
        for (pid, process) in &mut family.processes {
            let Some(counters) = process.io.as_ref().and_then(IoCounters::read) else { continue };
            let moved = counters.since(std::mem::replace(&mut process.counters, counters));
            if moved == IoCounters::default() {
                continue;
            }
            is_busy = true;
            let has_read = moved.device_read_bytes > 0;
            let is_waiting = self.sample_threads(*pid, process, files);
            let has_new_cursor =
                has_read && !is_waiting && self.search_cursors(*pid, process, moved, files);
            has_met_a_wait |= has_read && is_waiting;
            is_worth_a_burst |= has_met_a_wait || has_new_cursor;
        }
        self.flushes.busy_looks += u64::from(is_busy);
        self.cursors.retain_mut(|cursor| cursor.follow(family, files).is_some());
        let seen = match files.fetched_bytes() > fetched_bytes {
            true => Seen::Help,
            false if is_worth_a_burst => Seen::Wait,
            false => Seen::Nothing,
        };
        Sample { pause: self.pace.after(seen, cpu_time() - start), has_met_a_wait }
    }

    /// Says whether any thread was waiting in a buffered read or write.
    fn sample_threads(
        &mut self,
        pid: u32,
        process: &mut Process,
        files: &mut AdvisedFiles,
    ) -> bool {
        let (threads, first) = (&process.threads, process.next_thread);
        let mut is_waiting = false;
        for (tid, thread) in
            threads.range(first..).chain(threads.range(..first)).take(THREADS_A_SAMPLE)
        {
            is_waiting |= self.sample_thread(pid, *tid, thread, process.counters, files).is_some();
            process.next_thread = tid + 1;
        }
        is_waiting
    }

    fn sample_thread(
        &mut self,
        pid: u32,
        tid: u32,
        thread: &Thread,
        counters: IoCounters,
        files: &mut AdvisedFiles,
    ) -> Option<()> {
        let task_state = thread.syscall.as_ref().and_then(TaskState::read);
        if task_state.is_none() && tid == pid {
            self.was_refused_calls |= is_refused(&thread.directory);
        }
        let TaskState::InCall(call) = task_state? else { return None };
        match Request::decode(&call) {
            Request::Transfer(transfer) => {
                self.sight(pid, tid, &thread.directory, transfer, counters, files)
            }
            Request::OnDescriptor(fd, make_op) => {
                if matches!(make_op(FileId(0), &call.args), Op::Sync { .. }) {
                    let file = files.identify(&thread.directory, Descriptor { pid, fd })?;
                    self.flushes.note(file, pid, counters.writes.bytes);
                }
                None
            }
            _ => None,
        }
    }

    fn sight(
        &mut self,
        pid: u32,
        tid: u32,
        thread: &ProcDir,
        transfer: Transfer,
        counters: IoCounters,
        files: &mut AdvisedFiles,
    ) -> Option<()> {
        let (descriptor, direction) =
            (Descriptor { pid, fd: transfer.descriptor }, transfer.direction);
        let (info_file, info) = descriptor.info(thread)?;
        let file = files.identify(thread, descriptor)?;
        let flags = open_flags(info.flag_bits) | transfer.flags;
        if direction == Direction::Write && flags.is_synchronous() {
            self.flushes.note(file, pid, counters.writes.bytes);
        }
        files.admit(file, direction, flags).then_some(())?;
        let len = match transfer.len {
            Length::Bytes(len) => len,
            Length::Vectors { address, count } => Memory(tid).vectors_len(address, count),
        };
        let offset = transfer.offset.unwrap_or(info.position);
        let calls_so_far = transfers(counters, direction).calls;
        files.sight(
            thread,
            CallSample { file, pid, direction, offset, len, is_waiting: true, calls_so_far },
        );
        if transfer.offset.is_none() {
            self.watch(Cursor::new(descriptor, (info_file, info), file, direction, len));
        }
        Some(())
    }

    /// For a process that reads from a device but is not caught in a call, or may not be asked.
    fn search_cursors(
        &mut self,
        pid: u32,
        process: &Process,
        moved: IoCounters,
        files: &mut AdvisedFiles,
    ) -> bool {
        if self.next_search.is_some_and(|due| Instant::now() < due) {
            return false;
        }
        let (start, known) = (cpu_time(), self.cursors.len());
        for fd in process.directory.numbered("fd").into_iter().take(DESCRIPTORS_IN_A_SEARCH) {
            let descriptor = Descriptor { pid, fd: fd.cast_signed() };
            if self.cursors.iter().all(|cursor| cursor.descriptor != descriptor)
                && let Some(cursor) = Cursor::guess(&process.directory, descriptor, moved, files)
            {
                self.watch(cursor);
            }
        }
        self.next_search = Some(Instant::now() + (cpu_time() - start) * PAUSE_PER_SEARCH_COST);
        self.cursors.len() > known
    }

    fn watch(&mut self, cursor: Cursor) {
        self.cursors.retain(|known| known.descriptor != cursor.descriptor);
        self.cursors.truncate(MOST_CURSORS - 1);
        self.cursors.insert(0, cursor);
    }

    pub fn report(&self, files: &mut AdvisedFiles, result: &mut FixResult) {
        if let Some((file, reason)) = self.flushes.storm() {
            result.skipped.extend(files.path(file).map(|path| Skipped { path, reason }));
        }
        if self.was_refused_calls {
            result.remarks.push(
                "The kernel did not show which calls the program waits in (see \
                 kernel.yama.ptrace_scope), so scans by pread and pwrite went unseen. Run this as \
                 root, or let iocause start the program."
                    .to_owned(),
            );
        }
    }
}

impl Cursor {
    fn new(
        descriptor: Descriptor,
        (info, last): (File, DescriptorInfo),
        file: FileId,
        direction: Direction,
        call_bytes: u64,
    ) -> Self {
        Self { descriptor, info, last, last_moved: Instant::now(), file, direction, call_bytes }
    }

    /// Takes the process's average call for this descriptor's.
    fn guess(
        process: &ProcDir,
        descriptor: Descriptor,
        moved: IoCounters,
        files: &mut AdvisedFiles,
    ) -> Option<Self> {
        let (info_file, info) = descriptor.info(process).filter(|(_, info)| info.position > 0)?;
        let flags = open_flags(info.flag_bits);
        let only_reads = moved.writes.calls == 0 && flags.contains(OpenFlags::READ);
        let is_written = flags.contains(OpenFlags::WRITE) && !only_reads;
        let direction = if is_written { Direction::Write } else { Direction::Read };
        let Transfers { calls, bytes } = transfers(moved, direction);
        let call_bytes = bytes.checked_div(calls)?;
        // An average hides whether the writes are aligned, but a cursor inside a block does not.
        let is_whole = info.position.is_multiple_of(rustix::param::page_size() as u64);
        let file = files.identify(process, descriptor).filter(|_| !(is_written && is_whole))?;
        let is_wanted = !flags.contains(OpenFlags::DIRECT) && files.admit(file, direction, flags);
        is_wanted.then(|| Self::new(descriptor, (info_file, info), file, direction, call_bytes))
    }

    /// `None` once the cursor is no longer worth watching.
    fn follow(&mut self, family: &ProcessTree, files: &mut AdvisedFiles) -> Option<()> {
        let pid = self.descriptor.pid;
        let process = family.processes.get(&pid)?;
        let info =
            DescriptorInfo::read(&self.info).filter(|now| now.identity == self.last.identity)?;
        if info.position == self.last.position {
            return (self.last_moved.elapsed() < CURSOR_IDLE_LIMIT).then_some(());
        }
        (self.last, self.last_moved) = (info, Instant::now());
        let counters = process.io.as_ref().and_then(IoCounters::read)?;
        let sample = CallSample {
            file: self.file,
            pid,
            direction: self.direction,
            offset: info.position,
            len: self.call_bytes,
            is_waiting: false,
            calls_so_far: transfers(counters, self.direction).calls,
        };
        files.sight(&process.directory, sample);
        Some(())
    }
}

fn transfers(counters: IoCounters, direction: Direction) -> Transfers {
    match direction {
        Direction::Read => counters.reads,
        Direction::Write => counters.writes,
    }
}

fn is_refused(thread: &ProcDir) -> bool {
    let read = thread.open("syscall").and_then(|mut file| std::io::Read::read(&mut file, &mut [0]));
    read.is_err_and(|error| error.raw_os_error() == Some(libc::EPERM))
}
