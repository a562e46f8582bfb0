//! Reads the kernel's sums of other processes' traffic, and its histograms of latency.

use super::load::Programs;
use super::record::{LATENCY_BITS, LatencyKey, NeighbourKey, NeighbourSum, device_number};
use aya::maps::{HashMap, MapData, PerCpuHashMap};
use iocause_core::event::Direction;
use iocause_core::surroundings::{DeviceId, Neighbour, NeighbourTraffic, Requests, Surroundings};
use iocause_core::{Event, EventSink};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io;

const TRAFFIC_INTERVAL_NS: u64 = 25_000_000;
const LATENCY_INTERVAL_NS: u64 = 1_000_000_000;
/// A sum that has not grown for this long gives its room to another.
const IDLE_NS: u64 = 250_000_000;

/// The file that each neighbour has lately used most.
pub type Paths = FxHashMap<NeighbourKey, String>;

pub struct Neighbours {
    sums: [HashMap<MapData, NeighbourKey, NeighbourSum>; 2],
    latencies: PerCpuHashMap<MapData, LatencyKey, u64>,
    /// The kernel's figures only grow. These are what has been sent of them.
    sent_sums: FxHashMap<NeighbourKey, SentSum>,
    sent_latencies: FxHashMap<LatencyKey, u64>,
    traffic_sent_ns: u64,
    latencies_sent_ns: u64,
}

#[derive(Default)]
struct SentSum {
    reads: Requests,
    writes: Requests,
    grown_ns: u64,
}

impl Neighbours {
    pub fn new(programs: &mut Programs) -> io::Result<Self> {
        Ok(Self {
            sums: [programs.take_map("neighbours")?, programs.take_map("unnamed_neighbours")?],
            latencies: programs.take_map("latencies")?,
            sent_sums: FxHashMap::default(),
            sent_latencies: FxHashMap::default(),
            traffic_sent_ns: 0,
            latencies_sent_ns: 0,
        })
    }

    /// Drops what came before the stream's clock started.
    pub fn start(&mut self) {
        self.finish(0, &mut Paths::default(), &mut |_: &Event| {});
    }

    /// Sends what is due at `now_ns` on the stream's clock.
    pub fn drain(&mut self, now_ns: u64, paths: &mut Paths, sink: &mut dyn EventSink) {
        if now_ns >= self.traffic_sent_ns + TRAFFIC_INTERVAL_NS {
            self.send_traffic(now_ns, paths, sink);
        }
        if now_ns >= self.latencies_sent_ns + LATENCY_INTERVAL_NS {
            self.send_latencies(now_ns, sink);
        }
    }

    pub fn finish(&mut self, now_ns: u64, paths: &mut Paths, sink: &mut dyn EventSink) {
        self.send_traffic(now_ns, paths, sink);
        self.send_latencies(now_ns, sink);
    }

    fn send_traffic(&mut self, now_ns: u64, paths: &mut Paths, sink: &mut dyn EventSink) {
        let during_ns = std::mem::replace(&mut self.traffic_sent_ns, now_ns)..now_ns;
        for sums in &mut self.sums {
            let entries: Vec<_> = sums.iter().flatten().collect();
            for (key, sum) in entries {
                let sent = self.sent_sums.entry(key).or_default();
                let reads = growth(&mut sent.reads, sum.reads, sum.read_bytes);
                let writes = growth(&mut sent.writes, sum.writes, sum.write_bytes);
                if [reads, writes] == [Requests::default(); 2] {
                    if now_ns >= sent.grown_ns + IDLE_NS && sums.remove(&key).is_ok() {
                        self.sent_sums.remove(&key);
                        paths.remove(&key);
                    }
                    continue;
                }
                sent.grown_ns = now_ns;
                let traffic = NeighbourTraffic {
                    device: DeviceId(device_number(key.device)),
                    during_ns: during_ns.clone(),
                    neighbour: Neighbour {
                        pid: Some(sum.process.pid).filter(|pid| *pid != 0),
                        process: Some(sum.process.name()).filter(|name| !name.is_empty()),
                        cgroup: None,
                    },
                    path: paths.get(&key).filter(|_| sum.leader != 0).cloned(),
                    reads,
                    writes,
                    is_estimate: false,
                };
                sink.record(&Event::Surroundings(Box::new(Surroundings::Neighbour(traffic))));
            }
        }
    }

    fn send_latencies(&mut self, now_ns: u64, sink: &mut dyn EventSink) {
        self.latencies_sent_ns = now_ns;
        let mut histograms: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (key, counts) in self.latencies.iter().flatten() {
            let total: u64 = counts.iter().sum();
            let count = total.saturating_sub(self.sent_latencies.insert(key, total).unwrap_or(0));
            if count > 0 {
                let buckets = histograms.entry((key.device, key.is_write)).or_default();
                buckets.push((middle_ns(key.bucket), count));
            }
        }
        for ((device, is_write), mut buckets) in histograms {
            buckets.sort_unstable();
            let device = DeviceId(device_number(device));
            let direction = if is_write == 0 { Direction::Read } else { Direction::Write };
            let histogram = Surroundings::DeviceLatency { device, direction, buckets };
            sink.record(&Event::Surroundings(Box::new(histogram)));
        }
    }
}

fn growth(sent: &mut Requests, count: u64, bytes: u64) -> Requests {
    let before = std::mem::replace(sent, Requests { count, bytes, ns: 0 });
    let (count, bytes) = (count.saturating_sub(before.count), bytes.saturating_sub(before.bytes));
    Requests { count, bytes, ns: 0 }
}

/// Undoes `bucket_of` in `neighbours.h`.
pub fn middle_ns(bucket: u16) -> u64 {
    let shift = (u32::from(bucket) >> LATENCY_BITS).saturating_sub(1);
    let leading_bits = u64::from(bucket) - u64::from(shift << LATENCY_BITS);
    (leading_bits << shift) + (1 << shift) / 2
}
