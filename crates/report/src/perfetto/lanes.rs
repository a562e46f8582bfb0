//! Slices on one track must nest, so those that overlap are spread over several.

use super::packets::{Packets, Track};
use std::io::Write;

const MAX_LANES: usize = 256;

/// Tracks of one name under one parent, which Perfetto shows as one.
#[derive(Debug, Default)]
pub struct Lanes {
    /// Each with the time from which it is free.
    lanes: Vec<(Track, u64)>,
}

impl Lanes {
    /// A track for a slice, and whether it is free. If none is, the slice must be an instant.
    pub fn take(
        &mut self,
        [start_ns, end_ns]: [u64; 2],
        name: &str,
        parent: Track,
        packets: &mut Packets<impl Write>,
    ) -> (Track, bool) {
        if let Some((track, free_ns)) = self.lanes.iter_mut().find(|lane| lane.1 <= start_ns) {
            *free_ns = end_ns;
            return (*track, true);
        }
        if self.lanes.len() == MAX_LANES {
            return (self.lanes[0].0, false);
        }
        let track = packets.track(name, Some(parent));
        self.lanes.push((track, end_ns));
        (track, true)
    }
}
