//! The vocabulary of iocause, which every other crate shares.
//!
//! A workload yields [`Op`]s. An engine that runs them, or a tracer that watches a program, reports
//! [`Event`]s, and its [`Evidence`] says which facts those hold.
//!
//! This crate is internal to iocause: its items may change in any release.

#![forbid(unsafe_code)]

pub mod container;
pub mod counts;
pub mod disk;
pub mod document;
pub mod environment;
pub mod estimate;
pub mod event;
pub mod evidence;
pub mod file_table;
pub mod latency;
pub mod op;
pub mod range_set;
pub mod secrets;
pub mod stats;
pub mod sums;
pub mod surroundings;
mod task;
pub mod text;
pub mod time_series;
pub mod units;
pub mod wait;

pub use counts::Counts;
pub use estimate::Estimate;
pub use event::{Event, EventSink};
pub use evidence::Evidence;
pub use op::{FileId, Op};
