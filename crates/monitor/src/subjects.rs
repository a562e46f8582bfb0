//! Decides which processes are judged together.
//!
//! Each subject is judged with all other processes as its neighbours, so the choice decides who can be
//! blamed. One process to a subject would have a database's workers blame each other, and one program
//! to a subject would hide a `dd` that starves another `dd`. So processes are one subject if they run
//! the same program in the same cgroup *and* are linked by files that they both use. Those that are
//! then too small to judge, such as the compilers of a build, are pooled by program and cgroup.

use iocause_core::FileId;
use iocause_core::event::FileKind;
use iocause_diagnose::STALL_NS;
use iocause_watch::machine::{ProcessInfo, Window, WindowFile};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// No cause is found in less of the time than this, unless it is a stall.
const LEAST_SHARE: f64 = 0.04;

pub(crate) struct Subject<'a> {
    /// The member that waited longest.
    pub leader: &'a ProcessInfo,
    pub ids: FxHashSet<u32>,
    waited_ns: u64,
    leader_ns: u64,
}

impl<'a> Subject<'a> {
    fn absorb(&mut self, other: Subject<'a>) {
        if other.leader_ns > self.leader_ns {
            (self.leader, self.leader_ns) = (other.leader, other.leader_ns);
        }
        self.ids.extend(other.ids);
        self.waited_ns = self.waited_ns.saturating_add(other.waited_ns);
    }
}

type Kin<'a> = (&'a str, Option<&'a str>);

fn kin(process: &ProcessInfo) -> Kin<'_> {
    (&process.program, process.cgroup.as_deref())
}

/// Sets of process ids, as a union-find forest.
#[derive(Default)]
struct Families(FxHashMap<u32, u32>);

impl Families {
    fn root(&mut self, id: u32) -> u32 {
        let root =
            std::iter::successors(Some(id), |id| self.0.get(id).copied()).last().unwrap_or(id);
        if root != id {
            self.0.insert(id, root);
        }
        root
    }

    fn join(&mut self, one: u32, other: u32) {
        let (one, other) = (self.root(one), self.root(other));
        if one != other {
            self.0.insert(one.max(other), one.min(other));
        }
    }
}

/// Those that waited enough to have a cause, longest first. The windows are of one watch.
pub(crate) fn subjects<'a>(windows: &[&'a Window]) -> Vec<Subject<'a>> {
    let mut singles = FxHashMap::<u32, Subject>::default();
    let mut first_users = FxHashMap::<(Kin, FileId), u32>::default();
    let mut families = Families::default();
    for window in windows {
        for entry in window.processes.iter().filter(|it| it.process.is_single()) {
            let (process, sums) = (&entry.process, &entry.sums);
            let ids = FxHashSet::default();
            let single = singles.entry(process.id).or_insert(Subject {
                leader: process,
                ids,
                waited_ns: 0,
                leader_ns: 0,
            });
            single.ids.insert(process.id);
            single.waited_ns = single.waited_ns.saturating_add(sums.waited_ns());
            single.leader_ns = if process.pid.is_some() { single.waited_ns } else { 0 };
            let files =
                sums.calls.iter().map(|it| it.file).chain(sums.traffic.iter().map(|it| it.file));
            let is_link = |id: &FileId| {
                window
                    .file(*id)
                    .is_some_and(|it| it.kind != FileKind::Code && it.id != WindowFile::OTHER)
            };
            for file in files.flatten().filter(is_link) {
                families.join(
                    process.id,
                    *first_users.entry((kin(process), file)).or_insert(process.id),
                );
            }
        }
    }
    // A store sums small processes up under their program's name. They go with the largest of it.
    let mut singles: Vec<Subject> = singles.into_values().collect();
    singles.sort_by_key(|it| (Reverse(it.leader_ns), it.leader.id));
    let mut largest = FxHashMap::<Kin, u32>::default();
    for Subject { leader, .. } in &singles {
        let largest = *largest.entry(kin(leader)).or_insert(leader.id);
        if leader.pid.is_none() {
            families.join(leader.id, largest);
        }
    }
    let elapsed_ns: f64 = windows.iter().map(|window| window.duration_ns as f64).sum();
    let least_ns = ((elapsed_ns * LEAST_SHARE) as u64).clamp(1, STALL_NS);
    let related = merged(singles, |it| families.root(it.leader.id));
    let (mut subjects, small): (Vec<_>, Vec<_>) =
        related.into_iter().partition(|it| it.waited_ns >= least_ns);
    subjects.extend(
        merged(small, |it| kin(it.leader)).into_iter().filter(|it| it.waited_ns >= least_ns),
    );
    subjects.sort_by_key(|it| (Reverse(it.waited_ns), it.leader.id));
    subjects
}

fn merged<'a, K: std::hash::Hash + Eq>(
    subjects: Vec<Subject<'a>>,
    mut key: impl FnMut(&Subject<'a>) -> K,
) -> Vec<Subject<'a>> {
    let mut merged = FxHashMap::<K, Subject>::default();
    for subject in subjects {
        match merged.entry(key(&subject)) {
            std::collections::hash_map::Entry::Occupied(mut known) => {
                known.get_mut().absorb(subject)
            }
            std::collections::hash_map::Entry::Vacant(free) => drop(free.insert(subject)),
        }
    }
    merged.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_windows::window;

    fn members(waits: &[(u32, &str, u32, u64)]) -> Vec<Vec<u32>> {
        let window = window(0, waits);
        let sorted = |subject: Subject| {
            std::collections::BTreeSet::from_iter(subject.ids).into_iter().collect()
        };
        subjects(&[&window]).into_iter().map(sorted).collect()
    }

    #[test]
    fn workers_that_share_files_are_one_and_strangers_of_one_name_are_not() {
        let waits = [
            (1, "db", 1, 300),
            (2, "db", 2, 10),
            (3, "db", 1, 10),
            (3, "db", 2, 10),
            (4, "db", 3, 200),
            (5, "dd", 1, 100),
        ];
        assert_eq!(members(&waits), [vec![1, 2, 3], vec![4], vec![5]]);
    }

    #[test]
    fn small_processes_are_pooled_or_passed_over() {
        assert_eq!(members(&[(1, "cc", 1, 25), (2, "cc", 2, 25), (3, "sh", 3, 25)]), [[1, 2]]);
    }
}
