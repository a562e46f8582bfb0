//! A figure with its uncertainty.

use serde::{Deserialize, Serialize};

/// A mean and its 95% interval. One sample gives no interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}
