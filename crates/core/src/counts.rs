//! What a program asked for, beside what the device did.

use serde::{Deserialize, Serialize};

/// `None` is a figure that was not measured.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub read_calls: Option<u64>,
    pub read_bytes: Option<u64>,
    pub write_calls: Option<u64>,
    pub write_bytes: Option<u64>,
    pub sync_calls: Option<u64>,
    pub device_read_requests: Option<u64>,
    pub device_read_bytes: Option<u64>,
    pub device_write_requests: Option<u64>,
    pub device_write_bytes: Option<u64>,
}

impl Counts {
    /// Only what the device did.
    pub fn without_calls(self) -> Self {
        let (read_calls, read_bytes, write_calls, write_bytes, sync_calls) = Default::default();
        Self { read_calls, read_bytes, write_calls, write_bytes, sync_calls, ..self }
    }
}
