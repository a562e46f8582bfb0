//! Loads the `waits` tracer's programs, attaches them, and passes orders to them.

use super::batch::SumMap;
use super::layout::{MAX_DISKS, Orders, Subjects, Sum, SumKey, Tallies, Visit};
use crate::bpf::kernel::{self, has_tracepoint, refused, verifier_log_level};
use crate::bpf::misses;
use crate::bpf::syscalls::{SyscallTable, descriptor_waits};
use crate::subtree::Subtree;
use aya::maps::{Array, MapData, RingBuf};
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, Iter, ProgramError};
use aya::{Ebpf, EbpfLoader};
use iocause_core::surroundings::DeviceId;
use rustix::fs::{major, minor};
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/sums.o");

/// Wakings come first, so that no sleep is seen to begin whose end could be missed.
const TRACEPOINTS: [&str; 5] = [
    "sched_wakeup",
    "sched_switch",
    "writeback_dirty_folio",
    "block_bio_queue",
    "block_rq_complete",
];
/// Far longer than a program takes that was adding to a map just as the kernel turned from it.
const SETTLING_TIME: Duration = Duration::from_micros(200);

/// What the kernel sums.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Empty for all.
    pub disks: Vec<DeviceId>,
    pub subjects: Whose,
    /// The traffic of those who are no subjects.
    pub has_neighbours: bool,
    /// All of the subjects' time, and not only their waits.
    pub has_time: bool,
}

#[derive(Debug, Clone, Default)]
pub enum Whose {
    #[default]
    Everyone,
    Cgroup(Subtree),
    /// The processes that are followed, and all that they start.
    Family,
}

pub struct Probes {
    object: Ebpf,
    links: Vec<BtfTracePointLink>,
    pub names: RingBuf<MapData>,
    sums: [SumMap; 2],
    order_map: Array<MapData, Orders>,
    orders: Orders,
    tallies: Array<MapData, Tallies>,
}

impl Probes {
    /// `hierarchies` has a bit for each one in which to name a process's cgroup.
    pub fn attach(filter: &Filter, syscalls: &SyscallTable, hierarchies: u64) -> io::Result<Self> {
        kernel::check_permission()?;
        let mut object = load_object(filter, syscalls, hierarchies)?;
        let mut take =
            |name| object.take_map(name).ok_or_else(|| io::Error::other(format!("no map {name}")));
        let mut probes = Self {
            names: take("names")?.try_into().map_err(io::Error::other)?,
            sums: [SumMap::new(take("even_sums")?)?, SumMap::new(take("odd_sums")?)?],
            order_map: take("orders")?.try_into().map_err(io::Error::other)?,
            tallies: take("tallies")?.try_into().map_err(io::Error::other)?,
            orders: Orders::default(),
            links: Vec::new(),
            object,
        };
        let is_family = matches!(filter.subjects, Whose::Family);
        let tracepoints = || TRACEPOINTS.into_iter().chain(is_family.then_some("task_newtask"));
        probes.load_programs(tracepoints())?;
        release_freed_memory();
        probes.visit_tasks(Visit::ToIntroduce, 0)?;
        for name in tracepoints() {
            let failed = |error: ProgramError| refused(&format!("the probe on {name}"), &error);
            let program: &mut BtfTracePoint = program(&mut probes.object, name)?;
            probes
                .links
                .push(program.attach().and_then(|id| program.take_link(id)).map_err(failed)?);
        }
        Ok(probes)
    }

    fn load_programs(&mut self, tracepoints: impl Iterator<Item = &'static str>) -> io::Result<()> {
        let btf = kernel::types()?;
        for (name, over) in [("visit_task", "task"), ("visit_file", "task_file")] {
            let visitor: &mut Iter = program(&mut self.object, name)?;
            visitor
                .load(over, &btf)
                .map_err(|error| refused(&format!("the {over} iterator"), &error))?;
        }
        for name in tracepoints {
            let probe: &mut BtfTracePoint = program(&mut self.object, name)?;
            // This had another name before Linux 5.16.
            let is_older = name == "writeback_dirty_folio" && !has_tracepoint(&btf, name);
            let loaded = probe.load(if is_older { "writeback_dirty_page" } else { name }, &btf);
            loaded.map_err(|error| refused(&format!("the probe on {name}"), &error))?;
        }
        Ok(())
    }

    pub fn tallies(&self) -> io::Result<Tallies> {
        self.tallies.get(&0, 0).map_err(io::Error::other)
    }

    /// What found no room, and each time that the kernel skipped a program because another task on
    /// that CPU had been preempted inside it.
    pub fn lost(&self) -> io::Result<u64> {
        let loaded = self.object.programs().filter_map(|(_, program)| program.fd().ok());
        let skipped = loaded.map(|program| misses::of_program(program.as_fd()));
        Ok(self.tallies()?.lost + skipped.sum::<u64>())
    }

    pub fn visit_tasks(&mut self, visit: Visit, pid: u32) -> io::Result<()> {
        self.give(Orders { visit: visit as u32, pid, ..self.orders })?;
        self.run("visit_task")
    }

    /// Finds the writers of what is dirty already.
    pub fn visit_files(&mut self) -> io::Result<()> {
        self.run("visit_file")
    }

    /// Has the kernel sum into its other map from now on.
    pub fn turn(&mut self) -> io::Result<()> {
        self.give(Orders { window: self.orders.window.wrapping_add(1), ..self.orders })
    }

    /// Empties the map that the kernel has turned from.
    pub fn take_sums(&mut self) -> io::Result<Vec<(SumKey, Sum)>> {
        std::thread::sleep(SETTLING_TIME);
        self.sums[usize::from(self.orders.window.is_multiple_of(2))].take_all()
    }

    /// Has the kernel send each name again when it is next used.
    pub fn begin_generation(&mut self) -> io::Result<()> {
        self.give(Orders { generation: self.orders.generation.wrapping_add(1), ..self.orders })
    }

    /// Stops all tracing. The maps keep what they hold.
    pub fn detach(&mut self) {
        self.links.clear();
    }

    fn give(&mut self, orders: Orders) -> io::Result<()> {
        self.orders = orders;
        self.order_map.set(0, orders, 0).map_err(io::Error::other)
    }

    fn run(&mut self, name: &str) -> io::Result<()> {
        let visitor: &mut Iter = program(&mut self.object, name)?;
        let link =
            visitor.attach().and_then(|id| visitor.take_link(id)).map_err(io::Error::other)?;
        let mut file = link.into_file().map_err(io::Error::other)?;
        // The kernel pauses after each million objects.
        loop {
            match io::copy(&mut file, &mut io::sink()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result.map(drop),
            }
        }
    }
}

fn program<'a, T>(object: &'a mut Ebpf, name: &str) -> io::Result<&'a mut T>
where
    &'a mut T: TryFrom<&'a mut aya::programs::Program, Error = ProgramError>,
{
    let program =
        object.program_mut(name).ok_or_else(|| io::Error::other(format!("no program {name}")))?;
    program.try_into().map_err(io::Error::other)
}

/// The loader's copy of the kernel's types ends with it, before the programs need another.
fn load_object(filter: &Filter, syscalls: &SyscallTable, hierarchies: u64) -> io::Result<Ebpf> {
    let mut disks = [0u32; MAX_DISKS];
    for (slot, disk) in disks.iter_mut().zip(&filter.disks) {
        *slot = major(disk.0) << 20 | minor(disk.0);
    }
    let (subjects, hierarchy, cgroup) = match &filter.subjects {
        Whose::Everyone => (Subjects::Everyone as u8, 0, 0),
        Whose::Cgroup(subtree) => (Subjects::ACgroup as u8, subtree.hierarchy, subtree.id),
        Whose::Family => (Subjects::AFamily as u8, 0, 0),
    };
    EbpfLoader::new()
        .verifier_log_level(verifier_log_level())
        .override_global("syscalls", syscalls.layouts.as_slice(), true)
        .override_global("descriptor_waits", descriptor_waits().as_slice(), true)
        .override_global("page_shift", &rustix::param::page_size().trailing_zeros(), true)
        .override_global("o_direct", &libc::O_DIRECT, true)
        .override_global("subjects", &subjects, true)
        .override_global("subject_hierarchy", &hierarchy, true)
        .override_global("subject_cgroup", &cgroup, true)
        .override_global("named_hierarchies", &hierarchies, true)
        .override_global("sees_neighbours", &u8::from(filter.has_neighbours), true)
        .override_global("sums_time", &u8::from(filter.has_time), true)
        .override_global("watched_disk_count", &(filter.disks.len() as u32), true)
        .override_global("watched_disks", disks.as_slice(), true)
        .load(OBJECT)
        .map_err(|error| kernel::types().err().unwrap_or_else(|| refused("the tracer", &error)))
}

/// The kernel's types took tens of megabytes in small pieces, which the allocator would otherwise keep.
fn release_freed_memory() {
    // SAFETY: it only gives free pages back, and may be called at any time.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
