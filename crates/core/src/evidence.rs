//! What a source of events can and cannot show.

use serde::{Deserialize, Serialize};

/// Where events came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Tracer {
    Bpf,
    Waits,
    Ptrace,
    Proc,
    Strace,
    Iolog,
    Model,
}

impl Tracer {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

bitflags::bitflags! {
    /// The kinds of fact in a stream. A figure that needs a missing one is `null`, and a cause that
    /// needs one is neither found nor ruled out.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Facts: u16 {
        /// Every file call is reported singly, with its file. Without this, calls are estimates.
        const EVERY_CALL = 1;
        const CALL_TIMES = 1 << 1;
        /// Spans of CPU time and of waits.
        const SPANS = 1 << 2;
        const FAULTS = 1 << 3;
        const DEVICE_READ_BYTES = 1 << 4;
        const DEVICE_WRITE_BYTES = 1 << 5;
        const DEVICE_REQUESTS = 1 << 6;
        /// Pauses for dirty write-back are told from other sleep.
        const THROTTLING = 1 << 7;
        /// The traffic in the stream comes from a model, so what rests on it is a prediction.
        const PREDICTED_TRAFFIC = 1 << 8;
        /// Sleeps on files and storage are reported as waits, with their kernel stacks.
        const WAITS = 1 << 9;
        /// The load of each device that the program used.
        const DEVICE_LOAD = 1 << 10;
        /// Other processes' traffic on those devices.
        const NEIGHBOURS = 1 << 11;
        /// The program's limits on I/O and on memory, and their use.
        const LIMITS = 1 << 12;
        /// There are no calls, only sums of those that slept. A call that did not sleep is not seen.
        const SUMS = 1 << 13;
    }
}

impl Facts {
    pub const SURROUNDINGS: Self = Self::DEVICE_LOAD.union(Self::NEIGHBOURS).union(Self::LIMITS);
}

/// A source of events, and the facts that it holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Evidence {
    pub tracer: Tracer,
    pub facts: Facts,
}

impl Evidence {
    /// Every call and all of its traffic, measured.
    pub const BPF: Self = Self {
        tracer: Tracer::Bpf,
        facts: Facts::all()
            .difference(Facts::PREDICTED_TRAFFIC)
            .difference(Facts::SURROUNDINGS)
            .difference(Facts::WAITS)
            .difference(Facts::SUMS),
    };

    pub fn has(self, facts: Facts) -> bool {
        self.facts.contains(facts)
    }
}
