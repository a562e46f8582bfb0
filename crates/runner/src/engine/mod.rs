//! The ways to carry out a worker's ops, behind one protocol.
//!
//! A read or a write is a [`Request`]. [`Engine::queue`] either finishes it or holds it;
//! [`Engine::commit`] hands what is held to the kernel; [`Engine::reap`] collects what has finished.

mod aio;
mod blocking;
mod buffers;
mod calls;
mod layer;
mod mapped;
mod null;
mod uring;
mod vectored;

pub use aio::Aio;
pub use blocking::Blocking;
pub use buffers::Buffers;
pub use calls::{Location, open};
pub use layer::{Layered, SharedFiles};
pub use mapped::Mapped;
pub use null::Null;
pub use uring::Uring;
pub use vectored::Vectored;

use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags};
use rustix::io::Result;

/// One read or write.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    /// Names the request until it completes. It is less than the queue's depth.
    pub slot: u32,
    pub direction: Direction,
    pub offset: u64,
    pub buffer: *mut u8,
    pub len: usize,
}

pub enum Queued {
    /// With the bytes moved.
    Done(Result<usize>),
    /// Its result will come from `reap`, after a `commit`.
    Held,
    /// Not taken. Commit and reap everything, then offer it again.
    Busy,
}

#[derive(Debug, Clone, Copy)]
pub struct Completion {
    pub slot: u32,
    pub result: Result<usize>,
}

/// Every method but `queue`, `commit` and `reap` is called with no request outstanding.
pub trait Engine {
    /// Whether `queue` may hold requests.
    const QUEUES: bool = false;

    type File;

    fn open(&mut self, id: FileId, location: Location, flags: OpenFlags) -> Result<Self::File>;

    fn close(&mut self, file: Self::File) -> Result<()> {
        drop(file);
        Ok(())
    }

    /// A sync, write-back, advice, truncation or allocation.
    fn control(&mut self, file: &mut Self::File, op: Op) -> Result<()>;

    /// An op that needs no descriptor, such as a stat. `to` is a rename's new name.
    fn act_on_name(&mut self, op: Op, location: Location, to: Option<Location>) -> Result<()> {
        calls::act_on_name(op, location, to)
    }

    /// # Safety
    /// The request's buffer must lie in its slot of the worker's [`Buffers`], and nothing else may
    /// use it until the request completes.
    unsafe fn queue(&mut self, file: &mut Self::File, request: Request) -> Queued;

    fn commit(&mut self) -> Result<()> {
        Ok(())
    }

    /// Adds up to `max` completions to `done`, waiting for `min`. A signal may cut the wait short.
    fn reap(&mut self, _min: usize, _max: usize, _done: &mut Vec<Completion>) -> Result<()> {
        Ok(())
    }
}

impl Request {
    /// # Safety
    /// As for [`Engine::queue`], and the slice may not outlive the request.
    #[inline]
    unsafe fn bytes<'a>(self) -> &'a mut [u8] {
        // SAFETY: the caller vouches that the buffer is valid and ours alone.
        unsafe { std::slice::from_raw_parts_mut(self.buffer, self.len) }
    }
}

impl Completion {
    /// From the kernel's convention: a count, or a negated errno.
    fn of_raw(slot: u64, raw: i64) -> Self {
        let errno = |_| rustix::io::Errno::from_raw_os_error(-raw as i32);
        Self { slot: slot as u32, result: usize::try_from(raw).map_err(errno) }
    }
}
