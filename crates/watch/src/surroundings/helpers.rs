//! Tells iocause's own processes from everyone else's.

use iocause_core::surroundings::Neighbour;
use iocause_sys::procfs::ProcDir;

const HELPER_NAMES: [&str; 4] = ["io-tracer", "signal-witness", "lab-disk", "lab-keeper"];

/// Whether it is iocause, or works for it.
pub fn is_ours(neighbour: &Neighbour) -> bool {
    neighbour.pid == Some(std::process::id())
        || neighbour.process.as_deref().is_some_and(|name| HELPER_NAMES.contains(&name))
}

pub fn is_helper(proc: &ProcDir, pid: u32) -> bool {
    proc.process(pid).is_ok_and(|process| HELPER_NAMES.contains(&&*process.program()))
}
