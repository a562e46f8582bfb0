//! Which processes spent time on a file.

use iocause_core::event::Process;
use std::cmp::Reverse;
use std::sync::Arc;

const MAX_PROCESSES: usize = 32;
/// A shell that only opened the file for its child is no part of the story.
const TELLING_SHARE_OF_LEADER: u64 = 20;

#[derive(Debug, Clone, Default)]
pub struct Processes {
    weights: Vec<(Arc<Process>, u64)>,
    /// The weight of those that there was no room for.
    overflow: u64,
}

impl Processes {
    pub fn add(&mut self, process: &Arc<Process>, weight: u64) {
        let is_full = self.weights.len() == MAX_PROCESSES;
        let sum = match self.weights.iter_mut().find(|(known, _)| known == process) {
            Some((_, sum)) => sum,
            None if is_full => {
                let lightest = self.weights.iter_mut().min_by_key(|(_, weight)| *weight);
                let dropped = lightest
                    .filter(|(_, lightest)| *lightest < weight)
                    .map_or(weight, |it| std::mem::replace(it, (process.clone(), weight)).1);
                return self.overflow = self.overflow.saturating_add(dropped);
            }
            None => {
                self.weights.reserve_exact(1);
                return self.weights.push((process.clone(), weight));
            }
        };
        *sum = sum.saturating_add(weight);
    }

    pub fn merge(&mut self, other: &Self) {
        other.weights.iter().for_each(|(process, weight)| self.add(process, *weight));
        self.overflow = self.overflow.saturating_add(other.overflow);
    }

    pub fn leader(&self) -> Option<&Process> {
        self.weights.iter().max_by_key(|(_, weight)| *weight).map(|(process, _)| &**process)
    }

    /// Those that did a telling part of the work, costliest first.
    pub fn ranked(&self) -> Vec<&Process> {
        let mut ranked: Vec<_> = self.weights.iter().collect();
        ranked.sort_by_key(|(process, weight)| (Reverse(*weight), process.pid));
        let least = ranked.first().map_or(0, |(_, weight)| weight / TELLING_SHARE_OF_LEADER);
        ranked
            .iter()
            .filter(|(_, weight)| *weight >= least)
            .map(|(process, _)| &**process)
            .collect()
    }

    /// Whether a telling part of the work was done by more processes than can be listed.
    pub fn has_more(&self) -> bool {
        self.weights.iter().all(|(_, weight)| self.overflow > weight / TELLING_SHARE_OF_LEADER)
            && self.overflow > 0
    }
}
