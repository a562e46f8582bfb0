//! Has a tracer that follows processes follow those of a cgroup, as they come.

use crate::Source;
use crate::subtree::Subtree;
use crate::surroundings::pace::{self, Pace};
use iocause_core::{Event, EventSink};
use rustc_hash::FxHashSet;
use std::io;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(10);
/// Listing takes at most one part in this many of a CPU.
const REST_PER_COST: u32 = 100;

pub struct Members {
    subtree: Subtree,
    followed: FxHashSet<u32>,
    pace: Pace,
}

impl Members {
    /// Fails if the cgroup has processes, and none of them can be followed.
    pub fn follow(subtree: &Subtree, source: &mut dyn Source) -> io::Result<Self> {
        let pids = others_in(subtree);
        let mut errors: Vec<_> = pids.iter().filter_map(|pid| source.follow(*pid).err()).collect();
        errors.retain(|error| error.kind() != io::ErrorKind::NotFound);
        match errors.pop().filter(|_| errors.len() + 1 == pids.len() && others_in(subtree) == pids)
        {
            Some(error) => Err(error),
            None => Ok(Self {
                subtree: subtree.clone(),
                followed: pids,
                pace: Pace::new(REST_PER_COST),
            }),
        }
    }

    pub fn follow_newcomers(&mut self, source: &mut dyn Source) {
        if self.pace.is_due() {
            let cost = pace::cost_of(|| {
                let pids = others_in(&self.subtree);
                // One may have ended since it was listed.
                pids.difference(&self.followed).for_each(|pid| _ = source.follow(*pid));
                self.followed = pids;
            });
            self.pace.rest(cost, INTERVAL);
        }
    }

    pub fn finish(&self, sink: &mut dyn EventSink) {
        let what = "the first moments of a running process that moves into the cgroup";
        sink.record(&Event::NotVisible(what.to_owned()));
    }
}

/// iocause may be in the cgroup itself, and would watch its own watching.
fn others_in(subtree: &Subtree) -> FxHashSet<u32> {
    subtree.pids().into_iter().filter(|pid| *pid != std::process::id()).collect()
}
