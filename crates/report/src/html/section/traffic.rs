//! What was asked for, against what the device did.

use crate::html::chart::bars::{self, Bar};
use iocause_core::Counts;
use iocause_core::units::{show_bytes, show_plural};
use maud::Markup;

/// The most bytes in any bar of `counts`.
pub fn peak_bytes(counts: &Counts) -> u64 {
    flows(counts).into_iter().filter_map(|(bytes, _)| bytes).max().unwrap_or(0)
}

fn flows(counts: &Counts) -> [(Option<u64>, Option<u64>); 4] {
    [
        (counts.read_bytes, counts.read_calls),
        (counts.device_read_bytes, counts.device_read_requests),
        (counts.write_bytes, counts.write_calls),
        (counts.device_write_bytes, counts.device_write_requests),
    ]
}

/// A sampler's `estimated` counts fill in what `counts` lacks, and are marked.
pub fn draw(counts: &Counts, estimated: Option<&Counts>, full_bytes: u64) -> Markup {
    let kinds = [
        ("Asked to read", "read asked", "call"),
        ("Device read", "read", "request"),
        ("Asked to write", "write asked", "call"),
        ("Device wrote", "write", "request"),
    ];
    let (measured, estimated) = (flows(counts), flows(estimated.unwrap_or(counts)));
    let bar = |index: usize| {
        let (label, class, noun) = kinds[index];
        let (about, (bytes, times)) = match measured[index] {
            (None, _) => ("about ", estimated[index]),
            flow => ("", flow),
        };
        let words = |bytes: u64| match times.filter(|times| *times > 0) {
            Some(times) => format!("{about}{} in {}", show_bytes(bytes), show_plural(times, noun)),
            None => format!("{about}{}", show_bytes(bytes)),
        };
        Bar { label, class, amount: bytes.map(|bytes| (bytes as f64, words(bytes))) }
    };
    bars::draw(&[0, 1, 2, 3].map(bar), full_bytes as f64)
}
