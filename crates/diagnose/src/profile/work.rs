//! What a file's time can be spent on.

use crate::wait_table::{Mechanism, WaitClass};
use iocause_core::units::KIB;
use iocause_core::wait::{CallKind, WaitReason};

/// A read this large is worth its own wait.
pub(super) const MAX_MISSED_READ_BYTES: u64 = 128 * KIB;
/// A larger read keeps the device busy by itself, wherever it falls.
pub(super) const MAX_SCATTERED_READ_BYTES: u64 = 256 * KIB;

/// The kinds of work that a file's time is divided into. Each nanosecond is in exactly one, which
/// is what lets findings claim time without counting any twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::EnumCount, strum::EnumIter)]
pub enum Work {
    /// Writes and write faults waiting for old data. Its bytes are those that the device read.
    HiddenRead,
    Throttled,
    /// Flushes and synchronous writes.
    Flush,
    /// `sync_file_range`.
    FlushBehind,
    Direct,
    /// Direct I/O that was refused with `EINVAL`.
    Refused,
    /// I/O through the cache that was meant to be direct.
    Fallback,
    /// Reads of a predictable scan, each waiting for just its own data.
    MissedRead,
    /// Other reads and faults that went to the device or waited for it.
    ColdRead,
    TinyRead,
    TinyWrite,
    /// Other reads and writes: copies to and from the cache.
    Copy,
    /// Opens of files that were there.
    Open,
    /// Opens that made a file, and `mkdir`.
    Create,
    /// Calls of the `stat` family, and opens that failed.
    Lookup,
    List,
    /// Deleting, truncating and punching holes, and any other call that waited to free blocks.
    Delete,
    /// Calls that wrote data out, though they asked for no flush. Its bytes are those written.
    HiddenFlush,
    /// Calls that made overlayfs copy a lower file. Its bytes are those copied.
    CopyUp,
    /// Waits for the device inside `exec`.
    Loading,
    /// Waits in no call that is reported, such as those of io_uring's workers.
    Other,
    /// Close, rename, chmod and the like.
    Housekeeping,
    /// Allocation and advice.
    Layout,
}

/// For a wait that no timed call holds. `None` for one that is not file I/O.
pub(super) fn work_of_lone_wait(class: WaitClass, call: CallKind) -> Option<Work> {
    Some(match (class.reason, class.mechanism, call) {
        (WaitReason::FileLock | WaitReason::Kernel | WaitReason::Swap, ..) => return None,
        (_, Some(Mechanism::CopyUp), _) => Work::CopyUp,
        (_, _, CallKind::Flush) => Work::Flush,
        (_, Some(Mechanism::ImplicitFlush), _) | (_, _, CallKind::Unmount) => Work::HiddenFlush,
        (_, Some(Mechanism::Freeing), _) | (_, _, CallKind::Delete) => Work::Delete,
        (WaitReason::DataRead | WaitReason::MetadataRead, _, CallKind::Exec) => Work::Loading,
        _ => Work::Other,
    })
}
