//! Opens traces and workloads.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod host;
mod replay_source;
pub mod trace_file;
pub mod workload_source;
