//! All that an experiment asks of the machine, so that its rules can be tested without one.

#[cfg(test)]
pub(crate) mod mock;
mod ranks;

pub use ranks::RanksExecutor;

use iocause_model::ModelSpec;
use iocause_runner::trial::{self, TrialError, TrialOptions};
use iocause_sys::interrupt::{self, Interrupted};
use iocause_workload::Workload;
use iocause_workload::trial::Trial;
use std::time::Instant;

/// Every trial of `run`, of the survey and of a proof goes through one of these.
pub trait Executor {
    fn run(&self, workload: &Workload, options: &TrialOptions) -> Result<Trial, TrialError>;

    /// A trial on a modelled kernel.
    fn simulate(&self, spec: &ModelSpec, workload: &Workload) -> Trial {
        iocause_model::simulate(spec, workload, &interrupt::is_requested)
    }

    /// The clock that budgets are kept by.
    fn now(&self) -> Instant;

    /// Fails once the user has asked to stop.
    fn check_interrupt(&self) -> Result<(), Interrupted>;
}

/// Runs trials on this machine, in real time.
pub struct LocalExecutor;

impl Executor for LocalExecutor {
    fn run(&self, workload: &Workload, options: &TrialOptions) -> Result<Trial, TrialError> {
        trial::run(workload, options)
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn check_interrupt(&self) -> Result<(), Interrupted> {
        interrupt::check()
    }
}
