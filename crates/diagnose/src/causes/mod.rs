//! The rules that turn a profile into findings, one file for each cause.
//!
//! A rule looks for its pattern, and then must show a cost: a share of the time, or wasted device
//! traffic. It claims the time that it counts, so the rules after it cannot count that again.

mod direct_io_misaligned;
mod dirty_throttling;
mod inquiry;
mod known_programs;
mod missed_readahead;
mod read_before_write;
mod read_write_interference;
mod reopen_churn;
mod repeated_writeback;
mod small_files;
mod sync_storm;
mod tiny_io;
mod wasted_readahead;

pub use inquiry::MAX_LISTED_FILES;
pub(crate) use inquiry::{Inquiry, Judgement};

use crate::Cause;

type Rule = fn(&mut Inquiry<'_>) -> Judgement;

/// In the order in which they may claim time: the more specific mechanism first.
pub(crate) const RULES: [(Cause, Rule); Cause::ALL.len()] = [
    (Cause::ReadBeforeWrite, read_before_write::judge),
    (Cause::DirtyThrottling, dirty_throttling::judge),
    (Cause::DirectIoMisaligned, direct_io_misaligned::judge),
    (Cause::SyncStorm, sync_storm::judge),
    (Cause::RepeatedWriteback, repeated_writeback::judge),
    (Cause::MissedReadahead, missed_readahead::judge),
    (Cause::WastedReadahead, wasted_readahead::judge),
    (Cause::ReadWriteInterference, read_write_interference::judge),
    (Cause::ReopenChurn, reopen_churn::judge),
    (Cause::TinyIo, tiny_io::judge),
    (Cause::SmallFiles, small_files::judge),
];
