//! iocause's side of `--coalesce`: it preloads the shim, looks after held bytes, and reports.

mod library;
mod program;
mod segment;

use crate::pattern::Pattern;
use crate::result::{Action, ActionKind, FixResult, LostWrite, Skipped};
use iocause_core::text::{from_bytes, from_os};
use iocause_core::units::{show_count, show_plural};
use iocause_shim::{HeldRange, Ledger, PATH_BYTES, Reason, Record, SETTINGS_VARIABLE, Selection};
use iocause_sys::launch::Launch;
use iocause_sys::procfs::{ProcDir, Stat};
use library::Library;
use rustc_hash::FxHashMap;
use segment::Segment;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// Bytes that have been held this long are written for their process.
const LONGEST_HOLD: Duration = Duration::from_secs(1);
const TENDING_PAUSE: Duration = Duration::from_millis(5);
/// How long to wait at the end for a surviving process that is itself writing its bytes out.
const FINAL_PATIENCE: Duration = Duration::from_secs(2);

const NOTHING_SEEN: &str = "no write to it passed through the shim. Either nothing wrote to it, or \
    the writer uses stdio, is written in Go, or is static or setuid";

pub(super) struct Coalescing {
    patterns: Vec<Pattern>,
    selection: Vec<u8>,
    /// Why the command's own program cannot be expected to use the shim.
    obstacle: Option<String>,
    shim: Option<(Library, Segment)>,
    /// For each record, where its held bytes start and since when.
    held_since: FxHashMap<u32, (u64, Instant)>,
    last_tended: Instant,
}

impl Coalescing {
    /// Whatever goes wrong here, the command still runs, with advice alone.
    pub fn prepare(patterns: &[Pattern], program: &OsStr) -> Self {
        let (obstacle, shim) = match patterns.first().and_then(|_| program::obstacle(program)) {
            _ if patterns.is_empty() => (None, None),
            Some(obstacle) if obstacle.forbids_preloading() => {
                (Some(obstacle.describe(program)), None)
            }
            // Its children may be able to use the shim.
            obstacle => match Library::extract().and_then(|file| Ok((file, Segment::create()?))) {
                Ok(shim) => (obstacle.map(|obstacle| obstacle.describe(program)), Some(shim)),
                Err(error) => (Some(format!("the shim could not be set up: {error}")), None),
            },
        };
        Self {
            patterns: patterns.to_vec(),
            selection: Pattern::join(patterns),
            obstacle,
            shim,
            held_since: FxHashMap::default(),
            last_tended: Instant::now(),
        }
    }

    pub fn preloaded_in(&self, launch: Launch) -> Launch {
        let Some((library, segment)) = &self.shim else { return launch };
        let settings = [segment.address().as_bytes(), b":", &self.selection].concat();
        launch
            .env("LD_PRELOAD", before_inherited("LD_PRELOAD", library.path().as_os_str()))
            // AddressSanitizer otherwise refuses to start behind any preloaded library.
            .env(
                "ASAN_OPTIONS",
                before_inherited("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref()),
            )
            .env(OsStr::from_bytes(SETTINGS_VARIABLE.to_bytes()), OsString::from_vec(settings))
    }

    /// Writes out the bytes of processes that have died or gone quiet.
    pub fn tend(&mut self, proc: &ProcDir) {
        let is_due = self.last_tended.elapsed() >= TENDING_PAUSE;
        let Some((_, segment)) = self.shim.as_ref().filter(|_| is_due) else { return };
        self.last_tended = Instant::now();
        let before = std::mem::take(&mut self.held_since);
        for held in segment.ledger().held_ranges() {
            let (number, start) = (held.record.number(), held.range.start);
            let known = before.get(&number).filter(|(known_start, _)| *known_start == start);
            let since = known.map_or_else(Instant::now, |(_, since)| *since);
            let has_ended = known.is_some() && has_ended(proc, &held);
            if has_ended || since.elapsed() >= LONGEST_HOLD {
                segment.ledger().rescue(&held, Selection(&self.selection), has_ended);
            } else {
                self.held_since.insert(number, (start, since));
            }
        }
    }

    pub fn finish(mut self, proc: &ProcDir, has_survivors: bool, result: &mut FixResult) {
        let mut unseen = self.patterns.clone();
        if let Some((library, segment)) = self.shim.take() {
            let ledger = segment.ledger();
            self.empty(ledger, proc);
            for record in ledger.records() {
                let mut buffer = [0; PATH_BYTES];
                let path = record.path(&mut buffer).to_bytes();
                if report(record, &from_bytes(path), result) {
                    unseen.retain(|pattern| !pattern.selects(path));
                }
            }
            if let Some(first) = result.conflicts.first() {
                result.remarks.push(format!(
                    "Held bytes may have replaced another writer's in {}, so the command counts as \
                     failed. Check {first}, and any others that --json lists as conflicts.",
                    show_plural(result.conflicts.len() as u64, "file")
                ));
            }
            if ledger.is_full.load(SeqCst) {
                let limit = show_count(Ledger::MAX_FILES as u64);
                result.remarks.push(format!("Only the first {limit} files could be coalesced."));
            }
            if has_survivors {
                result.remarks.push(format!(
                    "The command left processes running. They now write through, but still load \
                     the shim: remove {} once they have ended.",
                    from_os(library.keep())
                ));
            }
        }
        let reason = not_coalesced(self.obstacle.as_deref().unwrap_or(NOTHING_SEEN));
        let skipped =
            |pattern: &Pattern| Skipped { path: pattern.to_string(), reason: reason.clone() };
        result.skipped.extend(unseen.iter().map(skipped));
    }

    fn empty(&self, ledger: &Ledger, proc: &ProcDir) {
        ledger.is_closed.store(true, SeqCst);
        let start = Instant::now();
        loop {
            for held in ledger.held_ranges() {
                ledger.rescue(&held, Selection(&self.selection), has_ended(proc, &held));
            }
            if ledger.held_ranges().next().is_none() || start.elapsed() > FINAL_PATIENCE {
                return;
            }
            std::thread::sleep(TENDING_PAUSE);
        }
    }
}

fn has_ended(proc: &ProcDir, held: &HeldRange) -> bool {
    let stat = proc.process(held.pid).ok().as_ref().and_then(Stat::of);
    stat.is_none_or(|stat| stat.is_dead() && stat.threads <= 1)
}

/// Says whether there was anything to tell.
fn report(record: &Record, path: &str, result: &mut FixResult) -> bool {
    let stats = record.stats();
    if stats.gathered_bytes > 0 {
        result.actions.push(Action {
            writes_taken: Some(stats.writes_taken),
            writes_made: Some(stats.writes_made),
            ..Action::new(ActionKind::Coalesce, path.to_owned(), stats.gathered_bytes)
        });
    }
    if stats.errno != 0 {
        let error = match stats.errno {
            libc::ESTALE => {
                "the file was changed or replaced after its writer had let go".to_owned()
            }
            errno => io::Error::from_raw_os_error(errno).to_string(),
        };
        result.lost_writes.push(LostWrite {
            path: path.to_owned(),
            bytes: stats.lost_bytes,
            error,
        });
    }
    if stats.stop_reason == Some(Reason::Changed) {
        result.conflicts.push(path.to_owned());
    }
    let reason = stats.stop_reason.or(stats.pass_reason).map(|reason| match stats.gathered_bytes {
        0 => not_coalesced(reason.text()),
        _ => format!("only partly coalesced: {}", reason.text()),
    });
    let is_told = stats.gathered_bytes > 0 || reason.is_some();
    result.skipped.extend(reason.map(|reason| Skipped { path: path.to_owned(), reason }));
    is_told
}

fn not_coalesced(why: &str) -> String {
    format!("not coalesced, so left to the default: {why}")
}

/// Puts `ours` at the head of a list that the environment may already hold.
fn before_inherited(variable: &str, ours: &OsStr) -> OsString {
    let inherited = std::env::var_os(variable).filter(|list| !list.is_empty());
    inherited.map_or_else(|| ours.to_owned(), |list| [ours, &list].join(OsStr::new(":")))
}
