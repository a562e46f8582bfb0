//! Loads the BPF programs and attaches them to their tracepoints.

use super::kernel::{self, has_tracepoint, refused, verifier_log_level, wants_verifier_log};
use super::misses;
use super::perf::PerfTracepoint;
use super::syscalls::{SyscallTable, descriptor_waits};
use aya::maps::{Map, MapError};
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, Iter, Program, ProgramError};
use aya::{Btf, Ebpf, EbpfLoader};
use iocause_core::Event;
use iocause_core::evidence::Facts;
use rustc_hash::FxHashMap;
use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/tracer.o");

const VISITOR: &str = "visit_task";
/// The kernel allocates all of a map's entries at once, which takes time.
const MAPS_FOR_EVERYTHING: [&str; 4] = ["owners", "lockers", "neighbours", "latencies"];
const FOR_TRAFFIC: [&str; 3] = ["task_newtask", "block_bio_queue", "writeback_dirty_folio"];
const FOR_TIMES: [&str; 3] = ["sched_switch", "sched_wakeup", "sched_process_exec"];
/// The end comes first, so that no call is seen to begin and never to end.
const FOR_CALLS: [&str; 2] = ["sys_exit", "sys_enter"];
const FOR_CALLS_BY_PERF: [(&str, &str); 2] =
    [("perf_sys_exit", "raw_syscalls/sys_exit"), ("perf_sys_enter", "raw_syscalls/sys_enter")];
/// In Linux 6.1, and in 5.15.
const OLDER_NAMES: [(&str, &str); 2] = [
    ("io_uring_submit_req", "io_uring_submit_sqe"),
    ("writeback_dirty_folio", "writeback_dirty_page"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Everything,
    /// Calls, their times and their traffic, but neither waits nor other processes.
    Calls,
    /// Only files and their device traffic, at no cost to calls.
    DeviceOnly,
}

/// A tracepoint that some kernels lack.
#[derive(Debug, Clone, Copy)]
pub struct OptionalTracepoint {
    tracepoint: &'static str,
    /// A cause that needs one of these is not checked without it.
    pub facts: Facts,
    /// `None` where something else stands in for it, or the gap is reported once it matters.
    hides: Option<&'static str>,
}

impl OptionalTracepoint {
    pub fn notice(&self) -> Option<Event> {
        self.hides.map(|what| Event::NotVisible(what.to_owned()))
    }
}

const fn optional(
    tracepoint: &'static str,
    facts: Facts,
    hides: &'static str,
) -> OptionalTracepoint {
    OptionalTracepoint { tracepoint, facts, hides: Some(hides) }
}

const fn unannounced(tracepoint: &'static str) -> OptionalTracepoint {
    OptionalTracepoint { tracepoint, facts: Facts::empty(), hides: None }
}

const MAPPINGS: &str = "page faults on mapped files";

/// `faults.h` has other ways for kernels that lack some of these three.
const FOR_FILE_FAULTS: [OptionalTracepoint; 2] = [
    optional("mm_filemap_fault", Facts::FAULTS, MAPPINGS),
    optional("mm_filemap_map_pages", Facts::FAULTS, MAPPINGS),
];
const FOR_USER_FAULTS: OptionalTracepoint = optional("page_fault_user", Facts::FAULTS, MAPPINGS);
/// With none of them, faults are seen in part. The gap is reported once it matters.
const NO_FAULTS: OptionalTracepoint = OptionalTracepoint { hides: None, ..FOR_USER_FAULTS };

const OPTIONAL: [OptionalTracepoint; 3] = [
    optional("balance_dirty_pages", Facts::THROTTLING, "pauses for write-back"),
    unannounced("io_uring_complete"),
    unannounced("io_uring_submit_req"),
];

const FOR_EVERYTHING: [OptionalTracepoint; 4] = [
    optional("locks_get_lock_context", Facts::empty(), "who holds a file's lock"),
    optional("block_rq_complete", Facts::empty(), "the latency of each request"),
    optional("mm_filemap_add_to_page_cache", Facts::empty(), "reads that a limit holds back"),
    unannounced("iomap_dio_rw_begin"),
];

pub struct Programs {
    object: Ebpf,
    links: Vec<BtfTracePointLink>,
    perf_links: Vec<PerfTracepoint>,
    missing: Vec<OptionalTracepoint>,
    /// The programs that lose an event when they are skipped.
    reporters: Vec<&'static str>,
}

impl Programs {
    pub fn attach(scope: Scope, syscalls: &SyscallTable) -> io::Result<Self> {
        kernel::check_permission()?;
        // The loader parses the kernel's types for itself and does not lend them, so both go at once.
        let parsing = std::thread::Builder::new().spawn(kernel::types)?;
        let mut loader = EbpfLoader::new();
        let btf =
            parsing.join().map_err(|_| io::Error::other("the kernel's BTF cannot be read"))??;
        let page_shift: u32 = rustix::param::page_size().trailing_zeros();
        let descriptor_waits = descriptor_waits();
        let sees_everything = u8::from(scope == Scope::Everything);
        for map in MAPS_FOR_EVERYTHING.into_iter().filter(|_| scope != Scope::Everything) {
            loader.map_max_entries(map, 1);
        }
        let has_calls = scope != Scope::DeviceOnly;
        let traces_file_faults =
            FOR_FILE_FAULTS.iter().all(|it| has_tracepoint(&btf, it.tracepoint));
        let traces_user_faults = has_tracepoint(&btf, FOR_USER_FAULTS.tracepoint);
        let traces = [has_calls, traces_file_faults, traces_user_faults].map(u8::from);
        let mut object = loader
            .btf(Some(&btf))
            .allow_unsupported_maps()
            .verifier_log_level(verifier_log_level())
            .override_global("syscalls", syscalls.layouts.as_slice(), true)
            .override_global("descriptor_waits", descriptor_waits.as_slice(), true)
            .override_global("sees_everything", &sees_everything, true)
            .override_global("traces_calls", &traces[0], true)
            .override_global("traces_file_faults", &traces[1], true)
            .override_global("traces_user_faults", &traces[2], true)
            .override_global("page_shift", &page_shift, true)
            .override_global("o_direct", &libc::O_DIRECT, true)
            .load(OBJECT)
            .map_err(|error| refused("the tracer", &error))?;
        let by_perf = has_calls.then(|| perf_tracepoints(&btf)).flatten();
        let required = (FOR_TRAFFIC.into_iter())
            .chain(FOR_TIMES.into_iter().filter(|_| has_calls))
            .chain(FOR_CALLS.into_iter().filter(|_| has_calls && by_perf.is_none()));
        let beside_calls = (OPTIONAL.into_iter())
            .chain(FOR_FILE_FAULTS.into_iter().filter(|_| traces_file_faults))
            .chain(traces_user_faults.then_some(FOR_USER_FAULTS))
            .filter(|_| has_calls);
        let for_everything = FOR_EVERYTHING.into_iter().filter(|_| scope == Scope::Everything);
        let reporters: Vec<&str> = (required.clone())
            .chain(by_perf.iter().flatten().map(|(program, _)| *program))
            .chain(beside_calls.clone().map(|it| it.tracepoint))
            .collect();
        let mut wanted = [&[VISITOR], &reporters[..]].concat();
        wanted.extend(for_everything.clone().map(|it| it.tracepoint));
        let optional = beside_calls.chain(for_everything);
        let mut failures = load_all(&mut object, &wanted, &btf)?;
        if let Some(error) = failures.remove(VISITOR) {
            return Err(refused("the task iterator", &error));
        }
        let (links, perf_links) = (Vec::new(), Vec::new());
        let mut programs = Self { object, links, perf_links, missing: Vec::new(), reporters };
        // The first order is to survey, which the probes need before they can name a process.
        if scope == Scope::Everything {
            programs.visit_tasks()?;
        }
        for tracepoint in required {
            programs.attach_to(tracepoint, failures.remove(tracepoint))?;
        }
        for (name, tracepoint) in by_perf.into_iter().flatten() {
            let program = programs.object.program(name).ok_or(ProgramError::NotLoaded);
            let descriptor = failures.remove(name).map_or(program, Err).and_then(Program::fd);
            tracepoint.attach(descriptor.map_err(|error| refused(name, &error))?.as_fd())?;
            programs.perf_links.push(tracepoint);
        }
        if has_calls && !traces_file_faults && !traces_user_faults {
            programs.missing.push(NO_FAULTS);
        }
        for optional in optional {
            let failure = failures.remove(optional.tracepoint);
            let is_absent = matches!(failure, Some(ProgramError::Btf(_)));
            if let Err(error) = programs.attach_to(optional.tracepoint, failure) {
                if wants_verifier_log() && !is_absent {
                    return Err(error);
                }
                programs.missing.push(optional);
            }
        }
        Ok(programs)
    }

    pub fn missing(&self) -> impl Iterator<Item = &OptionalTracepoint> {
        self.missing.iter()
    }

    /// How often the kernel has skipped a probe. That may have been for a task that is not followed.
    pub fn misses(&self) -> u64 {
        let loaded = self.reporters.iter().filter_map(|name| self.object.program(name)?.fd().ok());
        loaded.map(|program| misses::of_program(program.as_fd())).sum()
    }

    pub fn traces_uring(&self) -> bool {
        !self.missing().any(|missing| missing.tracepoint.starts_with("io_uring"))
    }

    pub fn take_map<T: TryFrom<Map, Error = MapError>>(&mut self, name: &str) -> io::Result<T> {
        let map =
            self.object.take_map(name).ok_or_else(|| io::Error::other(format!("no map {name}")))?;
        map.try_into().map_err(io::Error::other)
    }

    pub fn visit_tasks(&mut self) -> io::Result<()> {
        let visitor: &mut Iter = self.program(VISITOR)?;
        let link =
            visitor.attach().and_then(|id| visitor.take_link(id)).map_err(io::Error::other)?;
        io::copy(&mut link.into_file().map_err(io::Error::other)?, &mut io::sink()).map(drop)
    }

    /// Stops all tracing. The maps keep what they hold.
    pub fn detach(&mut self) {
        self.perf_links.clear();
        self.links.clear();
    }

    fn program<'a, T>(&'a mut self, name: &str) -> io::Result<&'a mut T>
    where
        &'a mut T: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        let program = self
            .object
            .program_mut(name)
            .ok_or_else(|| io::Error::other(format!("no program {name}")))?;
        program.try_into().map_err(io::Error::other)
    }

    /// `failure` is why its program did not load.
    fn attach_to(&mut self, tracepoint: &str, failure: Option<ProgramError>) -> io::Result<()> {
        let program: &mut BtfTracePoint = self.program(tracepoint)?;
        let link = (failure.map_or_else(|| program.attach(), Err))
            .and_then(|id| program.take_link(id))
            .map_err(|error| refused(&format!("the probe on {tracepoint}"), &error))?;
        self.links.push(link);
        Ok(())
    }
}

/// Returns the programs that failed to load. The verifier takes much of the time to start, so two
/// threads share the work.
fn load_all(
    object: &mut Ebpf,
    wanted: &[&str],
    btf: &Btf,
) -> io::Result<FxHashMap<String, ProgramError>> {
    let programs = object.programs_mut().filter(|(name, _)| wanted.contains(name));
    let queue = Mutex::new(programs.collect::<Vec<_>>());
    let work = || -> Vec<(String, ProgramError)> {
        std::iter::from_fn(|| queue.lock().ok()?.pop())
            .filter_map(|(name, program)| Some((name.to_owned(), load(name, program, btf).err()?)))
            .collect()
    };
    std::thread::scope(|scope| {
        let second = std::thread::Builder::new().spawn_scoped(scope, work)?;
        let failures = work();
        Ok(failures.into_iter().chain(second.join().unwrap_or_default()).collect())
    })
}

fn load(name: &str, program: &mut Program, btf: &Btf) -> Result<(), ProgramError> {
    match program {
        Program::Iter(visitor) => visitor.load("task", btf),
        Program::TracePoint(probe) => probe.load(),
        _ => {
            let older = OLDER_NAMES.iter().find(|it| it.0 == name && !has_tracepoint(btf, name));
            <&mut BtfTracePoint>::try_from(program)?.load(older.map_or(name, |it| it.1), btf)
        }
    }
}

/// `None` if BTF tracepoints serve as well, or perf's cannot be had.
fn perf_tracepoints(btf: &Btf) -> Option<Vec<(&'static str, PerfTracepoint)>> {
    if has_tracepoint(btf, "sys_enter") && !kernel::preempts_call_probes(btf) {
        return None;
    }
    let open = |(program, name)| Some((program, PerfTracepoint::open(name).ok()?));
    FOR_CALLS_BY_PERF.into_iter().map(open).collect()
}
