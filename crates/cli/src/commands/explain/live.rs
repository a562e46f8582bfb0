//! Watches a command or a process as it runs.

use super::Observation;
use super::progress::Progress;
use super::record::{Recorded, Recorder};
use crate::exit::Failure;
use iocause_diagnose::profile::Profile;
use iocause_watch::{Target, TracerChoice, Watch, WatchError};

pub fn observe(
    target: &Target,
    tracer: TracerChoice,
    recorder: &mut Recorder,
) -> Result<Observation, Failure> {
    let failed =
        |error: WatchError| Failure { status: error.exit_status(target), error: error.into() };
    let watch = Watch::start(target, tracer).map_err(failed)?;
    let remarks = watch.passed_over().iter().map(ToString::to_string).collect();
    recorder.expect(watch.evidence());
    let mut recorded = Recorded { sink: Profile::with_plots(watch.evidence()), recorder };
    let progress = Progress::start(target, watch.evidence().tracer);
    let tick = |recorded: &mut Recorded<Profile>, elapsed| {
        recorded.recorder.flush();
        progress.update(elapsed, || recorded.sink.totals());
    };
    let exit_status = watch.run(&mut recorded, tick).map_err(failed)?;
    Ok(Observation { profile: recorded.sink, exit_status, remarks })
}
