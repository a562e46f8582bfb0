//! The table of reasons. It has the names of Linux 5.14 and later side by side.

use super::stack::{Names, Primitive, SleepStack};
use Primitive::{Buffer, Gate, Lock, Page, Plain, Request, Writeback};
use Test::*;
use WaitReason::*;
use iocause_core::wait::{CallKind, WaitReason};

enum Test {
    /// One of these is anywhere in the stack.
    Under(Names),
    /// One of the first went to sleep itself, under one of the second.
    Within(Names, Names),
    /// As `Under`, for a sleep on one of these primitives.
    On(&'static [Primitive], Names),
    /// One of these went to sleep itself, on one of these primitives.
    In(&'static [Primitive], Names),
    /// As `In`, for a wait for a transfer whose direction only the kind of call gives.
    Transfer(CallKind, Names),
    /// Any other wait for I/O under the code for direct I/O, whose inner names change often.
    Direct(CallKind),
    /// The stack ends at this primitive, as a `wchan` does, in one of these calls.
    Only(Primitive, &'static [CallKind]),
}

const LOCK: &[Primitive] = &[Lock, Plain];
/// With link-time optimisation, the frame of a wait for a buffer is inlined.
const BUFFER: &[Primitive] = &[Buffer, Plain];
const IO: &[Primitive] = &[Plain, Page, Writeback, Buffer, Request];

/// Direct I/O, and the completions of libaio and io_uring.
const TRANSFERS: Names = "blk_io_schedule iomap_dio_rw blkdev_direct_IO* blockdev_direct_IO
    do_blockdev_direct_IO dio_await_* btrfs_dio_read btrfs_dio_write read_events do_io_getevents
    io_cqring_wait* io_iopoll_check do_sys_io_uring_enter x64_sys_io_uring_enter
    arm64_sys_io_uring_enter";

const DIRECT_IO: Names = "iomap_dio_* blkdev_direct_* *_direct_IO *_dio_read_iter *_dio_write_iter";

/// The first row that fits wins, so what can happen inside other work comes before that work.
const ROWS: &[(WaitReason, Test)] = &[
    // Memory. Whatever reclaim or swap waits for in turn, the shortage is the reason.
    (DirtyLimit, Under("balance_dirty_pages* dmu_tx_delay")),
    (
        MemoryReclaim,
        Under(
            "try_to_free_pages try_to_free_mem_cgroup_pages do_try_to_free_pages shrink_node*
            shrink_lruvec shrink_slab* shrink_folio_list shrink_page_list reclaim_throttle
            throttle_direct_reclaim mem_cgroup_handle_over_high reclaim_high alloc_pages_slowpath
            alloc_pages_direct_* try_to_compact_pages mem_cgroup_oom* out_of_memory
            try_charge_memcg congestion_wait wait_iff_congested arc_wait_for_eviction",
        ),
    ),
    (Kernel, Under("migration_entry_wait* softleaf_entry_wait* pmd_migration_entry_wait")),
    (
        Swap,
        Under("do_swap_page swapin_readahead swap_read_folio* swap_readpage* shmem_swapin_*"),
    ),
    // The kernel's own affairs.
    (
        Kernel,
        Under(
            "synchronize_rcu* wait_rcu_gp rcu_barrier* synchronize_srcu* rcu_sync_enter
            exp_funnel_lock lru_add_drain_all lru_cache_disable stop_one_cpu affine_move_task
            request_module cgroup_threadgroup_change_begin cgroup_can_fork cgroup_css_set_fork
            cgroup_procs_write* kthread_stop kthread_create_on_node wait_for_vfork_done de_thread
            *_sys_io_destroy fuse_dev_do_read
            exit_aio io_wq_put_and_exit io_uring_cancel_generic vma_start_write",
        ),
    ),
    (
        Kernel,
        In(
            LOCK,
            "lock_mm_and_find_vma do_user_addr_fault do_page_fault mmap_read_lock* mmap_write_lock*
            vm_mmap_pgoff vm_munmap do_mprotect_pkey do_madvise madvise_lock *_sys_brk *_sys_mremap
            dup_mmap exit_mmap exit_mm mm_populate acct_collect vma_prepare vma_link* unlink_file_vma*
            unlink_anon_vmas anon_vma_* gup_fast_fallback get_user_pages_unlocked pcpu_alloc*
            mmap_region namespace_lock kernfs_*",
        ),
    ),
    // Other processes.
    (
        FileLock,
        Under(
            "locks_lock_inode_wait flock_lock_inode_wait posix_lock_inode_wait do_lock_file_wait
            fcntl_setlk* *_sys_flock break_lease nlmclnt_wait nlmclnt_block nfs4_retry_setlk",
        ),
    ),
    (Frozen, Under("sb_start_write sb_start_pagefault sb_start_intwrite")),
    (
        Frozen,
        In(
            &[Gate],
            "mnt_want_write* vfs_write* vfs_iter_write vfs_iocb_iter_write do_iter_write do_writev
            do_pwritev vfs_fallocate vfs_copy_file_range vfs_clone_file_range do_splice* do_sendfile
            splice_* direct_splice_actor do_ftruncate do_sys_ftruncate aio_write io_write
            *_page_mkwrite xfs_write_fault xfs_filemap_fault xfs_trans_alloc start_transaction
            ext4_evict_inode ext4_journal_start_sb ovl_start_write ovl_want_write ovl_write_iter
            backing_file_write_iter",
        ),
    ),
    // The block layer.
    (
        Discard,
        Under(
            "blkdev_issue_discard blkdev_issue_secure_erase blk_ioctl_discard ext4_issue_discard
            ext4_trim_* xfs_discard_* xfs_trim_* btrfs_issue_discard btrfs_discard_extent
            btrfs_trim_* f2fs_trim_fs",
        ),
    ),
    (
        RequestQueue,
        Under(
            "blk_mq_get_tag rq_qos_wait rq_qos_throttle wbt_wait ioc_rqos_throttle
            blkcg_iolatency_throttle blkcg_maybe_throttle_* bio_queue_enter blk_queue_enter
            md_handle_request md_write_start raid5_get_active_stripe wait_barrier wait_read_barrier
            dm_submit_bio",
        ),
    ),
    (DeviceFlush, Under("blkdev_issue_flush barrier_all_devices wait_dev_flush")),
    // btrfs waits for its barrier and then for its superblocks here, when both are inlined.
    (DeviceFlush, In(&[Plain], "write_all_supers")),
    (DataWrite, Under("blkdev_issue_zeroout")),
    // A server.
    (
        Remote,
        Under(
            "rpc_wait_bit_killable rpc_execute rpc_run_task rpc_call_sync rpc_wait_for_completion_task
            nfs_wait_bit_killable nfs_wait_on_request nfs4_wait_clnt_recover nfs4_delay*
            request_wait_answer fuse_simple_request fuse_get_req fuse_wait_on_* fuse_set_nowrite
            wait_for_response wait_for_free_credits cifs_send_recv compound_send_recv
            p9_client_* p9_virtio_* ceph_mdsc_wait_request ceph_mdsc_do_request
            ceph_osdc_wait_request ceph_get_caps",
        ),
    ),
    // Locks on one file or directory. Their names are inlined, so these are their takers.
    (
        InodeLock,
        Under(
            "xfs_ilock* xfs_lock_inodes xfs_lock_two_inodes btrfs_inode_lock fdget_pos
            f_lock_pos lock_rename* lock_two_* d_alloc_parallel d_wait_lookup wait_on_freeing_inode
            ovl_copy_up_start ovl_inode_lock* ovl_nlink_start fuse_lock_inode nfs_start_io_*
            netfs_start_io_* ceph_start_io_* zfs_rangelock_enter*",
        ),
    ),
    (
        InodeLock,
        In(
            LOCK,
            "path_openat open_last_lookups lookup_open lookup_slow walk_component link_path_walk
            filename_create start_dirop start_creating* start_removing* start_renaming* do_unlinkat
            filename_unlinkat do_rmdir filename_rmdir do_renameat2 filename_renameat2 vfs_unlink
            vfs_rmdir vfs_rename vfs_link iterate_dir do_truncate chmod_common chown_common vfs_utimes
            vfs_setxattr vfs_removexattr ext4_buffered_write_iter ext4_file_write_iter
            ext4_dio_write_* ext4_file_read_iter ext4_dio_read_iter ext4_fallocate ext4_llseek
            ext4_map_blocks ext4_da_map_blocks ext4_da_get_block_prep ext4_truncate ext4_setattr
            ext4_page_mkwrite ext4_punch_hole generic_file_write_iter shmem_file_write_iter
            ovl_write_iter ovl_llseek btrfs_page_mkwrite f2fs_file_write_iter fuse_cache_write_iter
            fuse_file_write_iter wrap_directory_iterator btrfs_opendir xfs_vn_* xfs_dir_open
            xfs_file_buffered_* xfs_file_dio_* xfs_file_write_checks
            xfs_buffered_write_iomap_* xfs_direct_write_iomap_* xfs_read_iomap_*",
        ),
    ),
    // These sleep for other things too, so the lock itself must be in the stack.
    (
        InodeLock,
        In(
            &[Lock],
            "page_cache_ra_* filemap_* xfs_write_fault xfs_file_* xfs_bmap* xfs_iomap_* xfs_lookup
            xfs_dir_lookup xfs_readdir xfs_create xfs_remove xfs_rename xfs_setattr_* xfs_trans_alloc_*
            xfs_free_eofblocks xfs_can_free_eofblocks xfs_map_blocks xfs_writeback_range btrfs_sync_file",
        ),
    ),
    // The part of a block that a write or a truncation leaves as it is must be read first.
    (
        DataRead,
        On(
            IO,
            "iomap_read_folio_sync iomap_read_page_sync iomap_read_folio_range
            iomap_bio_read_folio_range* prepare_uptodate_*",
        ),
    ),
    (DataRead, In(BUFFER, "ext4_block_write_begin block_write_begin*")),
    (DataRead, In(&[Request], "iomap_write_begin")),
    // Metadata.
    (MetadataWrite, Under("sync_dirty_buffer write_dirty_buffer ext4_commit_super xfs_bwrite xfs_buf_delwri_submit")),
    (Journal, Under("xfs_buf_wait_unpin xfs_iunpin_wait xfs_log_force* xfs_extent_busy_flush")),
    // An XFS buffer is locked while it is read ahead, but these are locked in order to allocate.
    (Kernel, Within("xfs_buf_lock", "xfs_read_agi xfs_read_agf xfs_alloc_read_agf xfs_ialloc_read_agi")),
    (
        MetadataRead,
        On(
            IO,
            "ext4_read_bh* ext4_bread* ext4_sb_bread* ext4_get_inode_loc* ext4_find_entry
            ext4_read_dirblock ext4_wait_block_bitmap ext4_read_inode_bitmap read_extent_tree_block
            ext4_read_block_bitmap* ext4_get_branch
            bread_gfp bh_read* xfs_buf_read* read_extent_buffer_pages*
            btrfs_read_extent_buffer read_tree_block btrfs_wait_block_group_cache_*
            btrfs_caching_ctl_wait_done f2fs_get_node_* f2fs_get_meta_*",
        ),
    ),
    (MetadataRead, In(BUFFER, "ext4_lookup ext4_readdir ext4_iget")),
    // The nodes of btrfs's trees are shared by many files, so their locks are no file's.
    (Kernel, Under("btrfs_tree_lock* btrfs_tree_read_lock*")),
    (Kernel, In(LOCK, "btrfs_lock_root_node btrfs_read_lock_root_node")),
    (Kernel, In(&[Lock], "btrfs_search_slot btrfs_next_old_leaf")),
    // A commit may wait for file data first, and btrfs calls that an ordered extent.
    (
        DataWrite,
        Under(
            "btrfs_start_ordered_extent* btrfs_wait_ordered_* btrfs_start_delalloc_*
            xfs_flush_inodes",
        ),
    ),
    (
        Journal,
        Under(
            "jbd2_* wait_transaction_* add_transaction_credits start_this_handle do_get_write_access
            ext4_fc_* ext4_force_commit xlog_* xfs_log_* xfs_ail_push_all_sync btrfs_sync_log
            btrfs_commit_transaction* btrfs_wait_for_commit wait_for_commit wait_current_trans
            wait_log_commit wait_for_writer btrfs_log_* *_in_log
            start_log_trans join_running_log_trans
            write_all_supers wait_dev_supers handle_reserve_ticket wait_reserve_ticket reserve_bytes
            zil_commit* txg_wait_* dmu_tx_wait f2fs_write_checkpoint f2fs_issue_checkpoint",
        ),
    ),
    (
        MetadataWrite,
        On(
            IO,
            "sync_mapping_buffers fsync_buffers_list mmb_sync* sync_inode_metadata ext4_write_inode
            sync_blockdev* sync_bdevs xfs_buftarg_wait xfs_buftarg_drain btrfs_btree_wait_writeback*
            wait_on_extent_buffer_writeback",
        ),
    ),
    // What is left of a remote filesystem's waits is for its pages, which its server has.
    (Remote, On(IO, "nfs_* nfs3_* nfs4_* fuse_* cifs_* smb2_* v9fs_* ceph_* netfs_*")),
    // File data.
    (InodeLock, Under("inode_dio_wait*")),
    // ext4 marks extents as written in a worker, once their data is.
    (DataWrite, Within("flush_workqueue", "ext4_sync_fs")),
    (DataRead, Transfer(CallKind::Read, TRANSFERS)),
    (DataWrite, Transfer(CallKind::Write, TRANSFERS)),
    (DataWrite, Transfer(CallKind::Flush, TRANSFERS)),
    (MetadataRead, Transfer(CallKind::Open, TRANSFERS)),
    (MetadataRead, Transfer(CallKind::Stat, TRANSFERS)),
    (
        DataWrite,
        On(
            &[Writeback],
            "filemap_fdatawait* file_fdatawait_range *_write_and_wait_range do_writepages truncate_*
            invalidate_inode_pages2* evict *_sync_file *_file_fsync wait_sb_inodes sync_inodes_sb",
        ),
    ),
    (
        DataWrite,
        Under(
            "wb_wait_for_completion sync_inodes_sb writeback_inodes_sb* inode_wait_for_writeback
            inode_sleep_on_writeback",
        ),
    ),
    (
        PageLock,
        On(
            &[Writeback],
            "folio_wait_stable wait_for_stable_page *_write_begin *_page_mkwrite do_page_mkwrite
            generic_perform_write iomap_file_buffered_write btrfs_buffered_write",
        ),
    ),
    (
        DataRead,
        On(
            &[Page],
            "filemap_read filemap_get_pages filemap_update_page filemap_read_folio filemap_read_page
            filemap_fault filemap_splice_read do_read_cache_* btrfs_truncate_block",
        ),
    ),
    (
        PageLock,
        On(
            &[Page],
            "filemap_get_folio* pagecache_get_page *_write_begin *_page_mkwrite do_page_mkwrite
            do_writepages truncate_* invalidate_inode_pages2* do_wp_page btrfs_buffered_write",
        ),
    ),
    (PageLock, Under("wait_extent_bit lock_extent* btrfs_lock_extent*")),
    (DataRead, Direct(CallKind::Read)),
    (DataWrite, Direct(CallKind::Write)),
    (DataRead, On(IO, "zfs_read zfs_getpage")),
    (MetadataRead, On(IO, "zfs_lookup zfs_readdir zfs_zget")),
    // A `wchan` that is a general routine. A write is left out, since it can be any of these.
    (DataRead, Only(Page, &[CallKind::Read, CallKind::Fault, CallKind::Exec])),
    (DataWrite, Only(Page, FLUSHING)),
    (DataWrite, Only(Writeback, FLUSHING)),
    (PageLock, Only(Writeback, &[CallKind::Write, CallKind::Fault])),
    (DataRead, Only(Request, &[CallKind::Read])),
    (DeviceFlush, Only(Request, &[CallKind::Flush])),
    (MetadataWrite, Only(Buffer, &[CallKind::Flush, CallKind::Unmount])),
    (MetadataRead, Only(Buffer, LOOKING_UP)),
    (InodeLock, Only(Lock, CHANGING)),
    (Frozen, Only(Gate, CHANGING)),
];

const FLUSHING: &[CallKind] = {
    use CallKind::*;
    &[Flush, Close, Delete, Rename, Unmount]
};
const LOOKING_UP: &[CallKind] = {
    use CallKind::*;
    &[Read, Open, Stat, List, Exec, Delete, Rename, Fault]
};
const CHANGING: &[CallKind] = {
    use CallKind::*;
    &[Write, Open, Delete, Rename]
};

pub(super) fn find(stack: &SleepStack, call: CallKind) -> WaitReason {
    let fits = |test: &Test| match *test {
        Under(names) => stack.has(names),
        Within(inner, outer) => stack.sleeps_in(inner) && stack.has(outer),
        On(primitives, names) => primitives.contains(&stack.primitive) && stack.has(names),
        In(primitives, names) => primitives.contains(&stack.primitive) && stack.sleeps_in(names),
        Transfer(kind, names) => call == kind && stack.sleeps_in(names),
        Direct(kind) => call == kind && IO.contains(&stack.primitive) && stack.has(DIRECT_IO),
        Only(primitive, calls) => {
            stack.primitive == primitive && !stack.has_callers() && calls.contains(&call)
        }
    };
    let otherwise = if call == CallKind::Lock { FileLock } else { Unknown };
    ROWS.iter().find(|(_, test)| fits(test)).map_or(otherwise, |(reason, _)| *reason)
}
