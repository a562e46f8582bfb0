//! Every op but a read or a write, and what a failed op means.

use super::{Driver, Flow, io_failure};
use crate::engine::Engine;
use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::text::from_os;
use iocause_core::units::show_count;
use iocause_workload::{DISCARD, PUNCH_HOLE};
use rustix::io::{Errno, Result};

/// What ends even a worker that tolerates errors, since nothing measured after it would be true.
const FATAL: [Errno; 7] =
    [Errno::NOSPC, Errno::DQUOT, Errno::FBIG, Errno::IO, Errno::ROFS, Errno::MFILE, Errno::NFILE];

impl<E: Engine> Driver<'_, E> {
    pub(super) fn perform(&mut self, op: Op) -> Flow {
        let request_bytes = self.stream.request_bytes(op);
        match request_bytes {
            Some(bytes) => self.before_request(Direction::Write, op, bytes as usize)?,
            None => self.log_op(op),
        }

        let start_ns = self.running.clock.now_ns();
        let result = self.call(op);
        self.pace.latest_ns = self.running.clock.now_ns();
        if let Some(call_log) = &mut self.call_log {
            call_log.record(op, start_ns..self.pace.latest_ns, result.map(|()| 0));
            let is_by_name = matches!(op, Op::Open { .. } | Op::Stat { .. } | Op::Unlink { .. });
            if is_by_name && self.running.workload.file(op.file()).is_none() && !call_log.is_full()
            {
                call_log.names.insert(op.file(), self.paths[0].clone());
            }
        }
        if let Err(errno) = result {
            return self.fail(op, errno);
        }
        if let Some(bytes) = request_bytes {
            self.meter.request(
                matches!(op, Op::Allocate { .. }),
                bytes,
                start_ns..self.pace.latest_ns,
            );
            self.meter.count_depth(1);
            self.state.count_transfer(bytes);
            self.stop_at_goal();
            return Ok(());
        }
        let is_sync = matches!(op, Op::Sync { .. }) && self.stream.counts_sync();
        let gauge = if is_sync { &mut self.meter.sync } else { &mut self.meter.other };
        gauge.call(self.pace.latest_ns.saturating_sub(start_ns));
        Ok(())
    }

    fn call(&mut self, op: Op) -> Result<()> {
        let workspace = self.running.workspace;
        if self.worker.engine.touches_files() {
            workspace.permit(op)?;
        }
        match op {
            Op::Open { file, flags } => self.open(file, flags),
            Op::Close { file } => self.close(file),
            Op::Sync { file, .. }
            | Op::Writeback { file, .. }
            | Op::Advise { file, .. }
            | Op::Truncate { file, .. }
            | Op::Allocate { file, .. } => {
                if !self.open_files.contains_key(&file) {
                    self.open_implicitly(file)?;
                }
                let op = workspace.writeback.translate(op);
                self.engine.control(self.open_files.get_mut(&file).ok_or(Errno::BADF)?, op)
            }
            _ => {
                let [path, new_path] = &mut self.paths;
                let to = match op {
                    Op::Rename { to, .. } => Some(workspace.locate(to, &*self.stream, new_path)?),
                    _ => None,
                };
                self.engine.act_on_name(op, workspace.locate(op.file(), &*self.stream, path)?, to)
            }
        }
    }

    fn open(&mut self, file: FileId, flags: OpenFlags) -> Result<()> {
        self.close(file)?;
        let location = self.running.workspace.locate(file, &*self.stream, &mut self.paths[0])?;
        let handle = self.engine.open(file, location, flags)?;
        self.open_files.insert(file, handle);
        self.has_opened_direct |= flags.contains(OpenFlags::DIRECT);
        Ok(())
    }

    pub(super) fn open_implicitly(&mut self, file: FileId) -> Result<()> {
        let flags = OpenFlags::READ | OpenFlags::WRITE;
        let may_write = self.running.workspace.permit(Op::Open { file, flags }).is_ok();
        match self.open(file, if may_write { flags } else { OpenFlags::READ }) {
            Err(Errno::ISDIR) => self.open(file, OpenFlags::READ),
            result => result,
        }
    }

    fn close(&mut self, file: FileId) -> Result<()> {
        self.open_files.remove(&file).map_or(Ok(()), |handle| self.engine.close(handle))
    }

    /// Closing is on the clock, since a layer may have data left to write.
    pub(super) fn close_all(&mut self) -> Flow {
        let mut outcome = Ok(());
        for (file, handle) in std::mem::take(&mut self.open_files) {
            if let Err(errno) = self.engine.close(handle) {
                outcome = outcome.and(self.fail(Op::Close { file }, errno));
            }
        }
        outcome
    }

    #[cold]
    pub(super) fn fail(&mut self, op: Op, errno: Errno) -> Flow {
        if self.worker.tolerates_errors && !FATAL.contains(&errno) {
            self.meter.failed_calls += 1;
            return Ok(());
        }
        let (action, name) = (action(op), self.display_name(op.file()));
        let remedy = match errno {
            Errno::NOTSUP if self.worker.ring.polls_device => {
                "; hipri needs direct I/O and a device with polled queues"
            }
            _ => remedy(op, errno),
        };
        Err(io_failure(errno, format!("cannot {action} {name}: {errno}{remedy}")))
    }

    pub(super) fn display_name(&mut self, file: FileId) -> String {
        match self.running.workspace.locate(file, &*self.stream, &mut self.paths[0]) {
            Ok(location) => from_os(location.path),
            Err(_) => format!("file {}", file.0),
        }
    }
}

fn action(op: Op) -> String {
    let range = |offset, len| format!("{} bytes at offset {}", show_count(len), show_count(offset));
    let verb = match op {
        Op::Read { offset, len, .. } => return format!("read {} of", range(offset, len)),
        Op::Write { offset, len, .. } => return format!("write {} of", range(offset, len)),
        Op::Open { .. } => "open",
        Op::Close { .. } => "close",
        Op::Sync { .. } => "sync",
        Op::Writeback { .. } => "write back",
        Op::Advise { .. } => "advise the kernel on",
        Op::Truncate { .. } => "truncate",
        Op::Allocate { mode: PUNCH_HOLE | DISCARD, .. } => "trim",
        Op::Allocate { .. } => "allocate space for",
        Op::Stat { .. } => "stat",
        Op::SetAttributes { .. } => "set the times of",
        Op::Unlink { .. } | Op::RemoveDirectory { .. } => "remove",
        Op::Rename { .. } => "rename",
        Op::MakeDirectory { .. } => "make the directory",
        Op::ListDirectory { .. } => "list",
    };
    verb.to_owned()
}

fn remedy(op: Op, errno: Errno) -> &'static str {
    match (op, errno) {
        (Op::Open { flags, .. }, Errno::INVAL) if flags.contains(OpenFlags::DIRECT) => {
            "; this filesystem has no direct I/O"
        }
        (Op::Read { .. } | Op::Write { .. }, Errno::INVAL) => {
            "; direct I/O needs offsets and lengths that are multiples of the device's block size"
        }
        (Op::Read { .. } | Op::Write { .. }, Errno::NOTSUP) => {
            "; `layer` needs a regular file, and cached-direct a filesystem with direct I/O"
        }
        (_, Errno::MFILE) => "; keep fewer files open, or raise `ulimit -n`",
        _ => "",
    }
}
