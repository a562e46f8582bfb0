//! The threads that work for a trial, so that others can see what they sleep on.

use iocause_core::wait::{CallKind, WaitReason};
use iocause_sys::procfs::ProcDir;
use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

static WORKERS: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

fn workers() -> MutexGuard<'static, BTreeSet<u32>> {
    WORKERS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn own_id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

pub fn worker_ids() -> Vec<u32> {
    workers().iter().copied().collect()
}

/// The calling thread is among the [`worker_ids`] until this is dropped.
pub struct Enrolment(u32);

impl Enrolment {
    pub fn of_this_thread() -> Self {
        workers().insert(own_id());
        Self(own_id())
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        workers().remove(&self.0);
    }
}

/// The kernel functions that a thread sleeps in, innermost first. Without root there is only one.
#[derive(PartialEq, Eq, Hash)]
pub struct Sleep(Vec<String>);

impl Sleep {
    /// `None` for a thread that is running, or gone.
    pub fn of(task: &ProcDir) -> Option<Self> {
        let function = Some(task.wait_channel()).filter(|name| !matches!(&**name, "" | "0"))?;
        let whole = task.kernel_stack().ok().filter(|frames| frames.first() == Some(&function));
        Some(Self(whole.unwrap_or(vec![function])))
    }

    pub fn function(&self) -> &str {
        &self.0[0]
    }

    /// `None` for a sleep that is not known to be on storage.
    pub fn reason(&self, call: CallKind) -> Option<WaitReason> {
        let reason = iocause_diagnose::wait_reason(&self.0, call);
        (!matches!(reason, WaitReason::Unknown | WaitReason::Kernel)).then_some(reason)
    }
}
