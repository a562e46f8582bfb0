//! Pauses read-ahead while too much of what it reads goes unused.

use iocause_core::units::KIB;
use std::collections::VecDeque;
use std::ops::Range;

/// A window that is still unreached when this many more are waiting is written off.
const WAITING_WINDOWS: usize = 12;
const TOLERATED_BYTES: u64 = 256 * KIB;
/// Read-ahead pauses until the program has itself moved this many times what was wasted.
const PAUSE_FACTOR: u64 = 50;

#[derive(Debug, Clone)]
struct PendingWindow {
    /// A scan that gets here has used at least half of the window.
    far_half: Range<u64>,
    bytes: u64,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Backoff {
    waiting: VecDeque<PendingWindow>,
    used_bytes: u64,
    unused_bytes: u64,
    pause_bytes: u64,
    has_paused: bool,
}

impl Backoff {
    pub fn is_paused(&self) -> bool {
        self.pause_bytes > 0
    }

    pub fn has_paused(&self) -> bool {
        self.has_paused
    }

    pub fn note_access(&mut self, access: &Range<u64>) {
        self.pause_bytes = self.pause_bytes.saturating_sub(access.end - access.start);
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
        self.waiting.push_back(PendingWindow { far_half, bytes });
        if self.waiting.len() > WAITING_WINDOWS {
            self.unused_bytes += self.waiting.pop_front().map_or(0, |oldest| oldest.bytes);
        }
        if self.unused_bytes > TOLERATED_BYTES.max(self.used_bytes / 4) {
            let waiting_bytes: u64 = self.waiting.iter().map(|window| window.bytes).sum();
            let pause_bytes = (self.unused_bytes + waiting_bytes).saturating_mul(PAUSE_FACTOR);
            *self = Self { pause_bytes, has_paused: true, ..Self::default() };
        }
    }
}
