//! Follows every call through BPF, for scans that sampling cannot make out.
//!
//! Loading takes a tenth of a second and each traced call costs a little. So unless asked for, BPF
//! is loaded in the background, only for a program that sampling has left waiting, and is removed
//! again as soon as it stops helping.

use super::descriptor::Descriptor;
use super::family::ProcessTree;
use super::files::AdvisedFiles;
use iocause_cache::policy::LruMap;
use iocause_core::event::{Call, Direction, Inode, TaskId};
use iocause_core::{Event, FileId, Op};
use iocause_sys::procfs::ProcDir;
use iocause_watch::Source;
use iocause_watch::bpf::{BpfTracer, Scope};
use iocause_watch::inspect::files::status_of;
use std::io;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const WAITING_BEFORE_LOADING: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_millis(500);
const PAUSE_BEFORE_RELOADING: Duration = Duration::from_secs(30);
const EAGER_PAUSE: Duration = Duration::from_micros(500);
const CALM_PAUSE: Duration = Duration::from_millis(4);
const REMEMBERED_FILES: usize = 1 << 16;

/// How to follow the program's calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallSource {
    /// Sample, and turn to BPF while the program still waits for reads.
    Auto,
    Bpf,
    Proc,
}

pub(super) struct CallFollower {
    state: State,
    is_required: bool,
    was_used: bool,
}

enum State {
    Unavailable,
    Idle { waited: Duration, last_look: Instant, fetched_bytes: u64, not_before: Instant },
    Loading(JoinHandle<io::Result<BpfTracer>>),
    Tracing(Box<Tracing>),
}

struct Tracing {
    tracer: BpfTracer,
    files: LruMap<FileId, Traced>,
    last_help: Instant,
}

struct Traced {
    inode: Inode,
    /// A call on it has made a device read since it was last looked up.
    is_cold: bool,
    /// Its id among the advised files, and the task in which that was found.
    advised: Option<(FileId, TaskId)>,
}

impl State {
    fn idle_for(pause: Duration) -> Self {
        let now = Instant::now();
        Self::Idle {
            waited: Duration::ZERO,
            last_look: now,
            fetched_bytes: 0,
            not_before: now + pause,
        }
    }

    fn tracing(mut tracer: BpfTracer, family: &ProcessTree) -> Self {
        for pid in family.processes.keys() {
            // It may have ended since it was listed.
            let _ = tracer.follow(*pid);
        }
        let files = LruMap::new(REMEMBERED_FILES);
        Self::Tracing(Box::new(Tracing { tracer, files, last_help: Instant::now() }))
    }
}

impl CallFollower {
    pub fn new(following: CallSource, family: &ProcessTree) -> io::Result<Self> {
        let state = match following {
            CallSource::Bpf => State::tracing(BpfTracer::start(Scope::Calls)?, family),
            CallSource::Auto if rustix::process::geteuid().is_root() => {
                State::idle_for(Duration::ZERO)
            }
            CallSource::Auto | CallSource::Proc => State::Unavailable,
        };
        Ok(Self { state, is_required: following == CallSource::Bpf, was_used: false })
    }

    pub fn was_used(&self) -> bool {
        self.was_used
    }

    /// Called after each of the sampler's looks.
    pub fn consider(&mut self, has_met_a_wait: bool, family: &ProcessTree, files: &AdvisedFiles) {
        self.state = match std::mem::replace(&mut self.state, State::Unavailable) {
            State::Idle { waited, last_look, fetched_bytes, not_before } => {
                let (now, fetched_now) = (Instant::now(), files.fetched_bytes());
                let waited = match has_met_a_wait {
                    _ if fetched_now > fetched_bytes => waited / 2,
                    true => waited + (now - last_look),
                    false => waited.saturating_sub((now - last_look) / 4),
                };
                if waited >= WAITING_BEFORE_LOADING && now >= not_before {
                    let loader = std::thread::Builder::new().spawn(load);
                    loader.map_or(State::Unavailable, State::Loading)
                } else {
                    let waited = waited.min(WAITING_BEFORE_LOADING);
                    State::Idle { waited, last_look: now, fetched_bytes: fetched_now, not_before }
                }
            }
            State::Loading(loader) if loader.is_finished() => match loader.join() {
                Ok(Ok(tracer)) => State::tracing(tracer, family),
                _ => State::Unavailable,
            },
            other => other,
        };
    }

    /// Acts on the calls made since the last time, and returns the pause. `None` unless tracing.
    pub fn drain(&mut self, proc: &ProcDir, files: &mut AdvisedFiles) -> Option<Duration> {
        let State::Tracing(tracing) = &mut self.state else { return None };
        self.was_used = true;
        if tracing.drain(proc, files).is_err() {
            self.state = State::Unavailable;
            return None;
        }
        let fruitless = tracing.last_help.elapsed();
        if fruitless > PATIENCE && !self.is_required {
            self.state = State::idle_for(PAUSE_BEFORE_RELOADING);
            return None;
        }
        Some((fruitless / 16).clamp(EAGER_PAUSE, CALM_PAUSE))
    }
}

/// Runs only when a CPU has nothing better to do, so the program never waits for it.
fn load() -> io::Result<BpfTracer> {
    const LOWEST_PRIORITY: i32 = 19;
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), LOWEST_PRIORITY);
    BpfTracer::start(Scope::Calls)
}

impl Tracing {
    fn drain(&mut self, proc: &ProcDir, files: &mut AdvisedFiles) -> io::Result<()> {
        let (fetched_bytes, traced) = (files.fetched_bytes(), &mut self.files);
        self.tracer.drain(&mut |event: &Event| match event {
            Event::File(info) => {
                if let Some(inode) = info.inode
                    && traced.get(&info.id).is_none_or(|file| file.inode != inode)
                {
                    traced.insert(info.id, Traced { inode, is_cold: false, advised: None });
                }
            }
            Event::Traffic(traffic) if traffic.direction == Direction::Read => {
                if let Some(file) = traffic.caller.and(traffic.file).and_then(|id| traced.get(&id))
                {
                    file.is_cold = true;
                }
            }
            Event::Call(call) => {
                traced.get(&call.op.file()).and_then(|file| file.follow(proc, call, files));
            }
            _ => {}
        })?;
        if files.fetched_bytes() > fetched_bytes {
            self.last_help = Instant::now();
        }
        Ok(())
    }
}

impl Traced {
    fn follow(&mut self, proc: &ProcDir, call: &Call, files: &mut AdvisedFiles) -> Option<()> {
        let (direction, offset, len) = match call.op {
            Op::Read { offset, len, .. } => (Direction::Read, offset, len),
            Op::Write { offset, len, .. } => (Direction::Write, offset, len),
            Op::Open { .. } | Op::Close { .. } | Op::Truncate { .. } => {
                self.advised = None;
                return None;
            }
            _ => return None,
        };
        if self.advised.is_none() && std::mem::take(&mut self.is_cold) {
            self.advised = self.look_up(proc, call.task, files).map(|id| (id, call.task));
        }
        let (file, task) = self.advised?;
        files.admit(file, direction, call.flags).then_some(())?;
        let op = direction.op(file, offset, len);
        let advice = files.decide([Call { op, ..*call }]);
        if !advice.is_empty() {
            let Ok(task) = proc.task(task.0) else { return self.advised.take().map(drop) };
            files.act(&task, file, &advice);
        }
        Some(())
    }

    /// Events name no descriptor, so this searches the task's own.
    fn look_up(&self, proc: &ProcDir, task: TaskId, files: &mut AdvisedFiles) -> Option<FileId> {
        let directory = proc.task(task.0).ok()?;
        let descriptors = directory.numbered("fd").into_iter().rev();
        descriptors
            .map(|fd| Descriptor { pid: task.0, fd: fd.cast_signed() })
            .find(|descriptor| {
                status_of(&directory, &descriptor.link())
                    .is_some_and(|found| found.stx_ino == self.inode.number)
            })
            .and_then(|descriptor| files.identify(&directory, descriptor))
    }
}
