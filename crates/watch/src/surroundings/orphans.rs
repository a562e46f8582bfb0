//! Finds the daemons that a command starts between two samples.
//!
//! A daemon's parent ends at once, and nothing in `/proc` then ties it to the command. So we take
//! the place of `init` as the parent of the command's orphans, and reap them as it would.

use iocause_sys::procfs::{ProcDir, numbers};
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, waitpid};

pub struct Orphans {
    /// The children that we had before, the command among them.
    own: Vec<u32>,
}

impl Orphans {
    /// Call this before the command is let go.
    pub fn adopt(proc: &ProcDir) -> Option<Self> {
        let own = children(proc)?;
        set_child_subreaper(Some(getpid())).ok()?;
        Some(Self { own })
    }

    /// Reaps those that have ended, and returns the others.
    pub fn running(&self, proc: &ProcDir) -> Vec<u32> {
        let mut pids = children(proc).unwrap_or_default();
        pids.retain(|pid| {
            let is_running = || {
                matches!(waitpid(Pid::from_raw(pid.cast_signed()), WaitOptions::NOHANG), Ok(None))
            };
            !self.own.contains(pid) && !super::helpers::is_helper(proc, *pid) && is_running()
        });
        pids
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        let _ = set_child_subreaper(None);
    }
}

/// The kernel gives orphans to the main thread.
fn children(proc: &ProcDir) -> Option<Vec<u32>> {
    let text = proc.read(&format!("self/task/{}/children", std::process::id()))?;
    Some(numbers(&text).filter_map(|pid| pid.try_into().ok()).collect())
}
