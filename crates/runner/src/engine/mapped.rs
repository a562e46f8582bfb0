//! `mmap`: copies to and from a shared mapping of the whole file.

use super::{Buffers, Engine, Location, Queued, Request, calls};
use iocause_core::event::Direction;
use iocause_core::op::{AccessHint, FileId, Op, OpenFlags};
use iocause_sys::page_cache;
use iocause_workload::Worker;
use rustix::io::{Errno, Result};
use rustix::mm::{self, Advice, MapFlags, MsyncFlags, ProtFlags};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};

pub struct Mapped(());

pub struct File {
    file: std::fs::File,
    flags: OpenFlags,
    advice: Advice,
    mapping: Option<Mapping>,
}

struct Mapping {
    start: *mut u8,
    len: usize,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is a whole mapping of ours, and no pointer into it outlives a request.
        let _ = unsafe { mm::munmap(self.start.cast(), self.len) };
    }
}

pub fn start(_: &Worker, _: &Buffers) -> Result<Mapped> {
    catch_bus_errors();
    Ok(Mapped(()))
}

impl File {
    /// Maps the file afresh, after lengthening it to `least_bytes`. An empty file has no mapping.
    fn map(&mut self, least_bytes: u64) -> Result<()> {
        self.mapping = None;
        let mut size_bytes = page_cache::size_bytes(&self.file).map_err(|_| Errno::IO)?;
        if size_bytes < least_bytes {
            // Unlike a truncation, this cannot undo another worker's lengthening.
            rustix::io::pwrite(&self.file, &[0], least_bytes - 1)?;
            size_bytes = least_bytes;
        }
        let len = usize::try_from(size_bytes).map_err(|_| Errno::NOMEM)?;
        if len == 0 {
            return Ok(());
        }
        let mut access = ProtFlags::READ;
        access.set(ProtFlags::WRITE, self.flags.contains(OpenFlags::WRITE));
        // SAFETY: the kernel picks the address, and the advice changes no contents.
        unsafe {
            let start =
                mm::mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, &self.file, 0)?;
            self.mapping = Some(Mapping { start: start.cast(), len });
            mm::madvise(start, len, self.advice)
        }
    }

    fn transfer(&mut self, request: Request, bytes: &mut [u8]) -> Result<usize> {
        let is_write = request.direction == Direction::Write;
        if is_write && !self.flags.contains(OpenFlags::WRITE) {
            return Err(Errno::BADF);
        }
        let end = request.offset.checked_add(bytes.len() as u64).ok_or(Errno::INVAL)?;
        if self.mapping.as_ref().is_none_or(|mapping| (mapping.len as u64) < end) {
            self.map(if is_write { end } else { 0 })?;
        }
        let Some(mapping) = &self.mapping else { return Ok(0) };
        let offset = request.offset.min(mapping.len as u64) as usize;
        let (place, len) =
            (mapping.start.wrapping_add(offset), bytes.len().min(mapping.len - offset));
        let (from, to) =
            if is_write { (bytes.as_mut_ptr(), place) } else { (place, bytes.as_mut_ptr()) };
        // SAFETY: `len` bytes lie inside both the mapping and the buffer, which are distinct.
        if !survives_bus_error(place, len, || unsafe {
            std::ptr::copy_nonoverlapping(from, to, len)
        }) {
            self.mapping = None;
            let is_full = rustix::fs::fstatvfs(&self.file).is_ok_and(|space| {
                space.f_bavail.saturating_mul(space.f_frsize) < NEARLY_FULL_BYTES
            });
            return Err(if is_write && is_full { Errno::NOSPC } else { Errno::IO });
        }
        self.settle(place, len, is_write).map(|()| len)
    }

    /// Open flags do nothing to a mapping, so their effect is had by hand.
    fn settle(&self, place: *mut u8, len: usize, is_write: bool) -> Result<()> {
        let is_direct = self.flags.contains(OpenFlags::DIRECT);
        if !is_direct && !self.flags.is_synchronous() {
            return Ok(());
        }
        let lead = place.addr() % rustix::param::page_size();
        let (start, len) = (place.wrapping_sub(lead).cast(), len + lead);
        // SAFETY: the pages are in a shared mapping of ours, whose contents neither call changes.
        unsafe {
            if is_write {
                mm::msync(start, len, MsyncFlags::SYNC)?;
            }
            if is_direct { mm::madvise(start, len, Advice::LinuxDontNeed) } else { Ok(()) }
        }
    }
}

/// A fault does not say why it failed. With less than this free, it is taken to be for space.
const NEARLY_FULL_BYTES: u64 = 4 << 20;

impl Engine for Mapped {
    type File = File;

    fn open(&mut self, _: FileId, location: Location, flags: OpenFlags) -> Result<File> {
        // Even a mapping that is only written needs a readable descriptor.
        let file = calls::open(location, (flags | OpenFlags::READ) - OpenFlags::DIRECT)?.into();
        Ok(File { file, flags, advice: Advice::Normal, mapping: None })
    }

    fn control(&mut self, file: &mut File, op: Op) -> Result<()> {
        match op {
            Op::Advise { hint: AccessHint::Random, .. } => file.advice = Advice::Random,
            Op::Advise { hint: AccessHint::Sequential, .. } => file.advice = Advice::Sequential,
            Op::Advise { hint: AccessHint::Normal, .. } => file.advice = Advice::Normal,
            _ => {}
        }
        // Mapped pages cannot be dropped, and a new size or new advice needs a new mapping.
        if matches!(op, Op::Advise { .. } | Op::Truncate { .. }) {
            file.mapping = None;
        }
        calls::control(&file.file, op)
    }

    unsafe fn queue(&mut self, file: &mut File, request: Request) -> Queued {
        // SAFETY: the caller vouches for the buffer, and the request ends with this call.
        Queued::Done(file.transfer(request, unsafe { request.bytes() }))
    }
}

thread_local! {
    /// The mapped addresses that this thread is copying; emptied by a bus error among them.
    static COPYING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

/// A full disk or a failed read reaches a mapping as `SIGBUS`. Returns whether none came.
fn survives_bus_error(start: *mut u8, len: usize, copy: impl FnOnce()) -> bool {
    let range = (start.addr(), start.addr() + len);
    COPYING.set(range);
    compiler_fence(Ordering::SeqCst);
    copy();
    compiler_fence(Ordering::SeqCst);
    COPYING.replace((0, 0)) == range
}

fn catch_bus_errors() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler makes only system calls.
    EARLIER_ACTION.get_or_init(|| unsafe {
        let [mut action, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, &mut earlier);
        earlier
    });
}

extern "C" fn on_bus_error(_: i32, info: *mut libc::siginfo_t, _: *mut c_void) {
    let (start, end) = COPYING.replace((0, 0));
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let is_ours = (start..end).contains(&unsafe { (*info).si_addr() }.addr());
    let first_page = start - start % rustix::param::page_size();
    let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
    // SAFETY: blank pages replace part of our own mapping, which is dropped once the copy is over.
    let patch = || unsafe { mm::mmap_anonymous(first_page as _, end - first_page, access, flags) };
    if !(is_ours && patch().is_ok())
        && let Some(earlier) = EARLIER_ACTION.get()
    {
        // SAFETY: this restores a valid action, which gets the fault when it comes again.
        unsafe { libc::sigaction(libc::SIGBUS, earlier, std::ptr::null_mut()) };
    }
}
