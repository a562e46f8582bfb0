//! The vocabulary, diagnosis and formats of iocause. Nothing here makes a system call.
//!
//! A workload yields [`Op`]s. An engine that runs them, or a tracer that watches a program, reports
//! [`Event`]s. A profile sums the events up in bounded memory, and the causes read the profile and
//! give [`Finding`]s.
//!
//! This crate is internal to iocause: its items may change in any release.

#![forbid(unsafe_code)]

pub mod advice;
mod causes;
pub mod comparison;
pub mod counts;
pub mod diagnosis;
pub mod disk;
pub mod document;
pub mod environment;
pub mod estimate;
pub mod event;
pub mod evidence;
pub mod explanation;
pub mod file_table;
pub mod finding;
pub mod formats;
pub mod host;
pub mod lab_spec;
pub mod method;
pub mod model;
pub mod op;
pub mod profile;
pub mod replay;
pub mod run_result;
pub mod stats;
pub mod survey;
pub mod text;
pub mod trial;
pub mod units;
pub mod workload;

pub use counts::Counts;
pub use estimate::Estimate;
pub use event::{Event, EventSink};
pub use evidence::Evidence;
pub use finding::{Cause, Finding};
pub use op::{FileId, Op};
