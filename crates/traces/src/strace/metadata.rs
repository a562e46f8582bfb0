//! The calls that look at a file, flush it, or change its name or size.

use super::arguments;
use super::calls::{CallParser, LogState, advance};
use super::errno::ENOENT;
use super::tasks::Target;
use crate::syscalls::Naming;
use iocause_core::event::{Activity, FileKind};
use iocause_core::op::{AccessHint, FileId, Op, SyncKind};

const ALLOCATE_MODES: [(&str, u8); 6] = [
    ("KEEP_SIZE", 0x01),
    ("PUNCH_HOLE", 0x02),
    ("COLLAPSE_RANGE", 0x08),
    ("ZERO_RANGE", 0x10),
    ("INSERT_RANGE", 0x20),
    ("UNSHARE_RANGE", 0x40),
];

const HINTS: [(&str, AccessHint); 5] = [
    ("NORMAL", AccessHint::Normal),
    ("RANDOM", AccessHint::Random),
    ("SEQUENTIAL", AccessHint::Sequential),
    ("DONTNEED", AccessHint::DontNeed),
    ("NOREUSE", AccessHint::NoReuse),
];

impl CallParser<'_, '_> {
    pub fn act(&mut self, naming: Naming, op: impl FnOnce(FileId) -> Op) -> Option<()> {
        let file = self.next_file(naming)?;
        self.report(&file, op)
    }

    pub fn act_on_directory(
        &mut self,
        naming: Naming,
        op: impl FnOnce(FileId) -> Op,
    ) -> Option<()> {
        let file = self.next_file(naming)?;
        if self.returned.value().is_some() {
            self.state.files.learn_kind(&file, FileKind::Directory, self.state.sink);
        }
        self.report(&file, op)
    }

    pub fn sync_everything(&mut self) -> Option<()> {
        let root = self.state.files.named("/".into());
        self.state.files.learn_kind(&root, FileKind::Directory, self.state.sink);
        self.report(&root, |file| Op::Sync { file, kind: SyncKind::Filesystem })
    }

    /// The two numbers after the file. Some architectures put the flags before them.
    fn next_range(&mut self) -> Option<(u64, u64)> {
        let mut numbers = self.arguments.filter_map(arguments::number);
        numbers.next().zip(numbers.next())
    }

    pub fn sync_range(&mut self) -> Option<()> {
        let file = self.next_file(Naming::Descriptor)?;
        let wait = arguments::mentions(self.arguments.0, "WAIT_AFTER");
        let (offset, len) = self.next_range()?;
        self.report(&file, |file| Op::Writeback { file, offset, len, wait })
    }

    pub fn advise(&mut self) -> Option<()> {
        let file = self.next_file(Naming::Descriptor)?;
        let named = HINTS.into_iter().find(|(name, _)| arguments::mentions(self.arguments.0, name));
        let hint = named.map_or(AccessHint::WillNeed, |(_, hint)| hint);
        let (offset, len) = self.next_range()?;
        self.report(&file, |file| Op::Advise { file, offset, len, hint })
    }

    pub fn allocate(&mut self) -> Option<()> {
        let (file, modes) = (self.next_file(Naming::Descriptor)?, self.arguments.next()?);
        let named = ALLOCATE_MODES.into_iter().filter(|(name, _)| arguments::mentions(modes, name));
        let mode = named.fold(0, |mode, (_, bit)| mode | bit);
        let (offset, len) = self.next_range()?;
        if mode == 0 && self.returned.value().is_some() {
            file.extend_to(advance(offset, len));
        }
        self.report(&file, |file| Op::Allocate { file, offset, len, mode })
    }

    pub fn truncate(&mut self, naming: Naming) -> Option<()> {
        let (file, len) = (self.next_file(naming)?, self.arguments.next_number()?);
        if self.returned.value().is_some() {
            file.resize(len);
        }
        self.report(&file, |file| Op::Truncate { file, len })
    }

    pub fn stat(&mut self, naming: Naming) -> Option<()> {
        let bare = self.next_bare_descriptor(naming);
        let named = if bare.is_none() { Some(self.next_file(naming)?) } else { None };
        let status = self.arguments.0;
        let kind = arguments::field(status, "S_IF").and_then(|name| name.first_chunk());
        let stream = match kind {
            Some(b"IFO") => Some(Activity::Pipe),
            Some(b"SOC") => Some(Activity::Socket),
            Some(b"CHR") => Some(Activity::Terminal),
            _ => None,
        };
        let file = match (bare, stream) {
            (None, None) => named?,
            (None, Some(_)) => return None,
            (Some((number, open_file)), None) => {
                let open_file = &mut *open_file.borrow_mut();
                // An anonymous inode has no type, and is no file.
                let is_file = kind.is_some() || matches!(open_file.target, Target::File(_));
                self.file_of(number, is_file.then_some(open_file)?)?
            }
            (Some((_, open_file)), Some(activity)) => {
                self.state.settle_as_stream(&mut open_file.borrow_mut(), activity);
                return None;
            }
        };
        let size_bytes = arguments::field(status, "_size=").and_then(arguments::number);
        let LogState { files, sink, .. } = &mut *self.state;
        match (kind, size_bytes) {
            (Some(b"DIR"), _) => files.learn_kind(&file, FileKind::Directory, *sink),
            (Some(b"BLK"), _) => files.learn_kind(&file, FileKind::BlockDevice, *sink),
            (Some(b"REG"), Some(size_bytes)) => files.learn_size(&file, size_bytes, *sink),
            _ => {}
        }
        file.is_absent.set(self.returned.result == Some(Err(ENOENT)));
        self.report(&file, |file| Op::Stat { file })
    }

    pub fn unlink(&mut self, naming: Naming) -> Option<()> {
        let file = self.next_file(naming)?;
        if arguments::mentions(self.arguments.0, "AT_REMOVEDIR") {
            return self.report(&file, |file| Op::RemoveDirectory { file });
        }
        if matches!(self.returned.result?, Ok(_) | Err(ENOENT)) {
            file.is_absent.set(true);
        }
        self.report(&file, |file| Op::Unlink { file })
    }

    pub fn rename(&mut self, naming: Naming) -> Option<()> {
        let (old, new) = (self.next_file(naming)?, self.next_file(naming)?);
        let to = self.state.files.id(&new, self.state.sink);
        self.report(&old, |file| Op::Rename { file, to })?;
        self.returned.value()?;
        let new_path = new.path().clone();
        self.state.files.rename(&old, new_path);
        Some(())
    }

    pub fn map(&mut self) -> Option<()> {
        let (address, len) = (self.returned.value()?, arguments::number(self.arguments.nth(1)?)?);
        let (protection, flags) = (self.arguments.next()?, self.arguments.next()?);
        let file = self.next_file(Naming::Descriptor)?;
        // The loader's and the C library's tables are mapped by every program.
        let is_system = ["/usr", "/etc", "/lib"].iter().any(|top| file.path().starts_with(top));
        if arguments::mentions(protection, "PROT_EXEC") {
            self.state.files.learn_kind(&file, FileKind::Code, self.state.sink);
        }
        self.state.has_mapped_data |= file.is_data() && !is_system;
        if arguments::mentions(flags, "MAP_SHARED") {
            self.task.resources.borrow_mut().map(address, len, file);
        }
        Some(())
    }

    pub fn sync_mapping(&mut self) -> Option<()> {
        let address = self.arguments.next_number()?;
        let file = self.task.resources.borrow().mapped_at(address)?;
        arguments::field(self.arguments.0, "MS_SYNC")?;
        self.report(&file, |file| Op::Sync { file, kind: SyncKind::Data })
    }
}
