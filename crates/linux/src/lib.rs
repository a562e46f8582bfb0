//! All of iocause's kernel access: tracers, engines, advice, the lab and the environment.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod advise;
pub mod environment;
pub mod host;
pub mod identity;
pub mod lab;
pub mod links;
mod replay_source;
pub mod scratch;

mod engine;
mod helper_process;
pub mod interrupt;
pub mod launch;
mod mounts;
pub mod page_cache;
mod signals;
pub mod trace_file;
pub mod trial;
pub mod watch;
pub mod workload_source;
