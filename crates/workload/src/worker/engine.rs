//! The table of engines: which system calls carry a worker's reads and writes.

use iocause_core::event::Via;

/// Gives the table of engines to the macro `$reader`.
///
/// A row has the engine's variant of [`EngineKind`], fio's name for it, the function in the runner's
/// `engine` module that starts it, and those of its `Properties` that are not the default.
///
/// It is a macro because two crates read it. This one makes no system call, and takes the names and
/// the properties. The runner takes the functions, and compiles its timed loop once for each.
#[macro_export]
macro_rules! engine_table {
    ($reader:ident) => {
        $reader! {
            /// `read` and `write`, after `lseek` where the cursor is elsewhere.
            Sync, "sync", blocking::cursor, { blocking_call: Some(Via::Cursor) };
            /// `pread` and `pwrite`.
            Psync, "psync", blocking::positional, { blocking_call: Some(Via::Positional) };
            /// `readv` and `writev`, joining adjacent queued requests.
            Vsync, "vsync", vectored::start, { queues: true };
            /// `preadv` and `pwritev`.
            Pvsync, "pvsync", blocking::vectored, { blocking_call: Some(Via::PositionalVectored) };
            /// `preadv2` and `pwritev2`, which can poll for completion.
            Pvsync2, "pvsync2", blocking::flagged, { blocking_call: Some(Via::PositionalVectored) };
            Mmap, "mmap", mapped::start, { is_mapped: true };
            Libaio, "libaio", aio::start, { queues: true, queues_only_direct: true };
            IoUring, "io_uring", uring::start, { queues: true, is_ring: true };
            /// The C library's `aio_read` and `aio_write`.
            Posixaio, "posixaio", posix_aio::start, { queues: true };
            FileCreate, "filecreate", blocking::positional, { file_action: Some(FileAction::Create) };
            FileStat, "filestat", blocking::positional, { file_action: Some(FileAction::Stat) };
            FileDelete, "filedelete", blocking::positional, { file_action: Some(FileAction::Delete) };
            /// Completes every op at once.
            Null, "null", null::start, { touches_files: false };
        }
    };
}

/// What an engine does to each file in place of reading or writing it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileAction {
    Create,
    Stat,
    Delete,
}

/// All that the rest of iocause knows of an engine. The methods of [`EngineKind`] explain each.
struct Properties {
    queues: bool,
    queues_only_direct: bool,
    touches_files: bool,
    is_mapped: bool,
    is_ring: bool,
    blocking_call: Option<Via>,
    file_action: Option<FileAction>,
}

const DEFAULT: Properties = Properties {
    queues: false,
    queues_only_direct: false,
    touches_files: true,
    is_mapped: false,
    is_ring: false,
    blocking_call: None,
    file_action: None,
};

macro_rules! define_engine_kind {
    ($($(#[$doc:meta])* $kind:ident, $name:literal, $start:path, { $($key:ident: $value:expr),* };)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum EngineKind {
            $($(#[$doc])* $kind,)*
        }

        impl EngineKind {
            pub const NAMES: [(&str, Self); [$($name),*].len()] = [$(($name, Self::$kind)),*];
            const PROPERTIES: &[Properties] = &[$(Properties { $($key: $value,)* ..DEFAULT }),*];
        }
    };
}

engine_table!(define_engine_kind);

impl EngineKind {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Whether it can hold more than one request.
    pub fn queues(self) -> bool {
        Self::PROPERTIES[self as usize].queues
    }

    /// Whether the kernel finishes a buffered request before the call that submits it returns.
    pub fn queues_only_direct(self) -> bool {
        Self::PROPERTIES[self as usize].queues_only_direct
    }

    /// If not, its files need not exist.
    #[inline]
    pub fn touches_files(self) -> bool {
        Self::PROPERTIES[self as usize].touches_files
    }

    /// Whether it reads and writes by page faults.
    pub fn is_mapped(self) -> bool {
        Self::PROPERTIES[self as usize].is_mapped
    }

    /// Whether its requests go through an io_uring, which takes the worker's `ring` options.
    pub fn is_ring(self) -> bool {
        Self::PROPERTIES[self as usize].is_ring
    }

    pub fn file_action(self) -> Option<FileAction> {
        Self::PROPERTIES[self as usize].file_action
    }

    /// The call that each request becomes, if the worker waits in it.
    pub fn blocking_call(self) -> Option<Via> {
        Self::PROPERTIES[self as usize].blocking_call
    }
}
