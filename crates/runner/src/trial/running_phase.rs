//! What the workers of a running phase share with each other and with their supervisor.

use super::clock::Clock;
use super::worker_state::{Mark, Order, WorkerState};
use super::workspace::Workspace;
use crate::engine::SharedFiles;
use iocause_workload::{Phase, Workload};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, Thread};

pub struct RunningPhase<'a> {
    pub workload: &'a Workload,
    pub phase: &'a Phase,
    pub workspace: &'a Workspace<'a>,
    pub clock: Clock,
    pub logs_calls: bool,
    pub states: Vec<WorkerState>,
    pub layer_files: SharedFiles,
    /// Raised to 1 when every worker is ready.
    pub start: Mark,
    ready_count: AtomicU64,
    ended_count: AtomicU64,
    supervisor: Thread,
}

impl<'a> RunningPhase<'a> {
    /// The calling thread is the one that is woken to supervise it.
    pub fn new(workspace: &'a Workspace<'a>, phase: &'a Phase, logs_calls: bool) -> Self {
        Self {
            workload: workspace.workload,
            phase,
            workspace,
            clock: match phase.workers.iter().any(|worker| worker.measuring.uses_kernel_clock) {
                true => Clock::of_kernel(),
                false => Clock::calibrated(),
            },
            logs_calls,
            states: phase.workers.iter().map(|_| WorkerState::default()).collect(),
            layer_files: SharedFiles::default(),
            start: Mark::default(),
            ready_count: AtomicU64::new(0),
            ended_count: AtomicU64::new(0),
            supervisor: thread::current(),
        }
    }

    pub fn order_all(&self, order: Order) {
        self.states.iter().for_each(|state| state.give(order));
    }

    pub fn report_ready(&self) {
        self.count_and_wake_if_last(&self.ready_count);
    }

    pub fn report_measuring(&self, state: &WorkerState, has_ramped: bool) {
        state.begin_measuring();
        if has_ramped {
            self.supervisor.unpark();
        }
    }

    pub fn report_deadline(&self, state: &WorkerState) {
        state.ask_for_goal();
        self.supervisor.unpark();
    }

    /// All workers' requests so far, and their bytes.
    pub fn transfers(&self) -> (u64, u64) {
        let transfers = self.states.iter().map(WorkerState::transfers);
        transfers.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
    }

    pub fn report_ended(&self, state: &WorkerState) {
        if !state.mark.has_reached(Mark::ENDED) {
            state.mark.raise(Mark::ENDED);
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
        count.load(SeqCst) >= self.states.len() as u64
    }

    pub fn are_all_ready(&self) -> bool {
        self.is_everyone(&self.ready_count)
    }

    pub fn have_all_ended(&self) -> bool {
        self.is_everyone(&self.ended_count)
    }

    pub fn is_aborted(&self) -> bool {
        self.states.first().is_some_and(|state| state.order() == Order::Abort)
    }
}
