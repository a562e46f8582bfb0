//! A worker's I/O memory: one page-aligned buffer for each request that it may have in flight.

use rand::{RngCore, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

#[derive(Debug)]
pub struct Buffers {
    start: *mut u8,
    slot_bytes: usize,
    slots: usize,
}

impl Buffers {
    /// Filled with noise, so that no layer can compress what is written, and no page faults later.
    pub fn new(slots: usize, max_io_bytes: usize, seed: u64) -> Result<Self> {
        let slot_bytes = max_io_bytes.max(1).next_multiple_of(rustix::param::page_size());
        let len = slot_bytes.checked_mul(slots).ok_or(Errno::NOMEM)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so no other memory is affected.
        let start =
            unsafe { mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::PRIVATE) }?;
        // SAFETY: the mapping is `len` long, zeroed, and known to nobody else.
        let all = unsafe { std::slice::from_raw_parts_mut(start.cast(), len) };
        Xoshiro256PlusPlus::seed_from_u64(seed).fill_bytes(all);
        Ok(Self { start: start.cast(), slot_bytes, slots })
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn slot_bytes(&self) -> usize {
        self.slot_bytes
    }

    #[inline]
    pub fn address(&self, slot: u32) -> *mut u8 {
        self.start.wrapping_add(slot as usize * self.slot_bytes)
    }

    /// The first `len` bytes of a slot.
    ///
    /// # Safety
    /// No request may be outstanding on the slot while the slice lives.
    #[inline]
    pub unsafe fn bytes(&mut self, slot: u32, len: usize) -> &mut [u8] {
        assert!((slot as usize) < self.slots && len <= self.slot_bytes, "I/O outgrew its buffer");
        // SAFETY: the range is inside the mapping, and the caller vouches that the kernel is done.
        unsafe { std::slice::from_raw_parts_mut(self.address(slot), len) }
    }

    /// Gives the memory up without unmapping it, for when the kernel may still write to it.
    pub fn abandon(&mut self) {
        self.slots = 0;
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        if self.slots > 0 {
            // SAFETY: this is the mapping that `new` made, and every slice of it has ended.
            let _ = unsafe { munmap(self.start.cast(), self.slot_bytes * self.slots) };
        }
    }
}
