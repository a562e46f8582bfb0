//! What must be written for each processor: a raw system call, and the way into a hook.
//!
//! A hook saves the argument registers, asks `dispatch` where to go, restores them and jumps there.
//! Nothing of ours is on the stack while libc's function runs, so variadic calls, `vfork`, `setjmp`
//! and thread cancellation all work as they do without the shim.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod other;

pub(crate) use other::*;
