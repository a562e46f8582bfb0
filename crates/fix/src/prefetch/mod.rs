//! Fetches what the program is about to wait for, in parallel and from outside.
//!
//! `waits` sees what the program waits for now. From that the `learner`, with a saved `list`, or the
//! `walk`, with none, tells what comes next, and the `pool` brings it into the cache.

mod accesses;
mod attention;
mod fetcher;
mod follower;
mod handle;
mod learner;
mod leases;
mod list;
mod memory;
mod need;
mod order;
mod pool;
mod residency;
mod tree;
mod waits;
mod walk;

pub(super) use leases::prime as prime_leases;
pub use list::{ListError, PrefetchList};

use crate::family::ProcessTree;
use crate::files::{MOST_REPORTED_FILES, OTHER_FILES};
use crate::result::{Action, ActionKind, FixResult, Skipped};
use attention::Attention;
use iocause_core::text::from_os;
use iocause_sys::procfs::ProcDir;
use learner::Learner;
use memory::MemoryBudget;
use pool::{Outcomes, Pool};
use std::time::{Duration, Instant};
use waits::WaitSampler;
use walk::Walker;

const LEARNING_BURST: Duration = Duration::from_millis(1);
const WALKING_BURST: Duration = Duration::from_millis(2);
/// Not pausing at all sees no more, and slows a program that shares our CPU.
const BURST_PAUSE: Duration = Duration::from_micros(10);
/// The program waits at the end of the window until we notice, so we look this often for a while.
const HELPING_PAUSE: Duration = Duration::from_micros(500);
const HELPING_LASTS: Duration = Duration::from_millis(250);

enum Guide {
    List(Box<Learner>),
    Walk(Walker),
}

pub(super) struct Prefetcher {
    guide: Guide,
    waits: WaitSampler,
    pool: Pool,
    attention: Attention,
    fetched_bytes: u64,
    last_help: Option<Instant>,
}

impl Prefetcher {
    /// A walk is not run ahead of while a list is learned, which would then lack what the walk fetched.
    pub fn new(list: Option<PrefetchList>, pid: u32) -> Self {
        let memory = MemoryBudget::of_process(pid);
        let guide = match list {
            Some(list) => Guide::List(Box::new(Learner::new(list, memory))),
            None => Guide::Walk(Walker::new(memory)),
        };
        let (waits, pool, attention) = Default::default();
        Self { guide, waits, pool, attention, fetched_bytes: 0, last_help: None }
    }

    pub fn is_attentive(&self) -> bool {
        self.attention.is_on()
    }

    pub fn is_helping(&self) -> bool {
        self.last_help.is_some_and(|when| when.elapsed() < HELPING_LASTS)
    }

    /// Returns the longest that the next look may be put off.
    pub fn look(&mut self, proc: &ProcDir, family: &mut ProcessTree) -> Duration {
        if matches!(self.guide, Guide::List(_)) {
            family.refresh_if_forked(proc, self.attention.is_on());
        }
        self.look_once(family);
        match self.attention.is_on() {
            true => BURST_PAUSE,
            false if self.is_helping() || self.pool.is_busy() => HELPING_PAUSE,
            false => Duration::MAX,
        }
    }

    fn look_once(&mut self, family: &ProcessTree) {
        let (guide, pool, mut is_news) = (&mut self.guide, &self.pool, false);
        let readers = self.waits.look(family, pool.is_busy(), &mut |sighting, open_file| {
            is_news |= match guide {
                Guide::List(learner) => learner.sight(sighting, open_file, pool),
                Guide::Walk(walker) => walker.sight(sighting, pool),
            };
        });
        // The first fetches wait for the table of leases, and the program may overtake them all.
        let is_first_walk =
            matches!(guide, Guide::Walk(_)) && self.last_help.is_none() && pool.has_started();
        let has_fetched =
            std::mem::replace(&mut self.fetched_bytes, pool.fetched_bytes()) < self.fetched_bytes;
        if has_fetched || is_first_walk {
            self.last_help = Some(Instant::now());
            self.attention.refill();
        }
        match guide {
            Guide::List(learner) => {
                is_news |= learner.tend(family, &readers, pool);
                if is_news {
                    self.attention.refill();
                }
                if is_news || !(readers.is_empty() || self.attention.is_on()) {
                    self.attention.spend(LEARNING_BURST);
                }
            }
            Guide::Walk(_) if is_news => self.attention.spend(WALKING_BURST),
            // On a fast device, looks that come one at a time hardly ever meet a wait.
            Guide::Walk(_) if !readers.is_empty() => self.attention.venture(WALKING_BURST),
            Guide::Walk(_) => {}
        }
        // The CPU is better spent on fetching.
        if pool.is_busy() {
            self.attention.stop();
        }
    }

    /// Returns the list to save, if there is a new one.
    pub fn finish(self, result: &mut FixResult) -> Option<PrefetchList> {
        let outcomes = self.pool.close();
        report(&outcomes, result);
        let Guide::List(learner) = self.guide else { return None };
        let (usage, next) = learner.finish(&outcomes, &self.pool);
        result.list = Some(usage);
        next
    }
}

fn report(outcomes: &Outcomes, result: &mut FixResult) {
    let mut all: Vec<_> = outcomes.by_path.iter().collect();
    all.sort_unstable_by_key(|(path, outcome)| {
        (std::cmp::Reverse(outcome.bytes), path.as_os_str())
    });
    let mut other_bytes = outcomes.bytes;
    for (path, outcome) in
        all.iter().filter(|(_, it)| it.bytes > 0 && it.obstacle.is_none()).take(MOST_REPORTED_FILES)
    {
        other_bytes = other_bytes.saturating_sub(outcome.bytes);
        result.actions.push(Action::new(ActionKind::Prefetch, from_os(path), outcome.bytes));
    }
    if other_bytes > 0 {
        result.actions.push(Action::new(ActionKind::Prefetch, OTHER_FILES.to_owned(), other_bytes));
    }
    let skipped = all.iter().filter_map(|(path, outcome)| {
        Some(Skipped { path: from_os(path), reason: outcome.obstacle?.to_string() })
    });
    result.skipped.extend(skipped.take(MOST_REPORTED_FILES));
}
