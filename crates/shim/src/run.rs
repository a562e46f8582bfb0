//! One buffer of held bytes.
//!
//! Adding to its end takes no lock, since blocking signals for each write would cost more than the
//! write. The appender marks the run, copies past its end, and commits only if it is still open.
//! Everything else happens under the file's lock, and begins by closing the run. That never waits
//! for an appender, which may be the very thread that a signal handler has interrupted.

use crate::policy::{BlockSize, Gather, Gathered};
use crate::sys::Status;
use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

pub const CAPACITY_BYTES: usize = Gather::SHIM_CAPACITY_BYTES;

const OPEN: u32 = 1 << 31;
const APPENDING: u32 = 1 << 30;
const LENGTH: u32 = APPENDING - 1;

/// The fields change only while the run is closed and has no appender.
#[repr(C)]
pub struct Run {
    state: AtomicU32,
    pub record: AtomicU32,
    pub pid: AtomicU32,
    pub fd: AtomicI32,
    /// How many of the program's writes it has taken since it was last written out.
    pub writes: AtomicU32,
    start: AtomicU64,
    block_bytes: AtomicU64,
    file_bytes: AtomicU64,
    modified_ns: AtomicU64,
    bytes: UnsafeCell<[u8; CAPACITY_BYTES]>,
}

// SAFETY: `state` gives each byte of the buffer one writer at a time, and no reader meanwhile.
unsafe impl Sync for Run {}

/// One of the program's writes, with its position known.
#[derive(Clone, Copy)]
pub struct Write {
    pub fd: c_int,
    pub bytes: *const u8,
    pub len: usize,
    pub offset: u64,
}

impl Write {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.len as u64)
    }
}

pub fn empty_gather(block_bytes: u64) -> Gather {
    let block_bytes = block_bytes.clamp(1, CAPACITY_BYTES as u64 / 4);
    Gather::new(BlockSize::new(block_bytes), CAPACITY_BYTES)
}

impl Run {
    pub fn held(&self) -> Range<u64> {
        self.range_in(self.state.load(Acquire))
    }

    fn range_in(&self, state: u32) -> Range<u64> {
        let start = self.start.load(Relaxed).min(i64::MAX as u64);
        start..start + u64::from(state & LENGTH).min(CAPACITY_BYTES as u64)
    }

    pub fn gather(&self) -> Gather {
        empty_gather(self.block_bytes.load(Relaxed)).holding(self.held())
    }

    pub fn bytes(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    pub fn has_appender(&self) -> bool {
        self.state.load(Acquire) & APPENDING != 0
    }

    /// Adds a write that continues the run, if it is the run that `is_expected` takes it for.
    ///
    /// # Safety
    /// The write's bytes must be readable.
    pub unsafe fn append(&self, write: Write, is_expected: impl FnOnce() -> bool) -> bool {
        let idle = self.state.load(Relaxed) & LENGTH | OPEN;
        if self.state.compare_exchange(idle, idle | APPENDING, Acquire, Relaxed).is_err() {
            return false;
        }
        let held = self.range_in(idle);
        let at = (held.end - held.start) as usize;
        let mut gather = empty_gather(self.block_bytes.load(Relaxed)).holding(held);
        if is_expected()
            && write.range().end <= self.file_bytes.load(Relaxed)
            && gather.offer(write.range()) == (Gathered::Hold { at })
        {
            // SAFETY: the policy keeps it within the buffer, past the bytes that anyone else may use.
            unsafe { self.bytes().add(at).copy_from_nonoverlapping(write.bytes, write.len) };
            let longer = idle + write.len as u32;
            if self.state.compare_exchange(idle | APPENDING, longer, Release, Relaxed).is_ok() {
                self.writes.fetch_add(1, Relaxed);
                return true;
            }
        }
        self.state.fetch_and(!APPENDING, Release);
        false
    }

    pub fn close(&self) {
        self.state.fetch_and(!OPEN, AcqRel);
    }

    pub fn clear(&self) {
        self.state.fetch_and(APPENDING, AcqRel);
    }

    /// Makes an empty run ready for a file.
    pub fn prepare(&self, file: &Status, block_bytes: u64) {
        self.block_bytes.store(block_bytes, Relaxed);
        self.writes.store(0, Relaxed);
        self.stamp(file);
    }

    /// Forgets the first bytes of a closed run that has no appender.
    pub fn drop_front(&self, len: usize) {
        let held = self.held();
        let kept = ((held.end - held.start) as usize).saturating_sub(len);
        // Empty meanwhile, so that being killed here cannot leave bytes at the wrong offset.
        self.clear();
        if kept > 0 {
            // SAFETY: both stretches are within what was held.
            unsafe { self.bytes().copy_from(self.bytes().add(len), kept) };
        }
        self.start.store(held.end - kept as u64, Relaxed);
        self.state.store(kept as u32, Release);
    }

    /// Takes a write into a closed run that has no appender, and opens it.
    ///
    /// # Safety
    /// The write's bytes must be readable, and the policy must have given `at` and `held` for it.
    pub unsafe fn hold(&self, write: Write, at: usize, held: Range<u64>) {
        // SAFETY: the policy keeps it within the buffer, which is ours alone.
        unsafe { self.bytes().add(at).copy_from_nonoverlapping(write.bytes, write.len) };
        self.start.store(held.start, Relaxed);
        self.fd.store(write.fd, Relaxed);
        self.writes.fetch_add(1, Relaxed);
        self.state.store(OPEN | (held.end - held.start) as u32, Release);
    }

    /// Remembers the file as it is now, so that a writer whom no hook sees can be noticed.
    pub fn stamp(&self, file: &Status) {
        self.file_bytes.store(file.size_bytes, Relaxed);
        self.modified_ns.store(file.modified_ns, Relaxed);
    }

    pub fn is_stamp_of(&self, file: &Status) -> bool {
        self.file_bytes.load(Relaxed) == file.size_bytes
            && self.modified_ns.load(Relaxed) == file.modified_ns
    }
}
