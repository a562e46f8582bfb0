//! What to read and write, and when: calls go in and I/O comes out, with no system call and no clock.
//!
//! **Not part of this crate's stable API.** It is public only so that the rest of iocause can share
//! it, and may change in any release.
//!
//! [`Gather`], [`ReadAhead`] and [`FlushBehind`] have a fixed size and never allocate, so they can
//! run inside someone else's process. Offsets must not exceed `i64::MAX`, as in the kernel.

mod block_size;
mod flush_behind;
mod gather;
mod lru_map;
pub mod planner;
mod read_ahead;
mod scan;
mod validity;

pub use block_size::BlockSize;
pub use flush_behind::FlushBehind;
pub use gather::{Gather, Gathered};
pub use lru_map::LruMap;
pub use read_ahead::{ReadAhead, Window};
pub use scan::{Pattern, ScanDetector, WriteNeeds};
pub use validity::Validity;
