//! Sees which of a process's files were used in a window, by their cursors and times of change.

use crate::inspect::descriptors::{OpenFile, Resolver};
use crate::inspect::files::modified_at;
use crate::inspect::requests::open_flags;
use iocause_core::event::{Activity, Direction, FileKind};
use iocause_core::op::OpenFlags;
use rustc_hash::FxHashMap;

/// An open file at the end of a window.
#[derive(Debug, Clone, Copy)]
pub struct Cursor {
    pub open: OpenFile,
    /// `None` if it was opened during the window.
    pub previous_position: Option<u64>,
    pub was_modified: bool,
}

impl Cursor {
    pub fn allows(&self, direction: Direction) -> bool {
        self.open.flags.contains(access(direction))
    }
}

fn access(direction: Direction) -> OpenFlags {
    match direction {
        Direction::Read => OpenFlags::READ,
        Direction::Write => OpenFlags::WRITE,
    }
}

#[derive(Debug, Default)]
pub struct DescriptorTable {
    pub cursors: Vec<Cursor>,
    /// The ways in which pipes, sockets and devices are open. Their calls are in the same counters.
    pub stream_access: OpenFlags,
}

impl DescriptorTable {
    pub fn has_streams(&self, direction: Direction) -> bool {
        self.stream_access.contains(access(direction))
    }
}

#[derive(Default)]
pub struct Cursors {
    /// Each file keeps the size that it was first seen with, since data added later is in the
    /// cache.
    known: FxHashMap<i32, (OpenFile, Option<(i64, u32)>)>,
}

impl Cursors {
    pub fn scan(&mut self, resolver: &mut Resolver<'_>) -> DescriptorTable {
        let previous = std::mem::take(&mut self.known);
        let mut table = DescriptorTable::default();
        for descriptor in resolver.task.directory.numbered("fd").into_iter().map(u32::cast_signed) {
            let Some(mut open) = resolver.open_file(descriptor) else {
                table.stream_access |= stream_access(descriptor, resolver);
                continue;
            };
            if matches!(open.file.kind, FileKind::Directory | FileKind::Code) {
                continue;
            }
            let is_writable = open.flags.contains(OpenFlags::WRITE);
            let modified =
                is_writable.then(|| modified_at(&resolver.task.directory, descriptor)).flatten();
            let before = previous.get(&descriptor).filter(|(then, _)| then.file.id == open.file.id);
            if let Some((then, _)) = before {
                open.file.stored_bytes = then.file.stored_bytes;
            }
            let was_modified = is_writable && before.is_none_or(|(_, then)| *then != modified);
            if was_modified {
                // Its name may have changed too, or its inode number have gone to another file.
                resolver.process.forget(descriptor);
            }
            self.known.insert(descriptor, (open, modified));
            let previous_position = before.map(|(then, _)| then.position);
            table.cursors.push(Cursor { open, previous_position, was_modified });
        }
        table
    }

    /// `open`, with the size that its file was first seen with.
    pub fn as_first_seen(&self, open: OpenFile) -> OpenFile {
        match self.known.get(&open.descriptor).filter(|(then, _)| then.file.id == open.file.id) {
            Some((then, _)) => OpenFile { file: then.file, ..open },
            None => open,
        }
    }
}

/// Nearly every program has standard streams, and few make many calls on them beside positional
/// ones.
fn stream_access(descriptor: i32, resolver: &mut Resolver<'_>) -> OpenFlags {
    match (descriptor, resolver.stream.take()) {
        (0, Some(Activity::Pipe | Activity::Socket)) => OpenFlags::READ,
        (0..=2, _) | (_, None) => OpenFlags::empty(),
        _ => resolver
            .task
            .info(descriptor)
            .map_or(OpenFlags::empty(), |info| open_flags(info.flag_bits)),
    }
}
