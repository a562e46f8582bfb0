//! The files of a run, as a result shows them.

use super::waits::seconds;
use crate::profile::{FileProfile, Profile};
use iocause_core::event::FileKind;
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::{Counts, text};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// A file that moved no data is still listed if its calls took this part of the run.
const TELLING_PART: u64 = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileRow {
    pub path: String,
    pub kind: FileKind,
    #[serde(flatten)]
    pub counts: Counts,
    /// A sampler's estimate of `counts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated: Option<Counts>,
    pub opens: Option<u64>,
    /// Page faults that went to the device.
    pub read_faults: Option<u64>,
    pub write_faults: Option<u64>,
    /// The time in calls on this file, summed over tasks.
    pub seconds: Option<f64>,
    /// The part of that spent asleep.
    #[serde(default)]
    pub blocked_seconds: Option<f64>,
    /// Of all kinds, faults included.
    #[serde(default)]
    pub calls: Option<u64>,
    #[serde(default)]
    pub longest_call_seconds: Option<f64>,
}

pub(super) fn without_estimates(counts: Counts, evidence: Evidence) -> Counts {
    if evidence.has(Facts::EVERY_CALL) {
        return counts;
    }
    if evidence.has(Facts::SUMS) {
        return counts.without_calls();
    }
    Counts { device_read_bytes: counts.device_read_bytes, ..Counts::default() }
}

/// Whether the counts of calls come from a sampler. Sums have none, not even estimates.
pub(super) fn has_estimates(evidence: Evidence) -> bool {
    !evidence.facts.intersects(Facts::EVERY_CALL | Facts::SUMS)
}

pub(super) fn rows(profile: &Profile) -> Vec<FileRow> {
    let evidence = profile.evidence();
    let was_used = |file: &&FileProfile| {
        let calls = file.reads + file.writes + file.device_reads + file.device_writes;
        let is_opened_file = file.opens > 0 && file.info.kind != FileKind::Directory;
        calls.count > 0
            || calls.bytes > 0
            || file.sync_calls > 0
            || is_opened_file
            || file.spent_ns() > profile.elapsed_ns() / TELLING_PART
    };
    let mut files: Vec<&FileProfile> =
        profile.files().chain([profile.other_files()]).filter(was_used).collect();
    files.sort_by_cached_key(|file| (file.is_loaded_code(), Reverse(file.weight()), file.info.id));
    let row = |file: &FileProfile| FileRow {
        path: text::from_os(&file.info.path),
        kind: file.info.kind,
        counts: without_estimates(file.counts(evidence), evidence),
        estimated: has_estimates(evidence).then(|| file.counts(evidence)),
        opens: evidence.has(Facts::EVERY_CALL).then_some(file.opens),
        read_faults: evidence.has(Facts::FAULTS).then_some(file.read_faults),
        write_faults: evidence.has(Facts::FAULTS).then_some(file.write_faults),
        seconds: evidence.has(Facts::CALL_TIMES).then(|| seconds(file.spent_ns())),
        blocked_seconds: evidence
            .has(Facts::WAITS)
            .then(|| seconds(file.waited(|it| it.work.is_some()).ns)),
        calls: evidence.has(Facts::EVERY_CALL).then(|| file.calls()),
        longest_call_seconds: (file.longest_call_ns > 0).then(|| seconds(file.longest_call_ns)),
    };
    files.into_iter().map(row).collect()
}
