//! Says who a process outside the watch is, and what it has open.

use super::family::{Family, Identity};
use super::helpers::is_ours;
use super::pace::{self, Pace};
use iocause_core::surroundings::{Neighbour, NeighbourTraffic};
use iocause_sys::cgroups::Membership;
use iocause_sys::procfs::{DescriptorInfo, ProcDir};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Only this many of a process's descriptors are looked at.
const MAX_DESCRIPTORS: usize = 256;
/// Less write-back than this is not worth a search for its writer.
const MIN_SEARCHED_BYTES: u64 = 1 << 20;
const MAX_SEARCH_TIME: Duration = Duration::from_millis(10);
/// Answers are dropped after this long, since ids and paths are used again.
const REMEMBERED_TIME: Duration = Duration::from_secs(10);

pub fn describe(proc: &ProcDir, pid: u32) -> Neighbour {
    let process = proc.process(pid).map(|process| process.program()).ok();
    Neighbour { pid: Some(pid), process, cgroup: cgroup_of(proc, pid) }
}

fn cgroup_of(proc: &ProcDir, pid: u32) -> Option<String> {
    Membership(proc.read(&format!("{pid}/cgroup"))?).most_telling()
}

/// A process's descriptors that have a path, the highest first.
pub fn open_paths(process: &ProcDir) -> impl Iterator<Item = (u32, PathBuf)> {
    let descriptors = process.numbered("fd").into_iter().rev().take(MAX_DESCRIPTORS);
    let paths = descriptors.filter_map(|it| Some((it, process.link(&format!("fd/{it}"))?)));
    paths.filter(|(_, path)| path.is_absolute())
}

pub fn descriptor_info(process: &ProcDir, descriptor: u32) -> Option<DescriptorInfo> {
    DescriptorInfo::read(&process.open(&format!("fdinfo/{descriptor}")).ok()?)
}

pub fn is_writable(info: DescriptorInfo) -> bool {
    info.flag_bits & libc::O_ACCMODE != libc::O_RDONLY
}

#[derive(Clone)]
enum Writer {
    Watched,
    Other(Neighbour),
    Unknown,
}

/// Completes what a tracer knows of neighbours.
pub struct Owners {
    cgroups: FxHashMap<u32, Option<String>>,
    writers: FxHashMap<String, Writer>,
    since: Instant,
    searches: Pace,
}

impl Owners {
    pub fn new() -> Self {
        let (cgroups, writers) = Default::default();
        Self { cgroups, writers, since: Instant::now(), searches: Pace::new(200) }
    }

    /// Returns false if the traffic turns out to be the program's own, or ours.
    pub fn complete(
        &mut self,
        traffic: &mut NeighbourTraffic,
        may_search: bool,
        proc: &ProcDir,
        family: &Family,
    ) -> bool {
        if self.since.elapsed() > REMEMBERED_TIME {
            (self.cgroups, self.writers) = Default::default();
            self.since = Instant::now();
        }
        match (traffic.neighbour.pid, &traffic.path) {
            (Some(pid), _) if traffic.neighbour.cgroup.is_none() => {
                let cgroup = self.cgroups.entry(pid).or_insert_with(|| cgroup_of(proc, pid));
                traffic.neighbour.cgroup = cgroup.clone();
            }
            (None, Some(path)) if traffic.writes.bytes > 0 => {
                let is_worth_it = may_search && traffic.writes.bytes >= MIN_SEARCHED_BYTES;
                if is_worth_it && !self.writers.contains_key(path) && self.searches.is_due() {
                    let cost = pace::cost_of(|| {
                        self.writers.insert(path.clone(), writer_of(Path::new(path), proc, family));
                    });
                    self.searches.rest(cost, Duration::ZERO);
                }
                match self.writers.get(path) {
                    Some(Writer::Watched) => return false,
                    Some(Writer::Other(writer)) => traffic.neighbour = writer.clone(),
                    _ => {}
                }
            }
            _ => {}
        }
        !is_ours(&traffic.neighbour)
    }
}

/// The newest processes are tried first, for as long as the tracer can be kept waiting.
fn writer_of(path: &Path, proc: &ProcDir, family: &Family) -> Writer {
    let start = Instant::now();
    let writes_it = |pid: &u32| {
        proc.process(*pid).is_ok_and(|process| {
            open_paths(&process).any(|(descriptor, open)| {
                open == path && descriptor_info(&process, descriptor).is_some_and(is_writable)
            })
        })
    };
    let pids = proc.numbered(".").into_iter().rev();
    match pids.take_while(|_| start.elapsed() < MAX_SEARCH_TIME).find(writes_it) {
        Some(pid) if family.includes(pid, |pid| Identity::of(proc, pid)) => Writer::Watched,
        Some(pid) => Writer::Other(describe(proc, pid)),
        None => Writer::Unknown,
    }
}
