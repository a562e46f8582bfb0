//! Runs trials on every rank of an MPI job. Rank 0 alone runs the rounds, and tells the others
//! which cell comes next, so they cannot disagree on the order or on when to stop.

use super::{Executor, LocalExecutor};
use crate::grid::Point;
use crate::run::Options;
use iocause_runner::mpi::{self, Job};
use iocause_runner::trial::{TrialError, TrialOptions};
use iocause_sys::interrupt::Interrupted;
use iocause_workload::Workload;
use iocause_workload::trial::Trial;
use std::time::Instant;

pub struct RanksExecutor<'a> {
    pub job: &'a Job,
    /// This rank's part of each cell. It runs no workload but these.
    pub cells: &'a [(Point, Workload)],
}

impl RanksExecutor<'_> {
    /// Says whether any cell would be refused on any rank. Every rank must call it.
    pub fn check(&self, options: &Options) -> Result<(), TrialError> {
        let check = |(point, workload): &(Point, _)| {
            mpi::check(self.job, workload, &options.of_trial(point))
        };
        self.cells.iter().try_for_each(check)
    }

    /// For every rank but 0: runs what that asks for, until it calls [`Self::dismiss`].
    pub fn follow(&self, options: &Options) {
        while let Some(cell) = self.job.broadcast(0, &None::<usize>) {
            let (point, workload) = &self.cells[cell];
            // Rank 0 has heard of any error, and reports it.
            let _ = mpi::run(self.job, workload, &options.of_trial(point));
        }
    }

    pub fn dismiss(&self) {
        self.job.broadcast(0, &None::<usize>);
    }
}

impl Executor for RanksExecutor<'_> {
    fn run(&self, workload: &Workload, options: &TrialOptions) -> Result<Trial, TrialError> {
        let cell = self.cells.iter().position(|(_, own)| std::ptr::eq(own, workload));
        self.job.broadcast(0, &Some(cell.expect("the workload is a cell's")));
        Ok(mpi::run(self.job, workload, options)?.expect("rank 0 gets the trial"))
    }

    fn now(&self) -> Instant {
        LocalExecutor.now()
    }

    fn check_interrupt(&self) -> Result<(), Interrupted> {
        LocalExecutor.check_interrupt()
    }
}
