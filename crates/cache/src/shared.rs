//! Joins the planner to memory, the backing file and threads. No lock on the planner is held
//! during a transfer, so one thread's miss never holds up another's write.

use crate::alarm::Alarm;
use crate::arena::Arena;
use crate::policy::BlockSize;
use crate::policy::planner::{Job, JobKind, Planner, Push, Stall};
use crate::store::{Durable, Store};
use crate::transfer::{self, retry};
use std::io::{self, IoSlice, IoSliceMut};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

type Guard<'a> = MutexGuard<'a, State>;

pub(crate) struct Shared {
    store: Box<dyn Store>,
    block: BlockSize,
    max_dirty_age: Duration,
    state: Mutex<State>,
    job_finished: Condvar,
    work_queued: Condvar,
    /// A failure of the kernel's own write-back. The kernel reports it once and drops the data, so
    /// no later sync may succeed. The lock is held around each call that could consume the report.
    lost: Mutex<Option<io::Error>>,
    alarm: Mutex<Option<Alarm>>,
}

struct State {
    planner: Planner<Arena>,
    /// A failed write-back that no caller has been told of. Its data is still dirty.
    unreported: Option<io::Error>,
    worker: Option<JoinHandle<()>>,
    is_worker_idle: bool,
    is_closing: bool,
    is_alarm_set: bool,
    /// Counted because a notification is a system call even when nobody waits.
    waiters: usize,
    /// Threads that are waiting for all jobs to end, so that they can change the length.
    resizers: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn copy_of(error: &io::Error) -> io::Error {
    error.raw_os_error().map_or_else(|| error.kind().into(), io::Error::from_raw_os_error)
}

impl Shared {
    pub fn new(
        store: Box<dyn Store>,
        planner: Planner<Arena>,
        block: BlockSize,
        max_dirty_age: Duration,
    ) -> Self {
        let state = State {
            planner,
            unreported: None,
            worker: None,
            is_worker_idle: false,
            is_closing: false,
            is_alarm_set: false,
            waiters: 0,
            resizers: 0,
        };
        Self {
            store,
            block,
            max_dirty_age,
            state: Mutex::new(state),
            job_finished: Condvar::new(),
            work_queued: Condvar::new(),
            lost: Mutex::new(None),
            alarm: Mutex::new(None),
        }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub fn block(&self) -> BlockSize {
        self.block
    }

    pub fn len(&self) -> u64 {
        lock(&self.state).planner.file_bytes()
    }

    pub fn read(self: &Arc<Self>, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut state = lock(&self.state);
        let wanted_end = offset + buffer.len() as u64;
        let end = wanted_end.min(state.planner.file_bytes());
        if state.planner.note_read(offset..end) {
            self.wake_worker(&mut state);
        }
        if state.planner.bypasses(&(offset..end)) {
            drop(state);
            return self.read_past_cache(&mut buffer[..(end - offset) as usize], offset);
        }
        let mut done = 0;
        'again: loop {
            // The file may have shrunk during a stall.
            let end = end.min(state.planner.file_bytes());
            for (index, bytes) in self.block.pieces(offset + done as u64..end) {
                let target = &mut buffer[done..][..bytes.len()];
                match state.planner.read(index, bytes.clone(), end) {
                    Ok(Some(frame)) => {
                        target.copy_from_slice(state.planner.memory.read(frame, bytes))
                    }
                    Ok(None) => target.fill(0),
                    Err(stall) => match self.resolve(state, stall) {
                        (relocked, Ok(())) => {
                            state = relocked;
                            continue 'again;
                        }
                        (_, Err(error)) => return if done > 0 { Ok(done) } else { Err(error) },
                    },
                }
                done += target.len();
            }
            return Ok(done);
        }
    }

    fn read_past_cache(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (start, wanted) = (Instant::now(), buffer.len());
        let missing = transfer::read_run(
            &*self.store,
            &mut [IoSliceMut::new(buffer)],
            offset..offset + wanted as u64,
        )?;
        lock(&self.state).planner.note_read_time(wanted as u64, start.elapsed().as_nanos() as u64);
        Ok(wanted - missing as usize)
    }

    pub fn write(self: &Arc<Self>, data: &[u8], offset: u64) -> io::Result<usize> {
        let mut state = lock(&self.state);
        let mut done = 0;
        'pieces: for (index, bytes) in self.block.pieces(offset..offset + data.len() as u64) {
            let frame = loop {
                let result;
                (state, result) = match state.planner.write(index, bytes.clone()) {
                    Ok(frame) => break frame,
                    Err(stall) => self.resolve(state, stall),
                };
                match result {
                    Ok(()) => {}
                    Err(error) if done == 0 => return Err(error),
                    Err(error) => {
                        state.unreported.get_or_insert(error);
                        break 'pieces;
                    }
                }
            };
            let source = &data[done..][..bytes.len()];
            state.planner.memory.write(frame, bytes).copy_from_slice(source);
            done += source.len();
        }
        if state.planner.note_write(offset..offset + done as u64) {
            self.wake_worker(&mut state);
        }
        if !std::mem::replace(&mut state.is_alarm_set, true) {
            drop(state);
            self.set_alarm();
        }
        Ok(done)
    }

    /// Tries every dirty block, even after one has failed.
    pub fn flush(&self) -> io::Result<()> {
        let mut state = lock(&self.state);
        let (mut rest, mut outcome) = (0..u64::MAX, Ok(()));
        while let Some(stall) = state.planner.write_back(&mut rest, Push::Leave) {
            let job_end = match &stall {
                Stall::Run(job) => self.block.indexes(&job.extent()).end,
                Stall::Wait => rest.start,
            };
            let result;
            (state, result) = self.resolve(state, stall);
            if result.is_err() {
                rest.start = job_end;
            }
            outcome = outcome.and(result);
        }
        state.unreported.take().map_or(outcome, Err)
    }

    pub fn sync(&self, durable: Durable) -> io::Result<()> {
        let flushed = self.flush();
        let synced = self.remember_loss(|| self.store.sync(durable));
        flushed.and(synced)
    }

    pub fn set_len(&self, bytes: u64) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.resizers += 1;
        while state.planner.has_running_job() {
            state = self.wait(state);
        }
        state.resizers -= 1;
        let result = retry(|| self.store.set_len(bytes)).map(|()| state.planner.set_len(bytes));
        self.notify(&state);
        result
    }

    pub fn close(self: Arc<Self>) -> io::Result<()> {
        if let Some(alarm) = lock(&self.alarm).take() {
            alarm.cancel();
        }
        let mut state = lock(&self.state);
        state.is_closing = true;
        let worker = state.worker.take();
        drop(state);
        if let Some(worker) = worker {
            self.work_queued.notify_one();
            worker.join().map_err(|_| io::Error::other("the cache's thread panicked"))?;
        }
        let flushed = self.flush().and(self.remember_loss(|| Ok(())));
        let shared = Arc::into_inner(self).expect("the worker and the alarm have let go");
        flushed.and(shared.store.close())
    }

    fn remember_loss(&self, call: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        let mut lost = lock(&self.lost);
        if let Err(error) = retry(call) {
            lost.get_or_insert(error);
        }
        lost.as_ref().map_or(Ok(()), |error| Err(copy_of(error)))
    }

    /// Lets go of the lock until the stall is over. Fails only if a job that the caller needs does.
    fn resolve<'a>(&'a self, state: Guard<'a>, stall: Stall) -> (Guard<'a>, io::Result<()>) {
        let Stall::Run(job) = stall else { return (self.wait(state), Ok(())) };
        let (kind, is_queued_work) = (job.kind, job.is_queued_work());
        let fetch_start = matches!(kind, JobKind::Fetch { .. }).then(Instant::now);
        let mut result = self.run(state, &job);
        let mut state = lock(&self.state);
        if let Some(start) = fetch_start {
            state.planner.note_read_time(job.bytes(), start.elapsed().as_nanos() as u64);
        }
        state.planner.finish(job, result.is_ok());
        if is_queued_work
            && let Err(error) = std::mem::replace(&mut result, Ok(()))
            && matches!(kind, JobKind::WriteBack(_))
        {
            state.unreported.get_or_insert(error);
        }
        self.notify(&state);
        // Without this pause, overlapping jobs could keep a resizer waiting for ever.
        while state.resizers > 0 {
            state = self.wait(state);
        }
        (state, result)
    }

    fn run(&self, state: Guard<'_>, job: &Job) -> io::Result<()> {
        let memory =
            job.runs().flat_map(|(_, run)| run).map(|piece| state.planner.memory.lend(piece));
        match job.kind {
            JobKind::Fetch { stored_bytes } => {
                // SAFETY: until the job is finished, the planner lets nothing else use its frames.
                let buffers = memory.map(|mut bytes| IoSliceMut::new(unsafe { bytes.as_mut() }));
                let mut buffers: Vec<_> = buffers.collect();
                drop(state);
                transfer::fetch(&*self.store, job, &mut buffers, stored_bytes)
            }
            JobKind::WriteBack(push) => {
                // SAFETY: until the job is finished, the planner lets nothing change these bytes.
                let buffers = memory.map(|bytes| IoSlice::new(unsafe { bytes.as_ref() }));
                let mut buffers: Vec<_> = buffers.collect();
                drop(state);
                transfer::write_back(&*self.store, job, &mut buffers)?;
                if push != Push::Leave {
                    // The next sync or close reports a failure.
                    let _ =
                        self.remember_loss(|| self.store.push(job.extent(), push == Push::Finish));
                }
                Ok(())
            }
        }
    }

    fn wait<'a>(&self, mut state: Guard<'a>) -> Guard<'a> {
        state.waiters += 1;
        state = self.job_finished.wait(state).unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
        state
    }

    fn notify(&self, state: &State) {
        if state.waiters > 0 {
            self.job_finished.notify_all();
        }
    }

    /// Where no thread can be had, callers do the queued work as they come to need it.
    fn wake_worker(self: &Arc<Self>, state: &mut State) {
        if state.worker.is_none() {
            let shared = Arc::clone(self);
            let thread = std::thread::Builder::new().name("cache-worker".into());
            state.worker = thread.spawn(move || shared.work()).ok();
        } else if std::mem::take(&mut state.is_worker_idle) {
            self.work_queued.notify_one();
        }
    }

    fn work(&self) {
        let mut state = lock(&self.state);
        while !state.is_closing {
            state = match state.planner.next_queued() {
                Some(stall) => self.resolve(state, stall).0,
                None => {
                    state.is_worker_idle = true;
                    self.work_queued.wait(state).unwrap_or_else(PoisonError::into_inner)
                }
            };
        }
    }

    fn set_alarm(self: &Arc<Self>) {
        let Some(due) = Instant::now().checked_add(self.max_dirty_age) else { return };
        let shared = Arc::clone(self);
        let mut alarm = lock(&self.alarm);
        *alarm = Alarm::set(due, move || {
            let mut state = lock(&shared.state);
            state.is_alarm_set = false;
            if state.planner.note_age() {
                shared.wake_worker(&mut state);
            }
        })
        .ok();
        if alarm.is_none() {
            lock(&self.state).is_alarm_set = false;
        }
    }
}
