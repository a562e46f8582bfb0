//! What each descriptor leads to.
//!
//! Answers are remembered, to keep calls on other files cheap. A descriptor can be closed where no
//! hook sees it, so nothing is ever written on the strength of a remembered answer alone.

use super::process::Process;
use crate::sys::{self, DescriptorLink};
use crate::{PATH_BYTES, Record};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

#[derive(Clone, Copy)]
pub enum Target {
    Unrelated,
    /// A pipe, a socket or the like, through which another process can be told to look at a file.
    Channel,
    Selected(&'static Record),
    /// A recorded file under a name that is not selected.
    Alias(&'static Record),
}

const UNKNOWN: u32 = 0;
const UNRELATED: u32 = 1;
const CHANNEL: u32 = 2;
const SELECTED: u32 = 3;
const ALIAS: u32 = 4;
const KIND_BITS: u32 = 3;

/// A kind, with a record's number above it. Higher descriptors are examined each time.
static REMEMBERED: [AtomicU32; 1 << 16] = [const { AtomicU32::new(UNKNOWN) }; 1 << 16];
static HIGHEST_REMEMBERED: AtomicUsize = AtomicUsize::new(0);

impl Target {
    pub fn record(self) -> Option<&'static Record> {
        match self {
            Self::Selected(record) | Self::Alias(record) => Some(record),
            Self::Unrelated | Self::Channel => None,
        }
    }

    fn code(self) -> u32 {
        match self {
            Self::Unrelated => UNRELATED,
            Self::Channel => CHANNEL,
            Self::Selected(record) => record.number() << KIND_BITS | SELECTED,
            Self::Alias(record) => record.number() << KIND_BITS | ALIAS,
        }
    }

    fn from_code(process: Process, code: u32) -> Option<Self> {
        let record = || process.ledger.record(code >> KIND_BITS);
        match code & ((1 << KIND_BITS) - 1) {
            UNRELATED => Some(Self::Unrelated),
            CHANNEL => Some(Self::Channel),
            SELECTED => record().map(Self::Selected),
            ALIAS => record().map(Self::Alias),
            _ => None,
        }
    }
}

pub fn recall(process: Process, fd: c_int) -> Target {
    let slot = REMEMBERED.get(fd as usize);
    if let Some(target) = slot.and_then(|slot| Target::from_code(process, slot.load(Relaxed))) {
        return target;
    }
    let Some(target) = examine(process, fd) else { return Target::Unrelated };
    if let Some(slot) = slot {
        HIGHEST_REMEMBERED.fetch_max(fd as usize, Relaxed);
        slot.store(target.code(), Relaxed);
    }
    target
}

/// Asks the kernel, and records the file if it is selected. `None` if the descriptor is not open.
pub fn examine(process: Process, fd: c_int) -> Option<Target> {
    let file = sys::status(fd).ok()?;
    Some(match file.kind {
        libc::S_IFREG => examine_file(process, fd, file.identity),
        libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => Target::Unrelated,
        _ => Target::Channel,
    })
}

// Not inlined, so that only this rare step needs room on the stack for a path.
#[inline(never)]
fn examine_file(process: Process, fd: c_int, identity: sys::Identity) -> Target {
    let mut buffer = [0; PATH_BYTES];
    if let Some(path) = DescriptorLink::new(fd).read(&mut buffer)
        && process.selection().contains(path)
        && let Some(record) = process.ledger.find_or_add(identity)
    {
        record.set_path(path.strip_suffix(b" (deleted)").unwrap_or(path));
        return Target::Selected(record);
    }
    process.ledger.find(identity).map_or(Target::Unrelated, Target::Alias)
}

pub fn forget(fd: c_int) {
    if let Some(slot) = REMEMBERED.get(fd as usize) {
        slot.store(UNKNOWN, Relaxed);
    }
}

pub fn forget_all() {
    let used = REMEMBERED.iter().take(HIGHEST_REMEMBERED.load(Relaxed) + 1);
    used.for_each(|slot| slot.store(UNKNOWN, Relaxed));
}
