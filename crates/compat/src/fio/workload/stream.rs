//! The steps of one clone of a job: passes over its files, each perhaps read back to verify.

use super::contents::Contents;
use super::file_set::FileSet;
use super::requests::Requests;
use super::task::Task;
use super::written::{Piece, Written};
use crate::fio::input::Job;
use crate::fio::input::job::{READ, Trim, WRITE};
use iocause_core::event::Direction;
use iocause_core::op::{FileId, Op, SyncKind};
use iocause_workload::{Notice, OpStream, Step};
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    BeforePass,
    Pass,
    /// Reading back after a pass. A `Step::Lap` stands on each side of it.
    ReadBack,
    /// Reading back up to this many writes in the middle of a pass, for `verify_backlog`.
    Backlog(u64),
    /// Those reads have ended, and were checked.
    AfterBacklog,
    Ended,
}

pub struct JobStream {
    task: Arc<Task>,
    stage: Stage,
    files: FileSet,
    requests: Requests,
    contents: Contents,
    written: Written,
    reads_back: bool,
    is_checking: bool,
    passes: u64,
    /// By direction, over all passes, without reading back.
    issued: [u64; 2],
    issued_bytes: [u64; 2],
    read_back_count: u64,
    read_back_bytes: u64,
    pass_bytes: u64,
    last_was_sync: bool,
    /// Whether the flushes that are due come from `end_fsync` or `fsync_on_close`.
    is_closing: bool,
    is_time_up: bool,
    is_backlog_due: bool,
    is_plain: bool,
    /// How many more I/Os of a plain job need nothing decided but their offsets.
    streak: u64,
}

impl JobStream {
    pub fn new(task: Arc<Task>) -> Self {
        Self {
            stage: Stage::BeforePass,
            files: FileSet::new(task.clone()),
            requests: Requests::new(task.clone()),
            contents: Contents::new(task.clone()),
            written: Written::with_room_for(if task.reads_back() { task.most_ios() } else { 0 }),
            reads_back: task.reads_back(),
            is_checking: false,
            passes: 0,
            issued: [0; 2],
            issued_bytes: [0; 2],
            read_back_count: 0,
            read_back_bytes: 0,
            pass_bytes: 0,
            last_was_sync: false,
            is_closing: false,
            is_time_up: false,
            is_backlog_due: false,
            is_plain: task.is_plain(),
            streak: 0,
            task,
        }
    }

    fn begin_pass(&mut self) {
        let job = &self.task.job;
        let is_wanted =
            job.amount.time_based || self.passes < job.amount.loops || self.has_work_left();
        let made_progress = self.passes == 0 || self.pass_bytes > 0;
        let is_running = is_wanted && made_progress && !self.is_time_up;
        self.files.close_all();
        if !is_running {
            self.stage = Stage::Ended;
            return;
        }
        if self.passes > 0 {
            self.requests.begin_pass();
            for region in self.task.regions.iter().filter(|_| job.files.unlink_each_loop) {
                self.files.push(Op::Unlink { file: region.file });
            }
        }
        self.is_checking = !job.access.writes && self.task.checks_data();
        (self.stage, self.pass_bytes, self.last_was_sync) = (Stage::Pass, 0, false);
        self.passes += 1;
    }

    /// Whether `io_size` asks for a further pass.
    fn has_work_left(&self) -> bool {
        let task = &self.task;
        let moved_bytes = self.issued_bytes[READ] + self.issued_bytes[WRITE] + self.read_back_bytes;
        let left_bytes = task.io_bytes.unwrap_or(task.size_bytes).saturating_sub(moved_bytes);
        left_bytes >= task.job.access.overall_block_bounds().1
            && !self.has_made_number_ios()
            && (task.io_bytes.is_some() || !self.files.are_all_done())
    }

    #[inline]
    fn has_made_number_ios(&self) -> bool {
        let amount = &self.task.job.amount;
        amount.number_ios > 0
            && self.issued[READ] + self.issued[WRITE] + self.read_back_count
                >= amount.number_ios.saturating_mul(amount.loops)
    }

    #[inline]
    fn is_pass_over(&self) -> bool {
        let (task, job) = (&self.task, &self.task.job);
        let is_covered = self.pass_bytes >= task.pass_bytes;
        if job.amount.time_based {
            return is_covered && job.verify.method.is_some();
        }
        (is_covered && task.stops_at_size())
            || self.issued_bytes[READ] + self.issued_bytes[WRITE] >= task.total_bytes
            || self.has_made_number_ios()
    }

    /// How many I/Os of `len` can be made before [`Self::is_pass_over`] may change its mind.
    fn ios_surely_left(&self, len: u64) -> u64 {
        let (task, amount) = (&self.task, &self.task.job.amount);
        if amount.time_based {
            return u64::MAX;
        }
        let moved_bytes = self.issued_bytes[READ] + self.issued_bytes[WRITE];
        let in_pass_bytes = task.pass_bytes.saturating_sub(self.pass_bytes);
        let by_bytes = task.total_bytes.saturating_sub(moved_bytes).min(in_pass_bytes) / len;
        let made = self.issued[READ] + self.issued[WRITE];
        match amount.number_ios.saturating_mul(amount.loops) {
            0 => by_bytes,
            most => by_bytes.min(most.saturating_sub(made)),
        }
    }

    /// The same I/O as [`Self::advance_pass`] would give, at a fraction of the cost.
    #[inline]
    fn continue_streak(&mut self) -> Option<Step> {
        self.streak = self.streak.checked_sub(1)?;
        let cursor = self.files.cursors.first_mut()?;
        let file = cursor.region.file;
        let Some((direction, offset, len)) = self.requests.next_plain(cursor) else {
            self.streak = 0;
            return None;
        };
        self.count(direction, len);
        let (read, write) = (Op::Read { file, offset, len }, Op::Write { file, offset, len });
        Some(Step::Do(if direction == READ { read } else { write }))
    }

    #[inline(never)]
    fn advance(&mut self) -> Option<Step> {
        loop {
            let step = match self.stage {
                _ if !self.files.due.is_empty() => self.files.due.pop_front(),
                Stage::Pass => self.advance_pass(),
                Stage::ReadBack => self.advance_read_back(),
                Stage::Backlog(left) => self.advance_backlog(left),
                Stage::AfterBacklog => {
                    (self.stage, self.is_checking) = (Stage::Pass, false);
                    None
                }
                Stage::BeforePass => {
                    self.begin_pass();
                    None
                }
                Stage::Ended => return None,
            };
            if step.is_some() {
                return step;
            }
        }
    }

    /// The next I/O of the pass, if it is not left among the steps that are due.
    #[inline]
    fn advance_pass(&mut self) -> Option<Step> {
        if self.is_backlog_due {
            return self.begin_backlog();
        }
        let chosen =
            if self.is_time_up || self.is_pass_over() { None } else { self.files.choose() };
        let Some(index) = chosen else {
            self.end_pass();
            return None;
        };
        if let Some(kind) = self.sync_due() {
            self.files.sync(index, kind);
            (self.last_was_sync, self.is_closing) = (true, false);
            return None;
        }
        let direction = self.requests.direction(self.issued);
        let cursor = &mut self.files.cursors[index];
        let file = cursor.region.file;
        let Some(request) = self.requests.next(cursor, direction) else {
            if self.task.job.flush.on_close && self.may_sync() {
                self.files.sync(index, SyncKind::All);
                self.is_closing = true;
            }
            self.files.retire(index);
            return None;
        };
        if request.wrapped && !self.task.job.files.direct {
            self.files.invalidate(index);
        }
        let (offset, len) = (request.offset, request.len);
        self.count(direction, len);
        if self.is_plain && self.files.due.is_empty() {
            self.streak = self.ios_surely_left(len);
        }
        if direction == READ {
            return self.issue(Op::Read { file, offset, len });
        }
        if let Some(trim) = self.task.job.access.trim {
            let op = self.task.regions[index].trim(offset, len);
            if trim == Trim::Only {
                return self.issue(op);
            }
            self.files.push(op);
        }
        if self.reads_back {
            self.written.push(Piece { file: index as u32, offset, len: len as u32 });
            self.is_backlog_due = self.issued[WRITE].is_multiple_of(self.task.job.verify.backlog);
        }
        if self.task.job.verify.only { None } else { self.issue(Op::Write { file, offset, len }) }
    }

    #[inline]
    fn count(&mut self, direction: usize, len: u64) {
        self.issued[direction] += 1;
        self.issued_bytes[direction] += len;
        self.pass_bytes += len;
        self.last_was_sync = false;
    }

    #[inline]
    fn issue(&mut self, op: Op) -> Option<Step> {
        let pace = &self.task.job.pace;
        let pauses = !pace.think.is_zero()
            && (self.issued[READ] + self.issued[WRITE]).is_multiple_of(pace.think_every);
        if self.files.due.is_empty() && !pauses {
            return Some(Step::Do(op));
        }
        self.files.push(op);
        self.files.due.extend(pauses.then_some(Step::Pause { ns: pace.think.as_nanos() as u64 }));
        None
    }

    #[inline]
    fn may_sync(&self) -> bool {
        self.task.writes() && !self.last_was_sync && self.task.job.access.trim != Some(Trim::Only)
    }

    /// Like fio, a mixed job flushes again after each read until it next writes.
    #[inline]
    fn sync_due(&self) -> Option<SyncKind> {
        let (flush, writes) = (&self.task.job.flush, self.issued[WRITE]);
        if writes == 0 || !self.may_sync() {
            None
        } else if writes.is_multiple_of(flush.fsync_every) {
            Some(SyncKind::All)
        } else {
            writes.is_multiple_of(flush.fdatasync_every).then_some(SyncKind::Data)
        }
    }

    fn end_pass(&mut self) {
        let flush = &self.task.job.flush;
        if (flush.at_end || flush.on_close) && self.may_sync() {
            self.files.sync_all();
            self.is_closing = true;
        }
        self.stage = Stage::BeforePass;
        if self.reads_back && !self.is_time_up {
            self.files.close_all();
            // The lap also waits for the pass's own reads, which must not be checked.
            self.files.due.push_back(Step::Lap);
            if !self.task.job.access.visits_once() {
                self.written.keep_latest();
            }
            self.stage = Stage::ReadBack;
        }
    }

    /// The writes must have landed, and the pass's own reads, which are not checked, have ended.
    fn begin_backlog(&mut self) -> Option<Step> {
        let Job { verify, access, .. } = &*self.task.job;
        if !access.visits_once() {
            self.written.keep_latest();
        }
        self.is_backlog_due = false;
        self.stage = Stage::Backlog(if verify.backlog_batch > 0 {
            verify.backlog_batch
        } else {
            verify.backlog
        });
        Some(Step::Drain)
    }

    fn advance_backlog(&mut self, left: u64) -> Option<Step> {
        self.is_checking = self.task.checks_data();
        let Some(piece) = (left > 0 && !self.is_time_up).then(|| self.written.pop()).flatten()
        else {
            self.stage = Stage::AfterBacklog;
            return Some(Step::Drain);
        };
        self.stage = Stage::Backlog(left - 1);
        self.read_back_count += 1;
        self.read_back_bytes += u64::from(piece.len);
        self.files.read_aside(piece.file as usize, piece.offset, piece.len.into());
        None
    }

    fn advance_read_back(&mut self) -> Option<Step> {
        self.is_checking = self.task.checks_data();
        let Some(piece) = self.written.pop().filter(|_| !self.is_time_up) else {
            self.files.due.push_back(Step::Lap);
            self.stage = Stage::BeforePass;
            return None;
        };
        self.files.switch_to(piece.file as usize);
        let (file, len) = (self.task.regions[piece.file as usize].file, u64::from(piece.len));
        self.read_back_count += 1;
        self.read_back_bytes += len;
        self.files.push(Op::Read { file, offset: piece.offset, len });
        None
    }
}

impl OpStream for JobStream {
    fn next(&mut self) -> Option<Step> {
        self.continue_streak().or_else(|| self.advance())
    }

    fn notify(&mut self, notice: Notice) -> bool {
        self.is_time_up |= notice == Notice::TimeUp;
        self.streak = 0;
        true
    }

    fn hold_back(&mut self, direction: Option<Direction>) -> bool {
        let direction = direction.map(|it| if it == Direction::Read { READ } else { WRITE });
        self.stage == Stage::Pass && self.requests.hold_back(direction)
    }

    fn counts_sync(&self) -> bool {
        !(self.is_closing && self.task.is_peer)
    }

    fn request_bytes(&self, op: Op) -> Option<u64> {
        if let Op::Allocate { len, .. } = op { Some(len) } else { None }
    }

    fn fill(&mut self, _file: FileId, offset: u64, buffer: &mut [u8]) {
        self.contents.fill(offset, buffer);
    }

    fn check(&mut self, _file: FileId, offset: u64, data: &[u8]) -> Result<(), String> {
        if self.is_checking { self.contents.check(offset, data) } else { Ok(()) }
    }
}
