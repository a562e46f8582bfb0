//! What a file's time can be spent on.

/// The kinds of work that a file's time is divided into. Each nanosecond is in exactly one, which
/// is what lets findings claim time without counting any twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::EnumCount)]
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
    Open,
    /// Close, stat, unlink, rename, listing and the like.
    Housekeeping,
    /// Truncation, allocation and advice.
    Layout,
}
