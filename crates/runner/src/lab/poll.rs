//! Waiting for what the kernel gives no event for.

use std::time::{Duration, Instant};

/// Polls until `is_done`, for at most `limit`. Returns whether it was.
pub fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
