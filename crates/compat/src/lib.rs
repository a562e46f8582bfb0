//! fio, PostMark and bonnie++. Each has its `input`, its behaviour as a `workload`, and its `output`.
//!
//! Job files ask a [`host`] about the machine, so that they can be read and tested without one.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod bonnie;
pub mod fio;
pub mod host;
pub mod postmark;
pub mod script;
