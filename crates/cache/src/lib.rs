//! A file cache that never reads in order to write.

#[doc(hidden)]
pub mod policy;
