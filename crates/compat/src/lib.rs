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

/// Whether `head` is the start of a report or a log of fio's or PostMark's.
pub fn wrote(head: &[u8]) -> bool {
    let text = String::from_utf8_lossy(head);
    let line = text.lines().next().unwrap_or_default();
    let is_log = line.contains(", ") && line.split(", ").all(|field| field.parse::<u64>().is_ok());
    let starts = [
        "3;fio-",
        "fio version 3 iolog\n",
        "{\n  \"fio version\"",
        "Time:\n\t",
        "Current configuration is:\n",
    ];
    is_log || line.contains(": (g=0): rw=") || starts.iter().any(|start| text.starts_with(start))
}
