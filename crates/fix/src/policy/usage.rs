//! Checks that what was read ahead gets used.

use iocause_core::units::KIB;
use std::collections::VecDeque;
use std::ops::Range;

/// A window that is still unreached when this many more are waiting is written off.
const WAITING_WINDOWS: usize = 12;
const TOLERATED_BYTES: u64 = 256 * KIB;
/// Read-ahead rests until the program has itself moved this many times what was wasted.
const REST_FACTOR: u64 = 50;

#[derive(Debug, Clone)]
struct Waiting {
    /// A scan that gets here has used at least half of the window.
    far_half: Range<u64>,
    bytes: u64,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Usage {
    waiting: VecDeque<Waiting>,
    used_bytes: u64,
    unused_bytes: u64,
    rest_bytes: u64,
    has_rested: bool,
}

impl Usage {
    pub fn is_resting(&self) -> bool {
        self.rest_bytes > 0
    }

    pub fn has_rested(&self) -> bool {
        self.has_rested
    }

    pub fn note_access(&mut self, access: &Range<u64>) {
        self.rest_bytes = self.rest_bytes.saturating_sub(access.end - access.start);
        self.waiting.retain(|window| {
            let is_reached =
                access.start < window.far_half.end && window.far_half.start < access.end;
            self.used_bytes += if is_reached { window.bytes } else { 0 };
            !is_reached
        });
    }

    pub fn note_window(&mut self, span: Range<u64>, is_backward: bool, bytes: u64) {
        let middle = span.start.midpoint(span.end);
        let far_half = if is_backward { span.start..middle } else { middle..span.end };
        self.waiting.push_back(Waiting { far_half, bytes });
        if self.waiting.len() > WAITING_WINDOWS {
            self.unused_bytes += self.waiting.pop_front().map_or(0, |oldest| oldest.bytes);
        }
        if self.unused_bytes > TOLERATED_BYTES.max(self.used_bytes / 4) {
            let waiting_bytes: u64 = self.waiting.iter().map(|window| window.bytes).sum();
            let rest_bytes = (self.unused_bytes + waiting_bytes).saturating_mul(REST_FACTOR);
            *self = Self { rest_bytes, has_rested: true, ..Self::default() };
        }
    }
}
