//! Processes, signals, `/proc`, mounts and scratch space: the parts of Linux that every job needs.
//!
//! [`launch`] runs a user's command, [`interrupt`] lets iocause end tidily, and [`scratch`] is the only
//! place where it writes.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod block_devices;
pub mod cgroups;
pub mod environment;
pub mod helper_process;
pub mod identity;
pub mod interrupt;
pub mod launch;
pub mod links;
pub mod mounts;
pub mod page_cache;
pub mod pressure;
pub mod process_tree;
pub mod procfs;
pub mod ptrace;
pub mod scratch;
pub mod seccomp;
pub mod signals;
