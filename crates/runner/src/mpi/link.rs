//! The thread that makes every call to MPI.
//!
//! It polls and sleeps, since a blocking call would spin on a CPU that the workers need, and could
//! not be given up. Beside the exchanges that it is asked for, it keeps up a pulse: a small reduction
//! ten times a second, which spreads a call to stop, and whose absence shows that a rank has hung.

use super::library::{Channel, Exchange, Mpi, MpiError, Pending};
use super::watchdog::Watchdog;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

const PULSE_INTERVAL: Duration = Duration::from_millis(100);
const IDLE_POLL: Duration = Duration::from_millis(10);
/// While an exchange is awaited, polls come at this share of the wait so far, within these bounds.
const POLLS_IN_A_WAIT: u32 = 64;
const QUICKEST_POLL: Duration = Duration::from_micros(20);
const SLOWEST_POLL: Duration = Duration::from_millis(1);
/// A large job is slow to start, so that gets this many times the timeout.
const TIMEOUTS_TO_START: u32 = 10;
/// See [`take_leave`].
const MAX_RANKS_TO_GREET: u32 = 128;
const QUIET_BEFORE_FINALIZING: Duration = Duration::from_millis(100);
/// The result is saved by then, so a library that hangs all the same is not waited for any longer.
const FINALIZING_LIMIT: Duration = Duration::from_secs(10);
const STACK_BYTES: usize = 8 << 20;

pub struct Link {
    pub rank: u32,
    pub size: u32,
    pub is_called_off: Arc<AtomicBool>,
    /// `None` once this rank has no more to say.
    requests: Option<Sender<Exchange>>,
    replies: Receiver<Exchange>,
    /// It gives the rank and the size, and is closed when MPI has been finalised.
    lifetime: Receiver<Result<(u32, u32), MpiError>>,
}

impl Link {
    pub fn start(watchdog: Watchdog) -> Result<Self, MpiError> {
        let ((requests, asked), (answer, replies)) = (channel(), channel());
        let ((announce, started), is_called_off) = (channel(), Arc::new(AtomicBool::new(false)));
        let limit = watchdog.timeout.saturating_mul(TIMEOUTS_TO_START);
        let pulse = Pulse::new(is_called_off.clone());
        let work = move || match Mpi::start() {
            Ok(mpi) => {
                let _ = announce.send(Ok((mpi.rank, mpi.size)));
                serve(&mpi, &asked, answer, pulse, watchdog);
                take_leave(mpi);
            }
            Err(error) => drop(announce.send(Err(error))),
        };
        let thread = thread::Builder::new().name("mpi".to_owned()).stack_size(STACK_BYTES);
        thread.spawn(work).map_err(|error| MpiError::NotStarted(error.to_string()))?;
        let (rank, size) = started.recv_timeout(limit).map_err(|_| {
            MpiError::NotStarted(format!("some rank had not joined after {} s", limit.as_secs()))
        })??;
        Ok(Self { rank, size, is_called_off, requests: Some(requests), replies, lifetime: started })
    }

    /// Returns the exchange with its buffers filled. If a rank hangs, the job is ended instead.
    pub fn exchange(&self, exchange: Exchange) -> Exchange {
        self.requests.as_ref().and_then(|it| it.send(exchange).ok()).expect("MPI is running");
        self.next_reply().expect("MPI is running")
    }

    /// Waits until every rank has left. There can be no exchange after it.
    pub fn leave(&mut self) {
        self.requests = None;
        self.next_reply();
    }

    /// It wakes now and then, so that the watchdog does not take this wait for a hang.
    fn next_reply(&self) -> Option<Exchange> {
        loop {
            match self.replies.recv_timeout(PULSE_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => {}
                reply => return reply.ok(),
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // After a panic the other ranks are not leaving, and the launcher will end them.
        if thread::panicking() {
            return std::mem::forget(self.requests.take());
        }
        self.leave();
        // Rank 0 gives up first, since it may have an error to print before the launcher ends it.
        let _ = self.lifetime.recv_timeout(FINALIZING_LIMIT / if self.rank == 0 { 2 } else { 1 });
    }
}

fn serve(
    mpi: &Mpi,
    requests: &Receiver<Exchange>,
    replies: Sender<Exchange>,
    mut pulse: Pulse,
    mut watchdog: Watchdog,
) {
    let (mut pending, mut since, mut has_left) = (None, Instant::now(), false);
    loop {
        if pending.is_some() || has_left {
            thread::sleep((since.elapsed() / POLLS_IN_A_WAIT).clamp(QUICKEST_POLL, SLOWEST_POLL));
        } else {
            match requests.recv_timeout(IDLE_POLL) {
                Ok(exchange) => pending = Some(mpi.begin(Channel::Work, exchange)),
                Err(error) => has_left = error == RecvTimeoutError::Disconnected,
            }
            since = Instant::now();
        }
        if let Some(exchange) = mpi.finish(&mut pending) {
            let _ = replies.send(exchange);
        }
        match pulse.advance(mpi, has_left) {
            Beat::AllHaveLeft => return,
            beat => watchdog.check(mpi, beat == Beat::Heard),
        }
    }
}

/// MPICH 4.0 over UCX's TCP hangs in `MPI_Finalize` if a rank stops answering while another still
/// flushes what it sent there. That cannot happen if each has sent to the other, and neither polls
/// once the first has begun. In a large job, a connection between every pair would cost too much.
fn take_leave(mpi: Mpi) {
    for other in (0..mpi.size).filter(|other| *other != mpi.rank && mpi.size <= MAX_RANKS_TO_GREET)
    {
        let both = [Exchange::AwaitSignal { from: other }, Exchange::Signal { to: other }];
        for mut pending in both.map(|exchange| Some(mpi.begin(Channel::Work, exchange))) {
            while mpi.finish(&mut pending).is_none() {
                thread::sleep(QUICKEST_POLL);
            }
        }
    }
    thread::sleep(QUIET_BEFORE_FINALIZING);
    mpi.finalize();
}

struct Pulse {
    is_called_off: Arc<AtomicBool>,
    pending: Option<Pending>,
    due: Instant,
}

#[derive(PartialEq)]
enum Beat {
    Awaited,
    Heard,
    AllHaveLeft,
}

impl Pulse {
    fn new(is_called_off: Arc<AtomicBool>) -> Self {
        Self { is_called_off, pending: None, due: Instant::now() }
    }

    fn advance(&mut self, mpi: &Mpi, has_left: bool) -> Beat {
        if self.pending.is_none() && (has_left || Instant::now() >= self.due) {
            let own = vec![self.is_called_off.load(SeqCst).into(), (!has_left).into()];
            self.pending = Some(mpi.begin(Channel::Health, Exchange::largest(own)));
        }
        let Some(Exchange::Largest { largest, .. }) = mpi.finish(&mut self.pending) else {
            return Beat::Awaited;
        };
        self.is_called_off.fetch_or(largest[0] != 0, SeqCst);
        self.due = Instant::now() + PULSE_INTERVAL;
        if largest[1] == 0 { Beat::AllHaveLeft } else { Beat::Heard }
    }
}
