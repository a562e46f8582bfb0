//! Counts how often one path is written whole.

/// A pass is a run of writes from the start of the file, each beginning where the last one ended.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rewrites {
    passes: u64,
    pass_bytes: u64,
    /// The end of the pass in progress, or 0.
    cursor: u64,
}

impl Rewrites {
    pub(super) fn record_write(&mut self, offset: u64, bytes: u64) {
        if offset == 0 {
            self.end_pass();
        }
        if offset == self.cursor {
            self.cursor = offset.saturating_add(bytes);
        }
    }

    pub(super) fn end_pass(&mut self) {
        *self = Self { passes: self.passes(), pass_bytes: self.bytes(), cursor: 0 };
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.passes = self.passes.saturating_add(other.passes());
        self.pass_bytes = self.pass_bytes.saturating_add(other.bytes());
    }

    pub fn passes(&self) -> u64 {
        self.passes.saturating_add((self.cursor > 0).into())
    }

    /// Written in all passes together.
    pub fn bytes(&self) -> u64 {
        self.pass_bytes.saturating_add(self.cursor)
    }
}
