//! Ends the job when a rank hangs, and says which rank and why.
//!
//! A rank's I/O has hung if one of its threads has not run at all for the timeout. Every pause of our
//! own wakes many times a second, and so does a long flush as its pages are written, so neither is
//! taken for a hang. The one exception is `syncfs` before a trial, which gets ten times as long.
//!
//! A whole rank has hung, or died, if the pulse stops. Then each rank signals the
//! next, and the one that hears nothing names the one before it.

use super::library::{Channel, Exchange, Mpi};
use crate::trial::threads::{self, Sleep};
use iocause_core::units::show_seconds;
use iocause_core::wait::CallKind;
use iocause_sys::procfs::{ProcDir, Scheduling};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Where `syncfs` sleeps, without waking, while other programs' dirty data is written out.
const SETTLING: &str = "wb_wait_for_completion";
const TIMEOUTS_TO_SETTLE: u32 = 10;
const ROLL_CALL: Duration = Duration::from_secs(2);
/// The filesystem may be what hangs, so removing the scratch files gets only this long.
const CLEAN_UP: Duration = Duration::from_secs(3);

/// What the watchdog must know of the job.
#[derive(Default)]
pub struct Roster {
    pub hosts: OnceLock<Vec<String>>,
    scratch_paths: Mutex<Vec<PathBuf>>,
}

impl Roster {
    /// `rank 2 on node7`.
    pub fn name(&self, rank: u32) -> String {
        match self.hosts.get().and_then(|hosts| hosts.get(rank as usize)) {
            Some(host) => format!("rank {rank} on {host}"),
            None => format!("rank {rank}"),
        }
    }

    /// Returns the paths that these replace.
    pub fn set_scratch_paths(&self, paths: Vec<PathBuf>) -> Vec<PathBuf> {
        std::mem::replace(
            &mut self.scratch_paths.lock().unwrap_or_else(PoisonError::into_inner),
            paths,
        )
    }
}

pub struct Watchdog {
    pub timeout: Duration,
    roster: Arc<Roster>,
    say: fn(&str),
    main_thread: u32,
    proc: Option<ProcDir>,
    checked: Option<Instant>,
    without_pulse: Duration,
    /// What each thread had run when it was last looked at, and for how long that has stayed so.
    threads: FxHashMap<u32, (Scheduling, Duration)>,
}

impl Watchdog {
    /// The calling thread is watched, and every worker.
    pub fn new(timeout: Duration, roster: Arc<Roster>, say: fn(&str)) -> Self {
        Self {
            timeout,
            roster,
            say,
            main_thread: threads::own_id(),
            proc: ProcDir::root().ok(),
            checked: None,
            without_pulse: Duration::ZERO,
            threads: FxHashMap::default(),
        }
    }

    pub fn check(&mut self, mpi: &Mpi, has_pulse: bool) {
        if has_pulse {
            self.without_pulse = Duration::ZERO;
        }
        let elapsed = self.checked.get_or_insert_with(Instant::now).elapsed();
        if elapsed < CHECK_INTERVAL {
            return;
        }
        // Time for which the whole job was suspended is no rank's fault.
        let elapsed = elapsed.min(2 * CHECK_INTERVAL);
        (self.checked, self.without_pulse) = (Some(Instant::now()), self.without_pulse + elapsed);
        let timeout = show_seconds(self.timeout.as_secs_f64());
        if let Some(place) = self.stuck_thread(elapsed) {
            let name = self.roster.name(mpi.rank);
            self.end_job(mpi, &format!("{name} hangs: it has slept for {timeout} {place}"));
        }
        if self.without_pulse > self.timeout {
            let who = silent_neighbour(mpi).map_or("a rank".to_owned(), |it| self.roster.name(it));
            let why = "it was stopped or killed, or its host cannot be reached";
            self.end_job(mpi, &format!("{who} has not answered for {timeout}: {why}"));
        }
    }

    /// Where a thread sleeps that has not run for the timeout.
    fn stuck_thread(&mut self, elapsed: Duration) -> Option<String> {
        let (proc, before) = (self.proc.as_ref()?, std::mem::take(&mut self.threads));
        for id in threads::worker_ids().into_iter().chain([self.main_thread]) {
            let Ok(task) = proc.task(id) else { continue };
            let now = task.open("schedstat").ok().and_then(|file| Scheduling::read(&file));
            // Some kernels keep these counters at zero.
            let Some(now) = now.filter(|now| now.slices > 0) else { continue };
            let unchanged = before.get(&id).filter(|(then, _)| *then == now);
            let still = unchanged.map_or(Duration::ZERO, |(_, still)| *still + elapsed);
            let is_hung = |sleep: &Sleep| {
                sleep.function() != SETTLING || still / TIMEOUTS_TO_SETTLE >= self.timeout
            };
            let sleep = (still >= self.timeout).then(|| Sleep::of(&task)).flatten();
            if let Some(sleep) = sleep.filter(is_hung) {
                let reason = sleep.reason(CallKind::Other);
                let reason = reason.map(|it| format!(", waiting for {}", it.awaited()));
                return Some(format!(
                    "in the kernel's {}{}",
                    sleep.function(),
                    reason.unwrap_or_default()
                ));
            }
            self.threads.insert(id, (now, still));
        }
        None
    }

    fn end_job(&self, mpi: &Mpi, problem: &str) -> ! {
        (self.say)(&format!("{problem}. The job is ended; to wait longer, give --rank-timeout"));
        let (paths, (done, removed)) =
            (self.roster.set_scratch_paths(Vec::new()), mpsc::channel::<()>());
        // A batch system may kill the clean-up processes along with the ranks.
        let remove = move || {
            let _done = done;
            paths.iter().for_each(|path| drop(std::fs::remove_dir_all(path)));
        };
        if thread::Builder::new().spawn(remove).is_ok() {
            let _ = removed.recv_timeout(CLEAN_UP);
        }
        mpi.abort()
    }
}

/// The rank before this one, if it is the silent one. If not, another rank will end the job, and
/// this returns only if none does.
fn silent_neighbour(mpi: &Mpi) -> Option<u32> {
    let (from, to) = ((mpi.rank + mpi.size - 1) % mpi.size, (mpi.rank + 1) % mpi.size);
    let mut sending = Some(mpi.begin(Channel::Health, Exchange::Signal { to }));
    let mut awaited = Some(mpi.begin(Channel::Health, Exchange::AwaitSignal { from }));
    let start = Instant::now();
    while start.elapsed() < 2 * ROLL_CALL + CLEAN_UP {
        mpi.finish(&mut sending);
        mpi.finish(&mut awaited);
        if awaited.is_some() && start.elapsed() >= ROLL_CALL {
            return Some(from);
        }
        thread::sleep(ROLL_CALL / 100);
    }
    None
}
