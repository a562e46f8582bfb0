//! One job's files: which are open, and whose turn it is.

use super::random::{Choice, Tausworthe};
use super::requests::Cursor;
use super::task::Task;
use crate::fio::input::job::{Advice, FileServiceType};
use iocause_core::op::{AccessHint, Op, SyncKind};
use iocause_workload::Step;
use std::collections::VecDeque;
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Closed,
    Open,
    /// Closed, with nothing left to do in this pass.
    Done,
}

pub struct FileSet {
    task: Arc<Task>,
    pub cursors: Vec<Cursor>,
    /// Steps that come before any more are made.
    pub due: VecDeque<Step>,
    states: Vec<State>,
    open_count: usize,
    done_count: usize,
    generator: Tausworthe,
    current: usize,
    turns_left: u64,
    next_in_line: usize,
}

impl FileSet {
    pub fn new(task: Arc<Task>) -> Self {
        Self {
            cursors: task.regions.iter().map(|region| Cursor::new(&task, *region)).collect(),
            due: VecDeque::with_capacity(8 + 2 * task.regions.len()),
            states: vec![State::Closed; task.regions.len()],
            open_count: 0,
            done_count: 0,
            generator: task.seeds.generator(Choice::File),
            current: 0,
            turns_left: 0,
            next_in_line: 0,
            task,
        }
    }

    pub fn push(&mut self, op: Op) {
        self.due.push_back(Step::Do(op));
    }

    pub fn are_all_done(&self) -> bool {
        self.done_count == self.states.len()
    }

    /// Opens the file whose turn it is, and gives its position; `None` if all are done.
    #[inline]
    pub fn choose(&mut self) -> Option<usize> {
        let files = &self.task.job.files;
        if self.states[self.current] == State::Open {
            if self.states.len() == 1 || files.service == FileServiceType::Sequential {
                return Some(self.current);
            }
            if self.turns_left > 0 {
                self.turns_left -= 1;
                return Some(self.current);
            }
        }
        self.turns_left = files.service_run - 1;
        self.choose_another()
    }

    fn choose_another(&mut self) -> Option<usize> {
        if self.are_all_done() {
            return None;
        }
        let count = self.states.len();
        let files = &self.task.job.files;
        let may_open = files.max_open.is_none_or(|most| self.open_count < most as usize);
        self.current = loop {
            let index = match files.service {
                FileServiceType::Random => self.generator.below(count as u64) as usize,
                _ => self.next_in_line,
            };
            self.next_in_line = (self.next_in_line + 1) % count;
            match self.states[index] {
                State::Open => break index,
                State::Closed if may_open => break index,
                _ => {}
            }
        };
        self.open(self.current);
        Some(self.current)
    }

    /// Opens a file, unless it is open, with fio's advice to the kernel.
    pub fn open(&mut self, index: usize) {
        match std::mem::replace(&mut self.states[index], State::Open) {
            State::Open => return,
            State::Done => self.done_count -= 1,
            State::Closed => {}
        }
        self.open_count += 1;
        self.cursors[index].rewind();
        let region = self.cursors[index].region;
        self.push(Op::Open { file: region.file, flags: self.task.open_flags() });
        self.invalidate(index);
        let hint = match (self.task.job.files.advice, self.task.job.access.is_random) {
            (Advice::None, _) => return,
            (Advice::Random, _) | (Advice::ByPattern, true) => AccessHint::Random,
            (Advice::Sequential, _) | (Advice::ByPattern, false) => AccessHint::Sequential,
        };
        self.push(Op::Advise { file: region.file, offset: region.start, len: region.len, hint });
    }

    /// As [`FileSet::open`], closing the current file if no more may be open.
    pub fn switch_to(&mut self, index: usize) {
        let most = self.task.job.files.max_open.map_or(usize::MAX, |most| most as usize);
        if self.states[index] != State::Open && self.open_count >= most {
            let open = Some(self.current).filter(|at| self.states[*at] == State::Open);
            let open = open.or_else(|| self.states.iter().position(|state| *state == State::Open));
            open.into_iter().for_each(|open| self.close(open));
        }
        self.open(index);
        self.current = index;
    }

    pub fn invalidate(&mut self, index: usize) {
        let region = self.cursors[index].region;
        if self.task.invalidates {
            let hint = AccessHint::DontNeed;
            self.push(Op::Advise {
                file: region.file,
                offset: region.start,
                len: region.len,
                hint,
            });
        }
    }

    fn close(&mut self, index: usize) {
        if self.states[index] == State::Open {
            self.states[index] = State::Closed;
            self.open_count -= 1;
            self.push(Op::Close { file: self.cursors[index].region.file });
        }
    }

    /// Closes a file that has nothing left to do in this pass.
    pub fn retire(&mut self, index: usize) {
        self.close(index);
        self.states[index] = State::Done;
        self.done_count += 1;
    }

    pub fn sync(&mut self, index: usize, kind: SyncKind) {
        self.push(Op::Sync { file: self.cursors[index].region.file, kind });
    }

    /// A read that leaves the file's place in the pass as it is.
    pub fn read_aside(&mut self, index: usize, offset: u64, len: u64) {
        let (file, is_open) = (self.cursors[index].region.file, self.states[index] == State::Open);
        if !is_open {
            self.push(Op::Open { file, flags: self.task.open_flags() });
        }
        self.push(Op::Read { file, offset, len });
        if !is_open {
            self.push(Op::Close { file });
        }
    }

    /// Flushes every file, opening for a moment those that are closed.
    pub fn sync_all(&mut self) {
        for index in 0..self.states.len() {
            let (file, is_open) =
                (self.cursors[index].region.file, self.states[index] == State::Open);
            if !is_open {
                self.push(Op::Open { file, flags: self.task.open_flags() });
            }
            self.sync(index, SyncKind::All);
            if !is_open {
                self.push(Op::Close { file });
            }
        }
    }

    /// Closes every file, and makes each ready for another pass.
    pub fn close_all(&mut self) {
        (0..self.states.len()).for_each(|index| self.close(index));
        self.states.fill(State::Closed);
        self.done_count = 0;
        if self.task.seeds.repeat {
            self.generator = self.task.seeds.generator(Choice::File);
        }
    }
}
