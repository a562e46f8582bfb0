//! The ranks of one job, and how they agree. Every rank must make the same calls, in the same order.

use super::library::{Exchange, MpiError};
use super::link::Link;
use super::watchdog::{Roster, Watchdog};
use crate::trial::TrialError;
use crate::trial::cohort::{Cohort, least};
use iocause_core::text::{from_bytes, printable};
use iocause_workload::Rank;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// Rank 0 takes this many ranks' results at a time, which bounds its memory.
pub const BATCH_RANKS: u32 = 256;

/// What went wrong on a rank, in a form that can be told to the others.
#[derive(Debug, Clone, Default, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    pub is_bad_input: bool,
}

impl From<TrialError> for Problem {
    fn from(error: TrialError) -> Self {
        Self { message: error.to_string(), is_bad_input: error.is_bad_input() }
    }
}

impl From<Problem> for TrialError {
    fn from(Problem { message, is_bad_input }: Problem) -> Self {
        Self::OnRank { message, is_bad_input }
    }
}

pub struct Job {
    link: Link,
    pub(super) roster: Arc<Roster>,
}

impl Job {
    /// A rank that hangs for `timeout` ends the whole job, after a sentence to `say`.
    pub fn join(timeout: Duration, say: fn(&str)) -> Result<Self, MpiError> {
        let roster = Arc::<Roster>::default();
        let job = Self { link: Link::start(Watchdog::new(timeout, roster.clone(), say))?, roster };
        let (own, mut hosts) =
            (from_bytes(rustix::system::uname().nodename().to_bytes()), Vec::new());
        job.gather(&printable(&own), |batch| hosts.extend(batch));
        job.roster.hosts.get_or_init(|| job.broadcast(0, &hosts));
        Ok(job)
    }

    /// Waits for the other ranks to leave too, or to drop their jobs. Nothing is watched after it.
    pub fn leave(&mut self) {
        self.link.leave();
    }

    pub fn is_leader(&self) -> bool {
        self.link.rank == 0
    }

    pub fn hosts(&self) -> &[String] {
        self.roster.hosts.get().map_or(&[], Vec::as_slice)
    }

    pub fn index(&self) -> u32 {
        self.link.rank
    }

    /// Every rank must call it.
    pub fn agree_on_rank(&self) -> Rank {
        let entropy = Some(self.broadcast(0, &RandomState::new().hash_one(0)));
        Rank { entropy, ..Rank::among(self.hosts(), self.link.rank) }
    }

    /// Gives every rank the value that `root` has. The others' are not looked at.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, root: u32, value: &T) -> T {
        let mut bytes = if self.link.rank == root { encode(value) } else { Vec::new() };
        bytes.resize(self.largest(vec![bytes.len() as i64])[0] as usize, 0);
        match self.link.exchange(Exchange::Broadcast { root, bytes }) {
            Exchange::Broadcast { bytes, .. } => decode(&bytes),
            _ => unreachable!("an exchange comes back as it went"),
        }
    }

    /// On rank 0, `take` is given every rank's value, in order and in batches.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: &T, mut take: impl FnMut(Vec<T>)) {
        let (mut encoded, Link { rank, size, .. }) = (encode(value), &self.link);
        for first in (0..*size).step_by(BATCH_RANKS as usize) {
            let batch = first..(first + BATCH_RANKS).min(*size);
            let own = if batch.contains(rank) { std::mem::take(&mut encoded) } else { Vec::new() };
            let own_size = |other: u32| if other == *rank { own.len() as i64 } else { 0 };
            let lens = self.largest(batch.clone().map(own_size).collect());
            let (mut sizes, mut offsets, mut end) = (Vec::new(), Vec::new(), 0i32);
            if self.is_leader() {
                (sizes, offsets) = (vec![0; *size as usize], vec![0; *size as usize]);
                for (other, len) in batch.zip(&lens) {
                    (sizes[other as usize], offsets[other as usize]) = (*len as i32, end);
                    end = end.checked_add(*len as i32).expect("a batch is under 2 GiB");
                }
            }
            let exchange = Exchange::Gather { own, all: vec![0; end as usize], sizes, offsets };
            if let Exchange::Gather { all, .. } = self.link.exchange(exchange)
                && self.is_leader()
            {
                let mut rest = all.as_slice();
                let mut next =
                    |len: &i64| decode(rest.split_off(..*len as usize).unwrap_or_default());
                take(lens.iter().map(&mut next).collect());
            }
        }
    }

    /// Fails on every rank if it has failed on any, with the first such rank's problem.
    pub fn agree<T, E: Into<Problem>>(&self, outcome: Result<T, E>) -> Result<T, Problem> {
        let (outcome, Link { rank, size, .. }) = (outcome.map_err(Into::into), &self.link);
        let own = if outcome.is_err() { [*rank, 1] } else { [*size, 0] };
        let [first_failed, have_all_failed] = least(self, own.map(u64::from));
        if first_failed == u64::from(*size) {
            return outcome;
        }
        let mut problem = outcome.err().unwrap_or_default();
        if have_all_failed == 0 {
            problem.message = format!("{}: {}", self.roster.name(*rank), problem.message);
        }
        Err(self.broadcast(first_failed as u32, &problem))
    }

    /// Refuses to go on unless every rank has the same text as rank 0 for `what`.
    pub fn require_alike(&self, what: &str, own: String) -> Result<(), Problem> {
        let leaders = self.broadcast(0, &own);
        let difference = || {
            let mut lines = own.lines().chain(["nothing"]).zip(leaders.lines().chain(["nothing"]));
            let (own, leaders) = lines.find(|(own, leaders)| own != leaders).unwrap_or_default();
            let message = format!(
                "{what} must be the same on every rank, but it has {own} where rank 0 has {leaders}"
            );
            Problem { message, is_bad_input: true }
        };
        self.agree(if own == leaders { Ok(()) } else { Err(difference()) })
    }
}

impl Cohort for Job {
    fn largest(&self, values: Vec<i64>) -> Vec<i64> {
        match self.link.exchange(Exchange::largest(values)) {
            Exchange::Largest { largest, .. } => largest,
            _ => unreachable!("an exchange comes back as it went"),
        }
    }

    fn call_off(&self) {
        self.link.is_called_off.store(true, SeqCst);
    }

    fn is_called_off(&self) -> bool {
        self.link.is_called_off.load(SeqCst)
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("what ranks exchange is plain data")
}

/// Until their builds have been compared, ranks exchange only text and a [`Problem`]. Those forms,
/// and the order of the first exchanges, must therefore stay the same in every release.
fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    serde_json::from_slice(bytes).expect("every rank is the same build")
}
