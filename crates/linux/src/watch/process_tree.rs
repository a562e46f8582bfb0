//! Finds a running process and its descendants.

use super::WatchError;
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

/// A process that is not our child. It is held by its `/proc` file, so a reused id cannot fool us.
pub(super) struct Attached {
    pub pid: u32,
    stat: File,
}

impl Attached {
    /// `id` may be that of any of its threads.
    pub fn find(id: u32) -> Result<Self, WatchError> {
        let missing = || WatchError::NoSuchProcess(id);
        let status = fs::read(format!("/proc/{id}/status")).map_err(|_| missing())?;
        let pid = String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
            .ok_or_else(missing)?;
        let stat = File::open(format!("/proc/{pid}/stat")).map_err(|_| missing())?;
        Some(Self { pid, stat }).filter(Self::is_alive).ok_or_else(missing)
    }

    pub fn is_alive(&self) -> bool {
        const THREAD_COUNT_FIELD: usize = 17;
        let mut stat = [0; 1024];
        let Ok(len) = self.stat.read_at(&mut stat, 0) else { return false };
        // A main thread that has ended is a zombie while the other threads run on.
        !matches!(stat_field(&stat[..len], 0), Some("Z" | "X"))
            || stat_field(&stat[..len], THREAD_COUNT_FIELD) != Some("1")
    }
}

/// A field of `/proc/PID/stat`, counted from the one after the name, which may hold any byte.
fn stat_field(stat: &[u8], index: usize) -> Option<&str> {
    let name_end = stat.iter().rposition(|byte| *byte == b')')?;
    std::str::from_utf8(&stat[name_end + 1..]).ok()?.split_ascii_whitespace().nth(index)
}

/// The descendants of `root`, parents first, leaving out iocause itself.
pub(super) fn descendants(root: u32) -> Vec<u32> {
    let mut children: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let family = || -> Option<(u32, u32)> {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let stat = fs::read(entry.path().join("stat")).ok()?;
            Some((stat_field(&stat, 1)?.parse().ok()?, pid))
        };
        if let Some((parent, pid)) = family().filter(|(_, pid)| *pid != std::process::id()) {
            children.entry(parent).or_default().push(pid);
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
