//! How much of a run can be replayed in the time that a proof is given.

use crate::executor::Executor;
use iocause_core::event::TaskId;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::units::{KIB, MIB};
use iocause_runner::trial::{Observe, TrialError, TrialOptions};
use iocause_workload::replay::{Entry, Pace, RoundBudget, Script, ScriptFile};
use iocause_workload::{CacheState, FileSpec, Start};
use std::path::Path;
use std::time::Duration;

/// A part is sized for this many rounds. A whole run is replayed if half as many fit.
const PLANNED_ROUNDS: f64 = 6.0;
/// A cure's arm is quicker than the replay as recorded, by about this much.
const CURED_TIME_SHARE: f64 = 0.4;
/// With fewer files, what each costs to set up is not worth measuring.
const MANY_FILES: usize = 64;
const PROBED_FILES: u32 = 16;
/// Files are laid out at about this rate, and always up to the least size.
const LAYOUT_BYTES_PER_SECOND: f64 = 500e6;
const LEAST_LAYOUT_BYTES: u64 = 64 * MIB;

pub(super) struct Allowance {
    pub round: RoundBudget,
    /// For each trial.
    pub layout_bytes: u64,
}

impl Allowance {
    /// For `arms` trials a round, on a run that used `files`, in `dir`.
    pub fn new(
        budget: Duration,
        arms: usize,
        files: usize,
        executor: &dyn Executor,
        dir: &Path,
    ) -> Result<Self, TrialError> {
        let (round_seconds, arms) = (budget.as_secs_f64() / PLANNED_ROUNDS, arms as f64);
        let file_time =
            if files > MANY_FILES { set_up_time(executor, dir)? } else { Duration::ZERO };
        let round = RoundBudget {
            ns: round_seconds * 1e9,
            call_factor: 1.0 + (arms - 1.0) * CURED_TIME_SHARE,
            file_ns: file_time.as_nanos() as f64 * arms,
        };
        let layout_bytes = (round_seconds / arms * LAYOUT_BYTES_PER_SECOND) as u64;
        Ok(Self { round, layout_bytes: layout_bytes.max(LEAST_LAYOUT_BYTES) })
    }
}

/// What one small file costs a trial here. Each is flushed, so storage differs a hundredfold in this.
fn set_up_time(executor: &dyn Executor, dir: &Path) -> Result<Duration, TrialError> {
    let file = |name: u32| {
        let spec = FileSpec::scratch(name.to_string(), Start::written(4 * KIB));
        let spec = FileSpec { cache: CacheState::Cold, ..spec };
        ScriptFile { path: name.to_string(), spec, block_bytes: 4 * KIB, parent: None }
    };
    let stat = Op::Stat { file: FileId(0) };
    let entry = Entry {
        task: TaskId(0),
        start_ns: 0,
        op: stat,
        flags: OpenFlags::empty(),
        is_mapped: false,
    };
    let script = Script {
        files: (0..PROBED_FILES).map(file).collect(),
        entries: vec![entry],
        remarks: Vec::new(),
    };
    let workload = script.workload("set-up", Pace::Full);
    let start = executor.now();
    executor
        .run(&workload, &TrialOptions { observe: Observe::Nothing, ..TrialOptions::new(dir) })?;
    Ok((executor.now() - start) / PROBED_FILES)
}
