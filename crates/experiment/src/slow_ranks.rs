//! Finds the ranks that hold a job back, and what they spend their extra time on.
//!
//! Ranks are compared by their time for each request, which serves whether the work or the time is
//! fixed. A rank is slow only if it is so in most trials, since any rank can be unlucky once.

use crate::run_result::Cell;
use iocause_core::stats;
use iocause_core::wait::{CallKind, WaitReason};
use iocause_workload::trial::{Cpu, RankResult};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A rank lags if it takes this many times as long as the median rank, and this much longer.
pub const LEAST_RATIO: f64 = 1.5;
const LEAST_LAG_SECONDS: f64 = 0.01;
const LEAST_SHARE_OF_TRIALS: f64 = 0.8;

/// Ranks of one host that are slow for one reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SlowRanks {
    pub host: String,
    pub ranks: Vec<u32>,
    /// All the ranks of that host.
    pub host_ranks: usize,
    /// Their time for each request, over the median rank's.
    pub ratio: f64,
    /// The fewest trials in which one of them lagged.
    pub lagging_trials: usize,
    /// The use of time in which they exceed the median rank most, and its share of their time.
    pub spent_on: Spent,
    pub share: f64,
    /// Only where the time is spent on I/O.
    pub longest_in: Option<CallKind>,
    pub waited_for: Option<WaitReason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spent {
    Io,
    Cpu,
    RunQueue,
    Pace,
}

impl Spent {
    const ALL: [Self; 4] = [Self::Io, Self::Cpu, Self::RunQueue, Self::Pace];

    fn seconds(self, cpu: Cpu) -> f64 {
        match self {
            Self::Io => cpu.io_wait_seconds(),
            Self::Cpu => cpu.busy_seconds(),
            Self::RunQueue => cpu.run_queue_seconds.unwrap_or(0.0),
            Self::Pace => cpu.paced_seconds,
        }
    }
}

/// One rank over all the whole trials of a cell.
pub struct Standing<'a> {
    results: Vec<&'a RankResult>,
    /// The median of its ratios to each trial's median rank.
    pub ratio: f64,
    lagging_trials: usize,
}

impl<'a> Standing<'a> {
    /// In the order of the ranks.
    pub fn of_each(cell: &'a Cell) -> Vec<Self> {
        let count = cell.whole_trials().map(|trial| trial.ranks.len()).min().unwrap_or(0);
        let typical: Vec<f64> =
            cell.whole_trials().map(|trial| low_median(trial.ranks.iter().map(cost))).collect();
        let of_rank = |rank: usize| {
            let results: Vec<_> = cell.whole_trials().map(|trial| &trial.ranks[rank]).collect();
            let ratio = |(result, typical): (&&RankResult, &f64)| match *typical > 0.0 {
                true => cost(result) / typical,
                false => 1.0,
            };
            let ratios: Vec<f64> = results.iter().zip(&typical).map(ratio).collect();
            let lags = |(result, ratio): &(&&RankResult, &f64)| {
                **ratio >= LEAST_RATIO
                    && result.seconds * (1.0 - ratio.recip()) >= LEAST_LAG_SECONDS
            };
            let lagging_trials = results.iter().zip(&ratios).filter(lags).count();
            Self { ratio: stats::median(&ratios).unwrap_or(1.0), lagging_trials, results }
        };
        (0..count).map(of_rank).collect()
    }

    pub fn rank(&self) -> u32 {
        self.results[0].rank
    }

    pub fn host(&self) -> &'a str {
        &self.results[0].host
    }

    pub fn is_slow(&self) -> bool {
        self.lagging_trials as f64 >= self.results.len() as f64 * LEAST_SHARE_OF_TRIALS
    }

    pub fn seconds_a_request(&self) -> f64 {
        low_median(self.results.iter().copied().map(cost))
    }

    /// Its workers' seconds on one use, for each request. It is a mean, so that the uses add up.
    fn spent(&self, on: Spent) -> f64 {
        let each = |it: &&RankResult| Some(on.seconds(it.cpu?) / it.requests.max(1) as f64);
        self.results.iter().filter_map(each).sum::<f64>() / self.results.len() as f64
    }

    pub fn share(&self, on: Spent) -> f64 {
        self.spent(on)
            / Spent::ALL.map(|on| self.spent(on)).iter().sum::<f64>().max(f64::MIN_POSITIVE)
    }

    fn commonest<T: Ord>(&self, pick: fn(&RankResult) -> Option<T>) -> Option<T> {
        let mut counts = BTreeMap::<T, usize>::new();
        self.results
            .iter()
            .filter_map(|it| pick(it))
            .for_each(|it| *counts.entry(it).or_default() += 1);
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value)
    }
}

fn cost(result: &RankResult) -> f64 {
    result.seconds / result.requests.max(1) as f64
}

/// Of two middle values it is the lower, so that one slow host of two stands out.
pub fn low_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
}

pub(crate) fn find(cell: &Cell) -> Vec<SlowRanks> {
    let standings = Standing::of_each(cell);
    let typical = Spent::ALL.map(|on| low_median(standings.iter().map(|it| it.spent(on))));
    let (mut host_ranks, mut groups) =
        (BTreeMap::<&str, usize>::new(), BTreeMap::<_, Vec<_>>::new());
    for standing in &standings {
        *host_ranks.entry(standing.host()).or_default() += 1;
        if standing.is_slow() {
            let excess = |on: &Spent| standing.spent(*on) - typical[*on as usize];
            let most = Spent::ALL.into_iter().max_by(|a, b| excess(a).total_cmp(&excess(b)));
            groups.entry((standing.host(), most.unwrap_or(Spent::Io))).or_default().push(standing);
        }
    }
    let describe = |((host, spent_on), members): ((&str, Spent), Vec<&Standing>)| {
        let slowest = members.iter().max_by(|a, b| a.ratio.total_cmp(&b.ratio));
        let slowest = slowest.filter(|_| spent_on == Spent::Io);
        SlowRanks {
            host: host.to_owned(),
            ranks: members.iter().map(|it| it.rank()).collect(),
            host_ranks: host_ranks[host],
            ratio: low_median(members.iter().map(|it| it.ratio)),
            lagging_trials: members.iter().map(|it| it.lagging_trials).min().unwrap_or(0),
            spent_on,
            share: low_median(members.iter().map(|it| it.share(spent_on))),
            longest_in: slowest.and_then(|it| it.commonest(|result| result.longest_in)),
            waited_for: slowest.and_then(|it| it.commonest(|result| result.waited_for)),
        }
    };
    let mut found: Vec<SlowRanks> = groups.into_iter().map(describe).collect();
    found.sort_by(|a, b| b.ratio.total_cmp(&a.ratio));
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_workload::trial::Trial;

    /// Five trials of two hosts with two ranks each. `times` has a round and a rank, and gives the
    /// seconds spent on I/O and on waiting for a CPU.
    fn slow(times: impl Fn(u32, u32) -> (f64, f64)) -> Vec<(Vec<u32>, Spent, Option<WaitReason>)> {
        let result = |round, rank: u32| {
            let (io, queued) = times(round, rank);
            let cpu = Cpu {
                worker_seconds: io + queued,
                run_queue_seconds: Some(queued),
                ..Cpu::default()
            };
            RankResult {
                rank,
                host: (rank / 2).to_string(),
                seconds: io + queued,
                requests: 100,
                cpu: Some(cpu),
                waited_for: Some(WaitReason::Remote),
                ..RankResult::default()
            }
        };
        let trial = |round| Trial {
            ranks: (0..4).map(|rank| result(round, rank)).collect(),
            ..Trial::default()
        };
        let found = find(&Cell { trials: (0..5).map(trial).collect(), ..Cell::default() });
        found.into_iter().map(|it| (it.ranks, it.spent_on, it.waited_for)).collect()
    }

    #[test]
    fn a_slow_host_is_named_with_what_sets_it_apart() {
        let by_server = slow(|_, rank| (if rank >= 2 { 3.0 } else { 1.0 }, 0.0));
        assert_eq!(by_server, [(vec![2, 3], Spent::Io, Some(WaitReason::Remote))]);
        let by_cpu = slow(|_, rank| (1.0, if rank == 1 { 0.8 } else { 0.0 }));
        assert_eq!(by_cpu, [(vec![1], Spent::RunQueue, None)]);
    }

    #[test]
    fn bad_luck_and_small_lags_name_nobody() {
        assert_eq!(slow(|round, rank| (if round % 4 == rank { 5.0 } else { 1.0 }, 0.0)), []);
        assert_eq!(slow(|_, rank| (1.0 + 0.1 * f64::from(rank), 0.0)), []);
        assert_eq!(slow(|_, rank| (if rank == 0 { 0.003 } else { 0.001 }, 0.0)), []);
    }
}
