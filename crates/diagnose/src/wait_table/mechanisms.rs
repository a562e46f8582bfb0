//! The table of work that the kernel does unasked.

use super::Mechanism;
use super::stack::{Names, SleepStack};
use iocause_core::wait::{CallKind, WaitReason};

const COPY_UP: Names = "ovl_copy_up* ovl_do_copy_up ovl_maybe_copy_up";

/// These write data out whenever they sleep.
const UNASKED_FLUSHES: Names = "ext4_alloc_da_blocks nfs_file_flush nfs4_file_flush cifs_flush
    sync_filesystem";
/// These are unasked only under one of [`NOT_FLUSHES`]. A tail call often hides the frame between.
const WRITE_OUTS: Names = "filemap_flush* filemap_fdatawrite* filemap_writeback do_writepages
    filemap_write_and_wait_range btrfs_wait_ordered_range nfs_wb_all write_inode_now";
const NOT_FLUSHES: Names = "fput filp_close filp_flush vfs_rename notify_change vfs_getattr*
    *_release_file xfs_release xfs_file_release xfs_setattr_size ext4_rename* btrfs_rename*";
/// A sync that was asked for by a flag, and a commit, which writes its own blocks as if they were data.
const ASKED: Names = "vfs_fsync* *_sys_syncfs btrfs_commit_transaction btrfs_sync_log";

const FREEING: Names = "evict *_evict_inode do_truncate truncate_inode_pages* truncate_pagecache*
    ext4_truncate ext4_free_blocks ext4_punch_hole xfs_inactive* xfs_itruncate_extents*
    xfs_free_file_space xfs_inodegc_* btrfs_truncate btrfs_truncate_inode_items btrfs_punch_hole";

pub(super) fn find(stack: &SleepStack, call: CallKind, reason: WaitReason) -> Option<Mechanism> {
    use WaitReason::*;
    if stack.has(COPY_UP) {
        return Some(Mechanism::CopyUp);
    }
    // The work had not begun, or the kernel was tidying up after someone else.
    if matches!(reason, MemoryReclaim | InodeLock | FileLock | Frozen | Kernel) {
        return None;
    }
    // A `wchan` shows only that the call hands a device more requests than it can queue.
    let fills_queue = reason == RequestQueue
        && !stack.has_outer_callers()
        && matches!(call, CallKind::Close | CallKind::Rename);
    let is_flush = fills_queue
        || stack.has(UNASKED_FLUSHES)
        || (stack.has(WRITE_OUTS) && stack.has(NOT_FLUSHES));
    if is_flush && call != CallKind::Flush && !stack.has(ASKED) {
        return Some(Mechanism::ImplicitFlush);
    }
    (reason == Discard || stack.has(FREEING)).then_some(Mechanism::Freeing)
}
