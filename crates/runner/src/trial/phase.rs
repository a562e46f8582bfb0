//! Starts a phase's workers together, and watches over them until the last one ends.

use super::call_log::CallLog;
use super::catch_up::CatchUp;
use super::cohort::{Alone, Cohort, least};
use super::driver::{self, Finished};
use super::error::TrialError;
use super::lockstep::Lockstep;
use super::observer::{Observer, with_device_counts};
use super::options::Progress;
use super::progress::ProgressReporter;
use super::running_phase::RunningPhase;
use super::steady_state::SteadyStateMonitor;
use super::threads::Enrolment;
use super::worker_state::{Mark, Order, POLL_INTERVAL, WorkerState};
use super::workspace::Workspace;
use iocause_core::Counts;
use iocause_sys::interrupt;
use iocause_workload::trial::{PhaseResult, Stop, StopReason};
use iocause_workload::{Phase, Quota, SteadyStateResult, Worker};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

const WORKER_STACK_BYTES: usize = 512 << 10;

pub struct PhaseOptions<'a> {
    pub observer: Option<&'a mut dyn Observer>,
    pub progress: Option<&'a dyn Fn(&Progress)>,
    /// Every worker's time is up after this long.
    pub limit: Option<Duration>,
    /// Whether each worker keeps a [`CallLog`].
    pub logs_calls: bool,
}

impl<'a> PhaseOptions<'a> {
    pub fn new(progress: Option<&'a dyn Fn(&Progress)>) -> Self {
        Self { observer: None, progress, limit: None, logs_calls: false }
    }
}

pub struct PhaseRun {
    pub result: PhaseResult,
    /// Why it ended early.
    pub stop: Option<Stop>,
    pub call_logs: Vec<CallLog>,
    span_ns: Range<u64>,
}

/// Calls the phase off unless its worker ended properly, so that nobody waits for it for ever.
struct AbortGuard<'a>(&'a RunningPhase<'a>, usize);

impl Drop for AbortGuard<'_> {
    fn drop(&mut self) {
        let Self(running, index) = *self;
        if !running.states[index].mark.has_reached(Mark::ENDED) {
            running.order_all(Order::Abort);
            running.report_ended(&running.states[index]);
        }
    }
}

pub fn run(
    workspace: &Workspace,
    phase: &Phase,
    phase_options: PhaseOptions,
) -> Result<PhaseRun, TrialError> {
    run_in_step(workspace, phase, phase_options, None)
}

/// With `lockstep`, every rank must call it, and it makes the same calls to them however it ends.
pub fn run_in_step(
    workspace: &Workspace,
    phase: &Phase,
    mut phase_options: PhaseOptions,
    mut lockstep: Option<&mut Lockstep>,
) -> Result<PhaseRun, TrialError> {
    let running = &RunningPhase::new(workspace, phase, phase_options.logs_calls);
    let (outcomes, observed) = thread::scope(|scope| {
        let spawn = |index| {
            let guard = AbortGuard(running, index);
            let thread = thread::Builder::new().stack_size(WORKER_STACK_BYTES);
            thread.spawn_scoped(scope, move || {
                let _held = (guard, Enrolment::of_this_thread());
                driver::run(running, index)
            })
        };
        let threads: Vec<_> = (0..phase.workers.len()).map(spawn).collect();
        let observed = supervise(running, &mut phase_options, lockstep.as_deref_mut());
        let join = |thread: std::io::Result<thread::ScopedJoinHandle<_>>| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => Err(format!("cannot start its thread: {error}")),
        };
        (threads.into_iter().map(join).collect::<Vec<_>>(), observed)
    });
    let named = |(outcome, worker): (Result<_, _>, &Worker)| {
        outcome.map_err(|problem| TrialError::Worker { name: worker.name.clone(), problem })
    };
    let finished: Result<_, _> = outcomes.into_iter().zip(&phase.workers).map(named).collect();
    let mut run = finished.map(|finished| sum_up(phase, finished, observed));
    if phase.quota == Some(Quota::Sets) {
        let fewest = running.states.iter().map(|state| state.transfers().0).min().unwrap_or(0);
        let [quota] = least(cohort_of(&lockstep), [fewest]);
        workspace.quota_requests.store(quota, Relaxed);
    }
    match (lockstep, &mut run) {
        (Some(lockstep), Ok(run)) => {
            let is_whole = run.stop.is_none() && !running.is_aborted();
            lockstep.conclude(&mut run.result, run.span_ns.clone(), is_whole);
        }
        (Some(lockstep), Err(_)) => lockstep.conclude(&mut PhaseResult::default(), 0..0, false),
        (None, _) => {}
    }
    run
}

fn cohort_of<'a>(lockstep: &Option<&mut Lockstep<'a>>) -> &'a dyn Cohort {
    lockstep.as_ref().map_or(&Alone, |lockstep| lockstep.cohort)
}

fn sum_up(phase: &Phase, mut finished: Vec<Finished>, observed: Observed) -> PhaseRun {
    let call_logs = finished.iter_mut().filter_map(|worker| worker.call_log.take()).collect();
    let start_ns = finished.iter().map(|worker| worker.span_ns.start).min().unwrap_or(0);
    let end_ns = finished.iter().map(|worker| worker.span_ns.end).max().unwrap_or(0);
    let workers: Vec<_> = finished.into_iter().map(|worker| worker.result).collect();
    let interruption = interrupt::check().err().map(|interrupted| Stop {
        reason: StopReason::Interrupted,
        errno: None,
        message: interrupted.to_string(),
    });
    // Ctrl-C also ends a sender in a pipeline, and then the sender's loss is only its effect.
    let stop = interruption.or_else(|| workers.iter().find_map(|worker| worker.stopped.clone()));
    let seconds = end_ns.saturating_sub(start_ns) as f64 / 1e9;
    let mut result = PhaseResult::new(&phase.name, seconds, workers);
    result.counts = with_device_counts(result.counts, observed.device);
    result.steady_states = observed.steady_states;
    PhaseRun { result, stop, call_logs, span_ns: start_ns..end_ns }
}

struct Observed {
    device: Counts,
    steady_states: Vec<SteadyStateResult>,
}

fn supervise(
    running: &RunningPhase,
    phase_options: &mut PhaseOptions,
    mut lockstep: Option<&mut Lockstep>,
) -> Observed {
    while !running.are_all_ready() && !running.is_aborted() {
        thread::park_timeout(POLL_INTERVAL);
    }
    lockstep.iter().for_each(|lockstep| lockstep.assemble(running));
    let PhaseOptions { observer, progress, limit, .. } = phase_options;
    // Traffic during a ramp is left out, as its calls are.
    let mut has_begun = running.phase.workers.iter().any(|worker| worker.pacing.ramp.is_zero());
    observer.iter_mut().filter(|_| has_begun).for_each(|observer| observer.begin());
    let mut steady_state = SteadyStateMonitor::new(running.phase);
    let (mut catch_up, mut reporter) = (CatchUp::new(running), ProgressReporter::default());
    lockstep.iter_mut().for_each(|lockstep| lockstep.start(running));
    let start = Instant::now();
    running.start.raise(1);
    loop {
        let is_over = running.have_all_ended();
        if !has_begun && (is_over || running.states.iter().any(WorkerState::is_measuring)) {
            has_begun = true;
            observer.iter_mut().for_each(|observer| observer.begin());
        }
        catch_up.set_goals_if_due(running, cohort_of(&lockstep));
        if is_over {
            lockstep.iter_mut().for_each(|lockstep| lockstep.end(running));
            let device = observer.as_mut().map(|observer| observer.end()).unwrap_or_default();
            return Observed { device, steady_states: steady_state.results };
        }
        observer.iter_mut().filter(|_| has_begun).for_each(|observer| observer.poll());
        let elapsed = start.elapsed();
        if interrupt::is_requested() {
            running.order_all(Order::Abort);
        } else if limit.is_some_and(|limit| elapsed >= limit) {
            running.order_all(Order::TimeUp);
        }
        lockstep.iter_mut().for_each(|lockstep| lockstep.poll(running));
        steady_state.judge(running, elapsed);
        if let Some(show) = progress {
            reporter.report(running, elapsed, *show);
        }
        // Early polls come sooner, so that a short phase still has a timeline.
        let early = (elapsed / 16).max(Duration::from_millis(1));
        let unobserved = if lockstep.is_some() { early } else { POLL_INTERVAL };
        let interval =
            observer.as_ref().map_or(unobserved, |observer| observer.interval().min(early));
        thread::park_timeout(interval.min(POLL_INTERVAL).min(steady_state.until_due(elapsed)));
    }
}
