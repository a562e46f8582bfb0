//! Puts files into the page cache and takes them out, and checks that it worked.

use rustix::fs::{Advice, fadvise};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::time::Duration;

/// How much of a file is mapped at once to ask which of its pages are cached.
const WINDOW_BYTES: u64 = 1 << 30;
const READ_BYTES: usize = 1 << 20;
const EVICTION_ATTEMPTS: u32 = 5;

/// The length of a file or a block device.
pub fn size_bytes(file: &File) -> io::Result<u64> {
    let metadata = file.metadata()?;
    if !metadata.file_type().is_block_device() {
        return Ok(metadata.len());
    }
    let (major, minor) = (rustix::fs::major(metadata.rdev()), rustix::fs::minor(metadata.rdev()));
    let sectors = std::fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/size"))?;
    sectors.trim().parse::<u64>().map(|sectors| sectors * 512).map_err(io::Error::other)
}

/// How much of a file, open for reading, is cached. `None` if the kernel will not say: it tells
/// only those who own a file or may write to it.
pub fn cached_bytes(file: &File) -> io::Result<Option<u64>> {
    let ranges = cached_ranges(file)?;
    Ok(ranges.map(|ranges| ranges.iter().map(|range| range.end - range.start).sum()))
}

/// Whether a file's pages belong to another file, in a layer under it. `cachestat` and
/// `sync_file_range` then find none and still succeed; `mincore` and `fadvise` reach them.
pub fn is_on_overlay(file: &File) -> bool {
    const OVERLAY_MAGIC: u32 = 0x794c_7630;
    rustix::fs::fstatfs(file).is_ok_and(|filesystem| filesystem.f_type as u32 == OVERLAY_MAGIC)
}

/// As [`cached_bytes`], perhaps in whole pages, for a tracer that must not keep a program waiting.
pub fn cached_bytes_if_quick(file: &File) -> Option<u64> {
    match cached_pages(file) {
        Ok(0) if is_on_overlay(file) => {}
        Ok(pages) => return Some(pages * rustix::param::page_size() as u64),
        // The kernel is older than 6.5, or a container's seccomp filter does not know the call.
        Err(_) => {}
    }
    (size_bytes(file).ok()? <= WINDOW_BYTES).then(|| cached_bytes(file).ok()?)?
}

fn cached_pages(file: &File) -> io::Result<u64> {
    // Calls as new as this one have the same number on every architecture.
    const SYS_CACHESTAT: libc::c_long = 451;
    let (whole_file, mut pages) = ([0u64; 2], [0u64; 5]);
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`.
    match unsafe { libc::syscall(SYS_CACHESTAT, file.as_raw_fd(), &whole_file, &mut pages, 0) } {
        0 => Ok(pages[0]),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The byte ranges that [`cached_bytes`] adds up, in order.
pub fn cached_ranges(file: &File) -> io::Result<Option<Vec<Range<u64>>>> {
    let page_bytes = rustix::param::page_size() as u64;
    let size_bytes = size_bytes(file)?;
    // To anyone else `mincore` calls every page cached, even one far past the end.
    let beyond = (size_bytes + WINDOW_BYTES).next_multiple_of(WINDOW_BYTES);
    if residency(file, beyond, page_bytes)? != [0] {
        return Ok(None);
    }
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for window in (0..size_bytes).step_by(WINDOW_BYTES as usize) {
        let pages = residency(file, window, WINDOW_BYTES.min(size_bytes - window))?;
        for (index, _) in pages.iter().enumerate().filter(|(_, state)| **state & 1 == 1) {
            let start = window + index as u64 * page_bytes;
            let end = size_bytes.min(start + page_bytes);
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => ranges.push(start..end),
            }
        }
    }
    Ok(Some(ranges))
}

/// One byte for each page, whose lowest bit says that it is cached.
fn residency(file: &File, offset: u64, len: u64) -> io::Result<Vec<u8>> {
    let len = len as usize;
    let mut pages = vec![0; len.div_ceil(rustix::param::page_size())];
    // SAFETY: the mapping is new and never dereferenced, and `pages` has a byte for each of its pages.
    unsafe {
        let start =
            mmap(std::ptr::null_mut(), len, ProtFlags::empty(), MapFlags::SHARED, file, offset)?;
        let failed = libc::mincore(start, len, pages.as_mut_ptr()) != 0;
        let error = failed.then(io::Error::last_os_error);
        munmap(start, len)?;
        error.map_or(Ok(pages), Err)
    }
}

/// Flushes a file and drops it from the cache. Returns the bytes that stayed, as [`cached_bytes`]
/// does: pages that someone has mapped or keeps dirty do, and so does all of a file on tmpfs.
pub fn evict(file: &File) -> io::Result<Option<u64>> {
    let mut left_bytes = None;
    for attempt in 0..EVICTION_ATTEMPTS {
        // A page that is still being read in, or that another CPU has just touched, is skipped.
        std::thread::sleep(Duration::from_millis(u64::from(attempt * attempt)));
        match rustix::fs::fdatasync(file) {
            // A read-only filesystem may have no way to sync, and has nothing to.
            Ok(()) | Err(rustix::io::Errno::INVAL | rustix::io::Errno::ROFS) => {}
            Err(errno) => return Err(errno.into()),
        }
        fadvise(file, 0, None, Advice::DontNeed)?;
        left_bytes = cached_bytes(file)?;
        if left_bytes.unwrap_or(0) == 0 {
            break;
        }
    }
    Ok(left_bytes)
}

/// Reads all of a file into the cache. Returns what is then cached, which is less if it does not fit.
pub fn warm(file: &File) -> io::Result<Option<u64>> {
    let size_bytes = size_bytes(file)?;
    if cached_bytes(file)? == Some(size_bytes) {
        return Ok(Some(size_bytes));
    }
    read_through(file, 0..size_bytes)?;
    cached_bytes(file)
}

/// Reads these byte ranges into the cache, and nothing around them.
pub fn warm_ranges(file: &File, ranges: &[Range<u64>]) -> io::Result<Option<u64>> {
    fadvise(file, 0, None, Advice::Random)?;
    ranges.iter().try_for_each(|range| read_through(file, range.clone()))?;
    fadvise(file, 0, None, Advice::Normal)?;
    cached_bytes(file)
}

/// Starts reading a range into the cache, in requests as large as the device takes, without waiting.
pub fn read_ahead(file: &File, range: Range<u64>) {
    // The kernel silently cuts each call short at a size that depends on the device; only 128 KiB
    // always works. The smaller calls pick up what the larger left, and otherwise find nothing to do.
    const CALL_BYTES: [u64; 3] = [2 << 20, 512 << 10, 128 << 10];
    for start in range.clone().step_by(CALL_BYTES[0] as usize) {
        let end = range.end.min(start.saturating_add(CALL_BYTES[0]));
        for call_bytes in CALL_BYTES {
            for offset in (start..end).step_by(call_bytes as usize) {
                let len = std::num::NonZero::new(call_bytes.min(end - offset));
                let _ = fadvise(file, offset, len, Advice::WillNeed);
            }
            if end - start <= CALL_BYTES[2] {
                break;
            }
        }
    }
}

fn read_through(file: &File, mut range: Range<u64>) -> io::Result<()> {
    let mut buffer = vec![0; range.end.saturating_sub(range.start).min(READ_BYTES as u64) as usize];
    while !range.is_empty() {
        let len = (range.end - range.start).min(buffer.len() as u64) as usize;
        match file.read_at(&mut buffer[..len], range.start)? {
            0 => break,
            read_bytes => range.start += read_bytes as u64,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::units::MIB;

    #[test]
    fn each_state_is_reached_and_seen() {
        let dir = iocause_testkit::scratch();
        let path = dir.path().join("data");
        std::fs::write(&path, vec![7; 4 * MIB as usize + 100]).unwrap();
        let file = File::open(&path).unwrap();
        assert_eq!(evict(&file).unwrap(), Some(0));
        let wanted = vec![0..MIB / 4, 2 * MIB..3 * MIB];
        warm_ranges(&file, &wanted).unwrap();
        assert_eq!(cached_ranges(&file).unwrap(), Some(wanted));
        assert_eq!(warm(&file).unwrap(), Some(4 * MIB + 100));
    }
}
