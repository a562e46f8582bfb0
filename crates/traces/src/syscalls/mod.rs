//! What each system call does and what it sleeps for, for every tracer and for strace logs.
//!
//! To add a call, add a row to `table.rs`. The array that the BPF program is handed, the seccomp
//! filter, the decoding by ptrace and the sampler, and the dispatch of the strace parser all follow
//! from the row's [`Syscall`]. A wait is named by [`Syscall::wait`], or, where that depends on a
//! descriptor, by [`wait_on_mode`].

mod descriptors;
mod kind;
mod table;

pub use descriptors::wait_on_mode;
pub(crate) use descriptors::{is_block_device, wait_on_link, wait_on_path};
pub use kind::{Naming, Poll, Rwf, Syscall, Wait};
pub(crate) use table::by_name;
pub use table::{NUMBER_LIMIT, Tracers, by_number, numbered};
