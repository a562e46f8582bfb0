//! The lengths of the system calls that read or write one file.
//!
//! PostMark moves whole blocks and then the remainder, even an empty one. With buffering on, those
//! pass through the C library's buffer, which is modelled here as glibc has it.

/// The `st_blksize` of the usual filesystems.
pub const BUFFER_BYTES: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Buffering {
    Unbuffered,
    BufferedRead,
    BufferedWrite,
}

#[derive(Debug, Clone)]
pub struct Transfer {
    buffering: Buffering,
    block_bytes: u64,
    /// What PostMark has yet to ask for; `None` once it has asked for the remainder.
    unasked_bytes: Option<u64>,
    /// The part of its current request that has not been served.
    wanted_bytes: u64,
    /// What the buffer holds; `None` before its first use, and just after it is written out.
    held_bytes: Option<u64>,
}

impl Transfer {
    pub fn new(buffering: Buffering, block_bytes: u32, total_bytes: u32) -> Self {
        let (block_bytes, unasked_bytes) = (block_bytes.into(), Some(total_bytes.into()));
        Self { buffering, block_bytes, unasked_bytes, wanted_bytes: 0, held_bytes: None }
    }

    fn request(&mut self) -> Option<u64> {
        let unasked_bytes = self.unasked_bytes?;
        self.unasked_bytes = unasked_bytes.checked_sub(self.block_bytes);
        Some(unasked_bytes.min(self.block_bytes))
    }

    /// Whole buffers' worth go past an empty buffer.
    fn bypass(&mut self) -> Option<u64> {
        let direct_bytes = self.wanted_bytes - self.wanted_bytes % BUFFER_BYTES;
        self.wanted_bytes -= direct_bytes;
        (direct_bytes > 0).then_some(direct_bytes)
    }

    fn next_read(&mut self) -> Option<u64> {
        loop {
            let held_bytes = self.held_bytes.get_or_insert(0);
            let served_bytes = self.wanted_bytes.min(*held_bytes);
            *held_bytes -= served_bytes;
            self.wanted_bytes -= served_bytes;
            if self.wanted_bytes > 0 {
                return self.bypass().or_else(|| Some(*self.held_bytes.insert(BUFFER_BYTES)));
            }
            self.wanted_bytes = self.request()?;
        }
    }

    fn next_write(&mut self) -> Option<u64> {
        loop {
            if self.wanted_bytes == 0 {
                let Some(request) = self.request() else {
                    return self.held_bytes.take().filter(|held_bytes| *held_bytes > 0);
                };
                self.wanted_bytes = request;
            }
            let Some(held_bytes) = self.held_bytes else {
                self.held_bytes = Some(0);
                match self.bypass() {
                    Some(direct_bytes) => return Some(direct_bytes),
                    None => continue,
                }
            };
            let taken_bytes = self.wanted_bytes.min(BUFFER_BYTES - held_bytes);
            self.wanted_bytes -= taken_bytes;
            self.held_bytes = Some(held_bytes + taken_bytes);
            if self.wanted_bytes > 0 {
                return self.held_bytes.take();
            }
        }
    }
}

impl Iterator for Transfer {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        match self.buffering {
            Buffering::Unbuffered => self.request(),
            Buffering::BufferedRead => self.next_read(),
            Buffering::BufferedWrite => self.next_write(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn every_byte_moves_once(block in 1..20_000u32, total in 1..60_000u32) {
            let sum = |buffering| Transfer::new(buffering, block, total).sum::<u64>();
            prop_assert_eq!([sum(Buffering::Unbuffered), sum(Buffering::BufferedWrite)], [u64::from(total); 2]);
            prop_assert_eq!(sum(Buffering::BufferedRead), u64::from(total).next_multiple_of(BUFFER_BYTES));
        }
    }
}
