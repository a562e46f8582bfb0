//! The watched processes that are still running, and their cgroups.

use iocause_core::text::printable;
use iocause_sys::cgroups::Membership;
use iocause_sys::procfs::ProcDir;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

/// How many new processes, and how many known ones, are asked for their cgroups in a sample.
const CHECKED_AT_ONCE: usize = 4;
const REMEMBERED_LATEST: usize = 64;
const NAMED_SURVIVORS: usize = 3;
/// A chain of parents is cut here, in case ids that were used again make it a loop.
const MAX_GENERATIONS: usize = 64;

/// The part of a process's `stat` that says who it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub parent: u32,
    /// With the id, this tells it from a later process.
    pub start_ticks: u64,
    pub is_kernel_thread: bool,
    pub is_ending: bool,
}

impl Identity {
    pub fn of(proc: &ProcDir, pid: u32) -> Option<Self> {
        Self::parse(&proc.read(&format!("{pid}/stat"))?)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        const PF_EXITING: u64 = 0x4;
        const PF_KTHREAD: u64 = 0x20_0000;
        let after_name = str::from_utf8(&text[memchr::memrchr(b')', text)? + 1..]).ok()?;
        let fields: Vec<&str> = after_name.split_ascii_whitespace().take(29).collect();
        let field = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let (flags, threads, pending_signals) = (field(6)?, field(17)?, field(28)?);
        Some(Self {
            parent: field(1)?.try_into().ok()?,
            start_ticks: field(19)?,
            is_kernel_thread: flags & PF_KTHREAD != 0,
            // A main thread may end while the others run on.
            is_ending: (flags & PF_EXITING != 0 && threads <= 1)
                || pending_signals & (1 << (libc::SIGKILL - 1)) != 0,
        })
    }
}

pub struct Family {
    root: u32,
    /// When each was last known to exist, in ticks since boot. A process that began later is another.
    members: FxHashMap<u32, u64>,
    latest: VecDeque<u32>,
    unchecked: usize,
    /// Those that are yet to be checked in this round.
    round: Vec<u32>,
}

impl Family {
    pub fn new(root: u32) -> Self {
        let (members, latest, round) = Default::default();
        let mut family = Self { root, members, latest, unchecked: 0, round };
        family.note(root);
        family
    }

    pub fn note(&mut self, pid: u32) {
        if self.members.insert(pid, ticks_since_boot()).is_none() {
            self.latest.truncate(REMEMBERED_LATEST - 1);
            self.latest.push_front(pid);
            self.unchecked += 1;
        }
    }

    /// The newest first.
    pub fn latest(&self) -> impl Iterator<Item = u32> {
        self.latest.iter().copied()
    }

    fn is_member(&self, pid: u32, identity: Identity) -> bool {
        self.members.get(&pid).is_some_and(|known_ticks| identity.start_ticks <= *known_ticks)
    }

    /// Whether a process is watched or descends from one that is, given a way to identify processes.
    pub fn includes(&self, pid: u32, identify: impl Fn(u32) -> Option<Identity>) -> bool {
        let with_identity = |pid| Some((pid, identify(pid)?));
        let line = std::iter::successors(with_identity(pid), |(_, it)| with_identity(it.parent));
        line.take(MAX_GENERATIONS).any(|(pid, identity)| self.is_member(pid, identity))
    }

    /// The cgroups of a few processes: the first, the newest, and the others in turn.
    pub fn check_some(&mut self, proc: &ProcDir) -> FxHashSet<Membership> {
        if self.round.is_empty() {
            if self.members.len() > REMEMBERED_LATEST {
                let running = FxHashSet::from_iter(proc.numbered("."));
                self.members.retain(|pid, _| running.contains(pid));
            }
            self.round.extend(self.members.keys());
        }
        let fresh = std::mem::take(&mut self.unchecked).min(CHECKED_AT_ONCE);
        let mut pids: FxHashSet<u32> = self.latest().take(fresh).chain([self.root]).collect();
        pids.extend(self.round.drain(self.round.len().saturating_sub(CHECKED_AT_ONCE)..));
        let read = |pid: u32| {
            let text = proc.read(&format!("{pid}/cgroup"));
            if text.is_none() {
                self.members.remove(&pid);
            }
            text.map(Membership)
        };
        pids.into_iter().filter_map(read).collect()
    }

    /// Words for the processes that the command left running, if there are any.
    pub fn survivors(&self, proc: &ProcDir) -> Option<String> {
        if self.members.keys().all(|pid| *pid == self.root) {
            return None;
        }
        let running: FxHashMap<u32, Identity> = (proc.numbered(".").into_iter())
            .filter_map(|pid| Some((pid, Identity::of(proc, pid)?)))
            .collect();
        let is_left = |pid: &u32| {
            !running[pid].is_ending && self.includes(*pid, |pid| running.get(&pid).copied())
        };
        let mut left: Vec<u32> = running.keys().copied().filter(is_left).collect();
        // A helper that was started with the command looks like an orphan until it has its name.
        left.retain(|pid| !super::helpers::is_helper(proc, *pid));
        left.sort_unstable();
        let name = |pid: &u32| {
            let program = proc.process(*pid).map(|it| it.program()).unwrap_or_default();
            format!("{} (pid {pid})", printable(&program))
        };
        let names: Vec<String> = left.iter().take(NAMED_SURVIVORS).map(name).collect();
        let more = match left.len() - names.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        let (first, names) = (left.first()?, names.join(", "));
        Some(format!(
            "the later work of {names}{more}, which the command left running (watch it with \
             --pid {first})"
        ))
    }
}

fn ticks_since_boot() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    let per_second = rustix::param::clock_ticks_per_second();
    now.tv_sec as u64 * per_second + now.tv_nsec as u64 * per_second / 1_000_000_000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_shift_an_identity_and_a_cut_line_gives_none() {
        let line =
            b"7 (a) 1 \xff) S 3 7 7 0 -1 4194308 1 0 2 0 3 4 0 0 20 0 1 0 555 9 9 9 1 1 1 0 0 0 0";
        let identity = Identity::parse(line).unwrap();
        assert_eq!((identity.parent, identity.start_ticks, identity.is_ending), (3, 555, true));
        assert!((0..line.len() - 4).all(|len| Identity::parse(&line[..len]).is_none()));
    }
}
