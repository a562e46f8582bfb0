//! What the kernel has charged to this thread.

use iocause_workload::trial::Cpu;

/// Running totals.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage(Cpu);

impl Usage {
    pub fn of_thread() -> Self {
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        let run_queue_seconds = run_queue_ns().map(|ns| ns as f64 / 1e9);
        // Reading this clock brings the thread's account up to date, which `getrusage` does not.
        let _ = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        let usage = resource_usage(libc::RUSAGE_THREAD);
        Self(Cpu {
            user_seconds: seconds(usage.ru_utime),
            system_seconds: seconds(usage.ru_stime),
            run_queue_seconds,
            context_switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
            major_faults: usage.ru_majflt as u64,
            minor_faults: usage.ru_minflt as u64,
            ..Cpu::default()
        })
    }

    /// The lifetime and the paced time are left at 0.
    pub fn since(self, earlier: Self) -> Cpu {
        let (now, then) = (self.0, earlier.0);
        let run_queues = now.run_queue_seconds.zip(then.run_queue_seconds);
        Cpu {
            user_seconds: now.user_seconds - then.user_seconds,
            system_seconds: now.system_seconds - then.system_seconds,
            run_queue_seconds: run_queues.map(|(now, then)| now - then),
            context_switches: now.context_switches - then.context_switches,
            major_faults: now.major_faults - then.major_faults,
            minor_faults: now.minor_faults - then.minor_faults,
            ..Cpu::default()
        }
    }
}

/// The bytes that this process has had read from devices, by any of its threads.
pub fn process_read_bytes() -> u64 {
    resource_usage(libc::RUSAGE_SELF).ru_inblock as u64 * 512
}

pub fn thread_read_bytes() -> u64 {
    resource_usage(libc::RUSAGE_THREAD).ru_inblock as u64 * 512
}

fn resource_usage(who: i32) -> libc::rusage {
    // SAFETY: all zeros is a valid `rusage`, and the call writes one.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    }
}

fn run_queue_ns() -> Option<u64> {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    figures.split_whitespace().nth(1)?.parse().ok()
}
