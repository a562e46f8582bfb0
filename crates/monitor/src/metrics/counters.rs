//! What is counted, and the name of each metric.

use super::exposition::{Exposition, Syntax, label};
use super::series::Series;
use crate::history::Watch;
use crate::moment::seconds;
use crate::overview::Episode;
use crate::sleeps::{container, path, sleeps};
use crate::store::StoreHealth;
use iocause_core::evidence::Facts;
use iocause_core::surroundings::Requests;
use iocause_core::wait::WaitReason;
use iocause_diagnose::{Cause, STALL_NS};
use iocause_watch::machine::{DeviceWindow, Window};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const MAX_CGROUPS: usize = 100;
const MAX_DEVICES: usize = 64;
const MAX_PATHS: usize = 100;
const MAX_FINDINGS: usize = 50;
const OPERATIONS: [&str; 4] = ["read", "write", "flush", "discard"];
const BUCKET_SECONDS: [f64; 15] =
    [1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

#[derive(Default)]
struct Waits {
    ns: u64,
    count: u64,
    stalls: u64,
}

#[derive(Default)]
struct Cgroup {
    waits: BTreeMap<WaitReason, Waits>,
    /// Read, then written.
    bytes: [u64; 2],
}

#[derive(Default)]
struct Device {
    busy_ns: u64,
    /// In the order of [`OPERATIONS`].
    requests: [Requests; 4],
    latencies: [Histogram; 2],
}

#[derive(Default)]
struct Histogram {
    /// The last is for all that took longer.
    counts: [u64; BUCKET_SECONDS.len() + 1],
    sum_seconds: f64,
}

pub(super) struct Counters {
    watch: Arc<Watch>,
    store: Option<Arc<StoreHealth>>,
    watched_ns: u64,
    lost_events: u64,
    cgroups: Series<2, Cgroup>,
    devices: Series<1, Device>,
    paths: Option<Series<1, BTreeMap<WaitReason, u64>>>,
    findings: BTreeMap<[String; FINDING_LABELS.len()], f64>,
    finding_seconds: BTreeMap<Cause, f64>,
}

const FINDING_LABELS: [&str; 7] =
    ["cause", "process", "cgroup", "container", "device", "culprit", "culprit_cgroup"];

impl Counters {
    pub fn new(watch: Arc<Watch>, store: Option<Arc<StoreHealth>>, has_paths: bool) -> Self {
        Self {
            watch,
            store,
            watched_ns: 0,
            lost_events: 0,
            cgroups: Series::new(MAX_CGROUPS),
            devices: Series::new(MAX_DEVICES),
            paths: has_paths.then(|| Series::new(MAX_PATHS)),
            findings: BTreeMap::new(),
            finding_seconds: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, window: &Window) {
        self.watched_ns += window.duration_ns;
        self.lost_events += window.lost;
        self.cgroups.tick();
        self.devices.tick();
        self.paths.iter_mut().for_each(Series::tick);
        for entry in &window.processes {
            let container = container(&entry.process).unwrap_or_default();
            let cgroup =
                self.cgroups.of([entry.process.cgroup.as_deref().unwrap_or("unknown"), &container]);
            entry
                .sums
                .traffic
                .iter()
                .for_each(|it| cgroup.bytes[it.direction as usize] += it.bytes);
            for sleep in sleeps(window, entry) {
                let (waits, sum) = (cgroup.waits.entry(sleep.reason).or_default(), sleep.sum);
                (waits.ns, waits.count) = (waits.ns + sum.ns, waits.count + sum.count);
                // A long wait is counted in the window in which it becomes a stall.
                let earlier_ns = sum.longest_ns.saturating_sub(sum.longest_end_ns);
                waits.stalls += u64::from(sum.longest_ns >= STALL_NS && earlier_ns < STALL_NS);
                if let (Some(paths), Some(path)) = (&mut self.paths, path(window, sleep.file)) {
                    *paths.of([path]).entry(sleep.reason).or_default() += sum.ns;
                }
            }
        }
        window.devices.iter().for_each(|it| self.devices.of([&it.info.name]).add(it));
    }

    /// `episodes` held for the last `ns`.
    pub fn set_findings(&mut self, episodes: &[Episode], ns: u64) {
        self.findings.clear();
        for Episode { finding, cgroup, container, .. } in episodes {
            let (share, culprit) = (finding.time_share.unwrap_or(0.0), finding.culprits.first());
            *self.finding_seconds.entry(finding.cause).or_default() += share * seconds(ns);
            let labels = [
                Some(finding.cause.name()),
                finding.processes.first().map(|it| it.program.as_str()),
                cgroup.as_deref(),
                container.as_deref(),
                finding.device.as_deref(),
                culprit.and_then(|it| it.process.as_deref()),
                culprit.and_then(|it| it.cgroup.as_deref()),
            ];
            if self.findings.len() < MAX_FINDINGS {
                let largest = self
                    .findings
                    .entry(labels.map(|it| label(it.unwrap_or_default())))
                    .or_default();
                *largest = largest.max(share);
            }
        }
    }

    pub fn text(&self, syntax: Syntax) -> String {
        let mut out = Exposition::new(syntax);
        self.write_waits(&mut out);
        self.write_devices(&mut out);
        self.write_findings(&mut out);
        self.write_health(&mut out);
        out.finish()
    }

    fn write_waits(&self, out: &mut Exposition) {
        let mut by_reason = |name, help, value: fn(&Waits) -> f64| {
            out.family(name, help);
            for ([cgroup, container], sums) in self.cgroups.iter() {
                for (reason, waits) in &sums.waits {
                    let reason = reason.to_string();
                    out.sample(
                        &[("cgroup", cgroup), ("container", container), ("reason", &reason)],
                        value(waits),
                    );
                }
            }
        };
        by_reason(
            "wait_seconds_total",
            "Time asleep on files and storage, summed over threads.",
            |it| seconds(it.ns),
        );
        by_reason("waits_total", "Sleeps on files and storage.", |it| it.count as f64);
        // A sampler sees no single wait, and no request.
        if self.watch.evidence().has(Facts::DEVICE_REQUESTS) {
            by_reason(
                "stalls_total",
                "Single waits of half a second or more. Like ones at one time count once.",
                |it| it.stalls as f64,
            );
            out.family(
                "cgroup_device_bytes_total",
                "What reached the devices. Write-back is its writer's.",
            );
            for ([cgroup, container], sums) in self.cgroups.iter() {
                for (operation, bytes) in OPERATIONS.iter().zip(sums.bytes) {
                    out.sample(
                        &[("cgroup", cgroup), ("container", container), ("operation", operation)],
                        bytes,
                    );
                }
            }
        }
        let Some(paths) = &self.paths else { return };
        out.family("file_wait_seconds_total", "Time asleep on one file, summed over threads.");
        for ([path], waits) in paths.iter() {
            for (reason, ns) in waits {
                out.sample(&[("path", path), ("reason", &reason.to_string())], seconds(*ns));
            }
        }
    }

    fn write_devices(&self, out: &mut Exposition) {
        out.family("device_busy_seconds_total", "Time in which the device had a request.");
        self.devices
            .iter()
            .for_each(|([name], it)| out.sample(&[("device", name)], seconds(it.busy_ns)));
        let mut by_operation = |name, help, value: fn(&Requests) -> f64| {
            out.family(name, help);
            for ([name], device) in self.devices.iter() {
                for (operation, requests) in OPERATIONS.iter().zip(&device.requests) {
                    out.sample(&[("device", name), ("operation", operation)], value(requests));
                }
            }
        };
        by_operation("device_requests_total", "Requests that completed.", |it| it.count as f64);
        by_operation("device_bytes_total", "The bytes of those requests.", |it| it.bytes as f64);
        by_operation("device_request_seconds_total", "The sum of their latencies.", |it| {
            seconds(it.ns)
        });
        out.histogram("device_latency_seconds", "How long single requests took.");
        for ([name], device) in self.devices.iter() {
            let sides = OPERATIONS.iter().zip(&device.latencies);
            for (operation, histogram) in sides.filter(|(_, it)| it.sum_seconds > 0.0) {
                let (labels, mut count) = ([("device", name), ("operation", *operation)], 0);
                let edges = BUCKET_SECONDS
                    .iter()
                    .map(|edge| format!("{edge:?}"))
                    .chain(["+Inf".to_owned()]);
                for (edge, more) in edges.zip(histogram.counts) {
                    count += more;
                    out.part("_bucket", &[labels[0], labels[1], ("le", &edge)], count);
                }
                out.part("_count", &labels, count);
                out.part("_sum", &labels, histogram.sum_seconds);
            }
        }
    }

    fn write_findings(&self, out: &mut Exposition) {
        out.family(
            "finding_time_ratio",
            "The share of a program's last ten seconds that a cause took.",
        );
        for (values, share) in &self.findings {
            let labels: Vec<_> =
                FINDING_LABELS.into_iter().zip(values.iter().map(String::as_str)).collect();
            out.sample(&labels, share);
        }
        out.family("finding_seconds_total", "The time that a cause took, summed over programs.");
        self.finding_seconds
            .iter()
            .for_each(|(cause, seconds)| out.sample(&[("cause", cause.name())], seconds));
    }

    fn write_health(&self, out: &mut Exposition) {
        out.family("monitor_info", "The version of iocause, and its tracer.");
        out.sample(
            &[("version", env!("CARGO_PKG_VERSION")), ("tracer", self.watch.tracer.name())],
            1,
        );
        let mut single = |name, help, value: f64| {
            out.family(name, help);
            out.sample(&[], value);
        };
        single("watched_seconds_total", "Time that has been collected.", seconds(self.watched_ns));
        single(
            "lost_events_total",
            "Waits and requests that could not be counted.",
            self.lost_events as f64,
        );
        let Some(store) = &self.store else { return };
        single(
            "store_queued_bytes",
            "History that the disk has not yet taken.",
            store.queued_bytes.load(Relaxed) as f64,
        );
        single(
            "store_failed_writes_total",
            "Writes to the store that failed.",
            store.failed_writes.load(Relaxed) as f64,
        );
        single(
            "store_dropped_windows_total",
            "Windows for which the queue had no room.",
            store.dropped_windows.load(Relaxed) as f64,
        );
    }
}

impl Device {
    fn add(&mut self, window: &DeviceWindow) {
        if let Some(load) = &window.load {
            self.busy_ns += load.busy_ns;
            for (sum, more) in
                self.requests.iter_mut().zip([load.reads, load.writes, load.flushes, load.discards])
            {
                *sum = Requests {
                    count: sum.count + more.count,
                    bytes: sum.bytes + more.bytes,
                    ns: sum.ns + more.ns,
                };
            }
        }
        for (histogram, buckets) in self.latencies.iter_mut().zip(&window.latencies) {
            for &(ns, count) in buckets {
                histogram.counts[BUCKET_SECONDS.partition_point(|edge| *edge < seconds(ns))] +=
                    count;
                histogram.sum_seconds += seconds(ns) * count as f64;
            }
        }
    }
}
