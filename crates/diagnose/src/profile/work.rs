//! What a file's time can be spent on.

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
