//! Watches the whole machine, or some devices, or a cgroup, and hands over a [`Window`] at a time.
//!
//! The types of a window are in `../window.rs`, and its sums in `iocause_core::sums`. To judge a process
//! or a container, with all others as its neighbours:
//!
//! ```text
//! let mut profile = Profile::new(machine.evidence());
//! replay(&windows, |process| process.pid == Some(4711), &mut profile);
//! let diagnosis = diagnose(&profile, None);
//! ```
//!
//! Nothing here opens or examines a watched file, so stalled storage cannot stop it.

mod sampled;

pub use crate::story::replay;
pub use crate::subtree::{Subtree, SubtreeError};
pub use crate::window::{
    DeviceWindow, ProcessInfo, ProcessWindow, Window, WindowFile, WindowStack,
};
pub use iocause_core::container::Container;

use crate::sums::{self, Collector, Filter, MAX_DISKS, Whose};
use crate::surroundings::everyone::Everyone;
use iocause_core::Evidence;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::surroundings::DeviceId;
use iocause_core::text::printable;
use iocause_sys::launch::await_readable;
use iocause_sys::procfs::ProcDir;
use iocause_sys::{block_devices, interrupt};
use sampled::Sampled;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

/// A new process's mounts and limits are read within this time, while it is likely to be there still.
const NAMING_INTERVAL: Duration = Duration::from_millis(100);

/// What to watch. With root the kernel applies it, so nothing else is seen.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Only the traffic and the waits on these, or on volumes built on them. Empty for all.
    /// [`device_named`] gives them.
    pub devices: Vec<DeviceId>,
    /// Only the processes in it and below it.
    pub cgroup: Option<Subtree>,
    /// With a cgroup, also the device traffic of processes outside it, which names its neighbours.
    pub with_neighbours: bool,
}

/// The whole device for `sda`, `/dev/sda1`, `/dev/mapper/data` or `8:0`. The error says what to do.
pub fn device_named(name: &str) -> io::Result<DeviceId> {
    let name = name.trim();
    let by_name = || {
        let names = [name.to_owned(), name.to_ascii_lowercase()];
        names.iter().find_map(|name| block_devices::named(&Path::new("/dev").join(name)))
    };
    let numbered = block_devices::parse_id(name).filter(|id| block_devices::name_of(*id).is_some());
    numbered.or_else(by_name).map(block_devices::whole).ok_or_else(|| {
        let words = format!("no block device is named '{}'; `lsblk` lists them", printable(name));
        io::Error::new(io::ErrorKind::NotFound, words)
    })
}

/// It can be sent to another thread.
pub struct Machine {
    proc: ProcDir,
    source: WindowSource,
    surroundings: Everyone,
    missing: Vec<String>,
    window_began: Instant,
}

enum WindowSource {
    Kernel(Box<Collector>),
    Proc(Box<Sampled>),
}

impl Machine {
    /// Uses the `waits` tracer, or `/proc` where that cannot be loaded. The first window begins now.
    pub fn start(scope: &Scope) -> io::Result<Self> {
        let proc = ProcDir::root()?;
        let disks = with_volumes(&scope.devices, &proc);
        if disks.len() > MAX_DISKS {
            let words = format!(
                "at most {MAX_DISKS} devices can be chosen, with their volumes; choose none to watch all"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, words));
        }
        let filter = Filter {
            disks: disks.clone(),
            subjects: scope.cgroup.clone().map_or(Whose::Everyone, Whose::Cgroup),
            has_neighbours: scope.with_neighbours,
            has_time: false,
        };
        let begun = Collector::start(&filter).and_then(|mut it| it.begin().map(|()| it));
        let mut missing = Vec::new();
        let source = match begun {
            Ok(collector) => WindowSource::Kernel(Box::new(collector)),
            Err(error) => {
                missing.push(format!("The waits tracer cannot be used: {error}."));
                missing.push(
                    "Without it, waits and traffic are estimates, short processes are missed, and other \
                     users' processes show no reason, file or traffic."
                        .to_owned(),
                );
                WindowSource::Proc(Box::new(Sampled::start(disks.clone(), scope.cgroup.clone())?))
            }
        };
        let surroundings = Everyone::new(&proc, disks);
        if !surroundings.facts.contains(Facts::DEVICE_LOAD) {
            missing
                .push("The devices' load is not known, since /proc/diskstats is empty.".to_owned());
        }
        if !surroundings.facts.contains(Facts::LIMITS) {
            missing.push(
                "Limits are not known, since the cgroup filesystem is not mounted.".to_owned(),
            );
        }
        let mut machine =
            Self { proc, source, surroundings, missing, window_began: Instant::now() };
        machine.cover_cgroups();
        Ok(machine)
    }

    /// Its tracer is `Waits` or `Proc`. To store it, keep `tracer` and `facts.bits()`.
    pub fn evidence(&self) -> Evidence {
        let (tracer, facts) = match &self.source {
            WindowSource::Kernel(collector) => {
                let neighbours =
                    if collector.sees_everyone() { Facts::NEIGHBOURS } else { Facts::empty() };
                (Tracer::Waits, sums::FACTS | neighbours)
            }
            WindowSource::Proc(_) => (Tracer::Proc, sampled::FACTS | Facts::NEIGHBOURS),
        };
        Evidence { tracer, facts: facts | self.surroundings.facts }
    }

    /// What cannot be seen, and why, in whole sentences. Empty with root on a kernel that has it all.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    /// Collects until the window is `length` long, or `iocause_sys::interrupt` is requested, and
    /// begins the next. Nothing is lost between calls; a late call gives a longer window.
    pub fn next_window(&mut self, length: Duration) -> io::Result<Window> {
        while let Some(left) = length.checked_sub(self.window_began.elapsed())
            && !interrupt::is_requested()
        {
            match &mut self.source {
                WindowSource::Kernel(collector) => {
                    await_readable([collector.wakeup()], left.min(NAMING_INTERVAL));
                    collector.drain_names();
                    self.cover_cgroups();
                }
                WindowSource::Proc(sampled) => std::thread::sleep(left.min(sampled.poll())),
            }
        }
        self.window_began = Instant::now();
        let mut window = match &mut self.source {
            WindowSource::Kernel(collector) => collector.close_window()?,
            WindowSource::Proc(sampled) => sampled.close_window(),
        };
        self.cover_cgroups();
        self.surroundings.complete(&mut window, &self.proc);
        Ok(window)
    }

    fn cover_cgroups(&mut self) {
        match &mut self.source {
            WindowSource::Kernel(collector) => {
                self.surroundings.cover(collector.take_memberships())
            }
            WindowSource::Proc(sampled) => self.surroundings.cover(sampled.memberships()),
        }
    }
}

/// A request is tied to its process on the volume that it is first given to, so a disk's volumes are
/// watched with it.
fn with_volumes(disks: &[DeviceId], proc: &ProcDir) -> Vec<DeviceId> {
    let text = if disks.is_empty() { None } else { proc.read("diskstats") }.unwrap_or_default();
    let all = block_devices::parse_diskstats(&text).map(|(id, ..)| id);
    let volumes = all.filter(|id| block_devices::beneath(*id).iter().any(|it| disks.contains(it)));
    let mut watched: Vec<DeviceId> = disks.iter().copied().chain(volumes).collect();
    watched.sort_unstable();
    watched.dedup();
    watched
}

const _: fn() = || {
    fn is_send<T: Send>() {}
    is_send::<Machine>();
};
