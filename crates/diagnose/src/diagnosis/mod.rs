//! The verdict on a profile: its findings, what was ruled out, and what could not be seen.

mod devices;
mod files;
mod notes;
#[cfg(test)]
mod tests;
mod verdict;
mod waits;

pub use devices::{
    DeviceCounts, DeviceLatency, DeviceRow, LoadPoint, NeighbourRow, PressureShares,
};
pub use files::FileRow;
pub use notes::{Note, NoteKind};
pub use verdict::Verdict;
pub use waits::{Stall, WaitAccount, WaitPoint, WaitRow, WaitStack};

use crate::account::Account;
use crate::profile::{CallLatencies, DevicePoint, OffsetMap, Profile, TimeShare};
use crate::rule::RuledOutBy;
use crate::ruling::Ruling;
use crate::{Cause, Finding, Scope};
use iocause_core::Counts;
use iocause_core::event::Direction;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::units::show_share;
use serde::{Deserialize, Serialize};

const TIMELINE_POINTS: usize = 128;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// What it would take to give a verdict, where that is `inconclusive`.
    #[serde(default)]
    pub missing: Vec<String>,
    pub tracer: Tracer,
    pub lost_events: u64,
    /// How many processes were watched, where the source names them.
    #[serde(default)]
    pub process_count: Option<u64>,
    /// `None` for a log without times.
    pub seconds: Option<f64>,
    /// Where the elapsed time went, largest first. Empty where it was not measured.
    pub time: Vec<TimeShare>,
    /// Costliest first.
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub account: WaitAccount,
    /// The one that the program waited for longest comes first.
    #[serde(default)]
    pub devices: Vec<DeviceRow>,
    #[serde(default)]
    pub pressure: Option<PressureShares>,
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
    fn new(cause: Cause, RuledOutBy { words, was_seen, time_share }: RuledOutBy) -> Self {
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

/// Judges a profile. `fix_arguments` is what would follow `iocause fix` to repeat the run, such as
/// `-- dd of=x` or `--pid 7`, if it can be repeated.
pub fn diagnose(profile: &Profile, fix_arguments: Option<&str>) -> Diagnosis {
    let evidence = profile.evidence();
    let wall = profile.timeline().wall_time(profile.elapsed_ns());
    let mut account = Account::new(profile, &wall);
    let gaps = verdict::gaps(profile, &wall);
    let (mut findings, mut ruled_out, mut not_checked) = (Vec::new(), Vec::new(), Vec::new());
    for cause in Cause::ALL {
        // All that a program does wrong, it does in calls.
        let definition = cause.definition();
        let calls = if definition.scope == Scope::Surroundings {
            Facts::empty()
        } else {
            Facts::EVERY_CALL
        };
        let gap = gaps.iter().find(|gap| gap.facts.intersects(definition.needs.facts() | calls));
        match (cause.apply(&mut account, fix_arguments), gap.map(|gap| gap.missing.as_str())) {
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
    let verdict = match findings.is_empty() {
        true => verdict::without_findings(profile, &wall, &gaps),
        false => Ok(Verdict::IoProblem),
    };
    Diagnosis {
        verdict: *verdict.as_ref().unwrap_or(&Verdict::Inconclusive),
        missing: verdict.err().unwrap_or_default(),
        tracer: evidence.tracer,
        process_count: Some(profile.process_count()).filter(|count| *count > 0),
        lost_events: profile.lost_events(),
        seconds: (profile.elapsed_ns() > 0).then(|| profile.elapsed_ns() as f64 / 1e9),
        time: if has_times { wall.shares() } else { Vec::new() },
        findings,
        account: WaitAccount::of(profile),
        devices: devices::rows(profile),
        pressure: devices::pressure(profile),
        notes: notes::notes(profile),
        ruled_out,
        not_checked,
        not_visible: profile.not_visible().map(str::to_owned).collect(),
        totals: files::without_estimates(profile.totals(), evidence),
        estimated_totals: files::has_estimates(evidence).then(|| profile.totals()),
        metadata_read_bytes: metadata_bytes(Direction::Read),
        metadata_write_bytes: metadata_bytes(Direction::Write),
        files: files::rows(profile),
        timeline: if measured(Facts::DEVICE_READ_BYTES) {
            profile.timeline().device_points(TIMELINE_POINTS)
        } else {
            Vec::new()
        },
        latency: profile.latencies(),
        offset_maps: profile.offset_maps(),
    }
}
