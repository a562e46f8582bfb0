//! Runs one trial on every rank of an MPI job, against one shared filesystem.
//!
//! The site's MPI starts the ranks and carries all that they say. `library` loads it, and a thread
//! of its own makes every call to it (`link`), so that a rank whose I/O hangs can still say so
//! (`watchdog`). A [`Job`] is the ranks' means of agreeing. [`run`] finds the common directories
//! (`site`), runs each rank's part, and sums the parts up on rank 0 ([`Merger`]).

mod job;
mod launcher;
mod library;
mod link;
mod merge;
mod report;
mod site;
mod watchdog;

pub use job::{BATCH_RANKS, Job, Problem};
pub use launcher::launch_command;
pub use library::MpiError;
pub use merge::Merger;
pub use report::RankReport;

use crate::trial::lockstep::Lockstep;
use crate::trial::workspace::Workspace;
use crate::trial::{self, TrialError, TrialOptions, layout, setup};
use iocause_workload::Workload;
use iocause_workload::trial::Trial;
use site::Site;

/// Says whether [`run`] would refuse, on any rank. Every rank must call it.
pub fn check(job: &Job, workload: &Workload, options: &TrialOptions) -> Result<(), TrialError> {
    Site::open(job, workload, options).map(Site::close)
}

/// Every rank must call it, with its own part of the workload. Only rank 0 gets the trial, and an
/// error on one rank is an error on all.
pub fn run(
    job: &Job,
    workload: &Workload,
    options: &TrialOptions,
) -> Result<Option<Trial>, TrialError> {
    let mut site = Site::open(job, workload, options)?;
    let report = run_own_part(job, &mut site, workload, options);
    site.close();
    let mut merger = Merger::default();
    job.gather(&report?, |reports| merger.add(reports));
    Ok(job.is_leader().then(|| merger.finish()))
}

fn run_own_part(
    job: &Job,
    site: &mut Site,
    workload: &Workload,
    options: &TrialOptions,
) -> Result<RankReport, TrialError> {
    let workload = &job.agree(site.place(workload))?;
    let (scratch, own_folder) = (site.take_scratch(), site.own_folder());
    let workspace = &job.agree(Workspace::create_in(workload, options, scratch, own_folder))?;
    // Rank 0 makes the files that ranks share, and the others then find them made.
    let goes_first = job.is_leader() || !site::lays_out_shared_files(workload);
    for is_turn in [goes_first, !goes_first] {
        let is_needed = is_turn && workload.touches_files();
        job.agree(if is_needed { layout::lay_out(workspace, options.progress) } else { Ok(()) })?;
    }
    let mut remarks = Vec::new();
    let cache = job.agree(setup::reach_starting_state(workspace, options, &mut remarks))?;
    let (prepared, mut lockstep) =
        (Trial { cache, remarks, ..Trial::default() }, Lockstep::new(job));
    let trial = trial::measure_in_step(workspace, options, prepared, &mut lockstep);
    Ok(RankReport::new(job, job.agree(trial)?, &lockstep))
}
