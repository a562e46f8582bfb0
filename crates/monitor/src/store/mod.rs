//! History on disk: a directory of shards, each a few minutes of windows.
//!
//! A shard is only ever appended to, in checksummed frames, and is named after the time at which it
//! begins. So a reader needs no lock and no index, a crash can spoil only the last frame, and old
//! history goes by deleting a file. `docs/formats.md` describes the bytes.

mod directory;
mod reader;
mod shard;
#[cfg(test)]
mod tests;
mod trim;
mod writer;

pub use directory::StoreError;
pub use reader::StoreReader;
pub use shard::{MAGIC, ShardReader, VERSION};
pub use writer::{Limits, StoreHealth, StoreWriter};
