//! Catches the program's threads as they sleep in a call, and says what each needs.
//!
//! `/proc` shows a thread's call only while it sleeps. So looking often enough sees just what the
//! program has to wait for, and does not stop it or slow its other calls.

use super::handle::Handle;
use super::need::{MAX_RANGE_BYTES, Need, Sighting};
use crate::descriptor::Descriptor;
use crate::family::{ProcessTree, Thread};
use iocause_core::event::{Direction, Inode};
use iocause_core::op::OpenFlags;
use iocause_core::{FileId, Op};
use iocause_sys::procfs::{IoCounters, ProcDir, SystemCall, TaskState};
use iocause_watch::inspect::memory::Memory;
use iocause_watch::inspect::requests::{FlagBits, Length, Name, Request, open_flags};
use rustc_hash::FxHashMap;
use rustix::fs::FileType;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A read is counted when it is submitted, a moment before its thread sleeps.
const RECENT: Duration = Duration::from_micros(500);
const THREADS_A_LOOK: usize = 64;
const MOST_REMEMBERED: usize = 1 << 14;
/// The kernel reads this many times the first read of a file, and goes by what follows.
const FIRST_READ_AHEAD: u64 = 4;

#[derive(Default)]
pub struct WaitSampler {
    processes: FxHashMap<u32, Reading>,
    threads: FxHashMap<u32, LastWait>,
    directories: Directories,
    read_calls: u64,
}

/// The descriptor that a sighting of data came from.
#[derive(Debug, Clone, Copy)]
pub struct OpenFile {
    pub descriptor: Descriptor,
    pub inode: Inode,
    pub size_bytes: u64,
}

#[derive(Default)]
struct Reading {
    counters: IoCounters,
    last_read: Option<Instant>,
    next_thread: u32,
}

#[derive(Default)]
struct LastWait {
    call: Option<(SystemCall, IoCounters)>,
    run: Option<Run>,
}

/// A stretch of a file that a thread has read from start to end.
struct Run {
    inode: Inode,
    start: u64,
    last_offset: u64,
    last_read_bytes: u64,
}

impl WaitSampler {
    /// Returns the processes that have asked a device for something since the last look. Only those
    /// are looked into, unless we are fetching for them.
    pub fn look(
        &mut self,
        family: &ProcessTree,
        is_fetching: bool,
        sink: &mut dyn FnMut(Sighting, Option<OpenFile>),
    ) -> Vec<u32> {
        let mut readers = Vec::new();
        if self.processes.len() > 2 * family.processes.len() {
            self.processes.retain(|pid, _| family.processes.contains_key(pid));
        }
        if self.threads.len() > MOST_REMEMBERED {
            self.threads.clear();
        }
        for (pid, process) in &family.processes {
            let Some(counters) = process.io.as_ref().and_then(IoCounters::read) else { continue };
            let reading = self.processes.entry(*pid).or_default();
            let moved = counters.since(std::mem::replace(&mut reading.counters, counters));
            self.read_calls += moved.reads.calls;
            if moved.device_read_bytes > 0 {
                reading.last_read = Some(Instant::now());
                readers.push(*pid);
            }
            let has_read = reading.last_read.is_some_and(|when| when.elapsed() < RECENT);
            if !has_read && !is_fetching {
                continue;
            }
            let (threads, first) = (&process.threads, reading.next_thread);
            for (tid, thread) in
                threads.range(first..).chain(threads.range(..first)).take(THREADS_A_LOOK)
            {
                reading.next_thread = tid + 1;
                let state = thread.syscall.as_ref().and_then(TaskState::read);
                let Some(TaskState::InCall(call)) = state else { continue };
                let last = self.threads.entry(*tid).or_default();
                if last.call.replace((call, counters)) == Some((call, counters)) {
                    continue;
                }
                let directories = &mut self.directories;
                let mut sleeper =
                    Sleeper { pid: *pid, tid: *tid, thread, counters, last, directories };
                if let Some((path, need, open_file)) = sleeper.need(&call) {
                    sink(Sighting { path, need, read_calls: self.read_calls, has_read }, open_file);
                }
            }
        }
        readers
    }
}

type Needed = (Arc<Path>, Need, Option<OpenFile>);

struct Sleeper<'a> {
    pid: u32,
    tid: u32,
    thread: &'a Thread,
    counters: IoCounters,
    last: &'a mut LastWait,
    directories: &'a mut Directories,
}

impl Sleeper<'_> {
    fn task(&self) -> &ProcDir {
        &self.thread.directory
    }

    fn need(&mut self, call: &SystemCall) -> Option<Needed> {
        let memory = Memory(self.tid);
        match Request::decode(call) {
            Request::Transfer(transfer) if !transfer.flags.is_synchronous() => {
                self.data(transfer.descriptor, transfer.direction, transfer.offset, transfer.len)
            }
            Request::Copy { from, .. } => {
                let offset = (from.offset_address != 0).then(|| memory.word(from.offset_address));
                let len = Length::Bytes(MAX_RANGE_BYTES);
                self.data(from.descriptor, Direction::Read, offset.flatten(), len)
            }
            Request::Open { flags: FlagBits::Given(bits), .. }
                if bits as i32 & libc::O_CREAT != 0 =>
            {
                None
            }
            Request::Open { name, .. } => self.inode(name),
            Request::OnName(name, make_op) => match make_op(FileId(0), &call.args) {
                Op::Stat { .. } => self.inode(name),
                _ => None,
            },
            Request::OnDescriptor(fd, make_op) => {
                matches!(make_op(FileId(0), &call.args), Op::ListDirectory { .. }).then_some(())?;
                let path = self.task().link(&Descriptor { pid: self.pid, fd }.link())?;
                Some((self.directories.resolve(&path)?, Need::Listing, None))
            }
            _ => None,
        }
    }

    fn inode(&mut self, name: Name) -> Option<Needed> {
        let given = Memory(self.tid).path(name.address)?;
        let path = match name.directory {
            _ if given.is_absolute() => given,
            libc::AT_FDCWD => self.task().link("cwd")?.join(given),
            fd => self.task().link(&Descriptor { pid: self.pid, fd }.link())?.join(given),
        };
        Some((self.directories.resolve(&path)?, Need::Inode, None))
    }

    fn data(
        &mut self,
        fd: i32,
        direction: Direction,
        offset: Option<u64>,
        len: Length,
    ) -> Option<Needed> {
        let descriptor = Descriptor { pid: self.pid, fd };
        let named = self.task().link(&descriptor.link()).filter(|path| path.is_absolute())?;
        let info = descriptor.info(self.task()).map(|(_, info)| info);
        let path = self.directories.resolve(&named)?;
        let file = Handle::locate(&path).ok().filter(|it| it.kind() == FileType::RegularFile)?;
        let (inode, status) =
            (Inode { device: file.device(), number: file.status.stx_ino }, file.status);
        // A fast device has answered by now, and a small file's descriptor may be closed or used again.
        let info = info.filter(|it| it.identity.is_none_or(|(_, number)| number == inode.number));
        let flags = open_flags(info.map_or(0, |it| it.flag_bits));
        if info.is_some_and(|it| it.has_lease) || flags.contains(OpenFlags::DIRECT) {
            return None;
        }
        let start = offset.or(info.map(|it| it.position)).unwrap_or(0);
        let asked = start..start.saturating_add(len.bytes(Memory(self.tid)).min(MAX_RANGE_BYTES));
        let range = match direction {
            Direction::Read => self.read_range(inode, asked)?,
            Direction::Write if flags.is_synchronous() || flags.contains(OpenFlags::APPEND) => {
                return None;
            }
            Direction::Write => cut_page(asked)?,
        };
        let page_bytes = rustix::param::page_size() as u64;
        let end = range.end.min(status.stx_size).checked_next_multiple_of(page_bytes)?;
        let range =
            Some(range.start - range.start % page_bytes..end).filter(|it| !it.is_empty())?;
        let open_file = OpenFile { descriptor, inode, size_bytes: status.stx_size };
        Some((path, Need::Data(range), Some(open_file)))
    }

    /// A thread that reads a file in order waits only now and then, so the range takes in what it
    /// read since its last wait. Once such a run is long, the kernel's own read-ahead serves it best.
    fn read_range(&mut self, inode: Inode, asked: Range<u64>) -> Option<Range<u64>> {
        let read_bytes = self.counters.reads.bytes;
        let continued = self.last.run.take().filter(|run| {
            let advance = asked.start.checked_sub(run.last_offset);
            run.inode == inode
                && advance.is_some_and(|it| it <= read_bytes.saturating_sub(run.last_read_bytes))
        });
        let (start, from) =
            continued.map_or((asked.start, asked.start), |it| (it.start, it.last_offset));
        self.last.run =
            Some(Run { inode, start, last_offset: asked.start, last_read_bytes: read_bytes });
        let end = if asked.start == 0 { asked.end * FIRST_READ_AHEAD } else { asked.end };
        Some(from..end.min(start.saturating_add(MAX_RANGE_BYTES))).filter(|it| it.end > asked.start)
    }
}

/// The first page that a write covers only in part, which the kernel must read.
fn cut_page(written: Range<u64>) -> Option<Range<u64>> {
    let is_inside = |edge: &u64| !edge.is_multiple_of(rustix::param::page_size() as u64);
    [written.start, written.end].into_iter().find(is_inside).map(|edge| edge - 1..edge)
}

/// The true names of the directories that the program has used, for those on a local disk.
#[derive(Default)]
pub struct Directories(FxHashMap<OsString, Option<Arc<Path>>>);

impl Directories {
    /// This follows only links that the program has itself just followed.
    pub fn resolve(&mut self, path: &Path) -> Option<Arc<Path>> {
        let (parent, name) = path.parent().zip(path.file_name())?;
        if !self.0.contains_key(parent.as_os_str()) {
            if self.0.len() >= MOST_REMEMBERED {
                self.0.clear();
            }
            let is_local = |path: &Path| Handle::locate(path).map(|it| it.is_on_local_disk());
            let is_plain = !parent.iter().any(|name| name == "..");
            let plain: std::path::PathBuf = parent.components().collect();
            let known = Handle::locate(&plain)
                .ok()
                .filter(|it| is_plain && it.kind() == FileType::Directory);
            let resolved = match known {
                Some(directory) => directory.is_on_local_disk().then_some(plain),
                None => parent.canonicalize().ok().filter(|it| is_local(it) == Ok(true)),
            };
            self.0.insert(parent.into(), resolved.map(Arc::from));
        }
        Some(self.0.get(parent.as_os_str())?.as_ref()?.join(name).into())
    }
}
