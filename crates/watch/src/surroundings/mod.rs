//! Samples what lies around a watched program, beside any tracer: its devices, its limits and its
//! neighbours.
//!
//! The [`Monitor`] learns the program's files and processes from the tracer's events as they pass,
//! and adds [`Surroundings`] to the stream. It only reads `/proc` and `/sys`, and never touches the
//! program's files, so a dead server cannot hang it and it keeps no mount busy.

pub mod census;
mod clock;
mod devices;
mod estimate;
pub mod everyone;
pub mod family;
mod filesystems;
mod helpers;
mod io_limits;
mod memory;
mod orphans;
mod outbox;
pub mod owners;
pub mod pace;

use clock::StreamClock;
use devices::Devices;
use estimate::Estimator;
use family::Family;
use filesystems::Filesystems;
use io_limits::IoLimits;
use iocause_core::event::Activity;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::surroundings::{Pressure, Surroundings};
use iocause_core::{Event, EventSink, Evidence};
use iocause_sys::cgroups::{Controller, Membership};
use iocause_sys::mounts::{self, Mount};
use iocause_sys::pressure::Stalls;
use iocause_sys::procfs::ProcDir;
use memory::Memory;
use orphans::Orphans;
use outbox::Outbox;
use owners::Owners;
use pace::Pace;
use std::ops::Range;
use std::time::{Duration, Instant, UNIX_EPOCH};

const FIRST_INTERVAL: Duration = Duration::from_millis(25);
const LAST_INTERVAL: Duration = Duration::from_millis(250);
/// Between those two, the interval is this part of the time so far.
const SAMPLES_SO_FAR: u32 = 200;
/// Sampling takes at most one part in this many of a CPU, if a stretch of the interval can do that.
const REST_PER_COST: u32 = 200;
const MAX_STRETCH: u32 = 4;
/// A device that the program did not use is of interest if it was busy for this share of the time.
const BUSY_SHARE: f64 = 0.3;

pub struct Monitor {
    proc: ProcDir,
    facts: Facts,
    /// When the stream's clock read zero. Times here count from it, and the outbox corrects them.
    origin: Instant,
    sampled_ns: u64,
    pace: Pace,
    outbox: Outbox,
    family: Family,
    is_command: bool,
    /// Only for a tracer that can miss a fork.
    orphans: Option<Orphans>,
    filesystems: Filesystems,
    devices: Devices,
    cgroup_mounts: Vec<Mount>,
    io_limits: IoLimits,
    memory: Memory,
    stalls: Option<Stalls>,
    /// `None` where the tracer sees the neighbours' requests itself.
    estimator: Option<Estimator>,
    owners: Owners,
    /// The program's time asleep on sockets and pipes, and its time at work or in file calls.
    peer_wait_ns: u64,
    working_ns: u64,
}

impl Monitor {
    /// `root` is the first process of those that a tracer with this evidence follows, or 0 if it has none yet.
    pub fn new(traced: Evidence, root: u32, is_command: bool) -> Option<Self> {
        let proc = ProcDir::root().ok()?;
        let mut cgroup_mounts = mounts::all();
        cgroup_mounts.retain(|mount| mount.filesystem.starts_with("cgroup"));
        let has_load = proc.read("diskstats").is_some_and(|text| !text.is_empty());
        let can_estimate =
            has_load && !traced.has(Facts::NEIGHBOURS) && proc.read("self/io").is_some();
        // A kernel without cgroups has no such file, and no limits.
        let membership = Membership(proc.read(&format!("{root}/cgroup")).unwrap_or_default());
        let is_mounted = |controller| membership.cgroups(controller, &cgroup_mounts).is_some();
        let mut facts = Facts::empty();
        facts.set(Facts::DEVICE_LOAD, has_load);
        facts.set(Facts::NEIGHBOURS, can_estimate);
        facts.set(Facts::LIMITS, is_mounted(Controller::Io) && is_mounted(Controller::Memory));
        Some(Self {
            facts,
            origin: Instant::now(),
            sampled_ns: 0,
            pace: Pace::new(REST_PER_COST),
            outbox: Outbox::new(StreamClock::new(traced.tracer == Tracer::Ptrace)),
            family: Family::new(root),
            is_command,
            orphans: (is_command && traced.tracer == Tracer::Proc)
                .then(|| Orphans::adopt(&proc))
                .flatten(),
            filesystems: Filesystems::new(&proc, root),
            devices: Devices::default(),
            cgroup_mounts,
            io_limits: IoLimits::default(),
            memory: Memory::new(&proc),
            stalls: None,
            estimator: can_estimate.then(Estimator::new),
            owners: Owners::new(),
            peer_wait_ns: 0,
            working_ns: 0,
            proc,
        })
    }

    /// What this adds to the tracer's facts.
    pub fn facts(&self) -> Facts {
        self.facts
    }

    /// Reads every counter once, before the program is let go.
    pub fn take_baseline(&mut self) {
        self.sample(0..0, false);
    }

    /// `so_far` is what the stream's clock reads now.
    pub fn begin(&mut self, so_far: Duration, sink: &mut dyn EventSink) {
        self.origin = Instant::now().checked_sub(so_far).unwrap_or(self.origin);
        let unix = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(so_far);
        let clock = Surroundings::Clock { unix_ns: unix.as_nanos() as u64 };
        sink.record(&Event::Surroundings(Box::new(clock)));
        self.pace.rest(Duration::ZERO, FIRST_INTERVAL);
    }

    /// The sink to give the tracer.
    pub fn tap<'a, S: EventSink>(&'a mut self, sink: &'a mut S) -> impl EventSink + 'a {
        move |event: &Event| {
            if self.observe(event) {
                sink.record(event);
            }
        }
    }

    /// Says whether the event goes straight on.
    #[inline]
    fn observe(&mut self, event: &Event) -> bool {
        match event {
            Event::File(file) => self.filesystems.note(file),
            Event::Task(task) => self.family.note(task.pid),
            Event::Call(call) => {
                let elapsed_ns = call.timing.map_or(0, |timing| timing.elapsed_ns);
                self.outbox.clock.note(call.start_ns.saturating_add(elapsed_ns));
                self.working_ns += call.timing.and_then(|timing| timing.blocked_ns).unwrap_or(0);
            }
            Event::Span(span) => {
                self.outbox.clock.note(span.start_ns.saturating_add(span.duration_ns));
                self.note_time(span.activity, span.duration_ns);
            }
            Event::Sums { sums, .. } => {
                sums.time.iter().for_each(|(activity, ns)| self.note_time(*activity, *ns));
                self.working_ns += sums.waited_ns();
            }
            Event::Surroundings(traced) => {
                let mut traced = (**traced).clone();
                let is_others = match &mut traced {
                    Surroundings::Neighbour(traffic) => {
                        let is_wanted = self.outbox.is_announced(traffic.device);
                        self.owners.complete(traffic, is_wanted, &self.proc, &self.family)
                    }
                    _ => true,
                };
                if is_others {
                    self.outbox.push(traced);
                }
                return false;
            }
            _ => {}
        }
        if let Some(estimator) = &mut self.estimator {
            estimator.note(event);
        }
        true
    }

    #[inline]
    fn note_time(&mut self, activity: Activity, ns: u64) {
        match activity {
            Activity::Socket | Activity::Pipe => self.peer_wait_ns += ns,
            Activity::Cpu => self.working_ns += ns,
            _ => {}
        }
    }

    /// Call this after each drain of the tracer. It returns the CPU time that sampling took.
    pub fn poll(&mut self, sink: &mut dyn EventSink) -> Duration {
        let mut cost = Duration::ZERO;
        self.announce_used_devices();
        if self.pace.is_due() {
            let interval =
                (self.origin.elapsed() / SAMPLES_SO_FAR).clamp(FIRST_INTERVAL, LAST_INTERVAL);
            cost = pace::cost_of(|| self.sample_until_now(false));
            // A costly sample, as when a cgroup is new, must not leave a short run with few others.
            self.pace.rest(cost.min(interval * MAX_STRETCH / REST_PER_COST), interval);
            cost += pace::cost_of(|| self.estimate_neighbours(false));
        }
        self.outbox.clock.mark(self.now_ns());
        self.outbox.send(sink);
        cost
    }

    /// Call this as soon as the watch is over, before the tracer hands over its last events.
    pub fn take_last_sample(&mut self) {
        self.sample_until_now(true);
    }

    pub fn finish(&mut self, elapsed: Duration, sink: &mut dyn EventSink) {
        let elapsed_ns = elapsed.as_nanos() as u64;
        self.announce_used_devices();
        self.estimate_neighbours(true);
        if self.peer_wait_ns > elapsed_ns / 2 && self.working_ns < elapsed_ns / 2 {
            let min_busy_ns = (self.sampled_ns as f64 * BUSY_SHARE) as u64;
            self.devices.announce_busy(min_busy_ns, &mut self.outbox);
        }
        if self.is_command
            && let Some(what) = self.family.survivors(&self.proc)
        {
            self.outbox.report_gap(Facts::all(), what);
        }
        self.outbox.clock.end(self.sampled_ns, elapsed_ns);
        self.outbox.send(sink);
    }

    fn now_ns(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    fn announce_used_devices(&mut self) {
        for found in self.filesystems.resolve(&self.proc, &self.family) {
            let mut is_seen = !found.devices.is_empty();
            for device in found.devices {
                is_seen &= self.devices.announce(device, found.filesystem, &mut self.outbox);
            }
            if let Some(name) = found.name.filter(|_| !is_seen) {
                let what = format!("the load of the device under {name}");
                self.outbox.report_gap(Facts::DEVICE_LOAD | Facts::NEIGHBOURS, what);
            }
        }
    }

    fn sample_until_now(&mut self, is_last: bool) {
        let now_ns = self.now_ns();
        let since_ns = std::mem::replace(&mut self.sampled_ns, now_ns);
        self.sample(since_ns..now_ns, is_last);
    }

    fn sample(&mut self, during_ns: Range<u64>, is_last: bool) {
        let loads = self.devices.sample(&self.proc, &during_ns);
        if let Some(estimator) = &mut self.estimator {
            estimator.add_loads(&loads, &self.outbox);
        }
        loads.into_iter().for_each(|load| self.outbox.push(Surroundings::DeviceLoad(load)));
        for pid in self.orphans.iter().flat_map(|orphans| orphans.running(&self.proc)) {
            self.family.note(pid);
        }
        for membership in self.family.check_some(&self.proc) {
            let io = membership.cgroups(Controller::Io, &self.cgroup_mounts);
            let memory = membership.cgroups(Controller::Memory, &self.cgroup_mounts);
            if self.facts.contains(Facts::LIMITS) && (io.is_none() || memory.is_none()) {
                let what = "the limits of a cgroup that is not mounted here".to_owned();
                self.outbox.report_gap(Facts::LIMITS, what);
            }
            self.io_limits.cover(io.unwrap_or_default(), during_ns.end);
            self.memory.cover(memory.unwrap_or_default(), during_ns.end);
        }
        self.io_limits.sample(&during_ns, &self.devices, &mut self.outbox);
        self.memory.sample(&self.proc, during_ns.end, is_last, &mut self.outbox);
        self.sample_pressure(during_ns);
    }

    fn sample_pressure(&mut self, during_ns: Range<u64>) {
        if self.stalls.is_none() && during_ns.end > 0 {
            return;
        }
        let Some(now) = Stalls::read(&self.proc) else { return };
        // The first is sent even if it is empty, to show that there was no stall.
        let is_first = during_ns.start == 0;
        if let Some(earlier) = self.stalls.replace(now).filter(|it| is_first || *it != now) {
            self.outbox.push(Surroundings::Pressure(Pressure {
                during_ns,
                io_ns: now.io_ns.saturating_sub(earlier.io_ns),
                memory_ns: now.memory_ns.saturating_sub(earlier.memory_ns),
            }));
        }
    }

    fn estimate_neighbours(&mut self, is_last: bool) {
        if let Some(estimator) = &mut self.estimator {
            let traffic = estimator.settle(is_last, &self.proc, &self.family, &self.filesystems);
            traffic.into_iter().for_each(|it| self.outbox.push(Surroundings::Neighbour(it)));
        }
    }
}
