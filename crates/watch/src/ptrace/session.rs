//! The tracing loop: serves each stop, and keeps track of tasks and processes.

use super::clock::Clock;
use super::stops::{Next, Stops};
use super::task::{CLOSED_PROGRAM, StopContext, Task, TracerState};
use crate::inspect::descriptors::Process;
use crate::inspect::files::Files;
use crate::inspect::report_task;
use iocause_core::event::TaskId;
use iocause_core::evidence::Facts;
use iocause_core::{Event, EventSink, Evidence};
use iocause_sys::procfs::{ProcDir, raise_descriptor_limit};
use iocause_sys::ptrace::{Stop, Tracee, loses_privileges};
use iocause_sys::seccomp::NATIVE_ARCH;
use iocause_traces::recording::{Header, RecordingWriter};
use rustc_hash::FxHashMap;
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

/// Held-back events are sent at least this often, for the live totals.
const TICKS_A_FLUSH: u64 = 20;

/// Traces `command` and all that it starts until it ends, and writes a recording to `socket`.
pub fn record(command: Tracee, socket: UnixStream, evidence: Evidence) -> io::Result<()> {
    raise_descriptor_limit();
    let header = Header {
        evidence,
        command: String::new(),
        fix_arguments: None,
        environment: Default::default(),
    };
    let mut recording = RecordingWriter::new(socket, &header)?;
    let mut session = Session::new(evidence)?;
    let mut stops = Stops::start(&session.proc);
    let mut ticks: u64 = 0;
    loop {
        match stops.next() {
            Next::Stopped(tracee, Stop::Gone, _) if tracee == command => break,
            Next::Stopped(tracee, stop, when) => {
                let serve = AssertUnwindSafe(|| session.serve(tracee, stop, &when, &mut recording));
                if let Err(panic) = catch_unwind(serve) {
                    tracee.resume(stop);
                    resume_unwind(panic);
                }
            }
            Next::Tick => {
                session.sample_waits(&mut recording);
                ticks += 1;
                if ticks.is_multiple_of(TICKS_A_FLUSH) {
                    recording.flush();
                }
            }
            Next::NoTraceeLeft => break,
        }
    }
    session.finish(command, &mut recording);
    recording.finish().map(drop)
}

struct Session {
    proc: ProcDir,
    tasks: FxHashMap<Tracee, Task>,
    processes: FxHashMap<u32, Process>,
    shared: TracerState,
    /// Until its first exec, the command's process runs our own code.
    has_begun: bool,
}

impl Session {
    fn new(evidence: Evidence) -> io::Result<Self> {
        let shared = TracerState {
            files: Files::default(),
            clock: Clock::new(),
            has_times: evidence.has(Facts::CALL_TIMES),
            calls: 0,
            sightings: Default::default(),
            recent_sightings: Default::default(),
            blind_spots: Vec::new(),
        };
        let (tasks, processes) = Default::default();
        Ok(Self { proc: ProcDir::root()?, tasks, processes, shared, has_begun: false })
    }

    fn serve(
        &mut self,
        tracee: Tracee,
        stop: Stop,
        when: &RangeInclusive<Instant>,
        sink: &mut dyn EventSink,
    ) {
        match stop {
            Stop::Gone => return self.remove(tracee, sink),
            Stop::Exec => self.begin_program(tracee, when, sink),
            _ => {}
        }
        let task = self.tasks.get_mut(&tracee).filter(|_| stop != Stop::Exec);
        let Some(task) = task else {
            if self.has_begun && self.add(tracee, stop, sink).is_none() {
                self.shared
                    .report_blind_spot("a task whose files in /proc could not be opened", sink);
            }
            self.shared.clock.resumed_at = Instant::now();
            return tracee.resume(stop);
        };
        let process = self.processes.entry(task.pid).or_default();
        if let Some(changed) =
            task.serve(stop, &mut StopContext { when, process, shared: &mut self.shared, sink })
        {
            self.processes.values_mut().for_each(|process| process.forget_file(changed));
        }
    }

    fn sample_waits(&mut self, sink: &mut dyn EventSink) {
        for task in self.tasks.values_mut() {
            task.sample_wait(self.processes.entry(task.pid).or_default(), &mut self.shared, sink);
        }
    }

    fn add(&mut self, tracee: Tracee, stop: Stop, sink: &mut dyn EventSink) -> Option<()> {
        // As for any request, the answer comes once the task's counters have settled.
        let is_native = tracee.call_info().is_none_or(|info| Some(info.arch) == NATIVE_ARCH);
        let directory = self.proc.task(tracee.0).ok()?;
        let pid = directory.process_id()?;
        if !is_native {
            self.shared.report_blind_spot("the calls of a 32-bit program", sink);
        }
        let process = self.processes.entry(pid).or_default();
        if process.threads == 0 {
            *process = Process::new(directory.program(), stop != Stop::Exec);
        }
        process.threads += 1;
        report_task(TaskId(tracee.0), pid, &process.program, sink);
        self.tasks.insert(tracee, Task::new(tracee, pid, is_native, directory, &self.shared.clock));
        Some(())
    }

    fn remove(&mut self, tracee: Tracee, sink: &mut dyn EventSink) {
        let Some(mut task) = self.tasks.remove(&tracee) else { return };
        task.clock.report(sink);
        let process = self.processes.entry(task.pid).or_default();
        process.threads = process.threads.saturating_sub(1);
        if process.threads == 0 {
            self.processes.remove(&task.pid);
        }
    }

    /// Drops what was known of the old program. A thread that execs takes the id of its process.
    fn begin_program(
        &mut self,
        tracee: Tracee,
        when: &RangeInclusive<Instant>,
        sink: &mut dyn EventSink,
    ) {
        let former = tracee.former().unwrap_or(tracee);
        if let Some(task) = self.tasks.get_mut(&tracee).filter(|_| former == tracee) {
            let process = self.processes.entry(task.pid).or_default();
            task.end_between_calls(
                false,
                &mut StopContext { when, process, shared: &mut self.shared, sink },
            );
        }
        self.remove(former, sink);
        self.remove(tracee, sink);
        self.has_begun = true;
        let program = self.proc.task(tracee.0).ok().and_then(|task| task.link("exe"));
        match program {
            Some(program) if loses_privileges(&program) => self.shared.report_blind_spot(
                "a setuid program, which ran without its rights under this tracer; try --tracer proc",
                sink,
            ),
            Some(_) => {}
            None => self.shared.report_blind_spot(CLOSED_PROGRAM, sink),
        }
    }

    fn finish(&mut self, command: Tracee, sink: &mut dyn EventSink) {
        self.remove(command, sink);
        let elapsed_ns = self.shared.clock.now_ns();
        let now = Instant::now();
        for task in self.tasks.values_mut() {
            let (when, process) = (&(now..=now), self.processes.entry(task.pid).or_default());
            task.end_between_calls(
                true,
                &mut StopContext { when, process, shared: &mut self.shared, sink },
            );
            task.clock.report(sink);
        }
        sink.record(&Event::End { elapsed_ns });
    }
}
