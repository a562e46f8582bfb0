//! Runs every cell once a round, in a shuffled order, and decides when there are enough rounds.
//!
//! Whatever slows the machine for a while then falls on all cells alike, and cancels in the ratio of
//! two trials from the same round.
//!
//! Unless their number is fixed, three rules are tried after each whole round, in this order:
//!
//! 1. Tight: the 95% interval of every cell's ratio to the first, or of a lone cell's mean, is
//!    within 5%. A workload that runs for a set time is judged by the rate of each phase.
//!    Each look is one more chance to stop on a lucky spread, so there are only four, at
//!    numbers of rounds that double. The rule sees the width of an interval and not where it lies,
//!    so it favours neither a difference nor the lack of one.
//! 2. Budget: another round of the mean length would end after the budget. A round is never cut
//!    short, since every trial needs its pair.
//! 3. Limit: there have been 80 rounds.

use crate::method::{Method, Stop, TIGHT_MARGIN};
use iocause_core::{Estimate, stats};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// Intervals are judged only after these rounds. Stopping at the first tight one would favour runs
/// whose spread is small by luck, and nearly double the false alarms.
const CHECKPOINTS: [u32; 4] = [10, 20, 40, MAX_OPEN_ROUNDS];
/// Ends a noisy experiment whose trials are too short to use up its budget.
const MAX_OPEN_ROUNDS: u32 = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Rounds(u32),
    /// Until the intervals are tight, or the next round would end after `budget`. The budget does
    /// not cut `least_rounds` short.
    UntilTight {
        budget: Duration,
        least_rounds: u32,
    },
}

/// An experiment under way. Ask for the [`Rounds::next_cell`], run it, and [`Rounds::record`] its time.
#[derive(Debug)]
pub(crate) struct Rounds {
    length: Length,
    method: Method,
    random: Xoshiro256PlusPlus,
    order: Vec<usize>,
    /// The cells that this round has yet to run, last first.
    waiting: Vec<usize>,
    /// By cell, then figure, then round.
    figures: Vec<Vec<Vec<f64>>>,
}

impl Rounds {
    pub fn new(cells: usize, length: Length) -> Self {
        Self::seeded(cells, length, RandomState::new().hash_one(0) as u32)
    }

    fn seeded(cells: usize, length: Length, order_seed: u32) -> Self {
        let budget_seconds = match length {
            Length::Rounds(_) => None,
            Length::UntilTight { budget, .. } => Some(budget.as_secs_f64()),
        };
        Self {
            length,
            method: Method { rounds: 0, stop: Stop::Unfinished, budget_seconds, order_seed },
            random: Xoshiro256PlusPlus::seed_from_u64(order_seed.into()),
            order: (0..cells).collect(),
            waiting: Vec::new(),
            figures: vec![Vec::new(); cells],
        }
    }

    /// The cell to run now, or `None` when the experiment is over.
    pub fn next_cell(&mut self) -> Option<usize> {
        if self.waiting.is_empty() && self.method.stop == Stop::Unfinished {
            // Every second round mirrors the last, so that no cell is early more often by chance.
            if self.method.rounds.is_multiple_of(2) {
                self.order.shuffle(&mut self.random);
            } else {
                self.order.reverse();
            }
            self.waiting.clone_from(&self.order);
        }
        self.waiting.last().copied()
    }

    /// Notes the time of the cell that [`Self::next_cell`] gave. `elapsed` is since the experiment
    /// began, and includes the set-up of trials.
    pub fn record(&mut self, seconds: f64, elapsed: Duration) {
        self.record_each(&[seconds], elapsed);
    }

    /// As [`Self::record`], for a trial with several figures that must all be tight.
    pub fn record_each(&mut self, figures: &[f64], elapsed: Duration) {
        let cell = self.waiting.pop().expect("a trial is recorded after next_cell");
        let series = &mut self.figures[cell];
        series.resize(series.len().max(figures.len()), Vec::new());
        series.iter_mut().zip(figures).for_each(|(values, figure)| values.push(*figure));
        if self.waiting.is_empty() {
            self.method.rounds += 1;
            self.method.stop = self.judge(elapsed);
        }
    }

    pub fn method(&self) -> Method {
        self.method
    }

    /// Ends the experiment short of its least rounds, if a round has just ended.
    pub fn run_out_of_time(&mut self) {
        if self.waiting.is_empty() && self.method.stop == Stop::Unfinished {
            self.method.stop = Stop::Budget;
        }
    }

    fn judge(&self, elapsed: Duration) -> Stop {
        let rounds = self.method.rounds;
        let (budget, least_rounds) = match self.length {
            Length::Rounds(wanted) if rounds >= wanted => return Stop::Requested,
            Length::Rounds(_) => return Stop::Unfinished,
            Length::UntilTight { budget, least_rounds } => (budget, least_rounds),
        };
        if CHECKPOINTS.contains(&rounds) && self.is_tight() {
            Stop::Tight
        } else if rounds >= least_rounds && elapsed + elapsed / rounds > budget {
            Stop::Budget
        } else if rounds >= MAX_OPEN_ROUNDS {
            Stop::RoundLimit
        } else {
            Stop::Unfinished
        }
    }

    fn is_tight(&self) -> bool {
        let is_tight = |estimate: Option<Estimate>| {
            estimate
                .and_then(|estimate| estimate.margin())
                .is_some_and(|margin| margin <= TIGHT_MARGIN)
        };
        match self.figures.as_slice() {
            [only] => only.iter().all(|values| is_tight(stats::positive_mean(values))),
            [first, others @ ..] => others
                .iter()
                .flat_map(|cell| cell.iter().zip(first))
                .all(|(values, baseline)| is_tight(stats::paired_ratio(values, baseline))),
            [] => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::Rng;
    use std::collections::BTreeSet;

    const OPEN: Length = Length::UntilTight { budget: Duration::MAX, least_rounds: 1 };

    fn simulate(mut rounds: Rounds, mut seconds: impl FnMut(usize) -> f64) -> Rounds {
        while let Some(cell) = rounds.next_cell() {
            rounds.record(seconds(cell), Duration::ZERO);
        }
        rounds
    }

    #[test]
    fn each_round_runs_every_cell_once_in_a_new_order() {
        let mut order = Vec::new();
        let rounds = simulate(Rounds::seeded(6, Length::Rounds(8), 1), |cell| {
            order.push(cell);
            1.0
        });
        assert_eq!((rounds.method().rounds, rounds.method().stop), (8, Stop::Requested));
        assert!(order.chunks(6).all(|round| round.iter().collect::<BTreeSet<_>>().len() == 6));
        assert!(order.chunks(6).collect::<BTreeSet<_>>().len() >= 7);
    }

    #[test]
    fn stopping_early_rarely_invents_a_difference_even_as_the_machine_slows() {
        const EXPERIMENTS: u32 = 400;
        let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
        let false_alarms = (0..EXPERIMENTS).filter(|seed| {
            let mut machine = 1.0;
            let rounds = simulate(Rounds::seeded(2, OPEN, *seed), |_| {
                machine *= 1.02;
                machine * random.random_range(0.92..1.08)
            });
            stats::paired_ratio(&rounds.figures[1][0], &rounds.figures[0][0])
                .unwrap()
                .is_significant()
        });
        let share = false_alarms.count() as f64 / f64::from(EXPERIMENTS);
        assert!(share <= 0.07, "{share}");
    }
}
