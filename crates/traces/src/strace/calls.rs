//! Turns one whole call into events, and finds the files that it names.

use super::arguments::{self, Arguments, Descriptor};
use super::errno::EBADF;
use super::files::{File, Files};
use super::syntax::Return;
use super::tasks::{OpenFile, Run, Shared, Target, Task, shared};
use crate::syscalls::{Naming, Syscall, wait_on_link, wait_on_path};
use iocause_core::event::{Activity, Call, Event, EventSink, Span, Timing, Via};
use iocause_core::file_table::join_lexically;
use iocause_core::op::{FileId, Op, OpenFlags};
use std::path::PathBuf;
use std::rc::Rc;

/// What outlasts a task.
pub struct LogState<'s> {
    pub sink: &'s mut dyn EventSink,
    pub files: Files,
    /// strace's own part in each call's time, if the log is timed.
    pub delay_ns: Option<u64>,
    /// Reads and writes on descriptors that never showed what they are.
    pub unplaced_calls: u64,
    /// Calls on files whose arguments or results are in no known form.
    pub unreadable_calls: u64,
    pub held_runs: usize,
    pub has_mapped_data: bool,
    pub has_used_ring: bool,
    pub has_raw_flags: bool,
}

/// One call, being read.
pub struct CallParser<'a, 's> {
    pub state: &'a mut LogState<'s>,
    pub task: &'a Task,
    pub start_ns: u64,
    /// Those not yet taken.
    pub arguments: Arguments<'a>,
    pub returned: Return<'a>,
}

impl CallParser<'_, '_> {
    pub fn read(&mut self, syscall: Syscall) {
        let whole = self.arguments;
        // strace shows a bare address for what it cannot fetch, as when the call fails with EFAULT.
        if self.interpret(syscall).is_none() && self.returned.value().is_some() {
            self.state.unreadable_calls += u64::from(!is_readable(syscall, whole));
        }
    }

    /// `None` means that the call was of no interest, or was not understood.
    fn interpret(&mut self, syscall: Syscall) -> Option<()> {
        match syscall {
            Syscall::Transfer(direction, via, _) => self.transfer(direction, via),
            Syscall::Copy(via) => self.copy(via),
            Syscall::SubmitAio => self.submit_aio(),
            Syscall::Seek => self.seek(),
            Syscall::Open(naming) => self.open(naming, None),
            Syscall::OpenHow => self.open(Naming::At, None),
            Syscall::Creat => self.open(Naming::Path, Some(b"O_WRONLY|O_CREAT|O_TRUNC")),
            Syscall::Close => self.close(),
            Syscall::CloseRange => self.close_range(),
            Syscall::Dup => self.duplicate(),
            Syscall::Fcntl => self.fcntl(syscall.wait().activity()),
            Syscall::MakeStream(activity) => self.make_stream(activity),
            Syscall::MakeStreamPair(activity) => self.make_stream_pair(activity),
            Syscall::UseSocket => self.use_socket(syscall.wait().activity()),
            Syscall::Poll(_) => self.poll(),
            Syscall::Sleep(_) | Syscall::Futex | Syscall::AwaitSignal => {
                self.wait(syscall.wait().activity())
            }
            Syscall::SetUpRing => self.make_stream(Activity::Other),
            Syscall::ChangeDirectory(naming) => self.change_directory(naming),
            Syscall::GetDirectory => self.learn_directory(),
            Syscall::Sync(kind) => self.act(Naming::Descriptor, |file| Op::Sync { file, kind }),
            Syscall::SyncEverything => self.sync_everything(),
            Syscall::SyncRange => self.sync_range(),
            Syscall::Advise | Syscall::ReadAhead => self.advise(),
            Syscall::Allocate => self.allocate(),
            Syscall::Truncate(naming) => self.truncate(naming),
            Syscall::Stat(naming) => self.stat(naming),
            Syscall::SetAttributes(naming) => self.act(naming, |file| Op::SetAttributes { file }),
            Syscall::Unlink(naming) => self.unlink(naming),
            Syscall::Rename(naming) => self.rename(naming),
            Syscall::MakeDirectory(naming) => {
                self.act_on_directory(naming, |file| Op::MakeDirectory { file })
            }
            Syscall::RemoveDirectory => {
                self.act_on_directory(Naming::Path, |file| Op::RemoveDirectory { file })
            }
            Syscall::ListDirectory => {
                self.act_on_directory(Naming::Descriptor, |file| Op::ListDirectory { file })
            }
            Syscall::Map => self.map(),
            Syscall::SyncMapping => self.sync_mapping(),
            Syscall::EnterRing => {
                self.state.has_used_ring = true;
                self.wait(Activity::Other)
            }
            Syscall::Clone | Syscall::Exec | Syscall::Exit | Syscall::GetId => None,
            Syscall::SetUpAio | Syscall::Ptrace => None,
        }
    }

    /// The call's time less strace's part. A time near that part is mostly its jitter, and counts
    /// as none, so that a million quick calls do not add up to a cost that the program never had.
    fn elapsed_ns(&self) -> Option<u64> {
        let (delay_ns, shown_ns) = (self.state.delay_ns?, self.returned.duration_ns.unwrap_or(0));
        Some(if shown_ns > 3 * delay_ns { shown_ns - delay_ns } else { 0 })
    }

    /// A call of this task at this time, on `file`. It is `None` for one that never returned.
    pub fn call(&mut self, file: &File, op: impl FnOnce(FileId) -> Op) -> Option<Call> {
        let result = self.returned.result?.map(|_| 0);
        let op = op(self.state.files.id(file, self.state.sink));
        let timing = self.elapsed_ns().map(|elapsed_ns| Timing { elapsed_ns, ..Timing::default() });
        Some(Call { result, timing, ..Call::new(self.task.id, self.start_ns, op) })
    }

    pub fn report(&mut self, file: &File, op: impl FnOnce(FileId) -> Op) -> Option<()> {
        let call = self.call(file, op)?;
        self.state.sink.record(&Event::Call(call));
        Some(())
    }

    pub fn wait(&mut self, activity: Activity) -> Option<()> {
        let duration_ns = self.elapsed_ns().filter(|ns| *ns > 0)?;
        let span = Span { task: self.task.id, start_ns: self.start_ns, duration_ns, activity };
        self.state.sink.record(&Event::Span(span));
        Some(())
    }

    /// Takes the next argument as a descriptor.
    pub fn next_open_file(&mut self) -> Option<(u32, Shared<OpenFile>)> {
        let descriptor = arguments::descriptor(self.arguments.next()?)?;
        Some((descriptor.number, self.open_file(descriptor)?))
    }

    pub fn open_file(&mut self, descriptor: Descriptor) -> Option<Shared<OpenFile>> {
        let mut resources = self.task.resources.borrow_mut();
        let known = resources.descriptors.get(&descriptor.number).map(|slot| &slot.open_file);
        let target = match (known, descriptor.annotation) {
            (Some(known), None) => return Some(Rc::clone(known)),
            (Some(known), Some(shown)) if known.borrow().annotation.as_deref() == Some(shown) => {
                return Some(Rc::clone(known));
            }
            (None, None) if self.returned.result == Some(Err(EBADF)) => return None,
            (None, None) => Target::Unknown(Vec::new()),
            (_, Some(shown)) => self.state.target_of(shown),
        };
        // Under another name, it is the same opening only if its file was renamed. Otherwise the
        // log was filtered, and left out a close and an open.
        let open_file = match (known, &target) {
            (Some(known), Target::File(file)) if known.borrow().is_of(file) => Rc::clone(known),
            _ => {
                let open_file = shared(OpenFile::inherited(target));
                resources.install(descriptor.number, Rc::clone(&open_file), false);
                open_file
            }
        };
        open_file.borrow_mut().annotation = descriptor.annotation.map(<[u8]>::to_vec);
        Some(open_file)
    }

    /// The file behind a descriptor, for a call that succeeds on nothing else.
    pub fn file_of(&mut self, number: u32, open_file: &mut OpenFile) -> Option<Rc<File>> {
        match &mut open_file.target {
            Target::File(file) => Some(Rc::clone(file)),
            Target::Stream(_) => None,
            Target::Unknown(runs) => {
                self.returned.value()?;
                let name = match self.task.pid {
                    0 => format!("(descriptor {number})"),
                    pid => format!("(descriptor {number} of pid {pid})"),
                };
                let (file, runs) = (self.state.files.named(name.into()), std::mem::take(runs));
                open_file.target = Target::File(Rc::clone(&file));
                self.release(&runs, &file, open_file);
                Some(file)
            }
        }
    }

    /// Takes the arguments that name a file.
    pub fn next_file(&mut self, naming: Naming) -> Option<Rc<File>> {
        if let Some((number, open_file)) = self.next_bare_descriptor(naming) {
            return self.file_of(number, &mut open_file.borrow_mut());
        }
        let path = self.next_path(naming)?;
        wait_on_path(&path).is_none().then(|| self.state.files.named(path))
    }

    /// Takes a descriptor that stands for itself, as it does before an empty path.
    pub fn next_bare_descriptor(&mut self, naming: Naming) -> Option<(u32, Shared<OpenFile>)> {
        let mut rest = self.arguments;
        let descriptor = arguments::descriptor(rest.next().filter(|_| naming != Naming::Path)?)?;
        if naming == Naming::At && !matches!(rest.next()?, b"\"\"" | b"NULL") {
            return None;
        }
        self.arguments = rest;
        Some((descriptor.number, self.open_file(descriptor)?))
    }

    pub fn next_path(&mut self, naming: Naming) -> Option<PathBuf> {
        let base = if naming == Naming::At { self.arguments.next()? } else { b"" };
        let name = arguments::path(self.arguments.next()?)?;
        if let Some(descriptor) = arguments::descriptor(base).filter(|_| name.is_relative()) {
            let open_file = self.open_file(descriptor)?;
            let directory = self.file_of(descriptor.number, &mut open_file.borrow_mut());
            // A directory that is no file is one of the kernel's.
            let directory = directory.map_or("/proc".into(), |file| file.path().clone());
            return Some(join_lexically(&directory, &name));
        }
        let mut resources = self.task.resources.borrow_mut();
        if let Some(shown) = base.strip_prefix(b"AT_FDCWD").and_then(arguments::annotation) {
            resources.directory = arguments::unescape(shown);
        }
        let path = join_lexically(&resources.directory, &name);
        Some(if path.as_os_str().is_empty() { ".".into() } else { path })
    }

    /// Reports the calls that were held for a descriptor which has now proved to be `file`.
    fn release(&mut self, runs: &[Run], file: &File, open_file: &mut OpenFile) {
        self.state.held_runs = self.state.held_runs.saturating_sub(runs.len());
        let id = self.state.files.id(file, self.state.sink);
        for run in runs {
            for _ in 0..run.calls {
                let op = run.direction.op(id, open_file.cursor, run.len);
                open_file.cursor = advance(open_file.cursor, run.moved_bytes);
                self.state.sink.record(&Event::Call(Call {
                    via: Via::Cursor,
                    flags: OpenFlags::empty(),
                    result: Ok(run.moved_bytes),
                    offset_guessed: true,
                    ..Call::new(self.task.id, self.start_ns, op)
                }));
            }
            self.state.unplaced_calls = self.state.unplaced_calls.saturating_sub(run.calls.into());
        }
    }
}

impl LogState<'_> {
    /// What a descriptor is, from what `-y` or `-yy` calls it.
    pub fn target_of(&mut self, annotation: &[u8]) -> Target {
        let mut parts = annotation.splitn(2, |byte| *byte == b'<');
        let path = arguments::unescape(parts.next().unwrap_or_default());
        let is_character = parts.next().is_some_and(|device| device.starts_with(b"char"));
        let stream = wait_on_link(&path).or(is_character.then_some(Activity::Other));
        stream.map_or_else(|| Target::File(self.files.named(path)), Target::Stream)
    }
}

/// Whether the arguments that say which file a call is on, and where in it, have a known form.
fn is_readable(syscall: Syscall, mut arguments: Arguments) -> bool {
    let naming = match syscall {
        Syscall::Transfer(_, Via::Positional, _)
            if { arguments }.pop().and_then(arguments::number).is_none() =>
        {
            return false;
        }
        Syscall::Transfer(..)
        | Syscall::Copy(_)
        | Syscall::Seek
        | Syscall::Sync(_)
        | Syscall::SyncRange
        | Syscall::Advise
        | Syscall::ReadAhead
        | Syscall::Allocate
        | Syscall::ListDirectory => Naming::Descriptor,
        Syscall::Open(naming)
        | Syscall::Truncate(naming)
        | Syscall::Stat(naming)
        | Syscall::Unlink(naming)
        | Syscall::Rename(naming)
        | Syscall::MakeDirectory(naming) => naming,
        Syscall::OpenHow => Naming::At,
        Syscall::Creat | Syscall::RemoveDirectory => Naming::Path,
        Syscall::SubmitAio => return arguments.nth(2).and_then(Arguments::of_list).is_some(),
        _ => return true,
    };
    let is_path = |text: &[u8]| text.starts_with(b"\"") || text == b"NULL";
    match naming {
        Naming::Descriptor => arguments.next().and_then(arguments::descriptor).is_some(),
        Naming::Path => arguments.next().is_some_and(is_path),
        Naming::At => arguments.nth(1).is_some_and(is_path),
    }
}

/// Stays within what an offset can be, whatever the log says.
pub fn advance(offset: u64, bytes: u64) -> u64 {
    offset.saturating_add(bytes).min(i64::MAX as u64)
}
