//! `--defer-flushes`: the command's flushes under some paths succeed at once, and one flush at the end
//! makes them all good.
//!
//! A seccomp filter hands each flush to the `warden`, so it does not matter how the program was built.
//! The `scope` decides about each.

mod listener;
mod scope;
mod warden;

use crate::pattern::Pattern;
use crate::result::{Action, ActionKind, FailedFlush, FixResult, Skipped};
use iocause_core::text::show_name;
use iocause_core::units::show_count;
use iocause_sys::helper_process;
use iocause_sys::launch::{Held, Launch, LaunchError, await_readable, locate};
use iocause_sys::ptrace::loses_privileges;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};
use scope::{Root, Tally, flush_all};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

/// With no process left to answer, the warden ends at once.
const WARDENS_END: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
#[error("--defer-flushes: cannot open {}, so it could not be flushed at the end: {error}", show_name(.directory))]
pub struct UnreachableRoot {
    directory: PathBuf,
    error: io::Error,
}

pub(super) struct Deferring {
    roots: Vec<Root>,
    warden: Option<(Pid, UnixStream)>,
    /// Why every flush stays real.
    refusal: Option<String>,
}

impl Deferring {
    pub fn prepare(patterns: &[Pattern], launch: &Launch) -> Result<Self, UnreachableRoot> {
        let open = |pattern: &Pattern| {
            Root::open(pattern.clone()).map_err(|error| UnreachableRoot {
                directory: pattern.directory().to_owned(),
                error,
            })
        };
        let roots: Vec<Root> = patterns.iter().map(open).collect::<Result<_, _>>()?;
        if !roots.iter().any(Root::can_defer) {
            return Ok(Self { roots, warden: None, refusal: None });
        }
        if locate(launch.program()).is_some_and(|program| loses_privileges(&program)) {
            let refusal =
                "the program is setuid or setgid, and would have lost its rights".to_owned();
            return Ok(Self { roots, warden: None, refusal: Some(refusal) });
        }
        let warden = spawn_warden(&roots);
        let refusal = warden
            .as_ref()
            .err()
            .map(|error| format!("no process could be started to answer them: {error}"));
        Ok(Self { roots, warden: warden.ok(), refusal })
    }

    /// If the filter or the tracing is refused, the command still runs, with real flushes.
    pub fn hold(&mut self, launch: &Launch) -> Result<Held, LaunchError> {
        let Some((warden, socket)) = &mut self.warden else { return launch.hold() };
        let refusal = match launch.hold_after(|| warden::enlist(*warden, socket)) {
            Ok(held) => match receive_errno(socket) {
                Ok(()) => return Ok(held),
                Err(error) => format!(
                    "the command cannot be traced: {error}. A debugger may be attached, or \
                     kernel.yama.ptrace_scope or the container forbids it"
                ),
            },
            Err(LaunchError::Setup(error)) => format!("no seccomp filter can be set: {error}"),
            Err(error) => return Err(error),
        };
        let _ = rustix::process::kill_process(*warden, Signal::KILL);
        helper_process::reap(*warden);
        (self.warden, self.refusal) = (None, Some(refusal));
        launch.hold()
    }

    /// Makes everything under the paths durable, however the command ended.
    pub fn finish(self, has_survivors: bool, result: &mut FixResult) {
        let told =
            self.warden.as_ref().map(|(warden, socket)| dismiss(*warden, socket, has_survivors));
        let has_lost_warden = matches!(told, Some(None));
        let mut tally = told
            .flatten()
            .unwrap_or_else(|| Tally { errnos: flush_all(&self.roots), ..Tally::default() });
        tally.deferred.resize(self.roots.len(), Default::default());
        for ((root, deferred), errno) in self.roots.iter().zip(tally.deferred).zip(tally.errnos) {
            let path = root.pattern.to_string();
            let error = errno.map(|errno| io::Error::from_raw_os_error(errno).to_string());
            let error = error.or(has_lost_warden.then(|| {
                "the process that answered flushes was killed, so some may have failed".to_owned()
            }));
            result
                .failed_flushes
                .extend(error.map(|error| FailedFlush { path: path.clone(), error }));
            if deferred.flushes > 0 {
                let action = Action::new(ActionKind::DeferFlush, path.clone(), deferred.bytes);
                result.actions.push(Action { flushes: Some(deferred.flushes), ..action });
            }
            let is_unused = deferred.flushes == 0 && !has_lost_warden;
            let reason = match (&self.refusal, root.caveat) {
                (Some(refusal), _) => Some(format!("its flushes stayed real: {refusal}")),
                (None, caveat) => {
                    caveat.or(is_unused.then_some(NOTHING_DEFERRED)).map(str::to_owned)
                }
            };
            result.skipped.extend(reason.map(|reason| Skipped { path, reason }));
        }
        if tally.real_flushes > 0 {
            result.remarks.push(format!(
                "Flushes that stayed real: {}. Those are of files outside the paths or on another \
                 mount, and of files that are deleted or have a second name.",
                show_count(tally.real_flushes)
            ));
        }
        if has_survivors && self.warden.is_some() {
            result.remarks.push(
                "The command left processes running. Their flushes are real again, and a process named \
                 flush-warden passes them on until they end; do not kill it."
                    .to_owned(),
            );
        }
    }
}

const NOTHING_DEFERRED: &str = "no fsync, fdatasync or sync_file_range under it was deferred. O_SYNC \
    writes, msync, sync, syncfs, and flushes through io_uring or libaio always stay real";

fn spawn_warden(roots: &[Root]) -> io::Result<(Pid, UnixStream)> {
    let kept: Vec<_> = roots.iter().flat_map(Root::descriptors).collect();
    helper_process::spawn_with(c"flush-warden", &kept, |socket| {
        // SAFETY: this is a copy of the process, which never returns to the frame that owns the roots.
        // It must own them, to close them: a warden that stays on may not keep a filesystem busy.
        let roots = roots.iter().map(|root| unsafe { std::ptr::read(root) }).collect();
        warden::serve(socket, roots);
    })
}

fn receive_errno(mut socket: &UnixStream) -> io::Result<()> {
    let mut errno = [0; 4];
    socket.read_exact(&mut errno)?;
    match i32::from_ne_bytes(errno) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// Has the warden flush, and returns its tally. `None` if it has died.
fn dismiss(warden: Pid, mut socket: &UnixStream, has_survivors: bool) -> Option<Tally> {
    let mut json = Vec::new();
    socket.shutdown(std::net::Shutdown::Write).and_then(|()| socket.read_to_end(&mut json)).ok()?;
    if !has_survivors && let Ok(pidfd) = rustix::process::pidfd_open(warden, PidfdFlags::empty()) {
        await_readable([pidfd.as_fd()], WARDENS_END);
        let _ = rustix::process::waitpid(Some(warden), WaitOptions::NOHANG);
    }
    serde_json::from_slice(&json).ok()
}
