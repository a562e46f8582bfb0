//! Names for the threads and processes of a stream, for their stacks, and for what they do.

use serde::{Deserialize, Serialize};

/// A thread, by its id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub u32);

/// Names a stack within one stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StackId(pub u32);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub program: String,
    pub pid: u32,
}

/// What a task spends time on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    /// On a CPU, inside file calls or not.
    Cpu,
    RunQueue,
    /// Waiting for libaio or io_uring to finish file I/O.
    AsyncFileIo,
    /// Waiting for a device outside any call that is reported, as when a program is loaded.
    OtherDisk,
    Pipe,
    Socket,
    Terminal,
    /// `flock`, `fcntl` locks and System V semaphores: waits for another process.
    FileLock,
    /// A futex, which idle threads wait on too.
    Lock,
    Timer,
    Child,
    /// In calls that the tracer cannot see into, which may or may not be file I/O.
    Unseen,
    /// Any other sleep, and one that only the end of the process ended.
    Other,
}
