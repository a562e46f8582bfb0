//! Picks the best tracer that works, and remembers why the better ones did not.

use super::bpf::{BpfTracer, Scope};
use super::cgroup_members::Members;
use super::ptrace::PtraceTracer;
use super::sampler::Sampler;
use super::waits_tracer::WaitsTracer;
use super::{Source, Subject, Target, Watch, WatchError};
use crate::subtree::Subtree;
use iocause_core::evidence::Tracer;
use iocause_core::text::printable;
use iocause_sys::launch::Held;
use iocause_sys::process_tree::{Attached, descendants};
use iocause_sys::procfs::ProcDir;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

const BEST_FIRST: [Tracer; 4] = [Tracer::Bpf, Tracer::Waits, Tracer::Ptrace, Tracer::Proc];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TracerChoice {
    #[default]
    Auto,
    Only(Tracer),
}

impl FromStr for TracerChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_named = |name: &str| name.eq_ignore_ascii_case(text.trim());
        match BEST_FIRST.into_iter().find(|tracer| is_named(tracer.name())) {
            Some(tracer) => Ok(Self::Only(tracer)),
            None if is_named("auto") => Ok(Self::Auto),
            None => Err(format!("'{}' is not auto, bpf, waits, ptrace or proc", printable(text))),
        }
    }
}

/// Why a tracer cannot be used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub tracer: Tracer,
    pub reason: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "cannot use the {} tracer: {}", self.tracer.name(), self.reason)
    }
}

pub(super) fn explain_refusals(refusals: &[Refusal]) -> String {
    let lines: Vec<String> = refusals.iter().map(Refusal::to_string).collect();
    match lines.as_slice() {
        [only] => format!("{only}\nWithout --tracer, iocause picks one that works."),
        _ => format!("no tracer works here:\n  {}", lines.join("\n  ")),
    }
}

pub(super) fn attach_best(target: &Target, choice: TracerChoice) -> Result<Watch, WatchError> {
    let is_wanted = |tracer: &Tracer| match choice {
        // `waits` needs all that `bpf` needs, and sees less.
        TracerChoice::Auto if *tracer == Tracer::Waits => false,
        TracerChoice::Auto => *tracer != Tracer::Ptrace || matches!(target, Target::Command(_)),
        TracerChoice::Only(only) => only == *tracer,
    };
    let mut passed_over = Vec::new();
    for tracer in BEST_FIRST.into_iter().filter(is_wanted) {
        match attach(target, tracer) {
            Ok(watch) => return Ok(Watch { passed_over, ..watch }),
            Err(WatchError::Tracer(error)) => {
                passed_over.push(Refusal { tracer, reason: error.to_string() });
            }
            Err(error) => return Err(error),
        }
    }
    Err(WatchError::NoTracer(passed_over))
}

fn attach(target: &Target, tracer: Tracer) -> Result<Watch, WatchError> {
    let subject = match target {
        Target::Command(launch) if tracer == Tracer::Ptrace => {
            let (source, held) = PtraceTracer::launch(launch)?;
            return Ok(Watch::new(Box::new(source), Subject::Command(held)));
        }
        Target::Command(launch) => Subject::Command(launch.hold()?),
        Target::Process { pid, duration } => {
            let process = Attached::find(&ProcDir::root().map_err(WatchError::Tracer)?, *pid);
            Subject::Process(process.ok_or(WatchError::NoSuchProcess(*pid))?, *duration)
        }
        Target::Cgroup { subtree, duration } => {
            return attach_to_cgroup(subtree, *duration, tracer).map_err(WatchError::Tracer);
        }
    };
    let mut watch = Watch::new(start_source(tracer).map_err(WatchError::Tracer)?, subject);
    follow(&mut *watch.source, &watch.subject).map_err(WatchError::Tracer)?;
    Ok(watch)
}

fn attach_to_cgroup(
    subtree: &Subtree,
    duration: Option<Duration>,
    tracer: Tracer,
) -> io::Result<Watch> {
    let subject = Subject::Cgroup(subtree.clone(), duration);
    if tracer == Tracer::Waits {
        return Ok(Watch::new(Box::new(WaitsTracer::start(Some(subtree))?), subject));
    }
    let mut watch = Watch::new(start_source(tracer)?, subject);
    watch.source.follow_cgroup(subtree)?;
    watch.members = Some(Members::follow(subtree, &mut *watch.source)?);
    Ok(watch)
}

fn start_source(tracer: Tracer) -> io::Result<Box<dyn Source>> {
    match tracer {
        Tracer::Proc => Ok(Box::new(Sampler::start()?)),
        Tracer::Waits => Ok(Box::new(WaitsTracer::start(None)?)),
        Tracer::Ptrace => Err(io::Error::other("it cannot attach to a running process")),
        _ => Ok(Box::new(BpfTracer::start(Scope::Everything)?.with_priority())),
    }
}

fn follow(source: &mut dyn Source, subject: &Subject<Held>) -> io::Result<()> {
    let root = match subject {
        Subject::Command(held) => return source.follow(held.pid()),
        Subject::Process(process, _) => process.pid,
        Subject::Cgroup(..) => return Ok(()),
    };
    source.follow(root)?;
    let proc = ProcDir::root()?;
    // The second pass finds what was started during the first, by a parent not yet followed.
    let mut followed = rustc_hash::FxHashSet::default();
    for _ in 0..2 {
        for pid in descendants(&proc, root).into_iter().filter(|pid| followed.insert(*pid)) {
            // It may have ended since it was listed.
            let _ = source.follow(pid);
        }
    }
    Ok(())
}
