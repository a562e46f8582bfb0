//! How an experiment was run, and what is doubtful about it.

use iocause_core::units::show_plural;
use serde::{Deserialize, Serialize};

/// An interval is tight when half its width is at most this share of its mean.
pub(crate) const TIGHT_MARGIN: f64 = 0.05;

/// With fewer samples, the spread is itself too uncertain to rely on.
pub const ENOUGH_ROUNDS: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Method {
    /// Those in which every cell ran.
    pub rounds: u32,
    pub stop: Stop,
    /// `None` where the number of rounds was fixed.
    pub budget_seconds: Option<f64>,
    /// Gives the order of the cells in each round.
    pub order_seed: u32,
}

/// Why there are no more rounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    /// Saved between two trials.
    Unfinished,
    Requested,
    Tight,
    Budget,
    RoundLimit,
    /// Every cell is modelled, so another round would give the same figures.
    Exact,
    Interrupted,
    Failed,
}

impl std::fmt::Display for Method {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let reason = match self.stop {
            Stop::Unfinished => "so far".to_owned(),
            Stop::Requested => "as asked".to_owned(),
            Stop::Tight => format!("until the intervals were within ±{:.0}%", TIGHT_MARGIN * 100.0),
            Stop::Budget => {
                let tenths = (self.budget_seconds.unwrap_or(0.0) * 10.0).ceil();
                format!("until the time budget of {} s ended", tenths / 10.0)
            }
            Stop::RoundLimit => "the most that are run without --rounds".to_owned(),
            Stop::Exact => "since a model is exact".to_owned(),
            Stop::Interrupted => "then interrupted".to_owned(),
            Stop::Failed => "then a trial failed".to_owned(),
        };
        write!(out, "{}, {reason}", show_plural(self.rounds.into(), "round"))
    }
}
