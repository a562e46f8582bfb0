//! The library's policy, taken as source because the rest of that crate needs `std`.

#[allow(dead_code)]
#[path = "../../cache/src/policy/block_size.rs"]
mod block_size;
#[allow(dead_code)]
#[path = "../../cache/src/policy/gather.rs"]
mod gather;

pub use block_size::BlockSize;
pub use gather::{Gather, Gathered};
