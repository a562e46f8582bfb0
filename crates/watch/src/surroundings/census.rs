//! Reads every process's I/O counters, and says how they have grown.

use super::family::{Family, Identity};
use iocause_sys::procfs::{ProcDir, value_of};
use rustc_hash::FxHashMap;

/// A write can dirty part of a page at each end.
const PARTIAL_PAGES_BYTES: u64 = 8192;

/// A process's `io`, which includes that of the children that it has reaped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    pub device_read_bytes: u64,
    /// Whole folios, which can be hundreds of times what a device is given.
    pub dirtied_bytes: u64,
    cancelled_bytes: u64,
    written_bytes: u64,
    write_calls: u64,
}

impl Counters {
    fn parse(text: &[u8]) -> Option<Self> {
        let field = |label: &str| value_of(text, label.as_bytes(), 10);
        Some(Self {
            device_read_bytes: field("\nread_bytes:")?,
            dirtied_bytes: field("\nwrite_bytes:")?,
            cancelled_bytes: field("\ncancelled_write_bytes:")?,
            written_bytes: field("\nwchar:")?,
            write_calls: field("\nsyscw:")?,
        })
    }

    fn combine(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            device_read_bytes: join(self.device_read_bytes, other.device_read_bytes),
            dirtied_bytes: join(self.dirtied_bytes, other.dirtied_bytes),
            cancelled_bytes: join(self.cancelled_bytes, other.cancelled_bytes),
            written_bytes: join(self.written_bytes, other.written_bytes),
            write_calls: join(self.write_calls, other.write_calls),
        }
    }

    /// What a device will be given to write. Calls bound it, unless so few were made that even the
    /// largest folios cannot explain it: the data then went through a mapping or a ring.
    pub fn device_write_bytes(self) -> u64 {
        const LARGEST_FOLIO_BYTES: u64 = 2 << 20;
        let by_calls =
            |each: u64| self.written_bytes.saturating_add(self.write_calls.saturating_mul(each));
        let bytes = match self.dirtied_bytes > by_calls(2 * LARGEST_FOLIO_BYTES) {
            true => self.dirtied_bytes,
            false => self.dirtied_bytes.min(by_calls(PARTIAL_PAGES_BYTES)),
        };
        bytes.saturating_sub(self.cancelled_bytes)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    identity: Identity,
    /// `None` where they may not be read.
    counters: Option<Counters>,
}

/// The growth between two censuses. In the first, it is all that the watched processes ever did.
#[derive(Default)]
pub struct Growth {
    pub watched: Counters,
    /// The counters of some watched process may not be read.
    pub is_watched_unknown: bool,
    pub others: Vec<(u32, Counters)>,
}

#[derive(Default)]
pub struct ProcessTable(FxHashMap<u32, Entry>);

impl ProcessTable {
    pub fn is_first(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, proc: &ProcDir, family: &Family) -> Growth {
        let is_first = self.is_first();
        let mut earlier = std::mem::take(&mut self.0);
        let mut grown = FxHashMap::default();
        for pid in proc.numbered(".") {
            let known = earlier.remove(&pid);
            let Some(entry) = Entry::read(proc, pid, known) else { continue };
            let same = known.filter(|it| it.identity.start_ticks == entry.identity.start_ticks);
            let before = same.map_or(Some(Counters::default()), |it| it.counters);
            if let Some((now, before)) = entry.counters.zip(before).filter(|(a, b)| a != b) {
                grown.insert(pid, now.combine(before, u64::saturating_sub));
            }
            self.0.insert(pid, entry);
        }
        // What was counted for a process must not count again for the ancestor that inherits it.
        for gone in earlier.values() {
            let line = std::iter::successors(Some(gone), |it| earlier.get(&it.identity.parent));
            let heir = line.take(earlier.len()).last().map(|it| it.identity.parent);
            if let Some((growth, counted)) =
                heir.and_then(|it| grown.get_mut(&it)).zip(gone.counters)
            {
                *growth = growth.combine(counted, u64::saturating_sub);
            }
        }
        let is_watched = |pid| family.includes(pid, |pid| Some(self.0.get(&pid)?.identity));
        let is_watched_unknown = self.0.iter().any(|(pid, entry)| {
            entry.counters.is_none() && !entry.identity.is_ending && is_watched(*pid)
        });
        let mut growth = Growth { is_watched_unknown, ..Growth::default() };
        for (pid, counters) in grown {
            if is_watched(pid) {
                growth.watched = growth.watched.combine(counters, u64::saturating_add);
            } else if !is_first {
                growth.others.push((pid, counters));
            }
        }
        growth
    }
}

impl Entry {
    fn read(proc: &ProcDir, pid: u32, known: Option<Self>) -> Option<Self> {
        if known.is_some_and(|it| it.identity.is_kernel_thread) {
            return known;
        }
        let counters = proc.read(&format!("{pid}/io")).and_then(|text| Counters::parse(&text));
        match known {
            Some(known) if known.counters == counters => Some(known),
            _ => {
                let identity = Identity::of(proc, pid)?;
                // A process that has ended hides its counters from all but root.
                let last = known.and_then(|it| it.counters).filter(|_| identity.is_ending);
                let counters = counters.or(last).filter(|_| !identity.is_kernel_thread);
                Some(Self { identity, counters })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_folios_and_deleted_data_are_not_taken_for_device_writes() {
        let bytes = |written: u64, calls: u64, dirtied: u64, cancelled: u64| {
            let text = format!(
                "rchar: 1\nwchar: {written}\nsyscr: 1\nsyscw: {calls}\nread_bytes: 0\n\
                 write_bytes: {dirtied}\ncancelled_write_bytes: {cancelled}\n"
            );
            Counters::parse(text.as_bytes()).unwrap().device_write_bytes()
        };
        assert_eq!(bytes(500 * 4096, 500, 1000 << 20, 0), 500 * 3 * 4096);
        assert_eq!(bytes(8 << 20, 8, 8 << 20, 6 << 20), 2 << 20);
        assert_eq!(bytes(80, 1, 64 << 20, 0), 64 << 20);
        assert_eq!(bytes(u64::MAX, u64::MAX, 0, 0), 0);
        assert_eq!(Counters::parse(b"rchar: 1\nwchar: \xff"), None);
    }
}
