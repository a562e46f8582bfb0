//! What `write-read` and `metadata` share: workers that are numbered across all the ranks, whose
//! first phase makes what the later ones use.

use crate::{MAX_WORKERS, ParamError, Params, Phase, Quota, Rank, Worker};
use iocause_core::units::parse_duration;
use std::ops::Range;
use std::time::Duration;

pub struct Team {
    rank: Rank,
    /// On each rank.
    workers: u64,
    is_shifted: bool,
    deadline: Option<Duration>,
    catches_up: bool,
}

impl Team {
    /// Takes `workers`, `shift`, `deadline` and `catch_up`.
    pub fn take(params: &mut Params) -> Result<Self, ParamError> {
        let workers = params.size("workers", "1", 1..=MAX_WORKERS as u64)?;
        let is_shifted = params.choice("shift", "host", &[("host", true), ("none", false)])?;
        let deadline = params.optional("deadline", |text| match parse_duration(text) {
            Ok(deadline) if !deadline.is_zero() => Ok(deadline),
            _ => Err("give a time, such as 500ms or 30s".to_owned()),
        })?;
        let catches_up = match deadline {
            Some(_) => params.flag("catch_up", "1")?,
            None => params.optional("catch_up", crate::parse_flag).map(|_| false)?,
        };
        Ok(Self { rank: params.rank, workers, is_shifted, deadline, catches_up })
    }

    /// The workers of all ranks.
    pub fn size(&self) -> u64 {
        self.workers * u64::from(self.rank.count)
    }

    /// The numbers of this rank's workers.
    pub fn own(&self) -> Range<u64> {
        self.of_rank(self.rank.index)
    }

    /// For each of this rank's workers, the one whose work it uses in the later phases.
    pub fn sources(&self) -> Range<u64> {
        self.of_rank(if self.is_shifted { self.rank.partner } else { self.rank.index })
    }

    fn of_rank(&self, rank: u32) -> Range<u64> {
        let first = u64::from(rank) * self.workers;
        first..first + self.workers
    }

    /// `worker` is given a name, and its own number.
    pub fn first_phase(&self, name: &str, worker: impl Fn(String, u64) -> Worker) -> Phase {
        let mut phase = phase(name, self.own(), worker);
        for worker in &mut phase.workers {
            worker.pacing.runtime = self.deadline;
            worker.pacing.catch_up_group = self.catches_up.then_some(0);
        }
        Phase { is_needed_later: true, quota: self.deadline.map(|_| Quota::Sets), ..phase }
    }

    /// `worker` is given a name, and the number of its source.
    pub fn later_phase(&self, name: &str, worker: impl Fn(String, u64) -> Worker) -> Phase {
        Phase { quota: self.deadline.map(|_| Quota::Keeps), ..phase(name, self.sources(), worker) }
    }
}

fn phase(name: &str, numbers: Range<u64>, worker: impl Fn(String, u64) -> Worker) -> Phase {
    let named = |(index, number)| worker(format!("{name} {index}"), number);
    Phase::new(name, numbers.enumerate().map(named).collect())
}
