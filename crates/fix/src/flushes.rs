//! Notices a program that mostly waits for small flushes, which no advice can cure.

use iocause_core::FileId;
use iocause_core::units::{KIB, show_bytes, show_count};
use rustc_hash::FxHashMap;

const LEAST_FLUSHES: u64 = 8;
const SMALL_FLUSH_BYTES: u64 = 256 * KIB;
const MOST_FILES: usize = 1024;

#[derive(Default)]
pub(super) struct Flushes {
    /// Looks at which some process had made calls since the look before.
    pub busy_looks: u64,
    /// Those that found one in a flush, having written little since the last such look.
    small_flushes: FxHashMap<FileId, u64>,
    written_bytes_by_pid: FxHashMap<u32, u64>,
}

impl Flushes {
    pub fn note(&mut self, file: FileId, pid: u32, written_bytes: u64) {
        if self.written_bytes_by_pid.len() >= MOST_FILES {
            self.written_bytes_by_pid.clear();
        }
        let before = self.written_bytes_by_pid.insert(pid, written_bytes).unwrap_or(0);
        let is_small = (1..SMALL_FLUSH_BYTES).contains(&written_bytes.saturating_sub(before));
        let has_room = self.small_flushes.len() < MOST_FILES;
        if is_small && (has_room || self.small_flushes.contains_key(&file)) {
            *self.small_flushes.entry(file).or_default() += 1;
        }
    }

    /// The file that is flushed most, and what to say about it.
    pub fn storm(&self) -> Option<(FileId, String)> {
        let flushes: u64 = self.small_flushes.values().sum();
        let (file, _) = self.small_flushes.iter().max_by_key(|(file, count)| (**count, **file))?;
        (flushes >= LEAST_FLUSHES.max(self.busy_looks / 4)).then(|| {
            let reason = format!(
                "sync-storm: in {} of {} samples the program was waiting for a flush of under {}. \
                 Only the program can cure that safely, by flushing less often. For data that can be \
                 made again, see --defer-flushes",
                show_count(flushes),
                show_count(self.busy_looks.max(flushes)),
                show_bytes(SMALL_FLUSH_BYTES),
            );
            (*file, reason)
        })
    }
}
