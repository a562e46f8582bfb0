//! Streams of events in files: iocause's own [`recording`]s, [`strace`] logs and fio's [`iolog`]s.
//!
//! Every parser is a pure function of bytes. [`trace_file`] opens a file of any of these kinds.
//! [`syscalls`] is the table of system calls, which the live tracers use too.
//!
//! This crate is internal to iocause: its items may change in any release.

#![forbid(unsafe_code)]

pub mod iolog;
pub mod kind;
mod lines;
pub mod recording;
pub mod strace;
pub mod syscalls;
pub mod trace_file;
