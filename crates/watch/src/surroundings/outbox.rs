//! Holds events back until they may be sent: until their device has been announced, and their times
//! are known on the stream's clock. Nothing is ever sent about a device that is not announced.

use super::clock::StreamClock;
use iocause_core::evidence::Facts;
use iocause_core::surroundings::{DeviceId, DeviceLoad, Requests, Surroundings};
use iocause_core::{Event, EventSink};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::ops::Range;

const MAX_HELD_LOADS: usize = 512;
const MAX_HELD_OTHERS: usize = 2048;
const MAX_GAPS: usize = 16;

/// The past of a device that the program may yet turn out to use.
#[derive(Default)]
struct Backlog {
    loads: Vec<DeviceLoad>,
    others: VecDeque<Surroundings>,
}

pub struct Outbox {
    pub clock: StreamClock,
    announced: FxHashSet<DeviceId>,
    backlogs: FxHashMap<DeviceId, Backlog>,
    ready: VecDeque<Event>,
    gaps: FxHashSet<String>,
}

impl Outbox {
    pub fn new(clock: StreamClock) -> Self {
        let (announced, backlogs, ready, gaps) = Default::default();
        Self { clock, announced, backlogs, ready, gaps }
    }

    pub fn is_announced(&self, device: DeviceId) -> bool {
        self.announced.contains(&device)
    }

    pub fn push(&mut self, event: Surroundings) {
        let device = match &event {
            Surroundings::Device(info) => return self.announce(info.id, event),
            Surroundings::DeviceLoad(load) => Some(load.device),
            Surroundings::DeviceLatency { device, .. } => Some(*device),
            Surroundings::Neighbour(traffic) => Some(traffic.device),
            Surroundings::IoLimit(usage) => Some(usage.limit.device),
            _ => None,
        };
        match device.filter(|device| !self.is_announced(*device)) {
            Some(device) => self.backlogs.entry(device).or_default().hold(event),
            None => self.ready.push_back(Event::Surroundings(Box::new(event))),
        }
    }

    fn announce(&mut self, device: DeviceId, announcement: Surroundings) {
        self.announced.insert(device);
        self.ready.push_back(Event::Surroundings(Box::new(announcement)));
        let Backlog { loads, others } = self.backlogs.remove(&device).unwrap_or_default();
        loads.into_iter().map(Surroundings::DeviceLoad).chain(others).for_each(|it| self.push(it));
    }

    /// Each gap is reported once.
    pub fn report_gap(&mut self, facts: Facts, what: String) {
        if (self.gaps.len() < MAX_GAPS || facts.is_all()) && self.gaps.insert(what.clone()) {
            self.ready.push_back(Event::Unseen { facts, what });
        }
    }

    pub fn send(&mut self, sink: &mut dyn EventSink) {
        while let Some(event) = self.ready.front_mut() {
            if let Some(during_ns) = times_of(event) {
                let [start, end] =
                    [during_ns.start, during_ns.end].map(|ns| self.clock.stream_ns(ns));
                let Some((start, end)) = start.zip(end) else { return };
                *during_ns = start..end;
            }
            sink.record(event);
            self.ready.pop_front();
        }
    }
}

fn times_of(event: &mut Event) -> Option<&mut Range<u64>> {
    let Event::Surroundings(event) = event else { return None };
    match &mut **event {
        Surroundings::DeviceLoad(load) => Some(&mut load.during_ns),
        Surroundings::Neighbour(traffic) => Some(&mut traffic.during_ns),
        Surroundings::IoLimit(usage) => Some(&mut usage.during_ns),
        Surroundings::Pressure(pressure) => Some(&mut pressure.during_ns),
        _ => None,
    }
}

impl Backlog {
    /// Loads grow coarser, so that their sums stay right. Of the rest, the oldest are dropped.
    fn hold(&mut self, event: Surroundings) {
        if self.loads.len() == MAX_HELD_LOADS {
            self.loads = self.loads.chunks_exact(2).map(|pair| join(&pair[0], &pair[1])).collect();
        }
        if self.others.len() == MAX_HELD_OTHERS {
            self.others.pop_front();
        }
        match event {
            Surroundings::DeviceLoad(load) => self.loads.push(load),
            other => self.others.push_back(other),
        }
    }
}

fn join(first: &DeviceLoad, second: &DeviceLoad) -> DeviceLoad {
    let sum = |one: Requests, other: Requests| Requests {
        count: one.count.saturating_add(other.count),
        bytes: one.bytes.saturating_add(other.bytes),
        ns: one.ns.saturating_add(other.ns),
    };
    DeviceLoad {
        during_ns: first.during_ns.start..second.during_ns.end,
        reads: sum(first.reads, second.reads),
        writes: sum(first.writes, second.writes),
        flushes: sum(first.flushes, second.flushes),
        discards: sum(first.discards, second.discards),
        busy_ns: first.busy_ns.saturating_add(second.busy_ns),
        ..*second
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::surroundings::DeviceInfo;

    #[test]
    fn a_device_announced_late_brings_all_of_its_past_and_no_other_is_told_of() {
        let mut outbox = Outbox::new(StreamClock::new(false));
        for (index, device) in (0..6000).zip([1, 2].into_iter().cycle()) {
            let (writes, flushes, discards, busy_ns, in_flight) = Default::default();
            let reads = Requests { count: 1, bytes: 4096, ns: 7 };
            let (device, during_ns) = (DeviceId(device), index..index + 1);
            let load = DeviceLoad {
                device,
                during_ns,
                reads,
                writes,
                flushes,
                discards,
                busy_ns,
                in_flight,
            };
            outbox.push(Surroundings::DeviceLoad(load));
        }
        let info = DeviceInfo {
            id: DeviceId(1),
            name: "sda".into(),
            filesystems: vec![1],
            is_spinning: false,
        };
        outbox.push(Surroundings::Device(info.clone()));
        let mut sent = Vec::new();
        outbox.send(&mut |event: &Event| {
            if let Event::Surroundings(event) = event {
                sent.push((**event).clone());
            }
        });
        assert_eq!(sent[0], Surroundings::Device(info));
        let reads = sent[1..].iter().map(|event| match event {
            Surroundings::DeviceLoad(load) if load.device == DeviceId(1) => load.reads.count,
            other => panic!("{other:?}"),
        });
        assert_eq!(reads.sum::<u64>(), 3000);
        assert!(sent.len() <= MAX_HELD_LOADS + 1);
    }
}
