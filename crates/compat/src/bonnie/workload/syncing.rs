//! When written data is flushed.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syncing {
    None,
    /// At the end of each phase on the large file, so that no phase pays for another's writes.
    End,
    /// Also after each rewritten seek, and each small file that is made or removed.
    Each,
}
