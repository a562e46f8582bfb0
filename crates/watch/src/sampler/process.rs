//! Samples the threads of one process.

use super::Shared;
use super::cursors::{Cursors, DescriptorTable};
use super::task::{ProcessContext, SampledTask, TaskOrigin};
use super::window::WindowEnd;
use crate::inspect::descriptors::{Process, Resolver};
use crate::inspect::files::Files;
use crate::inspect::report_task;
use iocause_core::EventSink;
use iocause_sys::procfs::{ProcDir, Stat, numbers};
use std::collections::BTreeMap;
use std::io::{self, Read};

pub struct SampledProcess {
    pid: u32,
    directory: ProcDir,
    tasks: BTreeMap<u32, SampledTask>,
    shared: Process,
    cursors: Cursors,
    is_native: bool,
    is_announced: bool,
    /// Its cursors must be read once before their movement can be told.
    needs_baseline: bool,
}

impl SampledProcess {
    pub fn open(proc: &ProcDir, pid: u32, origin: TaskOrigin) -> io::Result<Self> {
        let directory = proc.process(pid)?;
        let mut tasks = BTreeMap::new();
        let mut last_error = io::ErrorKind::NotFound.into();
        for tid in directory.numbered("task") {
            match SampledTask::open(proc, tid, origin) {
                Ok(task) => drop(tasks.insert(tid, task)),
                Err(error) => last_error = error,
            }
        }
        if tasks.is_empty() {
            let has_ended = Stat::of(&directory).is_none_or(|stat| stat.is_exiting);
            return Err(if has_ended { io::ErrorKind::NotFound.into() } else { last_error });
        }
        Ok(Self {
            pid,
            directory,
            tasks,
            shared: Process::default(),
            cursors: Cursors::default(),
            is_native: true,
            is_announced: false,
            needs_baseline: matches!(origin, TaskOrigin::Present { .. }),
        })
    }

    /// A zombie is kept until it is reaped, so that it is not found again as a new child.
    pub fn is_alive(&self) -> bool {
        !self.tasks.is_empty()
    }

    pub fn has_run(&self) -> bool {
        self.tasks.values().any(SampledTask::has_run)
    }

    pub fn children(&self) -> Vec<u32> {
        let active = self.tasks.values().filter(|task| task.has_run());
        let lists: Vec<Vec<u8>> =
            active.filter_map(|task| task.handles.directory.read("children")).collect();
        lists.iter().flat_map(|list| numbers(list)).map(|pid| pid as u32).collect()
    }

    pub fn find_threads(&mut self, proc: &ProcDir, origin: TaskOrigin) {
        if !self.has_run() {
            return;
        }
        for tid in self.directory.numbered("task") {
            if !self.tasks.contains_key(&tid)
                && let Ok(task) = SampledTask::open(proc, tid, origin)
            {
                self.tasks.insert(tid, task);
                self.is_announced = false;
            }
        }
    }

    pub fn sample(&mut self, now_ns: u64, all: &mut Shared, sink: &mut dyn EventSink) {
        if std::mem::take(&mut self.needs_baseline) {
            self.announce(all, sink);
            self.scan(&mut all.files, sink);
        }
        let (process, cursors, is_native) = (&mut self.shared, &mut self.cursors, self.is_native);
        let mut context = ProcessContext { process, cursors, all, sink, is_native };
        self.tasks.values_mut().for_each(|task| task.sample(now_ns, &mut context));
    }

    /// Returns the number of calls that no file was found for.
    pub fn close_window(
        &mut self,
        end: WindowEnd,
        all: &mut Shared,
        sink: &mut dyn EventSink,
    ) -> u64 {
        let mut table = DescriptorTable::default();
        if self.has_run() {
            self.announce(all, sink);
            self.tasks.values_mut().filter(|task| task.has_run()).for_each(SampledTask::refresh);
            table = self.scan(&mut all.files, sink);
        }
        let (process, cursors, is_native) = (&mut self.shared, &mut self.cursors, self.is_native);
        let mut context = ProcessContext { process, cursors, all, sink, is_native };
        let windows: Vec<_> =
            self.tasks.values_mut().map(|task| task.close_window(end, &mut context)).collect();
        let reports = windows.into_iter().zip(self.tasks.values_mut());
        let unplaced_calls = reports
            .map(|(window, task)| {
                window.report(&mut table, &mut task.flows, &mut all.sightings, sink)
            })
            .sum();
        self.tasks.retain(|_, task| task.is_alive);
        unplaced_calls
    }

    fn scan(&mut self, files: &mut Files, sink: &mut dyn EventSink) -> DescriptorTable {
        // The main thread may have ended, and then has no descriptors.
        let Some(task) = self.tasks.values_mut().find(|task| task.is_alive && !task.is_zombie())
        else {
            return DescriptorTable::default();
        };
        let (task, process) = (&mut task.handles, &mut self.shared);
        self.cursors.scan(&mut Resolver { task, process, files, sink, stream: &mut None })
    }

    /// Announces new threads, and all of them after an exec.
    fn announce(&mut self, all: &mut Shared, sink: &mut dyn EventSink) {
        let program = self.directory.program();
        if program != self.shared.program && !program.is_empty() {
            self.shared = Process::new(program, true);
            self.is_native = is_native(&self.directory);
            self.is_announced = false;
            if !self.is_native {
                all.blind_spots.insert("the calls of a 32-bit program");
            }
            if self.directory.link("root").is_none()
                && Stat::of(&self.directory).is_some_and(|stat| !stat.is_exiting)
            {
                all.blind_spots.insert("the calls of a program that its own user may not inspect");
            }
        }
        if !std::mem::replace(&mut self.is_announced, true) {
            for task in self.tasks.values() {
                report_task(task.id, self.pid, &self.shared.program, sink);
            }
        }
    }
}

fn is_native(process: &ProcDir) -> bool {
    const ELF_CLASS_64: u8 = 2;
    let mut header = [0; 5];
    let is_read =
        process.open("exe").and_then(|mut program| program.read_exact(&mut header)).is_ok();
    cfg!(target_pointer_width = "64") && (!is_read || header[4] == ELF_CLASS_64)
}
