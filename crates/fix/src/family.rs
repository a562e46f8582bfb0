//! The processes and threads that are being helped.

use iocause_sys::process_tree::descendants;
use iocause_sys::procfs::{IoCounters, ProcDir, numbers, reread};
use iocause_watch::inspect::cpu_time;
use rustix::process::{Pid, WaitId, WaitIdOptions, getpid, set_child_subreaper, waitid};
use std::collections::BTreeMap;
use std::fs::File;
use std::time::{Duration, Instant};

const MOST_PROCESSES: usize = 4096;
/// Listing threads and children may take this small a share of one CPU.
const PAUSE_PER_REFRESH_COST: u32 = 100;
/// Or these, while a list is learned, which must not miss a short process's waits.
const LEARNING_PAUSE_PER_COST: u32 = 20;
const URGENT_PAUSE_PER_COST: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct ProcessTree {
    pub processes: BTreeMap<u32, Process>,
    root: u32,
    /// Children that iocause had before the command. `None` if it is adopting no orphans.
    earlier_children: Option<Vec<u32>>,
    /// When the last refresh ended, and the CPU time that it took.
    last_refresh: Option<(Instant, Duration)>,
    /// `/proc/loadavg`, and the id of the machine's newest task, as that last gave it.
    newest_task: Option<(File, Option<u64>)>,
}

pub(super) struct Process {
    pub directory: ProcDir,
    /// `None` while the process hides itself, as a setuid one does.
    pub io: Option<File>,
    pub counters: IoCounters,
    pub threads: BTreeMap<u32, Thread>,
    /// Where the next look at a process with many threads begins.
    pub next_thread: u32,
}

pub(super) struct Thread {
    pub directory: ProcDir,
    pub syscall: Option<File>,
}

impl ProcessTree {
    /// Makes iocause the parent of whatever the command's processes leave behind, so none is missed.
    pub fn adopt_orphans(proc: &ProcDir) -> Self {
        let earlier_children =
            set_child_subreaper(Some(getpid())).ok().map(|()| own_children(proc));
        Self { earlier_children, ..Self::default() }
    }

    pub fn begin_with(&mut self, proc: &ProcDir, root: u32) {
        self.root = root;
        self.refresh(proc);
    }

    /// Whether anything that the command started may still be running.
    pub fn has_adopted(&self, proc: &ProcDir) -> bool {
        // A process can be adopted while the list is read, but only as its parent leaves the list.
        self.earlier_children.is_none() || (0..2).any(|_| !self.reap_adopted(proc).is_empty())
    }

    /// Returns those that are still running.
    fn reap_adopted(&self, proc: &ProcDir) -> Vec<u32> {
        let Some(earlier) = &self.earlier_children else { return Vec::new() };
        let mut adopted = own_children(proc);
        adopted.retain(|pid| *pid != self.root && !earlier.contains(pid) && !reap(*pid));
        adopted
    }

    pub fn refresh_when_due(&mut self, proc: &ProcDir) {
        if self.is_due(PAUSE_PER_REFRESH_COST) {
            self.refresh(proc);
        }
    }

    /// Refreshes sooner than is due, if any process or thread has been made.
    pub fn refresh_if_forked(&mut self, proc: &ProcDir, is_urgent: bool) {
        if !self.is_due(if is_urgent { URGENT_PAUSE_PER_COST } else { LEARNING_PAUSE_PER_COST }) {
            return;
        }
        let opened = || Some((proc.open("loadavg").ok()?, None));
        let Some((file, before)) = self.newest_task.take().or_else(opened) else { return };
        let newest = reread::<128, _>(&file, |text| {
            numbers(text.rsplit(|byte| *byte == b' ').next()?).next()
        });
        self.newest_task = Some((file, newest));
        if newest != before {
            self.refresh(proc);
        }
    }

    fn is_due(&self, pause_per_cost: u32) -> bool {
        let has_rested = |(when, cost): (Instant, Duration)| {
            when.elapsed() >= LONGEST_PAUSE.min(cost * pause_per_cost)
        };
        self.last_refresh.is_none_or(has_rested)
    }

    fn refresh(&mut self, proc: &ProcDir) {
        let before = cpu_time();
        let mut found = self.reap_adopted(proc);
        if self.processes.is_empty() && self.last_refresh.is_none() {
            found.push(self.root);
        }
        self.processes.retain(|pid, process| process.refresh(proc, *pid, &mut found));
        while let Some(pid) = found.pop() {
            let is_wanted = pid != std::process::id() && self.processes.len() < MOST_PROCESSES;
            if is_wanted
                && !self.processes.contains_key(&pid)
                && let Ok(directory) = proc.process(pid)
            {
                let mut process = Process::new(directory);
                process.refresh(proc, pid, &mut found);
                self.processes.insert(pid, process);
            }
        }
        self.last_refresh = Some((Instant::now(), cpu_time() - before));
    }
}

impl Process {
    fn new(directory: ProcDir) -> Self {
        let (counters, threads) = (IoCounters::default(), BTreeMap::new());
        Self { directory, io: None, counters, threads, next_thread: 0 }
    }

    /// Adds its children to `found`, and says whether it still exists.
    fn refresh(&mut self, proc: &ProcDir, pid: u32, found: &mut Vec<u32>) -> bool {
        let mut known = std::mem::take(&mut self.threads);
        for tid in self.directory.numbered("task") {
            let new = || proc.task(tid).ok().map(|directory| Thread { directory, syscall: None });
            let Some(mut thread) = known.remove(&tid).or_else(new) else { continue };
            thread.syscall = thread.syscall.or_else(|| thread.directory.open("syscall").ok());
            self.threads.insert(tid, thread);
        }
        self.io = self.io.take().or_else(|| self.directory.open("io").ok());
        found.extend(children(proc, pid, self.threads.values().map(|thread| &thread.directory)));
        !self.threads.is_empty()
    }
}

fn children<'a>(proc: &ProcDir, pid: u32, threads: impl Iterator<Item = &'a ProcDir>) -> Vec<u32> {
    let mut found = Vec::new();
    for thread in threads {
        match thread.read("children") {
            Some(list) => found.extend(numbers(&list).map(|child| child as u32)),
            // Some kernels are built without the list.
            None if thread.open("stat").is_ok() => return descendants(proc, pid),
            None => {}
        }
    }
    found
}

/// Orphans go to the main thread, which is also the one that runs commands.
fn own_children(proc: &ProcDir) -> Vec<u32> {
    let pid = std::process::id();
    children(proc, pid, proc.task(pid).iter())
}

fn reap(pid: u32) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
    Pid::from_raw(pid.cast_signed())
        .is_some_and(|pid| matches!(waitid(WaitId::Pid(pid), options), Ok(Some(_))))
}
