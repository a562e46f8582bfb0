//! Windows that can be looked up by time.

use crate::moment::SECOND_NS;
use crate::sleeps::latest_stall_unix_ns;
use iocause_core::environment::Environment;
use iocause_core::evidence::{Evidence, Facts, Tracer};
use iocause_watch::machine::Window;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

const RECENT_WINDOWS: usize = 600;
const RECENT_ROWS: usize = 100_000;
/// Stalls that begin closer together than this are one stop on the way through time.
const SAME_STALL_NS: u64 = SECOND_NS / 2;

/// What holds for all the windows of one run of `top` or `monitor`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// Tells it from other watches, whose ids mean other things.
    pub started_unix_ns: u64,
    pub tracer: Tracer,
    /// The bits of its [`Facts`].
    pub facts: u16,
    /// The devices and the cgroup that it is held to, in words.
    pub scope: Option<String>,
    pub missing: Vec<String>,
    pub environment: Environment,
}

impl Watch {
    pub(crate) fn evidence(&self) -> Evidence {
        Evidence { tracer: self.tracer, facts: Facts::from_bits_truncate(self.facts) }
    }
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub watch: Arc<Watch>,
    pub window: Arc<Window>,
}

impl Entry {
    pub fn span(&self) -> Range<u64> {
        self.window.start_unix_ns..self.window.start_unix_ns.saturating_add(self.window.duration_ns)
    }
}

/// All times are nanoseconds since 1970.
pub trait History {
    /// From the start of the first window to the end of the last. `None` if there is none.
    fn extent(&mut self) -> Option<Range<u64>>;

    /// Gives `visit` each window that [`belongs`] to `span`, in order. Returns, in sentences, what
    /// could not be read.
    fn read(&mut self, span: Range<u64>, visit: &mut dyn FnMut(Entry)) -> Vec<String>;

    /// The start of the nearest stall in that direction.
    fn find_stall(&mut self, search: StallSearch) -> Option<u64>;
}

/// Whether a window has its middle in `span`, or holds all of it.
pub(crate) fn belongs(window: &Range<u64>, span: &Range<u64>) -> bool {
    span.contains(&window.start.midpoint(window.end))
        || window.contains(&span.start.midpoint(span.end))
}

#[derive(Debug, Clone, Copy)]
pub enum StallSearch {
    After(u64),
    Before(u64),
}

impl StallSearch {
    pub(crate) fn nearest(self, starts: impl Iterator<Item = u64>) -> Option<u64> {
        match self {
            Self::After(time) => starts.filter(|it| it.saturating_sub(time) > SAME_STALL_NS).min(),
            Self::Before(time) => {
                starts.filter(|it| time.saturating_sub(*it) > SAME_STALL_NS).max()
            }
        }
    }
}

/// The last few minutes, in memory.
#[derive(Debug, Default)]
pub struct Recent {
    entries: VecDeque<Entry>,
    rows: usize,
}

impl Recent {
    pub fn push(&mut self, entry: Entry) {
        // When the clock is set back, what is kept would lie in the future.
        if self.extent().is_some_and(|kept| kept.end > entry.span().end) {
            *self = Self::default();
        }
        self.rows += row_count(&entry.window);
        while self.entries.len() >= RECENT_WINDOWS || self.rows > RECENT_ROWS {
            let Some(oldest) = self.entries.pop_front() else { break };
            self.rows -= row_count(&oldest.window);
        }
        self.entries.push_back(entry);
    }
}

pub(crate) fn row_count(window: &Window) -> usize {
    window.processes.iter().map(|it| it.sums.calls.len() + it.sums.traffic.len()).sum()
}

impl History for Recent {
    fn extent(&mut self) -> Option<Range<u64>> {
        Some(self.entries.front()?.span().start..self.entries.back()?.span().end)
    }

    fn read(&mut self, span: Range<u64>, visit: &mut dyn FnMut(Entry)) -> Vec<String> {
        self.entries.iter().filter(|entry| belongs(&entry.span(), &span)).cloned().for_each(visit);
        Vec::new()
    }

    fn find_stall(&mut self, search: StallSearch) -> Option<u64> {
        search.nearest(self.entries.iter().filter_map(|entry| latest_stall_unix_ns(&entry.window)))
    }
}
