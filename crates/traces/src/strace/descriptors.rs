//! The calls that make, copy and close descriptors, and that wait on those that are no files.

use super::arguments::{self, Arguments};
use super::calls::{CallParser, LogState};
use super::errno::ENOENT;
use super::files::File;
use super::tasks::{OpenFile, Shared, Target, shared};
use crate::syscalls::{Naming, wait_on_path};
use iocause_core::event::{Activity, Call, Event, FileKind};
use iocause_core::op::{Op, OpenFlags};

impl CallParser<'_, '_> {
    pub fn open(&mut self, naming: Naming, implied_flags: Option<&[u8]>) -> Option<()> {
        let path = self.next_path(naming)?;
        let text = implied_flags.unwrap_or(self.arguments.0);
        let (mut flags, closes_on_exec) = arguments::open_flags(text);
        self.state.has_raw_flags |= flags.is_empty();
        let descriptor = arguments::descriptor(self.returned.text);
        let annotation = descriptor.and_then(|descriptor| descriptor.annotation);
        let is_nameless =
            flags.contains(OpenFlags::WRITE) && arguments::mentions(text, "O_TMPFILE");
        if is_nameless {
            flags = (flags - OpenFlags::DIRECTORY) | OpenFlags::CREATE | OpenFlags::TRUNCATE;
        }
        let target = match (annotation, wait_on_path(&path)) {
            (Some(shown), _) => self.state.target_of(shown),
            (None, Some(activity)) => Target::Stream(activity),
            (None, None) if is_nameless => {
                Target::File(self.state.files.named(path.join("(nameless)")))
            }
            (None, None) => Target::File(self.state.files.named(path)),
        };
        if let Target::File(file) = &target {
            self.opened(file, flags)?;
        }
        let annotation = annotation.map(<[u8]>::to_vec);
        let open_file = OpenFile { target, flags, cursor: 0, is_cursor_guessed: false, annotation };
        self.install(descriptor?.number, shared(open_file), closes_on_exec)
    }

    fn opened(&mut self, file: &File, flags: OpenFlags) -> Option<()> {
        let LogState { files, sink, .. } = &mut *self.state;
        match self.returned.result? {
            Ok(_) if flags.contains(OpenFlags::DIRECTORY) => {
                files.learn_kind(file, FileKind::Directory, *sink);
            }
            Ok(_) => {
                let was_absent = file.is_absent.take() || flags.contains(OpenFlags::EXCLUSIVE);
                if was_absent && flags.contains(OpenFlags::CREATE) {
                    files.learn_size(file, 0, *sink);
                } else if flags.contains(OpenFlags::TRUNCATE) {
                    file.resize(0);
                }
            }
            Err(errno) => file.is_absent.set(errno == ENOENT),
        }
        let call = self.call(file, |file| Op::Open { file, flags })?;
        self.state.sink.record(&Event::Call(Call { flags, ..call }));
        Some(())
    }

    pub fn close(&mut self) -> Option<()> {
        let (number, open_file) = self.next_open_file()?;
        self.task.resources.borrow_mut().descriptors.remove(&number);
        let Target::File(file) = &open_file.borrow().target else { return None };
        self.report(file, |file| Op::Close { file })
    }

    pub fn close_range(&mut self) -> Option<()> {
        self.returned.value()?;
        let range =
            self.arguments.next_number()?..=self.arguments.next_number().unwrap_or(u64::MAX);
        let is_deferred = arguments::mentions(self.arguments.0, "CLOEXEC");
        self.task.resources.borrow_mut().descriptors.retain(|number, slot| {
            let is_inside = range.contains(&u64::from(*number));
            slot.closes_on_exec |= is_inside;
            !is_inside || is_deferred
        });
        Some(())
    }

    pub fn duplicate(&mut self) -> Option<()> {
        let (_, open_file) = self.next_open_file()?;
        let closes_on_exec =
            self.arguments.nth(1).is_some_and(|text| arguments::open_flags(text).1);
        self.install(self.returned.value()?.try_into().ok()?, open_file, closes_on_exec)
    }

    pub fn fcntl(&mut self, lock_wait: Activity) -> Option<()> {
        /// All that `F_SETFL` can change, of the flags that are kept.
        const SETTABLE: OpenFlags = OpenFlags::APPEND.union(OpenFlags::DIRECT);
        let (number, open_file) = self.next_open_file()?;
        let command = self.arguments.next()?;
        let start = command.iter().position(|byte| *byte == b'F')?;
        let command = command[start..].split(|byte| *byte == b' ').next()?;
        if command.ends_with(b"SETLKW") || command.ends_with(b"SETLKW64") {
            return self.wait(lock_wait);
        }
        let value = self.returned.value()?;
        match command {
            b"F_DUPFD" | b"F_DUPFD_CLOEXEC" => {
                return self.install(value.try_into().ok()?, open_file, command != b"F_DUPFD");
            }
            b"F_SETFD" => {
                return self.install(number, open_file, arguments::open_flags(self.arguments.0).1);
            }
            b"F_SETFL" => {
                let flags = &mut open_file.borrow_mut().flags;
                *flags =
                    (*flags - SETTABLE) | (arguments::open_flags(self.arguments.0).0 & SETTABLE);
            }
            b"F_GETFL" => {
                open_file.borrow_mut().flags |= arguments::open_flags(self.returned.text).0
            }
            _ => {}
        }
        Some(())
    }

    pub fn make_stream(&mut self, activity: Activity) -> Option<()> {
        self.wait(activity);
        self.install_stream(self.returned.text, activity)
    }

    pub fn make_stream_pair(&mut self, activity: Activity) -> Option<()> {
        let mut pair = self.arguments.find_map(Arguments::of_list)?;
        pair.try_for_each(|end| self.install_stream(end, activity))
    }

    fn install_stream(&mut self, text: &[u8], activity: Activity) -> Option<()> {
        let descriptor = arguments::descriptor(text)?;
        let annotation = descriptor.annotation.map(<[u8]>::to_vec);
        let open_file = OpenFile { annotation, ..OpenFile::inherited(Target::Stream(activity)) };
        self.install(
            descriptor.number,
            shared(open_file),
            arguments::open_flags(self.arguments.0).1,
        )
    }

    fn install(
        &mut self,
        number: u32,
        open_file: Shared<OpenFile>,
        closes_on_exec: bool,
    ) -> Option<()> {
        self.task.resources.borrow_mut().install(number, open_file, closes_on_exec);
        Some(())
    }

    pub fn use_socket(&mut self, activity: Activity) -> Option<()> {
        self.wait(activity);
        self.returned.value()?;
        let (_, open_file) = self.next_open_file()?;
        self.state.settle_as_stream(&mut open_file.borrow_mut(), activity);
        Some(())
    }

    /// A wait that timed out was for the timer. Otherwise it was for the first descriptor that
    /// became ready, where strace shows one: `= 1 ([{fd=3, …}])` or `= 1 (in [3])`.
    pub fn poll(&mut self) -> Option<()> {
        if self.returned.value() == Some(0) {
            return self.wait(Activity::Timer);
        }
        let text = self.returned.text;
        let ready = arguments::field(text, "fd=").or_else(|| arguments::field(text, "["));
        let open_file =
            ready.and_then(arguments::descriptor).and_then(|ready| self.open_file(ready));
        let activity = open_file.and_then(|open_file| match open_file.borrow().target {
            Target::Stream(activity) => Some(activity),
            _ => None,
        });
        self.wait(activity.unwrap_or(Activity::Other))
    }

    pub fn change_directory(&mut self, naming: Naming) -> Option<()> {
        self.returned.value()?;
        let path = match naming {
            Naming::Descriptor => self.next_file(naming)?.path().clone(),
            _ => self.next_path(naming)?,
        };
        self.task.resources.borrow_mut().directory = path;
        Some(())
    }

    pub fn learn_directory(&mut self) -> Option<()> {
        self.task.resources.borrow_mut().directory = arguments::path(self.arguments.next()?)?;
        Some(())
    }
}

impl LogState<'_> {
    /// Takes an opening to be no file after all, and so forgets the calls that were held for it.
    pub fn settle_as_stream(&mut self, open_file: &mut OpenFile, activity: Activity) {
        match &open_file.target {
            Target::Stream(_) => return,
            Target::File(_) => {}
            Target::Unknown(runs) => {
                let calls: u64 = runs.iter().map(|run| u64::from(run.calls)).sum();
                self.unplaced_calls = self.unplaced_calls.saturating_sub(calls);
                self.held_runs = self.held_runs.saturating_sub(runs.len());
            }
        }
        open_file.target = Target::Stream(activity);
    }
}
