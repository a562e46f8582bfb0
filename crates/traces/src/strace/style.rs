//! What the start of a log says about the options that made it.

use super::arguments::{self, Arguments};
use super::stitch::{self, Piece};
use super::syntax::{Stamp, without_colors};
use crate::lines::Lines;
use crate::syscalls::{Naming, Syscall};
use iocause_core::evidence::{Evidence, Facts, Tracer};
use std::path::PathBuf;

/// How a log was made.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Style {
    names_tasks: bool,
    pub(super) first_stamp: Option<Stamp>,
    pub(super) has_fine_stamps: bool,
    /// With `-T`: the time that strace shows for a call that does next to nothing.
    pub(super) delay_ns: Option<u64>,
    /// The first task's id, which a log often does not put on its lines.
    pub(super) first_pid: Option<u32>,
    pub(super) first_directory: Option<PathBuf>,
}

impl Style {
    /// `None` if strace wrote none of `head`.
    pub fn of(head: &[u8]) -> Option<Self> {
        let (mut style, mut durations_ns) = (Self::default(), Vec::new());
        let (mut is_log, mut has_cloned, mut has_moved) = (false, false, false);
        let mut lines = Lines::new(head);
        while let Ok(Some(line)) = lines.next_line() {
            let text = without_colors(line.text);
            let (prefix, piece) = stitch::classify(&text);
            match piece {
                Piece::Other => continue,
                Piece::Whole(..) | Piece::Unfinished(..) | Piece::Exited | Piece::Killed => {
                    is_log = true
                }
                _ => {}
            }
            style.names_tasks |= prefix.pid.is_some();
            style.first_stamp = style.first_stamp.or(prefix.stamp);
            if let Some(Stamp::OfDay(ns) | Stamp::Date(ns)) = prefix.stamp {
                style.has_fine_stamps |= !ns.is_multiple_of(1_000_000);
            }
            if let Piece::Whole(call, ..) | Piece::Unfinished(call, _) | Piece::Broken(call, _) =
                piece
            {
                has_cloned |= call == Syscall::Clone;
                has_moved |= matches!(call, Syscall::ChangeDirectory(_));
            }
            let Piece::Whole(syscall, text, returned) = piece else { continue };
            durations_ns.extend(returned.duration_ns);
            if syscall == Syscall::GetId && !has_cloned && style.first_pid.is_none() {
                style.first_pid = returned.value().and_then(|pid| pid.try_into().ok());
            }
            if !has_moved && style.first_directory.is_none() {
                style.first_directory = directory_in(syscall, text);
            }
        }
        durations_ns.sort_unstable();
        style.delay_ns = durations_ns.get(durations_ns.len() / 4).map(|ns| MAX_DELAY_NS.min(*ns));
        is_log.then_some(style)
    }

    /// A call's time means something only beside the whole run's, which takes time stamps.
    /// Waits are reported too, but they are no full account: the time between calls is unexplained.
    pub fn evidence(&self) -> Evidence {
        let mut facts = Facts::EVERY_CALL;
        facts.set(Facts::CALL_TIMES, self.is_timed());
        Evidence { tracer: Tracer::Strace, facts }
    }

    /// Whether lines say whose they are, which those of `-ff` do not.
    pub fn names_tasks(&self) -> bool {
        self.names_tasks
    }

    pub(super) fn is_timed(&self) -> bool {
        self.delay_ns.is_some() && self.first_stamp.is_some()
    }
}

/// Tells a log of every call from a filtered one, by calls that every program makes.
#[derive(Debug, Default)]
pub struct FilterDetector {
    has_start: bool,
    has_other_calls: bool,
    has_exit: bool,
    has_exit_call: bool,
}

impl FilterDetector {
    pub fn note(&mut self, piece: &Piece) {
        match piece {
            Piece::Whole(call, ..) | Piece::Unfinished(call, _) | Piece::Broken(call, _) => {
                self.has_start |= *call == Syscall::Exec;
                self.has_exit_call |= *call == Syscall::Exit;
            }
            Piece::Ignored => self.has_other_calls = true,
            Piece::Exited => self.has_exit = true,
            _ => {}
        }
    }

    pub fn is_filtered(&self) -> bool {
        (self.has_start && !self.has_other_calls) || (self.has_exit && !self.has_exit_call)
    }
}

/// A log of nothing but flushes or sleeps has no quick call to measure the delay by.
const MAX_DELAY_NS: u64 = 40_000;

fn directory_in(syscall: Syscall, text: &[u8]) -> Option<PathBuf> {
    let first = Arguments(text).next()?;
    match syscall {
        Syscall::GetDirectory => arguments::path(first),
        Syscall::Open(Naming::At) | Syscall::OpenHow | Syscall::Stat(Naming::At) => {
            arguments::annotation(first.strip_prefix(b"AT_FDCWD")?).map(arguments::unescape)
        }
        _ => None,
    }
}
