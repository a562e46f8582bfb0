//! Counts windows for Prometheus, and serves the counts.

mod counters;
mod exposition;
pub mod request;
mod series;
mod server;

pub use server::parse_address;

use crate::episodes::{PERIOD_NS, judge};
use crate::history::{Entry, Watch};
use crate::store::StoreHealth;
use counters::Counters;
use std::collections::VecDeque;
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The last period is judged again after this much of it is new.
const JUDGING_NS: u64 = PERIOD_NS / 4;

pub struct Metrics {
    counters: Arc<Mutex<Counters>>,
    period: VecDeque<Entry>,
    unjudged_ns: u64,
}

impl Metrics {
    /// Answers scrapes on `listener` from now on. With `has_paths`, there is also a series for each file.
    pub fn serve(
        listener: TcpListener,
        watch: Arc<Watch>,
        store: Option<Arc<StoreHealth>>,
        has_paths: bool,
    ) -> io::Result<Self> {
        let counters = Arc::new(Mutex::new(Counters::new(watch, store, has_paths)));
        let served = counters.clone();
        server::serve(listener, move |syntax| lock(&served).text(syntax))?;
        Ok(Self { counters, period: VecDeque::new(), unjudged_ns: 0 })
    }

    pub fn add(&mut self, entry: Entry) {
        lock(&self.counters).add(&entry.window);
        self.unjudged_ns += entry.window.duration_ns;
        let end_ns = entry.span().end;
        self.period.retain(|it| it.span().end <= end_ns && end_ns - it.span().end < PERIOD_NS);
        self.period.push_back(entry);
        if self.unjudged_ns >= JUDGING_NS {
            let (episodes, _) = judge(self.period.make_contiguous());
            lock(&self.counters).set_findings(&episodes, std::mem::take(&mut self.unjudged_ns));
        }
    }
}

/// A scrape that panicked has only read the counters.
fn lock(counters: &Mutex<Counters>) -> MutexGuard<'_, Counters> {
    counters.lock().unwrap_or_else(PoisonError::into_inner)
}
