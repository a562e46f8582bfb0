//! Finds why a task slept from its kernel frames.
//!
//! The innermost frames say only how it slept: on a lock, a page or a request. The frames outside
//! them say what for. A `wchan` is one frame, so the kind of call has to stand in for the others.

mod mechanisms;
mod reasons;
mod stack;
#[cfg(test)]
mod tests;

use iocause_core::wait::{CallKind, WaitReason};
use stack::SleepStack;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct WaitClass {
    pub reason: WaitReason,
    pub mechanism: Option<Mechanism>,
}

/// Work that the kernel does unasked, and that a stack gives away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mechanism {
    /// overlayfs copies a lower file.
    CopyUp,
    /// Data is written out by a call that asked for no flush.
    ImplicitFlush,
    /// A file's blocks are freed.
    Freeing,
}

/// `frames` are innermost first, and may be none.
pub(crate) fn classify(frames: &[String], call: CallKind) -> WaitClass {
    let stack = SleepStack::new(frames);
    let reason = reasons::find(&stack, call);
    WaitClass { reason, mechanism: mechanisms::find(&stack, call, reason) }
}

/// Why a task slept in these kernel `frames`, innermost first, during a `call`.
pub fn wait_reason(frames: &[String], call: CallKind) -> WaitReason {
    reasons::find(&SleepStack::new(frames), call)
}
