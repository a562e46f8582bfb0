//! Starts a phase's workers together, and watches over them until the last one ends.

use super::clock::Clock;
use super::driver::{self, Finished};
use super::lane::{Lane, Mark, NAP, Order};
use super::site::Site;
use super::steadiness::Steadiness;
use super::tap::Tap;
use super::{Progress, TrialError, with_device_counts};
use crate::engine::SharedFiles;
use iocause_core::Counts;
use iocause_sys::interrupt;
use iocause_workload::trial::{PhaseResult, Stop, StopReason, Trial};
use iocause_workload::{Phase, SteadyStateResult, Worker, Workload};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const WORKER_STACK_BYTES: usize = 512 << 10;

/// Watches the device while phases run.
pub trait Observer {
    /// A phase's clock starts.
    fn begin(&mut self);

    /// How long it may go without a [`Observer::poll`].
    fn interval(&self) -> Duration {
        NAP
    }

    fn poll(&mut self);

    /// The phase is over. Returns its device counts.
    fn end(&mut self) -> Counts;

    /// Whether it left off exact counts because they would have slowed the workers.
    fn gave_way(&self) -> bool {
        false
    }

    /// Adds what it saw of all the phases.
    fn conclude(&mut self, _trial: &mut Trial) {}
}

pub struct Supervision<'a> {
    pub observer: Option<&'a mut dyn Observer>,
    pub progress: Option<&'a dyn Fn(&Progress)>,
    /// Every worker's time is up after this long.
    pub limit: Option<Duration>,
    /// Whether each worker keeps a [`Tap`].
    pub taps: bool,
}

impl<'a> Supervision<'a> {
    pub fn new(progress: Option<&'a dyn Fn(&Progress)>) -> Self {
        Self { observer: None, progress, limit: None, taps: false }
    }
}

pub struct Outcome {
    pub result: PhaseResult,
    /// Why it ended early.
    pub stop: Option<Stop>,
    pub taps: Vec<Tap>,
}

/// What the workers of a running phase share.
pub struct Stage<'a> {
    pub workload: &'a Workload,
    pub phase: &'a Phase,
    pub site: &'a Site<'a>,
    pub clock: Clock,
    pub taps: bool,
    pub lanes: Vec<Lane>,
    pub layer_files: SharedFiles,
    /// Raised to 1 when every worker is ready.
    pub start: Mark,
    ready_count: AtomicU64,
    ended_count: AtomicU64,
    supervisor: Thread,
}

impl Stage<'_> {
    pub fn order_all(&self, order: Order) {
        self.lanes.iter().for_each(|lane| lane.give(order));
    }

    pub fn report_ready(&self) {
        self.count_and_wake_if_last(&self.ready_count);
    }

    pub fn report_measuring(&self, lane: &Lane, has_ramped: bool) {
        lane.begin_measuring();
        if has_ramped {
            self.supervisor.unpark();
        }
    }

    pub fn report_ended(&self, lane: &Lane) {
        if !lane.mark.has_reached(Mark::ENDED) {
            lane.mark.raise(Mark::ENDED);
            self.count_and_wake_if_last(&self.ended_count);
        }
    }

    fn count_and_wake_if_last(&self, count: &AtomicU64) {
        count.fetch_add(1, SeqCst);
        if self.is_everyone(count) {
            self.supervisor.unpark();
        }
    }

    fn is_everyone(&self, count: &AtomicU64) -> bool {
        count.load(SeqCst) >= self.lanes.len() as u64
    }

    fn is_called_off(&self) -> bool {
        self.lanes.first().is_some_and(|lane| lane.order() == Order::Abort)
    }
}

/// Calls the phase off unless its worker ended properly, so that nobody waits for it for ever.
struct Attendance<'a>(&'a Stage<'a>, usize);

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        let Self(stage, index) = *self;
        if !stage.lanes[index].mark.has_reached(Mark::ENDED) {
            stage.order_all(Order::Abort);
            stage.report_ended(&stage.lanes[index]);
        }
    }
}

pub fn run(
    site: &Site,
    phase: &Phase,
    mut supervision: Supervision,
) -> Result<Outcome, TrialError> {
    let stage = &Stage {
        workload: site.workload,
        phase,
        site,
        clock: Clock::calibrated(),
        taps: supervision.taps,
        lanes: phase.workers.iter().map(|_| Lane::default()).collect(),
        layer_files: SharedFiles::default(),
        start: Mark::default(),
        ready_count: AtomicU64::new(0),
        ended_count: AtomicU64::new(0),
        supervisor: thread::current(),
    };
    let (outcomes, watched) = thread::scope(|scope| {
        let spawn = |index| {
            let attendance = Attendance(stage, index);
            let thread = thread::Builder::new().stack_size(WORKER_STACK_BYTES);
            thread.spawn_scoped(scope, move || {
                let _attendance = attendance;
                driver::run(stage, index)
            })
        };
        let threads: Vec<_> = (0..phase.workers.len()).map(spawn).collect();
        let watched = supervise(stage, &mut supervision);
        let join = |thread: std::io::Result<thread::ScopedJoinHandle<_>>| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => Err(format!("cannot start its thread: {error}")),
        };
        (threads.into_iter().map(join).collect::<Vec<_>>(), watched)
    });
    let named = |(outcome, worker): (Result<_, _>, &Worker)| {
        outcome.map_err(|problem| TrialError::Worker { name: worker.name.clone(), problem })
    };
    let finished = outcomes.into_iter().zip(&phase.workers).map(named).collect::<Result<_, _>>()?;
    Ok(sum_up(phase, finished, watched))
}

fn sum_up(phase: &Phase, mut finished: Vec<Finished>, watched: Watched) -> Outcome {
    let taps = finished.iter_mut().filter_map(|worker| worker.tap.take()).collect();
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
    result.counts = with_device_counts(result.counts, watched.device);
    result.steady_states = watched.steady_states;
    Outcome { result, stop, taps }
}

struct Watched {
    device: Counts,
    steady_states: Vec<SteadyStateResult>,
}

fn supervise(stage: &Stage, supervision: &mut Supervision) -> Watched {
    while !stage.is_everyone(&stage.ready_count) && !stage.is_called_off() {
        thread::park_timeout(NAP);
    }
    let Supervision { observer, progress, limit, .. } = supervision;
    // Traffic during a ramp is left out, as its calls are.
    let mut has_begun = stage.phase.workers.iter().any(|worker| worker.pacing.ramp.is_zero());
    observer.iter_mut().filter(|_| has_begun).for_each(|observer| observer.begin());
    let (start, mut reported) = (Instant::now(), Duration::ZERO);
    let mut steadiness = Steadiness::new(stage.phase);
    stage.start.raise(1);
    loop {
        let is_over = stage.is_everyone(&stage.ended_count);
        if !has_begun && (is_over || stage.lanes.iter().any(Lane::is_measuring)) {
            has_begun = true;
            observer.iter_mut().for_each(|observer| observer.begin());
        }
        if is_over {
            let device = observer.as_mut().map(|observer| observer.end()).unwrap_or_default();
            return Watched { device, steady_states: steadiness.results };
        }
        observer.iter_mut().filter(|_| has_begun).for_each(|observer| observer.poll());
        let elapsed = start.elapsed();
        if interrupt::is_requested() {
            stage.order_all(Order::Abort);
        } else if limit.is_some_and(|limit| elapsed >= limit) {
            stage.order_all(Order::WindUp);
        }
        steadiness.judge(stage, elapsed);
        if let Some(show) = progress.filter(|_| elapsed >= reported + PROGRESS_INTERVAL) {
            reported = elapsed;
            show(&progress_of(stage, elapsed));
        }
        // Early polls come sooner, so that a short phase still has a timeline.
        let early = (elapsed / 16).max(Duration::from_millis(1));
        let interval = observer.as_ref().map_or(NAP, |observer| observer.interval().min(early));
        thread::park_timeout(interval.min(NAP).min(steadiness.until_due(elapsed)));
    }
}

fn progress_of<'a>(stage: &Stage<'a>, elapsed: Duration) -> Progress<'a> {
    let share = |(worker, lane): (&Worker, &Lane)| {
        let pacing = &worker.pacing;
        let allowed = |runtime: Duration| {
            runtime.saturating_add(pacing.ramp).saturating_add(pacing.start_delay)
        };
        let by_time = pacing.runtime.map(|runtime| elapsed.div_duration_f64(allowed(runtime)));
        let by_bytes = worker.expected_bytes.map(|bytes| lane.transfers().1 as f64 / bytes as f64);
        let ended = lane.mark.has_reached(Mark::ENDED).then_some(1.0);
        [by_time, by_bytes, ended]
            .into_iter()
            .flatten()
            .reduce(f64::max)
            .map(|share| share.min(1.0))
    };
    let shares: Option<f64> = stage.phase.workers.iter().zip(&stage.lanes).map(share).sum();
    Progress {
        activity: &stage.phase.name,
        elapsed,
        bytes: stage.lanes.iter().map(|lane| lane.transfers().1).sum(),
        share_done: shares.map(|sum| sum / stage.lanes.len() as f64),
    }
}
