//! fio's `flow`: workers make their requests in proportion to their weights.
//!
//! A worker's progress is its requests over its weight. It waits while that is more than one ahead of
//! the slowest of its peers. The slowest never waits, so neither can all of them.

use super::{Driver, Flow};
use crate::engine::Engine;
use crate::trial::worker_state::{Mark, POLL_INTERVAL, WorkerState};
use iocause_workload::{Phase, Share};

pub struct Peers {
    own: Share,
    depth: u64,
    others: Vec<Peer>,
    /// The worker may make this many requests before it looks at the others again.
    allowed_calls: u64,
}

struct Peer {
    index: usize,
    weight: u64,
    /// It may be waiting for this very worker, so it counts only once it has begun.
    starts_late: bool,
}

impl Peers {
    pub fn new(phase: &Phase, index: usize) -> Option<Self> {
        let own = phase.workers[index].pacing.share?;
        let others =
            phase.workers.iter().enumerate().filter(|(other, _)| *other != index).filter_map(
                |(index, worker)| {
                    let pacing = &worker.pacing;
                    let share = pacing.share.filter(|share| share.group == own.group)?;
                    Some(Peer {
                        index,
                        weight: share.weight,
                        starts_late: !pacing.after.is_empty() || !pacing.start_delay.is_zero(),
                    })
                },
            );
        Some(Self {
            own,
            depth: phase.workers[index].depth().into(),
            others: others.collect(),
            allowed_calls: 0,
        })
    }

    /// Whether a worker that has completed `calls` must wait.
    fn is_ahead(&mut self, calls: u64, states: &[WorkerState]) -> bool {
        if calls < self.allowed_calls {
            return false;
        }
        let progress = self.others.iter().filter_map(|peer| {
            let (state, calls) = (&states[peer.index], states[peer.index].transfers().0);
            let is_running =
                !state.mark.has_reached(Mark::ENDED) && (calls > 0 || !peer.starts_late);
            is_running.then_some(calls / peer.weight)
        });
        // Its depth is added so that waiting, which empties its queue, is not the usual case.
        let allowed =
            |slowest: u64| (slowest + 1).saturating_mul(self.own.weight).saturating_add(self.depth);
        self.allowed_calls = progress.min().map_or(calls + 1, allowed);
        calls >= self.allowed_calls
    }
}

impl<E: Engine> Driver<'_, E> {
    pub(super) fn keep_to_share(&mut self) -> Flow {
        let (state, states) = (self.state, &self.running.states);
        let Some(mut peers) =
            self.share.take_if(|peers| peers.is_ahead(state.transfers().0, states))
        else {
            return Ok(());
        };
        self.drain()?;
        let alarm_ns = self.pace.alarm_ns;
        self.pause_while(|now_ns| {
            match peers.own.sleep.min(POLL_INTERVAL) {
                sleep if sleep.is_zero() => std::thread::yield_now(),
                sleep => std::thread::sleep(sleep),
            }
            now_ns < alarm_ns && peers.is_ahead(state.transfers().0, states)
        });
        self.share = Some(peers);
        Ok(())
    }
}
