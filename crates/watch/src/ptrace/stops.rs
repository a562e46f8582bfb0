//! Waits for tracees to stop, and brackets the moment at which each one did.

use iocause_sys::procfs::{ProcDir, Scheduling};
use iocause_sys::ptrace::{Stop, Tracee, Waited, wait};
use iocause_sys::signals;
use std::fs::File;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const TICK_MICROS: libc::suseconds_t = 5000;
/// Waking a sleeping tracer takes longer than most calls do, so it polls for this long first.
const POLL: Duration = Duration::from_micros(40);
/// Polling that found nothing this often in a row is only tried again now and then.
const EMPTY_POLLS: u32 = 4;
const RETRY_POLL_EVERY: u32 = 32;

static IS_TICK_DUE: AtomicBool = AtomicBool::new(false);

pub enum Next {
    Stopped(Tracee, Stop, RangeInclusive<Instant>),
    Tick,
    NoTraceeLeft,
}

pub struct Stops {
    own_schedstat: Option<File>,
    has_spare_cpu: bool,
    empty_polls: u32,
    /// When no tracee was last known to be waiting.
    idle_at: Instant,
}

impl Stops {
    pub fn start(proc: &ProcDir) -> Self {
        extern "C" fn tick(_: i32) {
            IS_TICK_DUE.store(true, Relaxed);
        }
        signals::interrupt_calls_with(libc::SIGALRM, tick);
        set_timer(TICK_MICROS);
        Self {
            own_schedstat: proc.task(std::process::id()).and_then(|own| own.open("schedstat")).ok(),
            has_spare_cpu: std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1),
            empty_polls: 0,
            idle_at: Instant::now(),
        }
    }

    pub fn next(&mut self) -> Next {
        loop {
            if IS_TICK_DUE.swap(false, Relaxed) {
                return Next::Tick;
            }
            let waited = match self.poll() {
                Waited::Nothing => self.block(),
                waited => waited,
            };
            match waited {
                Waited::Stopped(tracee, stop) => {
                    return Next::Stopped(tracee, stop, self.idle_at..=Instant::now());
                }
                Waited::NoTraceeLeft => return Next::NoTraceeLeft,
                Waited::Nothing => {}
            }
        }
    }

    fn poll(&mut self) -> Waited {
        let is_worthwhile = self.has_spare_cpu
            && (self.empty_polls < EMPTY_POLLS
                || self.empty_polls.is_multiple_of(RETRY_POLL_EVERY));
        let start = Instant::now();
        let mut now = start;
        loop {
            match wait(false) {
                Waited::Nothing => self.idle_at = now,
                waited => {
                    if now > start {
                        self.empty_polls = 0;
                    }
                    return waited;
                }
            }
            now = Instant::now();
            if !is_worthwhile || now - start > POLL {
                self.empty_polls = self.empty_polls.wrapping_add(1);
                return Waited::Nothing;
            }
        }
    }

    /// A stop wakes us at once, but we may then wait long for a CPU. Our own counters say how long.
    fn block(&mut self) -> Waited {
        let own = || self.own_schedstat.as_ref().and_then(Scheduling::read).unwrap_or_default();
        let before = own();
        let waited = wait(true);
        let (woken_at, spent) = (Instant::now(), own().since(before));
        let late = Duration::from_nanos(spent.queued_ns);
        self.idle_at = self.idle_at.max(woken_at.checked_sub(late).unwrap_or(self.idle_at));
        waited
    }
}

fn set_timer(micros: libc::suseconds_t) {
    let period = libc::timeval { tv_sec: 0, tv_usec: micros };
    let timer = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: `timer` is valid for the call, and the old value is not asked for.
    unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0usize) };
}

/// Resumes every tracee that stops, until none is left.
pub fn let_all_through() {
    set_timer(0);
    loop {
        match wait(true) {
            Waited::Stopped(tracee, stop) => tracee.resume(stop),
            Waited::Nothing => {}
            Waited::NoTraceeLeft => return,
        }
    }
}
