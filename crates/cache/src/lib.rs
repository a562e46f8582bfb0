#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod alarm;
mod arena;
mod file;
mod options;
#[doc(hidden)]
pub mod policy;
mod shared;
mod store;
#[cfg(test)]
mod tests;
mod transfer;

pub use file::CachedFile;
pub use options::Options;
