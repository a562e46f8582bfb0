//! Runs a workload's phases, always stepping the worker whose clock is earliest.

use super::kernel::{Kernel, WHOLE_FILE};
use super::machine::Machine;
use super::runner::{Progress, Runner, seconds};
use super::{ModelSpec, Policy};
use iocause_core::event::Direction;
use iocause_core::units::show_bytes;
use iocause_core::{Counts, FileId};
use iocause_workload::trial::{
    DeviceSource, PhaseResult, Stop, StopReason, TimelineRecorder, Trial,
};
use iocause_workload::{CacheState, Contents, FileSpec, Phase, Start, Workload};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Requests and bytes.
#[derive(Debug, Clone, Copy, Default)]
struct DeviceTotals {
    read: (u64, u64),
    written: (u64, u64),
}

impl DeviceTotals {
    fn add(&mut self, direction: Direction, requests: u64, bytes: u64) {
        let total = if direction == Direction::Read { &mut self.read } else { &mut self.written };
        *total = (total.0 + requests, total.1 + bytes);
    }

    fn fill_in(self, counts: &mut Counts) {
        (counts.device_read_requests, counts.device_read_bytes) =
            (Some(self.read.0), Some(self.read.1));
        (counts.device_write_requests, counts.device_write_bytes) =
            (Some(self.written.0), Some(self.written.1));
    }
}

struct Simulation<'a> {
    workload: &'a Workload,
    is_interrupted: &'a dyn Fn() -> bool,
    machine: Machine,
    now_ns: u64,
    /// The time of the measured phases that have ended.
    measured_ns: u64,
    moved: DeviceTotals,
    timeline: TimelineRecorder,
}

/// What `workload` would do on the model. The same input always gives the same result.
pub fn simulate(spec: &ModelSpec, workload: &Workload, is_interrupted: &dyn Fn() -> bool) -> Trial {
    let mut simulation = Simulation {
        workload,
        is_interrupted,
        machine: Machine::new(spec, workload.settings.layer),
        now_ns: 0,
        measured_ns: 0,
        moved: DeviceTotals::default(),
        timeline: TimelineRecorder::default(),
    };
    simulation.set_up();
    let mut trial =
        Trial::of_phases(workload.phases.iter().map(|phase| simulation.run(phase)).collect());
    simulation.moved.fill_in(&mut trial.counts);
    let message = || "interrupted".to_owned();
    Trial {
        device_source: Some(DeviceSource::Model),
        timeline: Some(simulation.timeline.into()),
        remarks: remarks(spec, workload),
        stopped: is_interrupted().then(|| Stop {
            reason: StopReason::Interrupted,
            errno: None,
            message: message(),
        }),
        ..trial
    }
}

fn remarks(spec: &ModelSpec, workload: &Workload) -> Vec<String> {
    let mut remarks = vec![format!(
        "Modelled, not measured: {} with {} blocks, {} of cache, and a disk of {}.",
        spec.policy.name(),
        show_bytes(spec.block_bytes),
        show_bytes(spec.memory_bytes),
        spec.disk,
    )];
    if spec.policy == Policy::BsdSync {
        remarks.push("The device writes include the inode, once for each call.".to_owned());
    }
    let mut workers = workload.phases.iter().flat_map(|phase| &phase.workers);
    if workers.any(|worker| worker.engine.queues() && worker.queue.depth > 1) {
        remarks.push("The model keeps one request in flight for each worker.".to_owned());
    }
    remarks
}

fn lay_out(kernel: &mut Kernel, file: FileId, spec: &FileSpec) {
    let Start::File { size_bytes, contents } = &spec.start else {
        if spec.grows_to_bytes > 0 {
            kernel.create(file, spec.grows_to_bytes);
        }
        return;
    };
    kernel.create(file, spec.grows_to_bytes.max(*size_bytes));
    match contents {
        Contents::Written => kernel.lay_out(file, 0..(*size_bytes).min(WHOLE_FILE.end)),
        Contents::Extents(extents) => {
            extents.iter().for_each(|extent| kernel.lay_out(file, extent.clone()))
        }
        Contents::Allocated | Contents::Hole => {}
    }
    kernel.truncate(file, (*size_bytes).min(WHOLE_FILE.end));
}

impl Simulation<'_> {
    fn set_up(&mut self) {
        let workload = self.workload;
        let files = || (0..).map(FileId).zip(&workload.files);
        files().for_each(|(file, spec)| lay_out(&mut self.machine.kernel, file, spec));
        workload.setup.iter().for_each(|phase| drop(self.run(phase)));
        let kernel = &mut self.machine.kernel;
        self.now_ns = kernel.flush_all(self.now_ns);
        for (file, spec) in files().filter(|(_, spec)| spec.start != Start::Directory) {
            let state = workload.cache_state(spec);
            if *state != CacheState::Untouched {
                kernel.evict(file);
            }
            match state {
                CacheState::Warm => kernel.warm(file, WHOLE_FILE),
                CacheState::Ranges(ranges) => {
                    ranges.iter().for_each(|range| kernel.warm(file, range.clone()))
                }
                CacheState::Cold | CacheState::Untouched => {}
            }
        }
        kernel.device.served.clear();
        (self.measured_ns, self.moved, self.timeline) = Default::default();
    }

    fn run(&mut self, phase: &Phase) -> PhaseResult {
        if !phase.evicts.is_empty() && self.workload.settings.cache != Some(CacheState::Warm) {
            phase.evicts.iter().for_each(|file| self.machine.kernel.evict(*file));
            self.now_ns = self.now_ns.max(self.machine.kernel.device.idle_at_ns());
        }
        let began_ns = self.now_ns;
        let mut phase_workers = PhaseWorkers::new(self.workload, phase, began_ns);
        let mut moved = DeviceTotals::default();
        while !(self.is_interrupted)() && phase_workers.step(&mut self.machine) {
            for served in self.machine.kernel.device.served.drain(..) {
                let (direction, range) = (served.transfer.direction, served.transfer.range);
                let bytes = range.end - range.start;
                moved.add(direction, served.requests, bytes);
                self.moved.add(direction, served.requests, bytes);
                let at_ns =
                    self.measured_ns.saturating_add(served.done_ns.saturating_sub(began_ns));
                let read_bytes = if direction == Direction::Read { bytes } else { 0 };
                self.timeline.add(seconds(at_ns), read_bytes, bytes - read_bytes);
            }
        }
        self.now_ns =
            phase_workers.runners.iter().map(|runner| runner.clock_ns).fold(began_ns, u64::max);
        self.measured_ns += self.now_ns - began_ns;
        let workers = phase_workers.runners.into_iter().map(Runner::result).collect();
        let mut result = PhaseResult::new(&phase.name, seconds(self.now_ns - began_ns), workers);
        moved.fill_in(&mut result.counts);
        result
    }
}

/// The workers of one phase.
struct PhaseWorkers<'a> {
    phase: &'a Phase,
    runners: Vec<Runner<'a>>,
    ready: BinaryHeap<Reverse<(u64, usize)>>,
    unstarted: Vec<usize>,
    /// Who waits, for whom, and for which mark.
    waiting: Vec<(usize, usize, u64)>,
}

impl<'a> PhaseWorkers<'a> {
    fn new(workload: &Workload, phase: &'a Phase, now_ns: u64) -> Self {
        let runners =
            phase.workers.iter().map(|worker| Runner::new(worker, workload.stream(worker)));
        let unstarted = (0..phase.workers.len()).collect();
        let mut phase_workers = Self {
            phase,
            runners: runners.collect(),
            ready: BinaryHeap::new(),
            unstarted,
            waiting: Vec::new(),
        };
        phase_workers.start_those_due(now_ns);
        phase_workers
    }

    /// Returns whether any worker had a step to take.
    fn step(&mut self, machine: &mut Machine) -> bool {
        let Some(Reverse((_, place))) = self.ready.pop() else { return false };
        let progress = self.runners[place].step(machine);
        let now_ns = self.runners[place].clock_ns;
        match progress {
            Progress::DeviceTotals | Progress::Posted => self.ready.push(Reverse((now_ns, place))),
            Progress::Awaits { worker, mark } => self.waiting.push((place, worker, mark)),
            Progress::Ended => {
                if self.phase.workers[place].pacing.ends_phase {
                    self.runners.iter_mut().for_each(|runner| runner.deadline_ns = Some(now_ns));
                }
                self.start_those_due(now_ns);
            }
        }
        if progress != Progress::DeviceTotals {
            self.release_waiters(now_ns);
        }
        true
    }

    fn has_reached(&self, worker: usize, mark: u64) -> bool {
        self.runners.get(worker).is_none_or(|runner| runner.mark >= mark)
    }

    fn start_those_due(&mut self, now_ns: u64) {
        for place in std::mem::take(&mut self.unstarted) {
            if self.phase.workers[place]
                .pacing
                .after
                .iter()
                .all(|other| self.has_reached(*other, u64::MAX))
            {
                self.runners[place].begin(now_ns);
                self.ready.push(Reverse((self.runners[place].clock_ns, place)));
            } else {
                self.unstarted.push(place);
            }
        }
    }

    fn release_waiters(&mut self, now_ns: u64) {
        for (place, worker, mark) in std::mem::take(&mut self.waiting) {
            if self.has_reached(worker, mark) {
                self.runners[place].wait_until(now_ns);
                self.ready.push(Reverse((self.runners[place].clock_ns, place)));
            } else {
                self.waiting.push((place, worker, mark));
            }
        }
    }
}
