//! The verdict on a profile: its findings, what was ruled out, and what could not be seen.

mod notes;
#[cfg(test)]
mod tests;

pub use notes::{Note, NoteKind};

use crate::account::Account;
use crate::profile::{
    CallLatencies, DevicePoint, FileProfile, OffsetMap, Profile, TimeShare, TimeUse, WallTime,
};
use crate::rule::Absence;
use crate::ruling::Ruling;
use crate::{Cause, Finding};
use iocause_core::event::{Direction, FileKind};
use iocause_core::evidence::{Evidence, Facts, Tracer};
use iocause_core::units::show_share;
use iocause_core::{Counts, text};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// With less of its time in file I/O than this, a program is slow for some other reason.
const FILE_IO_SHARE: f64 = 0.25;
/// With more of the events lost than this, a cause could have been missed.
const TOLERABLE_LOST_SHARE: f64 = 0.01;
/// More than the read-ahead that a scan leaves unused when it stops.
const UNEXPLAINED_BYTES: u64 = 16 << 20;
/// A shorter run gives a sampler too few sightings to rule anything out.
const LEAST_SAMPLED_NS: f64 = 50e6;
const TIMELINE_POINTS: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    IoProblem,
    Healthy,
    NotFileIo,
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub verdict: Verdict,
    pub tracer: Tracer,
    pub lost_events: u64,
    /// `None` for a log without times.
    pub seconds: Option<f64>,
    /// Where the elapsed time went, largest first. Empty where it was not measured.
    pub time: Vec<TimeShare>,
    /// Costliest first.
    pub findings: Vec<Finding>,
    pub notes: Vec<Note>,
    pub ruled_out: Vec<RuledOut>,
    /// Causes that were neither found nor ruled out.
    pub not_checked: Vec<NotChecked>,
    pub not_visible: Vec<String>,
    /// All data files together, without the loading of programs.
    pub totals: Counts,
    /// A sampler's estimate of `totals`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_totals: Option<Counts>,
    /// The filesystem's own blocks that the program's tasks read and wrote.
    pub metadata_read_bytes: Option<u64>,
    pub metadata_write_bytes: Option<u64>,
    /// Costliest first.
    pub files: Vec<FileRow>,
    /// Empty where device traffic was not measured.
    pub timeline: Vec<DevicePoint>,
    #[serde(default)]
    pub latency: CallLatencies,
    /// Of the costliest files.
    #[serde(default)]
    pub offset_maps: Vec<OffsetMap>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuledOut {
    pub cause: Cause,
    pub reason: String,
    /// None of the cause's pattern was seen at all.
    #[serde(default)]
    pub is_absent: bool,
}

impl RuledOut {
    fn new(cause: Cause, Absence { words, was_seen, time_share }: Absence) -> Self {
        let reason = match time_share.filter(|share| *share >= 0.005) {
            Some(share) => format!("{words}, {} of the time", show_share(share)),
            None => words,
        };
        Self { cause, reason, is_absent: !was_seen }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotChecked {
    pub cause: Cause,
    /// The evidence that it would take.
    pub missing: String,
}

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
}

/// Judges a profile. `fix_arguments` is what would follow `iocause fix` to repeat the run, such as
/// `-- dd of=x` or `--pid 7`, if it can be repeated.
pub fn diagnose(profile: &Profile, fix_arguments: Option<&str>) -> Diagnosis {
    let evidence = profile.evidence();
    let wall = profile.timeline().wall_time(profile.elapsed_ns());
    let mut account = Account::new(profile, &wall);
    let blind_spot = blind_spot(profile, &wall);
    let (mut findings, mut ruled_out, mut not_checked) = (Vec::new(), Vec::new(), Vec::new());
    for cause in Cause::ALL {
        match (cause.apply(&mut account, fix_arguments), blind_spot) {
            (Ruling::Found(details), _) => findings.push(Finding::new(cause, *details)),
            (Ruling::RuledOut(absence), None) => ruled_out.push(RuledOut::new(cause, absence)),
            (Ruling::RuledOut(_), Some(missing)) | (Ruling::NotChecked(missing), _) => {
                not_checked.push(NotChecked { cause, missing: missing.to_owned() })
            }
        }
    }
    findings.sort_by(|a, b| b.time_share.unwrap_or(-1.0).total_cmp(&a.time_share.unwrap_or(-1.0)));
    let measured = |facts: Facts| evidence.has(facts) && !evidence.has(Facts::PREDICTED_TRAFFIC);
    let metadata_bytes = |direction: Direction| {
        measured(Facts::DEVICE_REQUESTS).then(|| profile.metadata_traffic(direction).bytes)
    };
    let has_times = evidence.facts.intersects(Facts::CALL_TIMES | Facts::SPANS);
    Diagnosis {
        verdict: if findings.is_empty() {
            verdict_without_findings(profile, &wall)
        } else {
            Verdict::IoProblem
        },
        tracer: evidence.tracer,
        lost_events: profile.lost_events(),
        seconds: (profile.elapsed_ns() > 0).then(|| profile.elapsed_ns() as f64 / 1e9),
        time: if has_times { wall.shares() } else { Vec::new() },
        findings,
        notes: notes::notes(profile),
        ruled_out,
        not_checked,
        not_visible: profile.not_visible().map(str::to_owned).collect(),
        totals: without_estimates(profile.totals(), evidence),
        estimated_totals: (!evidence.has(Facts::EVERY_CALL)).then(|| profile.totals()),
        metadata_read_bytes: metadata_bytes(Direction::Read),
        metadata_write_bytes: metadata_bytes(Direction::Write),
        files: file_rows(profile),
        timeline: if measured(Facts::DEVICE_READ_BYTES) {
            profile.timeline().device_points(TIMELINE_POINTS)
        } else {
            Vec::new()
        },
        latency: profile.latencies(),
        offset_maps: profile.offset_maps(),
    }
}

fn without_estimates(counts: Counts, evidence: Evidence) -> Counts {
    if evidence.has(Facts::EVERY_CALL) {
        return counts;
    }
    Counts { device_read_bytes: counts.device_read_bytes, ..Counts::default() }
}

/// What keeps any cause from being ruled out.
fn blind_spot(profile: &Profile, wall: &WallTime) -> Option<&'static str> {
    if is_largely_unseen(profile, wall) {
        Some("the calls that took much of the time")
    } else if is_partial_log(profile) {
        Some("what the log does not show")
    } else {
        (!can_rule_out(profile)).then_some("the events that were lost")
    }
}

/// Whether so much time went to calls that the tracer cannot name that any cause could hide there.
fn is_largely_unseen(profile: &Profile, wall: &WallTime) -> bool {
    let own_ns = profile.elapsed_ns() as f64 - wall.ns(TimeUse::RunQueue);
    if profile.evidence().has(Facts::EVERY_CALL) {
        return wall.unseen_ns > own_ns * FILE_IO_SHARE;
    }
    // To a sampler, a wait for a child is the time of one that came and went between samples.
    own_ns < LEAST_SAMPLED_NS || wall.unseen_ns + wall.ns(TimeUse::Child) > own_ns * FILE_IO_SHARE
}

/// Whether the device read far more than was seen to be asked for, and there is no telling if the
/// rest was used through a mapping or wasted.
fn has_unexplained_reads(profile: &Profile) -> bool {
    let evidence = profile.evidence();
    let unexplained_bytes = |file: &FileProfile| {
        let faulted_bytes = file.read_faults.saturating_mul(file.block_bytes());
        let asked_bytes = (file.reads + file.writes).bytes.saturating_add(faulted_bytes);
        file.device_reads.bytes.saturating_sub(asked_bytes.saturating_mul(2))
    };
    !evidence.facts.intersects(Facts::DEVICE_REQUESTS | Facts::PREDICTED_TRAFFIC)
        && profile.files().any(|file| unexplained_bytes(file) >= UNEXPLAINED_BYTES)
}

/// A log has no account of time to show that what it lacks is small.
fn is_partial_log(profile: &Profile) -> bool {
    profile.evidence().tracer == Tracer::Strace && profile.not_visible().next().is_some()
}

fn can_rule_out(profile: &Profile) -> bool {
    profile.lost_share() <= TOLERABLE_LOST_SHARE
}

fn verdict_without_findings(profile: &Profile, wall: &WallTime) -> Verdict {
    let evidence = profile.evidence();
    if !can_rule_out(profile) || !evidence.has(Facts::CALL_TIMES) {
        return Verdict::Inconclusive;
    }
    let own_ns = profile.elapsed_ns() as f64 - wall.ns(TimeUse::RunQueue);
    let file_io_ns = wall.ns(TimeUse::FileIo) + wall.ns(TimeUse::Loading);
    if is_largely_unseen(profile, wall) || has_unexplained_reads(profile) {
        return Verdict::Inconclusive;
    }
    if file_io_ns < own_ns * FILE_IO_SHARE {
        // Without spans, the rest of the time could be page faults or anything else.
        let is_accounted_for = evidence.has(Facts::SPANS) || wall.ns(TimeUse::Other) < own_ns / 2.0;
        return if is_accounted_for { Verdict::NotFileIo } else { Verdict::Inconclusive };
    }
    let remote = profile.files().filter(|file| file.info.kind == FileKind::Remote);
    let remote_ns = wall.of_file_io(remote.map(FileProfile::spent_ns).fold(0, u64::saturating_add));
    let sees_the_device = evidence.has(Facts::EVERY_CALL | Facts::DEVICE_READ_BYTES)
        && !evidence.has(Facts::PREDICTED_TRAFFIC)
        && remote_ns < file_io_ns / 2.0;
    if sees_the_device { Verdict::Healthy } else { Verdict::Inconclusive }
}

fn file_rows(profile: &Profile) -> Vec<FileRow> {
    let evidence = profile.evidence();
    let was_used = |file: &&FileProfile| {
        let calls = file.reads + file.writes + file.device_reads + file.device_writes;
        let is_opened_file = file.opens > 0 && file.info.kind != FileKind::Directory;
        calls.count > 0 || calls.bytes > 0 || file.sync_calls > 0 || is_opened_file
    };
    let mut files: Vec<&FileProfile> =
        profile.files().chain([profile.other_files()]).filter(was_used).collect();
    files.sort_by_cached_key(|file| (file.is_loaded_code(), Reverse(file.weight()), file.info.id));
    let row = |file: &FileProfile| FileRow {
        path: text::from_os(&file.info.path),
        kind: file.info.kind,
        counts: without_estimates(file.counts(evidence), evidence),
        estimated: (!evidence.has(Facts::EVERY_CALL)).then(|| file.counts(evidence)),
        opens: evidence.has(Facts::EVERY_CALL).then_some(file.opens),
        read_faults: evidence.has(Facts::FAULTS).then_some(file.read_faults),
        write_faults: evidence.has(Facts::FAULTS).then_some(file.write_faults),
        seconds: evidence.has(Facts::CALL_TIMES).then(|| file.spent_ns() as f64 / 1e9),
    };
    files.into_iter().map(row).collect()
}
