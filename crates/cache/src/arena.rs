//! The memory of the frames, taken from the system as it is first needed.

use crate::policy::planner::{Frame, Memory, Piece};
use rustix::mm::{Advice, MapFlags, ProtFlags};
use std::alloc::Layout;
use std::ops::Range;
use std::ptr::NonNull;

const FIRST_SLAB_BYTES: usize = 16 << 10;
/// Up to here slabs double and come from the allocator, so that a small file costs no system call.
const SMALL_ARENA_BYTES: usize = 256 << 10;
/// One huge page on most systems, which is far cheaper to fault in than its small pages.
const LARGE_SLAB_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Arena {
    frame_bytes: usize,
    align_bytes: usize,
    max_frames: usize,
    frames_used: usize,
    frames: Vec<NonNull<u8>>,
    slabs: Vec<Slab>,
}

// SAFETY: the pointers lead only into slabs that the arena owns.
unsafe impl Send for Arena {}

impl Arena {
    /// `align_bytes` must be a power of two, and at most a page.
    pub fn new(frame_bytes: usize, align_bytes: usize, max_frames: usize) -> Self {
        let (frames, slabs) = (Vec::new(), Vec::new());
        Self { frame_bytes, align_bytes, max_frames, frames_used: 0, frames, slabs }
    }

    /// `bytes` of a frame, for use after the arena has been let go.
    pub fn lend(&self, piece: &Piece) -> NonNull<[u8]> {
        self.locate(piece.frame, &piece.bytes)
    }

    pub fn read(&self, frame: Frame, bytes: Range<u32>) -> &[u8] {
        // SAFETY: the memory is initialised, and only a fetch changes it without the arena. The
        // planner gives a fetch's frames to nobody else.
        unsafe { self.locate(frame, &bytes).as_ref() }
    }

    pub fn write(&mut self, frame: Frame, bytes: Range<u32>) -> &mut [u8] {
        // SAFETY: the memory is initialised, and the planner never has bytes changed that a job is using.
        unsafe { self.locate(frame, &bytes).as_mut() }
    }

    fn locate(&self, frame: Frame, bytes: &Range<u32>) -> NonNull<[u8]> {
        assert!(bytes.start <= bytes.end && bytes.end as usize <= self.frame_bytes);
        // SAFETY: the offset is within the frame, as just checked.
        let start = unsafe { self.frames[frame.0 as usize].add(bytes.start as usize) };
        NonNull::slice_from_raw_parts(start, bytes.len())
    }
}

impl Memory for Arena {
    fn grow(&mut self) {
        self.frames_used += 1;
        if self.frames_used <= self.frames.len() {
            return;
        }
        let wanted_bytes = match self.frames.len() * self.frame_bytes {
            so_far if so_far < SMALL_ARENA_BYTES => so_far.max(FIRST_SLAB_BYTES),
            _ => LARGE_SLAB_BYTES,
        };
        let count = (wanted_bytes / self.frame_bytes).clamp(1, self.max_frames - self.frames.len());
        let slab = Slab::new(count * self.frame_bytes, self.align_bytes);
        // SAFETY: the slab holds `count` frames.
        self.frames.extend((0..count).map(|n| unsafe { slab.start.add(n * self.frame_bytes) }));
        self.slabs.push(slab);
    }

    fn zero(&mut self, frame: Frame, bytes: Range<u32>) {
        self.write(frame, bytes).fill(0);
    }

    fn copy(&mut self, from: Frame, to: Frame, bytes: Range<u32>) {
        assert_ne!(from, to);
        let source = self.locate(from, &bytes);
        // SAFETY: as in `read`; and different frames do not overlap.
        self.write(to, bytes).copy_from_slice(unsafe { source.as_ref() });
    }
}

/// Zeroed memory.
#[derive(Debug)]
struct Slab {
    start: NonNull<u8>,
    layout: Layout,
}

impl Slab {
    fn new(bytes: usize, align_bytes: usize) -> Self {
        let layout = Layout::from_size_align(bytes, align_bytes).expect("a slab is of modest size");
        let start = if Self::is_mapped(layout) {
            map_huge(bytes)
        } else {
            // SAFETY: a slab holds at least one frame, so its size is not zero.
            NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })
        };
        Self { start: start.unwrap_or_else(|| std::alloc::handle_alloc_error(layout)), layout }
    }

    fn is_mapped(layout: Layout) -> bool {
        layout.size() >= SMALL_ARENA_BYTES
    }
}

fn map_huge(bytes: usize) -> Option<NonNull<u8>> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new anonymous mapping aliases nothing, and the advice changes no contents.
    unsafe {
        let start =
            rustix::mm::mmap_anonymous(std::ptr::null_mut(), bytes, access, MapFlags::PRIVATE)
                .ok()?;
        // Where huge pages are refused, small ones serve.
        let _ = rustix::mm::madvise(start, bytes, Advice::LinuxHugepage);
        NonNull::new(start.cast())
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        // SAFETY: the memory is returned as it was taken, and every job has ended before the arena does.
        unsafe {
            if Self::is_mapped(self.layout) {
                let _ = rustix::mm::munmap(self.start.as_ptr().cast(), self.layout.size());
            } else {
                std::alloc::dealloc(self.start.as_ptr(), self.layout);
            }
        }
    }
}
