//! The workloads with a name.

mod metadata;
mod net_receive;
mod overwrite;
mod payload;
mod seek_update;
mod team;
mod write_read;

pub use net_receive::receiver;
pub use payload::Payload;

use super::{ParamError, Params, Settings, Workload};
use crate::{CacheState, FileSpec, Start};
use iocause_core::op::OpenFlags;

/// The largest file that a built-in makes: far above any device, and far below overflow.
pub const MAX_FILE_BYTES: u64 = 1 << 50;

pub struct Builtin {
    pub name: &'static str,
    pub summary: &'static str,
    /// Takes its own keys, and adds files and phases.
    pub define: fn(&mut Params, &mut Workload) -> Result<(), ParamError>,
}

pub const SEEK_UPDATE: Builtin = Builtin {
    name: "seek-update",
    summary: "read and rewrite a few database blocks, over and over",
    define: seek_update::define,
};

pub const OVERWRITE: Builtin = Builtin {
    name: "overwrite",
    summary: "write over existing files from start to end",
    define: overwrite::define,
};

pub const NET_RECEIVE: Builtin = Builtin {
    name: "net-receive",
    summary: "overwrite files with data as it arrives from a socket or a pipe",
    define: net_receive::define,
};

pub const WRITE_READ: Builtin = Builtin {
    name: "write-read",
    summary: "write large files and read them back, from many hosts with --mpi",
    define: write_read::define,
};

pub const METADATA: Builtin = Builtin {
    name: "metadata",
    summary: "create, stat and delete empty files, from many hosts with --mpi",
    define: metadata::define,
};

impl Builtin {
    pub fn build(&self, mut params: Params) -> Result<Workload, ParamError> {
        let mut workload = Workload::new(self.name, Settings::take(&mut params)?);
        (self.define)(&mut params, &mut workload)?;
        if workload.settings.cache.is_none() {
            let is_warm = workload.files.iter().any(|file| file.cache == CacheState::Warm);
            params.record("cache", if is_warm { "warm" } else { "cold" }.to_owned());
        }
        workload.params = params.finish(self.name)?;
        Ok(workload)
    }
}

/// The `file` key: what a writer finds where it writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Target {
    Existing,
    Truncated,
    New,
}

impl Target {
    fn take(params: &mut Params) -> Result<Self, ParamError> {
        let choices =
            [("existing", Self::Existing), ("truncated", Self::Truncated), ("new", Self::New)];
        params.choice("file", "existing", &choices)
    }

    fn file(self, name: String, size_bytes: u64) -> FileSpec {
        let start = if self == Self::New { Start::Absent } else { Start::written(size_bytes) };
        FileSpec { grows_to_bytes: size_bytes, ..FileSpec::scratch(name, start) }
    }

    fn open_flags(self) -> OpenFlags {
        match self {
            Self::Existing => OpenFlags::WRITE,
            Self::Truncated => OpenFlags::WRITE | OpenFlags::TRUNCATE,
            Self::New => OpenFlags::WRITE | OpenFlags::CREATE,
        }
    }
}

/// The offset and length of each piece of a file that is taken `piece_bytes` at a time.
pub fn pieces(size_bytes: u64, piece_bytes: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..size_bytes.div_ceil(piece_bytes)).map(move |index| {
        let offset = index * piece_bytes;
        (offset, piece_bytes.min(size_bytes - offset))
    })
}
