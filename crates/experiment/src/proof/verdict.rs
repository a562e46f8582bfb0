//! What an experiment's trials say of a finding.
//!
//! A gain alone is no proof, since fewer calls are faster whatever the cause. So where a cause has
//! a symptom that can be counted, the arm that gains must also lessen it.
//!
//! Every arm is one more chance to confirm by luck, and so would be every look at the trials so far.
//! So the trials are judged once, and the arms share one error rate.

use super::variant::{OtherTime, Variant};
use iocause_core::units::{KIB, show_bytes, show_nanos, three_digits};
use iocause_core::{Counts, Estimate, stats};
use iocause_diagnose::Finding;
use iocause_diagnose::diagnosis::Diagnosis;
use iocause_diagnose::finding::ProofOutcome;
use iocause_diagnose::profile::TimeUse;
use iocause_diagnose::proof::{ProofPlan, Symptom};
use iocause_workload::trial::Trial;

/// A gain surely above this confirms, and gains surely below twice this refute.
const TELLING_GAIN: f64 = 0.05;
/// An arm lessens a symptom if it takes away this share of it, and at least this many bytes.
const TELLING_RELIEF: f64 = 0.1;
const TELLING_BYTES: f64 = 32.0 * KIB as f64;
/// A replay whose time is further than this from the run's is of something else. One that is slower
/// gets more room, since it makes asynchronous requests one at a time and pays for its own calls.
const MOST_TIMES_QUICKER: f64 = 2.5;
const MOST_TIMES_SLOWER: f64 = 5.0;
const TELLING_SECONDS: f64 = 0.05;
/// A paused writer sleeps for at least this share of its time.
const THROTTLED_SHARE: f64 = 0.1;

fn device_bytes(symptom: Symptom, counts: &Counts) -> Option<u64> {
    match symptom {
        Symptom::DeviceReads => counts.device_read_bytes,
        Symptom::DeviceWrites => counts.device_write_bytes,
        Symptom::Sleep | Symptom::Calls => None,
    }
}

/// `None` where it was not measured.
fn is_lessened(symptom: Symptom, before: &Trial, after: &Trial) -> Option<bool> {
    match symptom {
        Symptom::DeviceReads | Symptom::DeviceWrites => {
            let before = device_bytes(symptom, &before.counts)? as f64;
            let after = device_bytes(symptom, &after.counts)? as f64;
            Some(before - after >= TELLING_BYTES.max(before * TELLING_RELIEF))
        }
        Symptom::Sleep => {
            let (before, after) = (before.cpu?, after.cpu?);
            let saved_seconds = before.io_wait_seconds() - after.io_wait_seconds();
            Some(saved_seconds >= before.worker_seconds * THROTTLED_SHARE)
        }
        Symptom::Calls => None,
    }
}

fn words(symptom: Symptom) -> &'static str {
    match symptom {
        Symptom::DeviceReads => "what the device read",
        Symptom::DeviceWrites => "what the device wrote",
        Symptom::Sleep => "the time asleep",
        Symptom::Calls => "the calls",
    }
}

/// What a finding leads one to expect of a replay.
pub(super) struct Claim {
    plan: ProofPlan,
    telling_gain: f64,
    /// The symptom's size in the real run, scaled to the part that is replayed.
    recorded_bytes: Option<u64>,
    live: Option<LiveTime>,
}

/// The real run's time, scaled to the part that is replayed.
#[derive(Clone, Copy)]
pub(super) struct LiveTime {
    /// In the calls that are replayed.
    pub call_seconds: f64,
    pub whole_seconds: f64,
}

/// An arm that tests the cause.
struct Test<'a> {
    name: &'a str,
    speedup: Estimate,
    /// What the speedup surely exceeds, at this test's share of the error rate.
    least_speedup: Option<f64>,
    is_lessened: Option<bool>,
}

impl Claim {
    pub fn new(
        plan: ProofPlan,
        finding: &Finding,
        diagnosis: &Diagnosis,
        part_share: Option<f64>,
        live: Option<LiveTime>,
    ) -> Self {
        // A cause that is a small part of the I/O is not refuted by a gain that is small too.
        let io = diagnosis.time.iter().find(|time| time.spent_on == TimeUse::FileIo);
        let share =
            finding.time_share.zip(io).map(|(own, io)| own / io.share).filter(|share| *share > 0.0);
        let telling_gain = share.map_or(TELLING_GAIN, |share| TELLING_GAIN.min(share / 4.0));
        let files = diagnosis.files.iter().filter(|file| finding.blames(&file.path));
        let bytes = files
            .filter_map(|file| device_bytes(plan.symptom, &file.counts))
            .reduce(u64::saturating_add);
        let recorded_bytes = bytes.map(|bytes| (bytes as f64 * part_share.unwrap_or(1.0)) as u64);
        Self { plan, telling_gain, recorded_bytes, live }
    }

    /// The outcome, and a sentence that gives its reason. If no arm truly gains, the chance that this
    /// confirms is at most `error_rate`.
    pub fn judge(&self, variants: &[Variant], error_rate: f64) -> (ProofOutcome, String) {
        let (baseline, symptom) = (&variants[0], self.plan.symptom);
        let Some(before) = baseline.cleanest_trial() else {
            return (ProofOutcome::Inconclusive, "No trial was finished.".to_owned());
        };
        if let Some(unlikeness) = self.unlike_time(baseline) {
            return (ProofOutcome::Inconclusive, unlikeness);
        }
        let is_test = |variant: &&Variant| variant.change.is_some_and(|change| change.is_test);
        let error_rate = error_rate / variants.iter().filter(is_test).count().max(1) as f64;
        let tests = variants.iter().filter(is_test).filter_map(|variant| {
            let name = variant.change?.name;
            let is_lessened = is_lessened(symptom, before, variant.cleanest_trial()?);
            Some(Test {
                name,
                speedup: variant.speedup(baseline, OtherTime::default())?,
                least_speedup: variant.least_speedup(baseline, error_rate),
                is_lessened,
            })
        });
        self.weigh(before, &tests.collect::<Vec<_>>())
    }

    /// Whatever a cure does to a replay says nothing of a run whose time went to something else.
    fn unlike_time(&self, baseline: &Variant) -> Option<String> {
        let (live, replayed) = (self.live?, stats::median(&baseline.seconds(0.0))?);
        let why = if live.call_seconds > replayed * MOST_TIMES_QUICKER + TELLING_SECONDS {
            "Most of that was due to something that the replay lacks, such as a neighbour or a limit"
        } else if replayed > live.whole_seconds * MOST_TIMES_SLOWER + TELLING_SECONDS {
            "So the replay measures something else, such as other storage or a busier machine"
        } else {
            return None;
        };
        let [replayed, live] =
            [replayed, live.call_seconds].map(|it| show_nanos((it * 1e9) as u64));
        Some(format!(
            "The replay took {replayed}, but the same calls took {live} in the run. {why}."
        ))
    }

    fn weigh(&self, before: &Trial, tests: &[Test]) -> (ProofOutcome, String) {
        let symptom = self.plan.symptom;
        let relevant = || tests.iter().filter(|test| test.is_lessened != Some(false));
        let gains = relevant().filter(|test| test.least_speedup > Some(1.0 + self.telling_gain));
        if let Some(Test { name, speedup, is_lessened, .. }) =
            gains.max_by(|a, b| a.speedup.mean.total_cmp(&b.speedup.mean))
        {
            let also =
                is_lessened.map_or(String::new(), |_| format!(", and lessened {}", words(symptom)));
            let times = three_digits(speedup.mean);
            return (
                ProofOutcome::Confirmed,
                format!("'{name}' made the file I/O {times} times faster{also}."),
            );
        }
        if let Some(flaw) = self.flaw_in(before) {
            return (ProofOutcome::Inconclusive, flaw);
        }
        if !relevant().all(|test| test.speedup.is_below(1.0 + 2.0 * self.telling_gain)) {
            let noise = "The times vary too much to tell whether the cure gains; try a larger --budget or a quieter machine.";
            return (ProofOutcome::Inconclusive, noise.to_owned());
        }
        if let Some(excuse) = self.plan.excuse_for_no_gain {
            return (ProofOutcome::Inconclusive, excuse.to_owned());
        }
        let reason = if tests.is_empty() {
            "The cure would change none of the recorded system calls.".to_owned()
        } else if relevant().next().is_none() {
            format!("No cure lessened {}.", words(symptom))
        } else {
            "The cure made the replay no faster on this storage.".to_owned()
        };
        (ProofOutcome::Refuted, reason)
    }

    /// Why the replay is too unlike the real run to refute anything.
    fn flaw_in(&self, before: &Trial) -> Option<String> {
        if before.cache.is_some_and(|check| !check.as_asked) {
            return Some(
                "The files could not be put in their cache state here; choose a disk with --dir."
                    .to_owned(),
            );
        }
        let (recorded, replayed) =
            (self.recorded_bytes?, device_bytes(self.plan.symptom, &before.counts)?);
        (replayed < recorded / 2).then(|| {
            let (recorded, replayed) = (show_bytes(recorded), show_bytes(replayed));
            format!("The replay did not reproduce the run: the device moved {replayed}, and not {recorded}.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_diagnose::Cause;

    fn outcome(
        cause: Cause,
        replayed_bytes: u64,
        tests: &[(f64, f64, Option<bool>)],
    ) -> ProofOutcome {
        let claim = Claim {
            plan: cause.definition().proof.unwrap(),
            telling_gain: TELLING_GAIN,
            recorded_bytes: Some(1000),
            live: None,
        };
        let counts = Counts { device_read_bytes: Some(replayed_bytes), ..Counts::default() };
        let tests = tests.iter().map(|&(low, high, is_lessened)| {
            let speedup = Estimate { mean: (low + high) / 2.0, low: Some(low), high: Some(high) };
            Test { name: "cure", speedup, least_speedup: Some(low), is_lessened }
        });
        claim.weigh(&Trial { counts, ..Trial::default() }, &tests.collect::<Vec<_>>()).0
    }

    #[test]
    fn a_gain_confirms_only_if_the_symptom_goes_with_it() {
        assert_eq!(
            outcome(Cause::ReadBeforeWrite, 1000, &[(2.0, 3.0, Some(true))]),
            ProofOutcome::Confirmed
        );
        assert_eq!(
            outcome(Cause::ReadBeforeWrite, 1000, &[(2.0, 3.0, Some(false))]),
            ProofOutcome::Refuted
        );
        assert_eq!(outcome(Cause::SyncStorm, 0, &[(2.0, 3.0, None)]), ProofOutcome::Confirmed);
    }

    #[test]
    fn noise_or_an_unfaithful_replay_refutes_nothing() {
        assert_eq!(outcome(Cause::SyncStorm, 0, &[(0.98, 1.03, None)]), ProofOutcome::Refuted);
        assert_eq!(outcome(Cause::SyncStorm, 0, &[(0.7, 1.6, None)]), ProofOutcome::Inconclusive);
        assert_eq!(
            outcome(Cause::ReadBeforeWrite, 10, &[(0.98, 1.03, Some(false))]),
            ProofOutcome::Inconclusive
        );
    }
}
