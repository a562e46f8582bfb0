//! Gives a worker's thread its CPUs and its priorities.

use iocause_workload::Scheduling;
use rustix::process::{getpriority_process, setpriority_process};
use rustix::thread::{CpuSet, gettid, sched_setaffinity};

const IOPRIO_WHO_PROCESS: libc::c_int = 1;
const IOPRIO_CLASS_SHIFT: u32 = 13;

/// Each of these applies to the calling thread alone, and to the threads that it starts.
pub fn apply(scheduling: &Scheduling) -> Result<(), String> {
    if !scheduling.cpus.is_empty() {
        let mut set = CpuSet::new();
        scheduling.cpus.iter().filter(|cpu| **cpu < CpuSet::MAX_CPU).for_each(|cpu| set.set(*cpu));
        sched_setaffinity(None, &set).map_err(|_| {
            format!("cpus_allowed: none of {:?} is a CPU that iocause may use", scheduling.cpus)
        })?;
    }
    if scheduling.nice != 0 {
        let thread = Some(gettid());
        let changed = getpriority_process(thread)
            .and_then(|own| setpriority_process(thread, own + scheduling.nice));
        changed.map_err(|errno| {
            format!("nice={}: {errno}; a value below 0 needs root", scheduling.nice)
        })?;
    }
    if let Some((class, level)) = scheduling.io_priority {
        let priority = libc::c_int::from(class) << IOPRIO_CLASS_SHIFT | libc::c_int::from(level);
        // SAFETY: the call takes no pointer.
        if unsafe { libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, priority) } != 0 {
            return Err(format!(
                "prioclass={class}: {}; class 1 needs root",
                std::io::Error::last_os_error()
            ));
        }
    }
    Ok(())
}
