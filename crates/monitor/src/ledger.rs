//! Each process's waits and traffic by file, in bounded memory. What is too small to keep singly is
//! summed up, so the totals stay whole.

use crate::moment::seconds;
use crate::overview::{FileUse, ProcessRow, Traffic};
use crate::sleeps::{OTHER_FILES, container};
use iocause_core::wait::WaitReason;
use iocause_diagnose::diagnosis::WaitRow;
use iocause_diagnose::profile::WaitTally;
use iocause_watch::machine::ProcessInfo;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(crate) const OTHER_PROCESSES: &str = "(other)";
const MAX_PROCESSES: usize = 256;
const MAX_FILES: usize = 100;
/// Beyond the files that are listed, this many directories have a sum of their own.
const MAX_DIRECTORIES: usize = 20;

/// Weighs traffic against time, as a disk that moves 250 MB a second would.
pub(crate) fn weight(waited_ns: u64, bytes: u64) -> u64 {
    waited_ns.saturating_add(bytes.saturating_mul(4))
}

#[derive(Debug, Default)]
pub(crate) struct FileSums {
    pub waits: BTreeMap<WaitReason, WaitTally>,
    pub traffic: Traffic,
}

impl FileSums {
    fn waited_ns(&self) -> u64 {
        self.waits.values().copied().sum::<WaitTally>().ns
    }

    fn weight(&self) -> u64 {
        weight(self.waited_ns(), self.traffic.bytes())
    }

    fn absorb(&mut self, other: &Self) {
        other
            .waits
            .iter()
            .for_each(|(reason, tally)| *self.waits.entry(*reason).or_default() += *tally);
        self.traffic += other.traffic;
    }
}

#[derive(Debug, Default)]
pub(crate) struct Files(BTreeMap<Option<String>, FileSums>);

impl Files {
    pub fn of(&mut self, path: Option<&str>) -> &mut FileSums {
        if self.0.len() >= 4 * MAX_FILES {
            self.fold();
        }
        self.0.entry(path.map(str::to_owned)).or_default()
    }

    fn absorb(&mut self, other: &Self) {
        other.0.iter().for_each(|(path, sums)| self.of(path.as_deref()).absorb(sums));
    }

    fn fold(&mut self) {
        let mut all: Vec<_> = std::mem::take(&mut self.0).into_iter().collect();
        all.sort_by_cached_key(|(path, sums)| (path.is_some(), Reverse(sums.weight())));
        for (rank, (path, sums)) in all.into_iter().enumerate() {
            let directory = path.as_deref().and_then(|path| path.rsplit_once('/'));
            let beside = directory.map(|(directory, _)| format!("{directory}/{OTHER_FILES}"));
            let has_room =
                self.0.len() < MAX_FILES + MAX_DIRECTORIES || self.0.contains_key(&beside);
            let path = match rank < MAX_FILES {
                true => path,
                false => beside.filter(|_| has_room).or_else(|| Some(OTHER_FILES.to_owned())),
            };
            self.0.entry(path).or_default().absorb(&sums);
        }
    }

    fn weight(&self) -> u64 {
        self.0.values().map(FileSums::weight).fold(0, u64::saturating_add)
    }

    /// Longest first.
    fn wait_rows(&self) -> Vec<WaitRow> {
        let rows = self.0.iter().flat_map(|(path, sums)| {
            sums.waits.iter().map(|(reason, tally)| WaitRow {
                reason: *reason,
                path: path.clone(),
                seconds: seconds(tally.ns),
                count: tally.count,
                longest_seconds: (tally.longest_ns > 0).then(|| seconds(tally.longest_ns)),
                holders: Vec::new(),
                kernel_stack: Vec::new(),
            })
        });
        let mut rows: Vec<WaitRow> = rows.collect();
        rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        rows
    }
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    pid: Option<u32>,
    program: String,
    cgroup: Option<String>,
    container: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger(BTreeMap<Identity, Files>);

impl Ledger {
    pub fn of(&mut self, process: &ProcessInfo) -> &mut Files {
        if self.0.len() >= 4 * MAX_PROCESSES {
            self.fold();
        }
        let (pid, program, cgroup) = (process.pid, process.program.clone(), process.cgroup.clone());
        self.0.entry(Identity { pid, program, cgroup, container: container(process) }).or_default()
    }

    /// Sums the smallest up by program and cgroup, and what then finds no room as one.
    fn fold(&mut self) {
        let mut all: Vec<_> = std::mem::take(&mut self.0).into_iter().collect();
        all.sort_by_cached_key(|(_, files)| Reverse(files.weight()));
        for (rank, (mut who, files)) in all.into_iter().enumerate() {
            if rank >= MAX_PROCESSES {
                who.pid = None;
                if self.0.len() >= MAX_PROCESSES * 5 / 4 && !self.0.contains_key(&who) {
                    who = Identity { program: OTHER_PROCESSES.to_owned(), ..Identity::default() };
                }
            }
            self.0.entry(who).or_default().absorb(&files);
        }
    }

    /// The processes, and all their waits together. `none` is the traffic of one that had none.
    pub fn finish(mut self, none: Traffic) -> (Vec<ProcessRow>, Vec<WaitRow>) {
        self.fold();
        let mut all = Files::default();
        self.0.values().for_each(|files| all.absorb(files));
        all.fold();
        let mut rows: Vec<ProcessRow> =
            self.0.into_iter().map(|(who, files)| row(who, files, none)).collect();
        let bytes = |row: &ProcessRow| row.traffic.bytes();
        rows.sort_by(|a, b| {
            b.waited_seconds.total_cmp(&a.waited_seconds).then(bytes(b).cmp(&bytes(a)))
        });
        (rows, all.wait_rows())
    }
}

fn row(who: Identity, mut files: Files, none: Traffic) -> ProcessRow {
    files.fold();
    let waits = files.wait_rows();
    let mut files: Vec<_> = files.0.into_iter().collect();
    files.sort_by_cached_key(|(_, sums)| Reverse(sums.weight()));
    let mut traffic = none;
    let file = |(path, mut sums): (Option<String>, FileSums)| {
        sums.traffic += none;
        traffic += sums.traffic;
        FileUse { path, waited_seconds: seconds(sums.waited_ns()), traffic: sums.traffic }
    };
    let files: Vec<FileUse> = files.into_iter().map(file).collect();
    ProcessRow {
        pid: who.pid,
        process: who.program,
        cgroup: who.cgroup,
        container: who.container,
        waited_seconds: files.iter().fold(0.0, |sum, file| sum + file.waited_seconds),
        waits,
        files,
        traffic,
    }
}
