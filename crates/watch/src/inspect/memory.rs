//! Reads the arguments that a task passed by address: names, lengths and offsets, never file contents.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

const PATH_MAX: usize = libc::PATH_MAX as usize;

/// The memory of the task with this id.
#[derive(Debug, Clone, Copy)]
pub struct Memory(pub u32);

impl Memory {
    /// Fills as much of `buffer` as is mapped, and returns that part.
    pub(crate) fn read(self, address: u64, buffer: &mut [u8]) -> &[u8] {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: `local` is our buffer, and the kernel checks `remote`.
        let len = unsafe { libc::process_vm_readv(self.0.cast_signed(), &local, 1, &remote, 1, 0) };
        &buffer[..usize::try_from(len).unwrap_or(0)]
    }

    pub fn word(self, address: u64) -> Option<u64> {
        self.read(address, &mut [0; 8]).try_into().ok().map(u64::from_ne_bytes)
    }

    pub(crate) fn words(self, address: u64, count: usize) -> Vec<u64> {
        let mut bytes = vec![0; count * size_of::<u64>()];
        let (words, _) = self.read(address, &mut bytes).as_chunks();
        words.iter().map(|word| u64::from_ne_bytes(*word)).collect()
    }

    pub fn path(self, address: u64) -> Option<PathBuf> {
        const CHUNK: usize = 256;
        let mut path = Vec::new();
        while path.len() < PATH_MAX {
            let next = address.checked_add(path.len() as u64)?;
            // An aligned chunk stays inside one page, so it touches none that the task did not.
            let mut buffer = [0; CHUNK];
            let chunk = self.read(next, &mut buffer[next as usize % CHUNK..]);
            if let Some(end) = memchr::memchr(0, chunk) {
                path.extend(&chunk[..end]);
                return Some(OsString::from_vec(path).into());
            }
            if chunk.is_empty() {
                break;
            }
            path.extend(chunk);
        }
        None
    }

    /// The total length of an array of `iovec`.
    pub fn vectors_len(self, address: u64, count: u64) -> u64 {
        let words = self.words(address, count.min(libc::UIO_MAXIOV as u64) as usize * 2);
        words.iter().skip(1).step_by(2).fold(0, |sum, len| sum.saturating_add(*len))
    }
}
