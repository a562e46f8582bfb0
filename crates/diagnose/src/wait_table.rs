//! Finds why a task slept from its kernel frames.

use iocause_core::wait::{CallKind, WaitReason};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct WaitClass {
    pub reason: WaitReason,
    pub mechanism: Option<Mechanism>,
}

/// Work that the kernel does unasked, and that a stack gives away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mechanism {
    /// overlayfs copies a lower file.
    CopyUp,
    /// Data is written out by a call that asked for no flush.
    ImplicitFlush,
    /// A file's blocks are freed.
    Freeing,
}

const FRAMES: &[(&str, WaitReason)] = &[
    ("balance_dirty_pages", WaitReason::DirtyLimit),
    ("folio_wait_writeback", WaitReason::DataWrite),
    ("blkdev_issue_flush", WaitReason::DeviceFlush),
    ("jbd2_log_wait_commit", WaitReason::Journal),
    ("filemap_read", WaitReason::DataRead),
];
const MECHANISMS: &[(&str, Mechanism)] = &[
    ("ovl_copy_up", Mechanism::CopyUp),
    ("ext4_alloc_da_blocks", Mechanism::ImplicitFlush),
    ("ext4_evict_inode", Mechanism::Freeing),
];

/// `frames` are innermost first, and may be none.
pub(crate) fn classify(frames: &[String], call: CallKind) -> WaitClass {
    fn find<T: Copy>(table: &[(&str, T)], frames: &[String]) -> Option<T> {
        let row = |frame: &String| table.iter().find(|(name, _)| frame.starts_with(name));
        frames.iter().find_map(row).map(|(_, value)| *value)
    }
    let otherwise = if call == CallKind::Lock { WaitReason::FileLock } else { WaitReason::Unknown };
    WaitClass {
        reason: find(FRAMES, frames).unwrap_or(otherwise),
        mechanism: find(MECHANISMS, frames),
    }
}
