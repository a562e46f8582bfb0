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
pub use launcher::{launch_command, size as launched_processes};
pub use library::MpiError;
pub use merge::Merger;
pub use report::RankReport;
pub use site::check_space;

use crate::trial::lockstep::Lockstep;
use crate::trial::workspace::Workspace;
use crate::trial::{self, Overwrite, TrialError, TrialOptions, layout, setup};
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
    // Opening the site has checked the user's files. Any that exist besides were made by rank 0.
    let overwrite = options.overwrite.max(Overwrite::RegularFiles);
    let mut prepare = || {
        let options = &TrialOptions { overwrite, ..*options };
        let workspace =
            Workspace::create_in(workload, options, site.take_scratch(), site.own_folder())?;
        if workload.touches_files() {
            layout::lay_out(&workspace, options.progress)?;
        }
        Ok::<_, TrialError>(workspace)
    };
    // Rank 0 makes the files that ranks share. A client that looked sooner would remember their absence.
    let goes_first = job.is_leader() || !site::lays_out_shared_files(workload);
    let early = job.agree(goes_first.then(&mut prepare).transpose())?;
    let workspace = &job.agree(early.map_or_else(prepare, Ok))?;
    let mut remarks = Vec::new();
    let cache = job.agree(setup::reach_starting_state(workspace, options, &mut remarks))?;
    let (prepared, mut lockstep) =
        (Trial { cache, remarks, ..Trial::default() }, Lockstep::new(job));
    let trial = trial::measure_in_step(workspace, options, prepared, &mut lockstep);
    Ok(RankReport::new(job, job.agree(trial)?, &lockstep))
}
