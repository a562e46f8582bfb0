//! Watches a command or a process as it runs.

use super::Observation;
use super::progress::Progress;
use crate::exit::Failure;
use iocause_core::profile::Profile;
use iocause_linux::watch::{Target, TracerChoice, Watch, WatchError};

pub fn observe(target: &Target, tracer: TracerChoice) -> Result<Observation, Failure> {
    let failed =
        |error: WatchError| Failure { status: error.exit_status(target), error: error.into() };
    let watch = Watch::start(target, tracer).map_err(failed)?;
    let remarks = watch.passed_over().iter().map(ToString::to_string).collect();
    let mut profile = Profile::new(watch.evidence());
    let progress = Progress::start(target, watch.evidence().tracer);
    let tick = |profile: &mut Profile, elapsed| progress.update(elapsed, || profile.totals());
    let exit_status = watch.run(&mut profile, tick).map_err(failed)?;
    Ok(Observation { profile, exit_status, remarks })
}
