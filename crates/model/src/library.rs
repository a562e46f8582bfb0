//! The library over the modelled kernel: its own planner, with no bytes and no threads.

use super::kernel::Kernel;
use iocause_cache::policy::planner::{Backing, Job, JobKind, Planner, Push, Stall};
use iocause_core::FileId;
use iocause_core::op::{AccessHint, OpenFlags};
use std::ops::Range;

/// One open `CachedFile`. Each call takes the time now, and gives the time that it returns.
#[derive(Debug)]
pub struct Library {
    file: FileId,
    planner: Planner<()>,
    backing_flags: OpenFlags,
    /// What the worker thread is doing, and when it will be done.
    background: Option<(Job, u64)>,
}

impl Library {
    pub fn open(kernel: &mut Kernel, file: FileId, backing: Backing, budget_bytes: u64) -> Self {
        let planner =
            Planner::new(kernel.block, backing, budget_bytes, kernel.size_bytes(file), |_| ());
        let backing_flags =
            if backing == Backing::Direct { OpenFlags::DIRECT } else { OpenFlags::empty() };
        Self { file, planner, backing_flags, background: None }
    }

    pub fn size_bytes(&self) -> u64 {
        self.planner.file_bytes()
    }

    pub fn read(&mut self, kernel: &mut Kernel, mut now_ns: u64, range: Range<u64>) -> u64 {
        let range = range.start..range.end.min(self.size_bytes());
        self.catch_up(kernel, now_ns);
        if self.planner.note_read(range.clone()) {
            self.start_background(kernel, now_ns);
        }
        if self.planner.bypasses(&range) {
            let done_ns = kernel.read(now_ns, self.file, range.clone(), self.backing_flags);
            self.planner.note_read_time(range.end - range.start, done_ns - now_ns);
            return done_ns;
        }
        for (index, bytes) in kernel.block.pieces(range.clone()) {
            while let Err(stall) = self.planner.read(index, bytes.clone(), range.end) {
                now_ns = self.resolve(kernel, now_ns, stall);
            }
        }
        now_ns
    }

    pub fn write(&mut self, kernel: &mut Kernel, mut now_ns: u64, range: Range<u64>) -> u64 {
        self.catch_up(kernel, now_ns);
        for (index, bytes) in kernel.block.pieces(range.clone()) {
            while let Err(stall) = self.planner.write(index, bytes.clone()) {
                now_ns = self.resolve(kernel, now_ns, stall);
            }
        }
        if self.planner.note_write(range) {
            self.start_background(kernel, now_ns);
        }
        now_ns
    }

    /// Afterwards no job is running, and the kernel has all the data.
    pub fn flush(&mut self, kernel: &mut Kernel, mut now_ns: u64) -> u64 {
        self.catch_up(kernel, now_ns);
        if let Some((job, done_ns)) = self.background.take() {
            self.planner.finish(job, true);
            now_ns = done_ns;
        }
        let mut rest = 0..u64::MAX;
        while let Some(stall) = self.planner.write_back(&mut rest, Push::Leave) {
            now_ns = self.resolve(kernel, now_ns, stall);
        }
        now_ns
    }

    fn resolve(&mut self, kernel: &mut Kernel, now_ns: u64, stall: Stall) -> u64 {
        let done_ns = match stall {
            Stall::Run(job) => {
                let done_ns = self.perform(kernel, now_ns, &job);
                self.planner.finish(job, true);
                done_ns
            }
            Stall::Wait => self.background.as_ref().expect("only a running job is waited for").1,
        };
        self.catch_up(kernel, done_ns);
        done_ns
    }

    fn catch_up(&mut self, kernel: &mut Kernel, now_ns: u64) {
        while let Some((job, done_ns)) = self.background.take_if(|(_, done_ns)| *done_ns <= now_ns)
        {
            self.planner.finish(job, true);
            self.start_background(kernel, done_ns);
        }
    }

    fn start_background(&mut self, kernel: &mut Kernel, now_ns: u64) {
        if self.background.is_none()
            && let Some(Stall::Run(job)) = self.planner.next_queued()
        {
            let done_ns = self.perform(kernel, now_ns, &job);
            self.background = Some((job, done_ns));
        }
    }

    fn perform(&mut self, kernel: &mut Kernel, now_ns: u64, job: &Job) -> u64 {
        let (file, flags) = (self.file, self.backing_flags);
        if flags.is_empty() {
            job.advice().for_each(|range| kernel.advise(now_ns, file, range, AccessHint::WillNeed));
        }
        let done_ns = job.runs().fold(now_ns, |clock_ns, (range, _)| match job.kind {
            JobKind::Fetch { .. } => kernel.read(clock_ns, file, range, flags),
            JobKind::WriteBack(_) => kernel.write(clock_ns, file, range, flags),
        });
        match job.kind {
            JobKind::Fetch { .. } => {
                self.planner.note_read_time(job.bytes(), done_ns - now_ns);
                done_ns
            }
            JobKind::WriteBack(Push::Leave) => done_ns,
            JobKind::WriteBack(push) => {
                kernel.flush(done_ns, file, job.extent(), push == Push::Finish)
            }
        }
    }
}
