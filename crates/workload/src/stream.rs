//! What one worker does, a step at a time.

use iocause_core::event::Direction;
use iocause_core::{FileId, Op};
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Each worker has its own descriptors, one for each file. Opening an open file replaces its
    /// descriptor, closing a closed one does nothing, and I/O on a closed one opens it first.
    /// Any step but a read or a write first waits for the worker's I/O in flight.
    Do(Op),
    /// Wait for the I/O in flight.
    Drain,
    /// Sleep.
    Pause { ns: u64 },
    /// Sleep until this long after the worker began, if that is still ahead.
    Until { ns: u64 },
    /// Tell the other workers that this one has come this far. Marks must rise.
    Post { mark: u64 },
    /// Wait until that worker of the phase has posted this mark or a higher one, or has ended.
    Await { worker: u32, mark: u64 },
    /// Note the time, in the worker's `laps_seconds`.
    Lap,
    /// Read up to this much from the worker's feed, and pass it to [`OpStream::received`]. The next
    /// write carries those bytes. An engine with no feed skips this step.
    Receive { max_len: u64 },
}

/// What the clock tells a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notice {
    /// The ramp time is over, and measuring starts now.
    RampEnded,
    /// The worker's time is up. The steps that the stream still yields, such as a last sync or a
    /// verifying pass, are run and measured.
    TimeUp,
}

/// A worker's steps. Only `next` is needed to run one without the kernel.
///
/// These methods are called in the timed loop, so they should neither allocate nor lock.
pub trait OpStream: Send {
    fn next(&mut self) -> Option<Step>;

    /// Returns whether the stream has steps left to run. An endless stream must end on `TimeUp`.
    fn notify(&mut self, notice: Notice) -> bool {
        notice != Notice::TimeUp
    }

    /// Says which direction, if either, must wait longer for its rate than the other. Returns
    /// whether the next read or write will therefore go the other way.
    fn hold_back(&mut self, _direction: Option<Direction>) -> bool {
        false
    }

    /// Whether the sync that `next` just gave is counted as one. If not, it is among the other ops.
    fn counts_sync(&self) -> bool {
        true
    }

    /// If the op that `next` just gave is the worker's real work, as a trim or a job of creating files
    /// is, the bytes that it stands for. It is then paced and measured as a read or a write would be.
    fn request_bytes(&self, _op: Op) -> Option<u64> {
        None
    }

    /// Sets the bytes of the write that `next` just gave. The buffer holds whatever it last held,
    /// which at first is incompressible noise.
    fn fill(&mut self, _file: FileId, _offset: u64, _buffer: &mut [u8]) {}

    /// Sees the bytes that a read gave, in the order of completion. An error ends the run.
    fn check(&mut self, _file: FileId, _offset: u64, _data: &[u8]) -> Result<(), String> {
        Ok(())
    }

    /// Sees the bytes that a [`Step::Receive`] gave. An error ends the run.
    fn received(&mut self, _data: &[u8]) -> Result<(), String> {
        Ok(())
    }

    /// Names a file that the workload does not declare, by pushing a relative path with no `..`
    /// onto `path`, which holds the scratch directory or a declared directory's path (see
    /// [`OpStream::parent`]). It is asked only about the op that `next` just gave.
    fn path(&self, file: FileId, path: &mut PathBuf) {
        path.push(file.0.to_string());
    }

    /// The declared directory that holds an undeclared file; `None` for the scratch directory.
    fn parent(&self, _file: FileId) -> Option<FileId> {
        None
    }
}

/// Makes a stream of any iterator of steps.
pub struct Steps<I>(pub I);

impl<I: Iterator<Item = Step> + Send> OpStream for Steps<I> {
    fn next(&mut self) -> Option<Step> {
        self.0.next()
    }
}
