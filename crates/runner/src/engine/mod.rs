//! The ways to carry out a worker's ops, behind one protocol.
//!
//! A read or a write is a [`Request`]. [`Engine::queue`] either finishes it or holds it;
//! [`Engine::commit`] hands what is held to the kernel; [`Engine::reap`] collects what has finished.
//!
//! Each engine is a file here, and a row of [`iocause_workload::engine_table`].

mod aio;
mod blocking;
mod buffers;
mod calls;
mod layer;
mod mapped;
mod null;
mod posix_aio;
mod uring;
mod vectored;

pub use buffers::Buffers;
pub use calls::{Location, open};
pub use layer::{Layered, SharedFiles};

use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::{EngineKind, Worker};
use rustix::io::{Errno, Result};

/// Work that is compiled once for each engine, so that no request goes through a pointer.
pub trait WithEngine {
    type Output;

    fn run<E: Engine>(self, engine: E, buffers: Buffers) -> Self::Output;
}

/// Starts the worker's engine, and gives it to `work`. The error says why it could not start.
pub fn start<W: WithEngine>(
    worker: &Worker,
    buffers: Buffers,
    work: W,
) -> std::result::Result<W::Output, String> {
    macro_rules! dispatch {
        ($($(#[$doc:meta])* $kind:ident, $name:literal, $start:path, $properties:tt;)*) => {
            match worker.engine {
                $(EngineKind::$kind => {
                    work.run(started(worker.engine, $start(worker, &buffers))?, buffers)
                })*
            }
        };
    }
    Ok(iocause_workload::engine_table!(dispatch))
}

fn started<E: Engine>(kind: EngineKind, engine: Result<E>) -> std::result::Result<E, String> {
    debug_assert_eq!(E::QUEUES, kind.queues(), "the table is wrong about {}", kind.name());
    engine.map_err(|errno| {
        let remedy = match (errno, E::START_REMEDY) {
            (_, Some((known, remedy))) if known == errno => format!("; {remedy}"),
            (Errno::PERM | Errno::NOSYS, _) => {
                "; this system turns it off, so choose another engine".to_owned()
            }
            _ => String::new(),
        };
        format!("cannot start the {} engine: {errno}{remedy}", kind.name())
    })
}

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
    /// An error at its start that the user can do something about, and what to do.
    const START_REMEDY: Option<(Errno, &str)> = None;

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
        let errno = |_| Errno::from_raw_os_error(-raw as i32);
        Self { slot: slot as u32, result: usize::try_from(raw).map_err(errno) }
    }
}
