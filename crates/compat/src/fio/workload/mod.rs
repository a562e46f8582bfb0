//! fio jobs as a [`Workload`].
//!
//! Each clone of each job becomes a `Task` and then a worker, and each `stonewall` begins a phase.
//! The choices that a job makes follow fio 3.33, down to its random numbers.

mod builder;
mod catalog;
mod checks;
mod contents;
mod context;
mod distribution;
mod file_set;
mod file_stream;
mod header;
mod iolog;
mod iolog_stream;
mod random;
mod requests;
mod sizing;
mod stream;
mod task;
mod visits;
mod worker;
mod written;

pub use context::{Context, Placement};

use crate::fio::input::{Job, JobSet, Reader, Setting};
use crate::script::{Origin, ScriptError};
use iocause_workload::plan::{LoadError, Loaded};
use iocause_workload::{Pacing, Params, Phase, Settings, Workload, parse_flag};
use std::path::PathBuf;
use std::sync::Arc;

/// Jobs that are ready to run, with what a report on them needs.
#[derive(Debug, Clone)]
pub struct Jobs {
    pub loaded: Loaded,
    /// In fio's order, which numbers them from 1.
    pub members: Vec<Member>,
    /// The files of jobs with `unlink`.
    pub unlinked: Vec<PathBuf>,
}

/// One clone of one job, and where its result will be.
#[derive(Debug, Clone)]
pub struct Member {
    pub job: Arc<Job>,
    pub clone: u32,
    /// fio's reporting group.
    pub group: usize,
    pub phase: usize,
    pub worker: usize,
    /// Its position among the phase's steady states.
    pub steady_state: Option<usize>,
}

pub fn build(reader: Reader, workload: Workload, context: Context) -> Result<Jobs, ScriptError> {
    let mut builder = builder::Builder::new(workload, reader.remarks, context);
    reader.jobs.into_iter().try_for_each(|job| builder.add_job(job))?;
    Ok(builder.finish())
}

/// Jobs for `iocause run`, whose keys are the common ones and fio's options.
pub fn load(
    name: &str,
    jobs: &JobSet,
    mut params: Params,
    context: Context,
) -> Result<Loaded, LoadError> {
    let mut workload = Workload::new(name, Settings::take(&mut params)?);
    let catches_up = params.optional("catch_up", parse_flag)? == Some(true);
    let mut overrides = Vec::new();
    for (key, value) in params.take_rest() {
        let text = format!("{key}={value}");
        overrides.push(Setting::parse(&text, Origin::argument(&text), context.host)?);
    }
    workload.params = params.finish(name)?;
    let Jobs { mut loaded, members, .. } = build(jobs.read(&overrides)?, workload, context)?;
    for member in members.iter().filter(|_| catches_up) {
        let pacing = &mut loaded.workload.phases[member.phase].workers[member.worker].pacing;
        pacing.catch_up_group = pacing.runtime.map(|_| member.worker - member.clone as usize);
    }
    if !loaded.workload.phases.iter().all(has_one_deadline) {
        let problem = "catch_up=1 needs the timed jobs of a phase to end together: give them one \
                       runtime, ramp_time and startdelay, and no wait_for, or part them with stonewall";
        loaded.plan.refusals.push(problem.to_owned());
    }
    Ok(loaded)
}

/// Workers that catch up wait for each other at their deadlines.
fn has_one_deadline(phase: &Phase) -> bool {
    let pacings = phase.workers.iter().map(|worker| &worker.pacing);
    let timed: Vec<_> = pacings.filter(|pacing| pacing.catch_up_group.is_some()).collect();
    let times = |pacing: &Pacing| (pacing.start_delay, pacing.ramp, pacing.runtime);
    timed.iter().all(|pacing| pacing.after.is_empty() && times(pacing) == times(timed[0]))
}
