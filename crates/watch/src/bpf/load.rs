//! Loads the BPF programs and attaches them to their tracepoints.

use super::syscalls::{SyscallTable, descriptor_waits};
use aya::maps::{Map, MapError};
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, Iter, Program, ProgramError};
use aya::{Btf, Ebpf, EbpfLoader, VerifierLogLevel};
use iocause_core::Event;
use iocause_core::evidence::Facts;
use rustc_hash::FxHashMap;
use rustix::thread::CapabilitySet;
use std::io;
use std::sync::Mutex;

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/tracer.o");

const VISITOR: &str = "visit_task";
/// The kernel allocates all of a map's entries at once, which takes time.
const MAPS_FOR_EVERYTHING: [&str; 4] = ["owners", "lockers", "neighbours", "latencies"];
const FOR_TRAFFIC: [&str; 3] = ["task_newtask", "block_bio_queue", "writeback_dirty_folio"];
const FOR_CALLS: [&str; 5] =
    ["sys_exit", "sys_enter", "sched_switch", "sched_wakeup", "sched_process_exec"];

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

const MAPPINGS: &str = "page faults on mapped files, which take Linux 6.12";

const OPTIONAL: [OptionalTracepoint; 6] = [
    optional("mm_filemap_fault", Facts::FAULTS, MAPPINGS),
    optional("mm_filemap_map_pages", Facts::FAULTS, MAPPINGS),
    optional("page_fault_user", Facts::empty(), "which page faults are writes"),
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
    missing: Vec<OptionalTracepoint>,
}

impl Programs {
    pub fn attach(scope: Scope, syscalls: &SyscallTable) -> io::Result<Self> {
        check_privileges()?;
        // The loader parses the kernel's types for itself and does not lend them, so both go at once.
        let parsing = std::thread::Builder::new().spawn(Btf::from_sys_fs)?;
        let mut loader = EbpfLoader::new();
        let btf = parsing.join().ok().and_then(Result::ok).ok_or_else(|| {
            io::Error::other(
                "this kernel has no BTF in /sys/kernel/btf/vmlinux; use one built with CONFIG_DEBUG_INFO_BTF=y",
            )
        })?;
        let page_shift: u32 = rustix::param::page_size().trailing_zeros();
        let descriptor_waits = descriptor_waits();
        let sees_everything = u8::from(scope == Scope::Everything);
        for map in MAPS_FOR_EVERYTHING.into_iter().filter(|_| scope != Scope::Everything) {
            loader.map_max_entries(map, 1);
        }
        let mut object = loader
            .btf(Some(&btf))
            .allow_unsupported_maps()
            .verifier_log_level(verifier_log_level())
            .override_global("syscalls", syscalls.layouts.as_slice(), true)
            .override_global("descriptor_waits", descriptor_waits.as_slice(), true)
            .override_global("sees_everything", &sees_everything, true)
            .override_global("page_shift", &page_shift, true)
            .override_global("o_direct", &libc::O_DIRECT, true)
            .load(OBJECT)
            .map_err(|error| refused("the tracer", &error))?;
        let has_calls = scope != Scope::DeviceOnly;
        let required = FOR_TRAFFIC.into_iter().chain(FOR_CALLS.into_iter().filter(|_| has_calls));
        let optional = (OPTIONAL.into_iter().filter(|_| has_calls))
            .chain(FOR_EVERYTHING.into_iter().filter(|_| scope == Scope::Everything));
        let mut wanted = vec![VISITOR];
        wanted.extend(required.clone().chain(optional.clone().map(|it| it.tracepoint)));
        let mut failures = load_all(&mut object, &wanted, &btf)?;
        if let Some(error) = failures.remove(VISITOR) {
            return Err(refused("the task iterator", &error));
        }
        let mut programs = Self { object, links: Vec::new(), missing: Vec::new() };
        // The first order is to survey, which the probes need before they can name a process.
        if scope == Scope::Everything {
            programs.visit_tasks()?;
        }
        for tracepoint in required {
            programs.attach_to(tracepoint, failures.remove(tracepoint))?;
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
    if let Program::Iter(visitor) = program {
        return visitor.load("task", btf);
    }
    let probe: &mut BtfTracePoint = program.try_into()?;
    match probe.load(name, btf) {
        // Its name in Linux 6.1.
        Err(ProgramError::Btf(_)) if name == "io_uring_submit_req" => {
            probe.load("io_uring_submit_sqe", btf)
        }
        loaded => loaded,
    }
}

fn check_privileges() -> io::Result<()> {
    let held = rustix::thread::capabilities(None)?.effective;
    if held.contains(CapabilitySet::SYS_ADMIN)
        || held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    {
        return Ok(());
    }
    Err(io::Error::other("it needs root (or CAP_BPF and CAP_PERFMON); run iocause with sudo"))
}

fn wants_verifier_log() -> bool {
    std::env::var_os("IOCAUSE_BPF_LOG").is_some()
}

fn verifier_log_level() -> VerifierLogLevel {
    if wants_verifier_log() { VerifierLogLevel::default() } else { VerifierLogLevel::DISABLE }
}

fn refused(what: &str, error: &(dyn std::error::Error + 'static)) -> io::Error {
    let causes = std::iter::successors(Some(error), |error| error.source());
    if wants_verifier_log() {
        let all: Vec<String> = causes.map(ToString::to_string).collect();
        return io::Error::other(format!("the kernel refused {what}: {}", all.join(": ")));
    }
    let cause = causes.last().unwrap_or(error);
    let is_forbidden = cause
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.raw_os_error() == Some(libc::EPERM));
    let remedy = if is_forbidden {
        "a container must be privileged, and the kernel not locked down"
    } else {
        "it needs Linux 6.1 or later, and IOCAUSE_BPF_LOG=1 shows the details"
    };
    io::Error::other(format!("the kernel refused {what}: {cause}; {remedy}"))
}
