//! The memory that iocause and all the command's processes share. All zeroes is an empty ledger.

use crate::lock::Lock;
use crate::reason::Reason;
use crate::run::Run;
use crate::sys::Identity;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// A file whose path is this long is left alone. Paths are read on the stack, which may be small.
pub const PATH_BYTES: usize = 1024;
const RUNS: usize = u64::BITS as usize;
const INDEX_SLOTS: usize = 2 * Ledger::MAX_FILES;

#[repr(C)]
pub struct Ledger {
    /// Tells this ledger from a later segment with the same id.
    pub token: AtomicU64,
    /// The command has ended, so nobody is left to report an error: hold nothing more.
    pub is_closed: AtomicBool,
    pub is_full: AtomicBool,
    pub(crate) has_failure: AtomicBool,
    /// A bit for each run that is in use.
    claimed_runs: AtomicU64,
    index_lock: Lock,
    record_count: AtomicU32,
    /// A hash table from identities to record numbers, which count from 1.
    index: [AtomicU16; INDEX_SLOTS],
    records: [Record; Self::MAX_FILES],
    runs: [Run; RUNS],
}

/// One selected file.
#[repr(C)]
pub struct Record {
    pub(crate) lock: Lock,
    number: AtomicU32,
    device: AtomicU64,
    inode: AtomicU64,
    /// The number of its run, counting from 1; 0 while nothing is held.
    run: AtomicU32,
    /// The last process to hold bytes for it, until that process closes it.
    pub(crate) writer_pid: AtomicU32,
    stop_reason: AtomicU32,
    pass_reason: AtomicU32,
    pub(crate) was_opened_by_stdio: AtomicBool,
    /// How many attempts in a row have gained nothing.
    pub(crate) futile_attempts: AtomicU32,
    /// How many writes are still to pass before the next attempt.
    pub(crate) resting_writes: AtomicU32,
    /// Writes that are on their way to the kernel. No run begins meanwhile, since it would take the
    /// change that they make for another writer's.
    pub(crate) passing_writes: AtomicU32,
    pub(crate) errno: AtomicI32,
    pub(crate) owes_error_to_write: AtomicBool,
    pub(crate) owes_error_to_sync: AtomicBool,
    pub(crate) owes_error_to_close: AtomicBool,
    pub(crate) lost_bytes: AtomicU64,
    pub(crate) gathered_bytes: AtomicU64,
    pub(crate) writes_taken: AtomicU64,
    pub(crate) writes_made: AtomicU64,
    path: [AtomicU8; PATH_BYTES],
}

/// What became of one file.
#[derive(Debug, Clone, Copy)]
pub struct FileStats {
    pub gathered_bytes: u64,
    pub writes_taken: u64,
    pub writes_made: u64,
    /// Why its writes went straight through from some point on.
    pub stop_reason: Option<Reason>,
    /// Why some of its writes went straight through.
    pub pass_reason: Option<Reason>,
    /// Bytes that the program was told were written, and that could not be.
    pub lost_bytes: u64,
    pub errno: i32,
}

/// Bytes that are held at this moment.
pub struct HeldRange<'a> {
    pub record: &'a Record,
    pub pid: u32,
    pub range: Range<u64>,
}

impl Ledger {
    pub const MAX_FILES: usize = 16_384;

    pub fn records(&self) -> &[Record] {
        &self.records[..(self.record_count.load(Acquire) as usize).min(Self::MAX_FILES)]
    }

    pub fn held_ranges(&self) -> impl Iterator<Item = HeldRange<'_>> {
        let claimed = self.claimed_runs.load(Acquire);
        let runs = self.runs.iter().enumerate();
        runs.filter(move |(place, _)| claimed >> place & 1 == 1).filter_map(|(_, run)| {
            Some(HeldRange {
                record: self.record(run.record.load(Relaxed))?,
                pid: run.pid.load(Relaxed),
                range: run.held(),
            })
        })
    }

    pub(crate) fn holds_anything(&self) -> bool {
        self.claimed_runs.load(Acquire) != 0
    }

    pub(crate) fn record(&self, number: u32) -> Option<&Record> {
        self.records.get(number.checked_sub(1)? as usize)
    }

    pub(crate) fn find(&self, identity: Identity) -> Option<&Record> {
        self.slots_for(identity)
            .map_while(|slot| self.record(slot.load(Acquire).into()))
            .find(|record| record.identity() == identity)
    }

    pub(crate) fn find_or_add(&self, identity: Identity) -> Option<&Record> {
        self.find(identity).or_else(|| {
            let _guard = self.index_lock.acquire();
            self.find(identity).or_else(|| self.add(identity))
        })
    }

    fn add(&self, identity: Identity) -> Option<&Record> {
        let number = self.record_count.load(Relaxed).saturating_add(1);
        let Some(record) = self.record(number) else {
            self.is_full.store(true, Relaxed);
            return None;
        };
        record.number.store(number, Relaxed);
        record.device.store(identity.device, Relaxed);
        record.inode.store(identity.inode, Relaxed);
        self.record_count.store(number, Release);
        self.slots_for(identity)
            .find(|slot| slot.load(Relaxed) == 0)?
            .store(number as u16, Release);
        Some(record)
    }

    fn slots_for(&self, identity: Identity) -> impl Iterator<Item = &AtomicU16> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let first = ((identity.inode ^ identity.device).wrapping_mul(GOLDEN_RATIO) >> 32) as usize;
        (first..first + INDEX_SLOTS).map(|place| &self.index[place % INDEX_SLOTS])
    }

    pub(crate) fn run_of(&self, record: &Record) -> Option<&Run> {
        self.runs.get(record.run.load(Acquire).checked_sub(1)? as usize)
    }

    /// Gives an empty run to a record that has none, and whose lock the caller holds.
    pub(crate) fn claim_run(&self, record: &Record, pid: u32) -> Option<&Run> {
        let (place, run) = self.runs.iter().enumerate().find(|(place, run)| {
            let bit = 1 << place;
            if self.claimed_runs.fetch_or(bit, AcqRel) & bit != 0 {
                return false;
            }
            // An appender that was overtaken may still be copying into it.
            let is_usable = !run.has_appender();
            if !is_usable {
                self.claimed_runs.fetch_and(!bit, Release);
            }
            is_usable
        })?;
        run.record.store(record.number(), Relaxed);
        run.pid.store(pid, Relaxed);
        record.writer_pid.store(pid, Relaxed);
        record.run.store(place as u32 + 1, Release);
        Some(run)
    }

    pub(crate) fn release_run(&self, record: &Record) {
        if let Some(run) = self.run_of(record) {
            run.clear();
            let number = record.run.swap(0, AcqRel);
            self.claimed_runs.fetch_and(!1u64.wrapping_shl(number.wrapping_sub(1)), Release);
        }
    }
}

impl Record {
    /// Counts from 1, in the order of [`Ledger::records`].
    pub fn number(&self) -> u32 {
        self.number.load(Relaxed)
    }

    pub fn stats(&self) -> FileStats {
        FileStats {
            gathered_bytes: self.gathered_bytes.load(Relaxed),
            writes_taken: self.writes_taken.load(Relaxed),
            writes_made: self.writes_made.load(Relaxed),
            stop_reason: Reason::from_code(self.stop_reason.load(Relaxed)),
            pass_reason: self.pass_reason(),
            lost_bytes: self.lost_bytes.load(Relaxed),
            errno: self.errno.load(Relaxed),
        }
    }

    pub fn path<'a>(&self, buffer: &'a mut [u8; PATH_BYTES]) -> &'a core::ffi::CStr {
        for (byte, stored) in buffer.iter_mut().zip(&self.path) {
            *byte = stored.load(Relaxed);
        }
        core::ffi::CStr::from_bytes_until_nul(buffer).unwrap_or_default()
    }

    pub(crate) fn set_path(&self, path: &[u8]) {
        for (stored, byte) in self.path.iter().zip(path.iter().chain(&[0])) {
            stored.store(*byte, Relaxed);
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity { device: self.device.load(Relaxed), inode: self.inode.load(Relaxed) }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop_reason.load(Acquire) != 0
    }

    /// Holds nothing more for it, in any process. The first reason stands, unless data is in doubt.
    pub(crate) fn stop(&self, reason: Reason) {
        if !self.is_stopped() || reason == Reason::Changed {
            self.stop_reason.store(reason.code(), Release);
        }
    }

    pub(crate) fn pass_reason(&self) -> Option<Reason> {
        Reason::from_code(self.pass_reason.load(Relaxed))
    }

    pub(crate) fn note_passed(&self, reason: Reason) {
        self.pass_reason.store(reason.code(), Relaxed);
    }
}
