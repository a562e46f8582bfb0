//! What comes between laying the files out and starting the clock.

use super::error::TrialError;
use super::options::{Observe, TrialOptions};
use super::phase::{self, PhaseOptions};
use super::starting_cache;
use super::workspace::Workspace;
use iocause_sys::interrupt;
use iocause_workload::trial::CacheCheck;

/// Runs the phases that are not measured, and sets the cache state.
pub fn reach_starting_state(
    workspace: &Workspace,
    options: &TrialOptions,
    remarks: &mut Vec<String>,
) -> Result<Option<CacheCheck>, TrialError> {
    for phase in &workspace.workload.setup {
        if let Some(stop) = phase::run(workspace, phase, PhaseOptions::new(options.progress))?.stop
        {
            interrupt::check()?;
            return Err(TrialError::Worker { name: phase.name.clone(), problem: stop.message });
        }
    }
    if options.observe != Observe::Nothing {
        workspace.settle();
    }
    starting_cache::establish(workspace, remarks)
}
