//! Numbers that know their unit. In JSON each is a bare number, and in a sentence it has its unit.

use iocause_core::units::{
    show_bytes, show_count, show_plural, show_seconds, show_share, three_digits,
};
use serde::Serialize;
use std::fmt;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Count(pub u64);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Bytes(pub u64);

#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Seconds(pub f64);

/// How many times one amount is another.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Ratio(pub f64);

#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Share(pub f64);

impl Share {
    pub fn of(part: u64, whole: u64) -> Self {
        Self((part as f64 / whole.max(1) as f64).min(1.0))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&show_share(self.0))
    }
}

/// How much of `amount` fell in each second of `ns`.
pub(crate) fn per_second(amount: u64, ns: u64) -> u64 {
    (amount as f64 * 1e9 / ns.max(1) as f64).round() as u64
}

impl Count {
    /// `15,344 writes`.
    pub fn of(self, noun: &str) -> String {
        show_plural(self.0, noun)
    }
}

impl Bytes {
    pub fn per(self, count: Count) -> Self {
        Self(self.0 / count.0.max(1))
    }
}

impl Seconds {
    pub fn from_ns(ns: u64) -> Self {
        Self(ns as f64 / 1e9)
    }

    pub fn per(self, count: Count) -> Self {
        Self(self.0 / count.0.max(1) as f64)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&show_count(self.0))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&show_bytes(self.0))
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&show_seconds(self.0))
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&three_digits(self.0))
    }
}
