//! `--measure`: runs the real command with and without the fix, in pairs.
//!
//! Whatever slows the machine for a while falls on both runs of a pair, and cancels in their ratio.
//! The pairs take turns in which run comes first. The very first run is one with the fix, so that a
//! cold start which nothing repeats cannot pass for a gain.

use crate::result::{FixResult, Measurement};
use iocause_core::stats::paired_ratio;
use iocause_sys::interrupt;
use std::time::Instant;

/// The three things that a measurement runs. Each returns an exit status.
pub trait Subject {
    type Error;

    fn prepare(&mut self) -> Result<u8, Self::Error>;
    fn run_plain(&mut self) -> Result<u8, Self::Error>;
    fn run_fixed(&mut self) -> Result<FixResult, Self::Error>;
}

#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    pub rounds: u32,
    /// The fix is run once more at the start, untimed, to learn its list.
    pub must_learn: bool,
}

impl Schedule {
    pub fn runs(self) -> u64 {
        2 * u64::from(self.rounds) + u64::from(self.must_learn)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Run {
    Learning,
    Fixed,
    Plain,
}

/// Returns the result of the last run with the fix, and the times of all whole pairs. The first
/// failure ends the measurement, and its status is the result's.
pub fn measure<S: Subject>(subject: &mut S, schedule: Schedule) -> Result<FixResult, S::Error> {
    let pair = |round: u32| {
        if round.is_multiple_of(2) { [Run::Fixed, Run::Plain] } else { [Run::Plain, Run::Fixed] }
    };
    let runs = schedule
        .must_learn
        .then_some(Run::Learning)
        .into_iter()
        .chain((0..schedule.rounds).flat_map(pair));
    let (mut result, mut times) = (FixResult::default(), Measurement::default());
    for run in runs {
        let prepared = subject.prepare()?;
        if prepared != 0 {
            (result.exit_status, times.stopped_by) =
                (Some(prepared), Some(failure("--prepare", prepared)));
            break;
        }
        let start = Instant::now();
        match run {
            Run::Plain => result.exit_status = Some(subject.run_plain()?),
            Run::Learning | Run::Fixed => result = subject.run_fixed()?,
        }
        let seconds = start.elapsed().as_secs_f64();
        let side = if run == Run::Plain {
            "the command without the fix"
        } else {
            "the command with the fix"
        };
        times.stopped_by = match (result.exit_status, interrupt::check()) {
            (Some(status @ 1..), _) => Some(failure(side, status)),
            (_, Err(interrupted)) => {
                result.exit_status = Some(interrupted.exit_status());
                Some(format!("it was {interrupted}"))
            }
            _ => result.is_data_in_doubt().then(|| "the fix left data in doubt".to_owned()),
        };
        match run {
            _ if times.stopped_by.is_some() => break,
            Run::Learning => {}
            Run::Fixed => times.fixed_seconds.push(seconds),
            Run::Plain => times.plain_seconds.push(seconds),
        }
    }
    let pairs = times.fixed_seconds.len().min(times.plain_seconds.len());
    times.fixed_seconds.truncate(pairs);
    times.plain_seconds.truncate(pairs);
    result.speedup = paired_ratio(&times.plain_seconds, &times.fixed_seconds);
    Ok(FixResult { measurement: Some(times), ..result })
}

fn failure(what: &str, status: u8) -> String {
    format!("{what} ended with status {status}")
}
