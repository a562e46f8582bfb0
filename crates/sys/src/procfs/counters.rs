//! What a task has done so far: its `schedstat`, `io` and `stat`.

use super::parse::{number, numbers, reread, words};
use std::fs::File;

/// A task's `schedstat`. It is exact for a task that is off the CPU, and up to a tick old otherwise.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Scheduling {
    pub cpu_ns: u64,
    pub queued_ns: u64,
    /// How often the task has been put on a CPU.
    pub slices: u64,
}

impl Scheduling {
    pub fn read(file: &File) -> Option<Self> {
        reread::<64, _>(file, |text| {
            let mut next = numbers(text);
            Some(Self { cpu_ns: next.next()?, queued_ns: next.next()?, slices: next.next()? })
        })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            cpu_ns: self.cpu_ns.saturating_sub(earlier.cpu_ns),
            queued_ns: self.queued_ns.saturating_sub(earlier.queued_ns),
            slices: self.slices.saturating_sub(earlier.slices),
        }
    }
}

/// Calls of the read or the write family, on descriptors of any kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Transfers {
    pub calls: u64,
    pub bytes: u64,
}

impl Transfers {
    fn since(self, earlier: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(earlier.calls),
            bytes: self.bytes.saturating_sub(earlier.bytes),
        }
    }
}

/// A task's `io`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct IoCounters {
    pub reads: Transfers,
    pub writes: Transfers,
    /// What the task itself asked a device for: data, code and metadata alike.
    pub device_read_bytes: u64,
    /// The kernel calls this `write_bytes`, but it counts whole folios made dirty, and can be
    /// hundreds of times what a device is given. It is never reported as device writes.
    pub dirtied_bytes: u64,
}

impl IoCounters {
    pub fn read(file: &File) -> Option<Self> {
        reread::<256, _>(file, |text| {
            let mut values = words(text).skip(1).step_by(2);
            let mut next = || number(values.next()?, 10);
            let (read_bytes, write_bytes) = (next()?, next()?);
            Some(Self {
                reads: Transfers { calls: next()?, bytes: read_bytes },
                writes: Transfers { calls: next()?, bytes: write_bytes },
                device_read_bytes: next()?,
                dirtied_bytes: next()?,
            })
        })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            reads: self.reads.since(earlier.reads),
            writes: self.writes.since(earlier.writes),
            device_read_bytes: self.device_read_bytes.saturating_sub(earlier.device_read_bytes),
            dirtied_bytes: self.dirtied_bytes.saturating_sub(earlier.dirtied_bytes),
        }
    }
}

/// A task's or a process's `stat`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stat {
    pub state: u8,
    pub parent: u32,
    /// It is dead or on its way out, and its files in `/proc` may be closed to its own user.
    pub is_exiting: bool,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub threads: u64,
}

impl Stat {
    pub fn read(file: &File) -> Option<Self> {
        reread::<1024, _>(file, Self::parse)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        // The name comes before these fields, in brackets, and may hold any byte.
        let fields: Vec<&[u8]> =
            words(&text[memchr::memrchr(b')', text)? + 1..]).take(18).collect();
        let field = |index: usize| number(fields.get(index)?, 10);
        Some(Self {
            state: *fields.first()?.first()?,
            parent: field(1)?.try_into().ok()?,
            is_exiting: field(6)? & libc::PF_EXITING as u64 != 0,
            minor_faults: field(7)?,
            major_faults: field(9)?,
            user_ticks: field(11)?,
            system_ticks: field(12)?,
            threads: field(17)?,
        })
    }

    pub fn is_dead(self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_shift_the_fields_of_stat() {
        let stat =
            Stat::parse(b"7 (a) R 1 \xff\n) S 3 7 7 0 -1 0 11 0 12 0 13 14 0 0 20 0 2 0").unwrap();
        assert_eq!((stat.state, stat.parent, stat.major_faults, stat.threads), (b'S', 3, 12, 2));
        assert_eq!(Stat::parse(b"7 (cut) S 3"), None);
    }
}
