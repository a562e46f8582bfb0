//! Tests a finding by experiment: replays the recorded calls in scratch files, as they were and
//! with one thing changed at a time. The program is not run again, and its files are not opened.

pub mod arms;
mod budget;
mod place;
#[cfg(test)]
mod tests;
mod variant;
mod verdict;

pub use place::Place;

use crate::executor::{Executor, LocalExecutor};
use crate::rounds::{Length, Rounds};
use arms::Case;
use budget::Allowance;
use iocause_core::event::FileInfo;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::text::from_os;
use iocause_core::units::{MIB, show_bytes, show_count, show_share};
use iocause_core::{Event, EventSink};
use iocause_diagnose::Finding;
use iocause_diagnose::diagnosis::Diagnosis;
use iocause_diagnose::finding::{Proof, ProofOutcome};
use iocause_diagnose::profile::TimeUse;
use iocause_runner::trial::{TrialError, TrialOptions};
use iocause_sys::environment;
use iocause_sys::interrupt::Interrupted;
use iocause_traces::recording::{RecordingError, RecordingReader};
use iocause_workload::replay::{Collector, Limits, Part, PartChooser, Script};
use iocause_workload::trial::{DeviceSource, Stop};
use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::Path;
use std::time::Duration;
use variant::{OtherTime, Variant};
use verdict::{Claim, LiveTime};

/// Fewer give no useful interval.
const LEAST_ROUNDS: u32 = 3;
/// The chance of confirming a cause whose cures gain nothing, over all its arms.
const ERROR_RATE: f64 = 0.045;

pub struct Prover<'a> {
    /// The events behind `diagnosis`, in the format of `--record`.
    pub recording: &'a File,
    pub diagnosis: &'a Diagnosis,
    pub place: Place<'a>,
    pub limits: Limits,
    /// For each finding. With none, the whole replay gets the fewest rounds.
    pub budget: Duration,
    /// Told the round and the arm before each trial.
    pub progress: &'a dyn Fn(u32, &str),
}

/// Why there was no experiment.
#[derive(Debug, thiserror::Error)]
enum ReplayError {
    #[error("the sampler sees too few calls to replay them; use --tracer ptrace, or bpf as root")]
    Sampled,
    #[error("none of the calls is on a file that can be rebuilt")]
    NoCalls,
    #[error("a replay has no way to test this cause")]
    NoArm,
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error(transparent)]
    Trial(#[from] TrialError),
    #[error(transparent)]
    Stopped(#[from] Stop),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl Prover<'_> {
    /// Whatever prevents the experiment makes it inconclusive, with a remark that says what.
    pub fn prove(&self, finding: &Finding) -> Result<Proof, Interrupted> {
        self.prove_on(&LocalExecutor, finding)
    }

    fn prove_on(&self, executor: &dyn Executor, finding: &Finding) -> Result<Proof, Interrupted> {
        let proof = self.experiment(executor, finding);
        executor.check_interrupt()?;
        Ok(proof.unwrap_or_else(|error| Proof {
            outcome: ProofOutcome::Inconclusive,
            arms: Vec::new(),
            remarks: vec![format!("Nothing was replayed: {error}.")],
        }))
    }

    fn experiment(&self, executor: &dyn Executor, finding: &Finding) -> Result<Proof, ReplayError> {
        let plan = finding.cause.definition().proof.ok_or(ReplayError::NoArm)?;
        if !self.open()?.header().evidence.has(Facts::EVERY_CALL) {
            return Err(ReplayError::Sampled);
        }
        let start = executor.now();
        let worst_file = self.worst_file(finding)?;
        let (dir, place_remark) = self.place.choose(worst_file.as_ref());
        let (arms, files) = (plan.changes.len() + 1, self.diagnosis.files.len());
        let allowance = (!self.budget.is_zero())
            .then(|| Allowance::new(self.budget, arms, files, executor, &dir))
            .transpose()?;
        let (script, part) = self.script(executor, finding, worst_file.as_ref(), allowance)?;
        let case = Case::new(&script, finding);
        let changed = arms::edits(finding.cause);
        let changed =
            changed.filter_map(|change| Some(Variant::new(Some(change), &case.changed(&change)?)));
        let mut variants: Vec<_> =
            [Variant::new(None, &script)].into_iter().chain(changed).collect();

        let claim = Claim::new(plan, finding, self.diagnosis, part.share, self.live_time(&part));
        let budget = self.budget.saturating_sub(executor.now() - start);
        let (outcome, reason) = self.run_rounds(executor, &mut variants, &dir, budget, &claim)?;
        let rest = self.other_time(&part);
        let arms = variants
            .iter()
            .filter_map(|variant| variant.arm(&variants[0], rest.unwrap_or_default()));
        let remarks = [reason].into_iter().chain(part_remark(&part)).chain(place_remark);
        let remarks = remarks.chain(self.likeness_remark(&variants[0], &part));
        let remarks = remarks.chain(script.remarks).chain(source_remark(&variants[0]));
        let untimed =
            "The rest of the program's time is unknown, so each gain is of its file I/O alone.";
        let remarks = remarks.chain(rest.is_none().then(|| untimed.to_owned()));
        Ok(Proof { outcome, arms: arms.collect(), remarks: remarks.collect() })
    }

    fn open(&self) -> Result<RecordingReader<BufReader<&File>>, RecordingError> {
        let mut recording = self.recording;
        recording.rewind()?;
        RecordingReader::new(BufReader::new(recording))
    }

    fn read(&self, sink: &mut dyn EventSink) -> Result<(), RecordingError> {
        self.open()?.read(sink).map(drop)
    }

    fn worst_file(&self, finding: &Finding) -> Result<Option<FileInfo>, RecordingError> {
        let mut found: Option<FileInfo> = None;
        self.read(&mut |event: &Event| match event {
            Event::File(info) if finding.files.first() == Some(&from_os(&info.path)) => {
                found.get_or_insert_with(|| info.clone()).learn(info);
            }
            _ => {}
        })?;
        Ok(found)
    }

    fn script(
        &self,
        executor: &dyn Executor,
        finding: &Finding,
        worst_file: Option<&FileInfo>,
        allowance: Option<Allowance>,
    ) -> Result<(Script, Part), ReplayError> {
        let device = worst_file.and_then(|file| file.inode).map(|inode| inode.device);
        let (is_suspect, round) =
            (|path: &str| finding.blames(path), allowance.as_ref().map(|it| it.round));
        let mut chooser = PartChooser::new(&is_suspect, device, self.limits, round);
        executor.check_interrupt()?;
        self.read(&mut chooser)?;
        let part = chooser.part();
        let mut collector = Collector::new(self.open()?.header().evidence, part.selection.clone());
        allowance.inspect(|it| collector.afford_at_most(it.layout_bytes));
        executor.check_interrupt()?;
        self.read(&mut collector)?;
        let script = collector.finish();
        if script.entries.is_empty() { Err(ReplayError::NoCalls) } else { Ok((script, part)) }
    }

    /// Runs until the intervals are tight or another round would pass the budget, but at least
    /// three rounds. Then it judges, once.
    fn run_rounds(
        &self,
        executor: &dyn Executor,
        variants: &mut [Variant],
        dir: &Path,
        budget: Duration,
        claim: &Claim,
    ) -> Result<(ProofOutcome, String), ReplayError> {
        let length = Length::UntilTight { budget, least_rounds: LEAST_ROUNDS };
        let (mut rounds, start) = (Rounds::new(variants.len(), length), executor.now());
        while let Some(cell) = rounds.next_cell() {
            let variant = &mut variants[cell];
            executor.check_interrupt()?;
            (self.progress)(rounds.method().rounds + 1, &variant.workload.name);
            let options = TrialOptions { observe: variant.observation(), ..TrialOptions::new(dir) };
            let mut trial = executor.run(&variant.workload, &options)?;
            trial.stopped.take().map_or(Ok(()), Err)?;
            rounds.record(trial.seconds, executor.now() - start);
            variant.trials.push(trial);
        }
        Ok(claim.judge(variants, ERROR_RATE))
    }

    /// `None` for a log, whose times are mostly its tracer's.
    fn live_time(&self, part: &Part) -> Option<LiveTime> {
        let Diagnosis { time, tracer, .. } = self.diagnosis;
        let file_io = time.iter().find(|time| time.spent_on == TimeUse::FileIo)?;
        let share = part.share.unwrap_or(1.0);
        (*tracer != Tracer::Strace).then(|| LiveTime {
            call_seconds: file_io.seconds * part.replayable_share * share,
            whole_seconds: time.iter().map(|time| time.seconds).sum::<f64>() * share,
        })
    }

    /// Only reads are compared: when data is written back is the kernel's choice.
    fn likeness_remark(&self, baseline: &Variant, part: &Part) -> Option<String> {
        let recorded = self.diagnosis.totals.device_read_bytes? as f64 * part.share.unwrap_or(1.0);
        let (recorded, replayed) =
            (recorded as u64, baseline.cleanest_trial()?.counts.device_read_bytes?);
        (recorded.abs_diff(replayed) > MIB.max(recorded / 4)).then(|| {
            let (recorded, replayed) = (show_bytes(recorded), show_bytes(replayed));
            format!("The replay is unlike the run: the device read {replayed}, and not {recorded}.")
        })
    }

    /// `None` for a log, whose times are mostly its tracer's.
    fn other_time(&self, part: &Part) -> Option<OtherTime> {
        let Diagnosis { time, tracer, .. } = self.diagnosis;
        let seconds = time.iter().map(|time| match time.spent_on {
            TimeUse::RunQueue => 0.0,
            TimeUse::FileIo => time.seconds * (1.0 - part.replayable_share),
            _ => time.seconds,
        });
        let on_cpu = time.iter().filter(|time| time.spent_on == TimeUse::Cpu);
        let share = part.share.unwrap_or(1.0);
        (!time.is_empty() && *tracer != Tracer::Strace).then(|| OtherTime {
            seconds: seconds.sum::<f64>() * share,
            cpu_seconds: on_cpu.map(|time| time.seconds).sum::<f64>() * share,
            empty_call_seconds: environment::empty_call_seconds(),
        })
    }
}

fn part_remark(part: &Part) -> Option<String> {
    let calls = &part.selection.calls;
    Some(format!(
        "The whole run would take too long, so a representative part was replayed: calls {} to {}, {} of its file I/O.",
        show_count(calls.start + 1),
        show_count(calls.end),
        show_share(part.share?),
    ))
}

fn source_remark(baseline: &Variant) -> Option<String> {
    let remark = "Without BPF, device writes and requests are the whole device's, and include other programs'.";
    (baseline.cleanest_trial()?.device_source == Some(DeviceSource::Diskstats))
        .then(|| remark.to_owned())
}
