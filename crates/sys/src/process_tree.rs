//! Finds a running process and its descendants.

use super::procfs::{ProcDir, Stat};
use rustc_hash::FxHashMap;
use std::fs::File;

/// A process that is not our child. It is held by its `/proc` file, so a reused id cannot fool us.
pub struct Attached {
    pub pid: u32,
    stat: File,
}

impl Attached {
    /// `id` may be that of any of its threads.
    pub fn find(proc: &ProcDir, id: u32) -> Option<Self> {
        let pid = proc.process(id).ok()?.process_id()?;
        let stat = proc.process(pid).ok()?.open("stat").ok()?;
        Some(Self { pid, stat }).filter(Self::is_alive)
    }

    pub fn is_alive(&self) -> bool {
        // A main thread that has ended is a zombie while the other threads run on.
        Stat::read(&self.stat).is_some_and(|stat| !stat.is_dead() || stat.threads > 1)
    }
}

/// The descendants of `root`, parents first, leaving out iocause itself.
pub fn descendants(proc: &ProcDir, root: u32) -> Vec<u32> {
    let mut children: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for pid in proc.numbered(".").into_iter().filter(|pid| *pid != std::process::id()) {
        if let Some(stat) = proc.process(pid).ok().as_ref().and_then(Stat::of) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found
}
