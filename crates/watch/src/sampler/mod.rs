//! The tracer that never stops the program: it samples `/proc`.
//!
//! Every few milliseconds it notes where each task is asleep. Less often it closes a window: it
//! reads the descriptors' cursors, and turns the window's counters and samples into estimated
//! calls.

mod budget;
mod cursors;
mod flows;
mod flushes;
mod process;
mod task;
mod window;

use super::Source;
use super::inspect::files::Files;
use super::inspect::report_unseen;
use super::inspect::sightings::Sightings;
use budget::Budget;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::units::show_count;
use iocause_core::{Event, EventSink, Evidence};
use iocause_sys::process_tree::descendants;
use iocause_sys::procfs::{ProcDir, raise_descriptor_limit};
use process::SampledProcess;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};
use task::TaskOrigin;
use window::WindowEnd;

const SHORTEST_SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
const SHORTEST_WINDOW: Duration = Duration::from_millis(12);
/// Fewer calls than this on unknown descriptors are a program's start-up.
const REPORTED_UNPLACED_CALLS: u64 = 2000;

/// What the samples of all processes share.
#[derive(Default)]
struct Shared {
    files: Files,
    sightings: Sightings,
    /// What was met with that cannot be seen into, in words for the report.
    blind_spots: BTreeSet<&'static str>,
}

pub struct Sampler {
    proc: ProcDir,
    evidence: Evidence,
    /// Kernels built without `CONFIG_PROC_CHILDREN` do not list a task's children.
    lists_children: bool,
    start: Instant,
    processes: BTreeMap<u32, SampledProcess>,
    shared: Shared,
    samples: Budget,
    windows: Budget,
    window_start_ns: u64,
    unplaced_calls: u64,
    refused_processes: Vec<u32>,
}

impl Sampler {
    pub fn start() -> io::Result<Self> {
        let proc = ProcDir::root()?;
        let own = proc.task(std::process::id())?;
        if !own.has_scheduler_counters() || own.open("io").is_err() {
            return Err(io::Error::other(
                "this kernel keeps no counters for each task (CONFIG_SCHED_INFO and \
                 CONFIG_TASK_IO_ACCOUNTING)",
            ));
        }
        let mut facts = Facts::CALL_TIMES | Facts::SPANS | Facts::DEVICE_READ_BYTES;
        facts.set(Facts::THROTTLING | Facts::WAITS, own.open("wchan").is_ok());
        raise_descriptor_limit();
        Ok(Self {
            proc,
            evidence: Evidence { tracer: Tracer::Proc, facts },
            lists_children: own.open("children").is_ok(),
            start: Instant::now(),
            processes: BTreeMap::new(),
            shared: Shared::default(),
            samples: Budget::new(SHORTEST_SAMPLE_INTERVAL),
            windows: Budget::new(SHORTEST_WINDOW),
            window_start_ns: 0,
            unplaced_calls: 0,
            refused_processes: Vec::new(),
        })
    }

    fn now_ns(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    fn add(&mut self, pid: u32, origin: TaskOrigin) -> io::Result<()> {
        if !self.processes.contains_key(&pid) && pid != std::process::id() {
            self.processes.insert(pid, SampledProcess::open(&self.proc, pid, origin)?);
        }
        Ok(())
    }

    fn sample(&mut self, sink: &mut dyn EventSink) {
        let now_ns = self.now_ns();
        for process in self.processes.values_mut() {
            process.sample(now_ns, &mut self.shared, sink);
        }
    }

    fn close_window(&mut self, is_last: bool, sink: &mut dyn EventSink) {
        let now_ns = self.now_ns();
        let born =
            TaskOrigin::Born { after_ns: std::mem::replace(&mut self.window_start_ns, now_ns) };
        let mut parents: Vec<u32> = self.processes.keys().copied().collect();
        while let Some(parent) = parents.pop() {
            for child in self.children_of(parent) {
                if self.processes.contains_key(&child) {
                    continue;
                }
                match self.add(child, born) {
                    Ok(()) => parents.push(child),
                    Err(error) => self.note_refusal(child, &error),
                }
            }
        }
        for process in self.processes.values_mut() {
            process.find_threads(&self.proc, born);
            self.unplaced_calls +=
                process.close_window(WindowEnd { now_ns, is_last }, &mut self.shared, sink);
        }
        self.processes.retain(|_, process| process.is_alive());
    }

    fn children_of(&self, pid: u32) -> Vec<u32> {
        match self.processes.get(&pid).filter(|process| process.has_run()) {
            Some(process) if self.lists_children => process.children(),
            Some(_) => descendants(&self.proc, pid),
            None => Vec::new(),
        }
    }

    fn note_refusal(&mut self, pid: u32, error: &io::Error) {
        const NAMED_LIMIT: usize = 4;
        if error.kind() == io::ErrorKind::PermissionDenied
            && self.refused_processes.len() < NAMED_LIMIT
            && !self.refused_processes.contains(&pid)
        {
            self.refused_processes.push(pid);
        }
    }
}

impl Source for Sampler {
    fn excuse(&mut self, cpu_time: Duration) {
        self.windows.excuse(cpu_time);
    }

    fn evidence(&self) -> Evidence {
        self.evidence
    }

    fn follow(&mut self, pid: u32) -> io::Result<()> {
        let added = self.add(pid, TaskOrigin::Present { at_ns: self.now_ns() });
        added.map_err(|error| {
            self.note_refusal(pid, &error);
            match error.kind() {
                io::ErrorKind::PermissionDenied => io::Error::other(format!(
                    "process {pid} is another user's, or may not be inspected; run iocause as \
                     that user or with sudo"
                )),
                _ => error,
            }
        })
    }

    fn drain(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        if self.samples.is_due() {
            self.sample(sink);
        }
        // This also pays for the waking up, and for whatever the caller did meanwhile.
        self.samples.pay_since(self.windows.paid_until());
        if self.windows.is_due() {
            self.close_window(false, sink);
        }
        self.windows.pay_since(self.samples.paid_until());
        Ok(())
    }

    fn interval(&self) -> Duration {
        self.samples.time_left()
    }

    fn finish(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        self.sample(sink);
        self.close_window(true, sink);
        let mut report_blind_spot = |what: String| sink.record(&Event::NotVisible(what));
        report_blind_spot(
            "single calls, and files and processes that came and went between samples".into(),
        );
        if self.unplaced_calls >= REPORTED_UNPLACED_CALLS {
            let calls = show_count(self.unplaced_calls);
            report_blind_spot(format!(
                "{calls} reads and writes on pipes, sockets, devices or briefly open files"
            ));
        }
        for pid in &self.refused_processes {
            report_unseen(format!("process {pid}, which this user may not inspect"), sink);
        }
        self.shared.blind_spots.iter().for_each(|what| report_unseen((*what).to_owned(), sink));
        Ok(())
    }
}
