//! An executor that does no I/O, and whose clock moves only by the times of its trials.

use super::Executor;
use iocause_runner::trial::{TrialError, TrialOptions};
use iocause_sys::interrupt::Interrupted;
use iocause_workload::Workload;
use iocause_workload::trial::{Stop, StopReason, Trial};
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

pub const CTRL_C: Interrupted = Interrupted { signal: 2 };

/// How a trial goes wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    CannotStart,
    IoError,
    Interrupt,
}

pub struct MockExecutor {
    /// Given a workload's name, and the round from 0.
    seconds: fn(&str, usize) -> f64,
    fault: Option<(usize, Fault)>,
    started: RefCell<Vec<String>>,
    origin: Instant,
    elapsed: Cell<Duration>,
}

impl MockExecutor {
    pub fn new(seconds: fn(&str, usize) -> f64) -> Self {
        let (started, elapsed) = Default::default();
        Self { seconds, fault: None, started, origin: Instant::now(), elapsed }
    }

    /// `trial` counts from 1, over all workloads.
    pub fn failing_at(self, trial: usize, fault: Fault) -> Self {
        Self { fault: Some((trial, fault)), ..self }
    }

    pub fn trial_count(&self) -> usize {
        self.started.borrow().len()
    }

    fn fault(&self) -> Option<Fault> {
        self.fault.filter(|(trial, _)| self.trial_count() >= *trial).map(|(_, fault)| fault)
    }
}

impl Executor for MockExecutor {
    fn run(&self, workload: &Workload, _: &TrialOptions) -> Result<Trial, TrialError> {
        let name = &workload.name;
        let round = self.started.borrow().iter().filter(|earlier| *earlier == name).count();
        self.started.borrow_mut().push(name.clone());
        let seconds = (self.seconds)(name, round);
        self.elapsed.set(self.elapsed.get() + Duration::from_secs_f64(seconds));
        let reason = match self.fault() {
            Some(Fault::CannotStart) => return Err(TrialError::Refused("no room".to_owned())),
            Some(Fault::IoError) => Some(StopReason::IoError),
            Some(Fault::Interrupt) => Some(StopReason::Interrupted),
            None => None,
        };
        let stop = |reason| Stop { reason, errno: None, message: "it stopped".to_owned() };
        Ok(Trial { seconds, stopped: reason.map(stop), ..Trial::default() })
    }

    fn now(&self) -> Instant {
        self.origin + self.elapsed.get()
    }

    fn check_interrupt(&self) -> Result<(), Interrupted> {
        if self.fault() == Some(Fault::Interrupt) { Err(CTRL_C) } else { Ok(()) }
    }
}
