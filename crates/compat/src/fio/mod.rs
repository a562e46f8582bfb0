//! fio: its job files and flags, its jobs as a workload, and its reports.

pub mod input;
pub mod output;
pub mod workload;
