//! What every report of fio's is made from.

use super::machine::MachineUse;
use crate::fio::workload::Member;
use iocause_workload::FileSpec;
use iocause_workload::trial::{Trial, WorkerResult};
use std::time::Duration;

/// The release whose formats these are. Tools that read them check for it.
pub const VERSION: &str = "fio-3.33";

/// A finished run of jobs.
pub struct Run<'a> {
    pub members: &'a [Member],
    pub trial: &'a Trial,
    pub files: &'a [FileSpec],
    pub machine: MachineUse,
    /// With `--status-interval` there are several.
    pub is_first_report: bool,
    pub global_settings: &'a [(String, String)],
    pub pid: u32,
    /// Since 1970.
    pub ended: Duration,
    /// The same, as `ctime` writes it.
    pub ended_text: String,
}

impl Run<'_> {
    /// `None` for a job whose turn never came.
    pub(super) fn result(&self, member: &Member) -> Option<&WorkerResult> {
        self.trial.phases.get(member.phase)?.workers.get(member.worker)
    }
}
