//! Finds why a workload is slow, in a pass of its own, since tracing each call would slow the timed one.

use super::call_log;
use super::error::TrialError;
use super::observer::Observer;
use super::options::{Progress, TrialOptions};
use super::phase::{self, PhaseOptions, PhaseRun};
use super::workspace::Workspace;
use super::{setup, starting_cache, threads};
use iocause_core::event::{Call, FileInfo, Span, Stack, TaskId};
use iocause_core::units::show_seconds;
use iocause_core::{Counts, Event, EventSink};
use iocause_diagnose::Finding;
use iocause_diagnose::diagnosis::diagnose;
use iocause_diagnose::profile::Profile;
use iocause_watch::Source;
use iocause_watch::bpf::{BpfTracer, Scope};
use iocause_workload::trial::Trial;
use iocause_workload::{Layer, Phase};
use std::time::{Duration, Instant};

/// The time is shared among the phases, within these bounds for each.
const TOTAL_LIMIT: Duration = Duration::from_secs(8);
const LONGEST_PHASE_LIMIT: Duration = Duration::from_secs(2);
const SHORTEST_PHASE_LIMIT: Duration = Duration::from_millis(100);

/// What a traced pass found.
#[derive(Default)]
pub struct TracedPass {
    /// `None` for a phase that could not be traced. Phases that were not reached are missing.
    phases: Vec<Option<Vec<Finding>>>,
    cut_at: Option<Duration>,
    lacked_bpf: bool,
}

impl TracedPass {
    pub fn run(workspace: &Workspace, options: &TrialOptions) -> Result<Self, TrialError> {
        let phases = &workspace.workload.phases;
        let limit = (TOTAL_LIMIT / phases.len().max(1) as u32)
            .clamp(SHORTEST_PHASE_LIMIT, LONGEST_PHASE_LIMIT);
        let relabel = |progress: &Progress| {
            let relabelled =
                Progress { activity: "looking for causes", share_done: None, ..*progress };
            options.progress.inspect(|show| show(&relabelled));
        };
        setup::reach_starting_state(workspace, options, &mut Vec::new())?;
        let mut pass = Self::default();
        for phase in phases {
            starting_cache::evict_before(phase, workspace, &mut Vec::new());
            let limit = (!phase.is_needed_later).then_some(limit);
            let phase_options = PhaseOptions { limit, ..PhaseOptions::new(Some(&relabel)) };
            if !pass.trace(workspace, &without_lead_in(phase), phase_options)? {
                break;
            }
        }
        Ok(pass)
    }

    /// Returns whether the phase ended well.
    fn trace(
        &mut self,
        workspace: &Workspace,
        phase: &Phase,
        phase_options: PhaseOptions,
    ) -> Result<bool, TrialError> {
        let limit = phase_options.limit;
        let can_log_calls = workspace.workload.settings.layer == Layer::None
            && phase.workers.iter().all(|worker| worker.engine.blocking_call().is_some());
        let (outcome, profile) = match BpfTracer::start(Scope::Calls) {
            Ok(tracer) => trace_with_bpf(workspace, phase, phase_options, tracer)?,
            Err(_) => {
                self.lacked_bpf = true;
                if !can_log_calls && !phase.is_needed_later {
                    self.phases.push(None);
                    return Ok(true);
                }
                let mut profile = Profile::new(call_log::EVIDENCE);
                let mount_flags = call_log::describe_files(workspace, &mut profile);
                let mut outcome = phase::run(
                    workspace,
                    phase,
                    PhaseOptions { logs_calls: can_log_calls, ..phase_options },
                )?;
                call_log::play(std::mem::take(&mut outcome.call_logs), &mount_flags, &mut profile);
                (outcome, can_log_calls.then_some(profile))
            }
        };
        if outcome.stop.is_some() {
            return Ok(false);
        }
        self.cut_at =
            self.cut_at.or(limit.filter(|limit| outcome.result.seconds >= limit.as_secs_f64()));
        self.phases.push(profile.map(|profile| diagnose(&profile, None).findings));
        Ok(true)
    }

    /// Gives the timed trial its findings, weighing each phase by its time in that trial.
    pub fn conclude(self, trial: &mut Trial) {
        let traced_count = self.phases.iter().flatten().count();
        let mut findings: Vec<Finding> = Vec::new();
        for (found, phase) in self.phases.into_iter().zip(&trial.phases) {
            for mut finding in found.into_iter().flatten() {
                if trial.phases.len() > 1 {
                    let weight = phase.seconds / trial.seconds.max(f64::MIN_POSITIVE);
                    finding.time_share = finding.time_share.map(|share| share * weight);
                    finding.evidence.insert(0, format!("In the phase {}:", phase.name));
                }
                findings.push(finding);
            }
        }
        trial.findings = (traced_count > 0).then(|| one_for_each_cause(findings));
        if let Some(limit) = self.cut_at.filter(|_| trial.findings.iter().flatten().count() > 0) {
            let limit = show_seconds(limit.as_secs_f64());
            trial.remarks.push(format!("The findings come from a second, traced run of {limit}."));
        }
        let gap = match (self.lacked_bpf, traced_count == trial.phases.len()) {
            (true, true) => {
                "Without BPF (root), causes that lie in write-back were not looked for."
            }
            (true, false) => "Finding causes with this engine or layer takes BPF: run as root.",
            (false, false) => "Not every phase could be traced, so a cause may have been missed.",
            (false, true) => return,
        };
        trial.remarks.push(gap.to_owned());
    }
}

/// Costliest first. Of a cause in several phases, the costliest speaks for their summed share.
fn one_for_each_cause(mut findings: Vec<Finding>) -> Vec<Finding> {
    let costliest_first = |one: &Finding, other: &Finding| {
        other.time_share.unwrap_or(0.0).total_cmp(&one.time_share.unwrap_or(0.0))
    };
    findings.sort_by(costliest_first);
    let mut merged: Vec<Finding> = Vec::new();
    for finding in findings {
        match merged.iter_mut().find(|earlier| earlier.cause == finding.cause) {
            Some(earlier) => {
                earlier.time_share =
                    earlier.time_share.map(|sum| sum + finding.time_share.unwrap_or(0.0));
            }
            None => merged.push(finding),
        }
    }
    merged.sort_by(costliest_first);
    merged
}

/// The limit should be spent on work, and not on waiting for it.
fn without_lead_in(phase: &Phase) -> Phase {
    let mut phase = phase.clone();
    for worker in &mut phase.workers {
        (worker.pacing.start_delay, worker.pacing.ramp) = (Duration::ZERO, Duration::ZERO);
        worker.measuring = Default::default();
    }
    phase
}

fn trace_with_bpf(
    workspace: &Workspace,
    phase: &Phase,
    phase_options: PhaseOptions,
    tracer: BpfTracer,
) -> Result<(PhaseRun, Option<Profile>), TrialError> {
    let supervisor = TaskId(threads::own_id());
    let sink = WorkersOnly { workspace, supervisor, profile: Profile::new(tracer.evidence()) };
    let mut traced = TracingObserver { tracer, sink, start: Instant::now(), has_failed: false };
    let outcome = phase::run(
        workspace,
        phase,
        PhaseOptions { observer: Some(&mut traced), ..phase_options },
    )?;
    Ok((outcome, (!traced.has_failed).then_some(traced.sink.profile)))
}

struct TracingObserver<'a> {
    tracer: BpfTracer,
    sink: WorkersOnly<'a>,
    start: Instant,
    has_failed: bool,
}

impl Observer for TracingObserver<'_> {
    fn begin(&mut self) {
        self.has_failed |= self.tracer.follow(std::process::id()).is_err();
        self.start = Instant::now();
    }

    fn interval(&self) -> Duration {
        self.tracer.interval()
    }

    fn poll(&mut self) {
        self.has_failed |= self.tracer.drain(&mut self.sink).is_err();
    }

    fn end(&mut self) -> Counts {
        let elapsed_ns = self.start.elapsed().as_nanos() as u64;
        self.has_failed |= self.tracer.finish(&mut self.sink).is_err();
        self.sink.record(&Event::End { elapsed_ns });
        Counts::default()
    }
}

/// Leaves out the work of tracing, and gives files the workload's own names.
struct WorkersOnly<'a> {
    workspace: &'a Workspace<'a>,
    supervisor: TaskId,
    profile: Profile,
}

impl EventSink for WorkersOnly<'_> {
    fn record(&mut self, event: &Event) {
        match event {
            Event::Call(Call { task, .. }) | Event::Span(Span { task, .. })
                if *task == self.supervisor => {}
            Event::File(info) => {
                let path = self.workspace.short_name(&info.path).unwrap_or(&info.path).to_owned();
                self.profile.record(&Event::File(FileInfo { path, ..info.clone() }));
            }
            // The program is iocause, whose own frames explain nothing.
            Event::Stack(stack) => {
                let stack = Stack { program_frames: Vec::new(), ..stack.clone() };
                self.profile.record(&Event::Stack(stack));
            }
            event => self.profile.record(event),
        }
    }
}
