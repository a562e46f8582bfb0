//! Reads `/proc`. Files that are read often stay open, since opening costs several times a read.

mod counters;
mod directory;
mod fdinfo;
mod locks;
mod maps;
mod parse;
mod syscall;

pub use counters::{IoCounters, Scheduling, Stat, Transfers};
pub use directory::{ProcDir, raise_descriptor_limit};
pub use fdinfo::DescriptorInfo;
pub use locks::{AwaitedLock, leased_inodes};
pub use maps::{Region, regions};
pub use parse::{numbers, reread, value_of};
pub use syscall::{SystemCall, TaskState};

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use std::os::fd::AsRawFd;

    #[test]
    fn counters_and_cursors_follow_this_thread() {
        let tid = rustix::thread::gettid().as_raw_pid().cast_unsigned();
        let task = ProcDir::root().unwrap().task(tid).unwrap();
        let mut file = tempfile::tempfile().unwrap();
        let io = task.open("io").unwrap();
        let info = task.open(&format!("fdinfo/{}", file.as_raw_fd())).unwrap();
        let before = IoCounters::read(&io).unwrap();
        (0..3).for_each(|_| file.write_all(b"12345").unwrap());
        let moved = IoCounters::read(&io).unwrap().since(before);
        assert_eq!(moved.writes, Transfers { calls: 3, bytes: 15 });
        assert_eq!(DescriptorInfo::read(&info).unwrap().position, 15);
        assert_eq!(task.process_id(), Some(std::process::id()));
    }
}
