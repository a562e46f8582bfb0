//! Writes a store from a thread of its own, so that a stalled or full disk never holds a watch up.
//!
//! Windows are encoded at once, and wait in a bounded queue until the disk takes them.

use super::directory::{Directory, ShardFile, StoreError};
use super::reader::MAX_SHARD_NS;
use super::shard::ShardWriter;
use super::trim::{Budget, trimmed};
use crate::history::Watch;
use crate::moment::SECOND_NS;
use iocause_core::text::show_name;
use iocause_watch::machine::Window;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

/// Hours of windows.
const MAX_QUEUED_BYTES: u64 = 8 << 20;
const WINDOWS_IN_A_WRITE: usize = 2;
const SHARD_BYTES: Range<u64> = 4 << 10..1 << 20;
const MAX_NAMES_BYTES: usize = 1 << 20;
/// History goes a shard at a time, so a shard holds at most this part of either limit.
const SHARDS_IN_A_LIMIT: u64 = 8;
const PATIENCE_AT_THE_END: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub keep: Duration,
    pub max_bytes: u64,
}

impl Limits {
    fn keep_ns(self) -> u64 {
        self.keep.as_nanos().try_into().unwrap_or(u64::MAX)
    }
}

/// How the writing goes.
#[derive(Debug, Default)]
pub struct StoreHealth {
    pub(crate) queued_bytes: AtomicU64,
    pub(crate) dropped_windows: AtomicU64,
    pub(crate) failed_writes: AtomicU64,
    /// Someone has deleted the shard that is being written.
    needs_new_shard: AtomicBool,
}

/// Bytes for the end of one shard.
struct Piece {
    begins_shard: bool,
    span: Range<u64>,
    bytes: Vec<u8>,
}

struct OpenShard {
    encoder: ShardWriter,
    span: Range<u64>,
    size_bytes: u64,
}

pub struct StoreWriter {
    watch: Arc<Watch>,
    limits: Limits,
    shard: Option<OpenShard>,
    budget: Budget,
    unsent: Option<Piece>,
    unsent_windows: usize,
    health: Arc<StoreHealth>,
    pieces: Sender<Piece>,
    outcome: Receiver<io::Result<()>>,
}

impl StoreWriter {
    /// `note` is told when writing fails and when it works again. It is called on the writing
    /// thread, since a log may lie on the same disk.
    pub fn start(
        path: &Path,
        limits: Limits,
        watch: Arc<Watch>,
        note: fn(&str),
    ) -> Result<Self, StoreError> {
        let (directory, health) = (Directory::take(path)?, Arc::<StoreHealth>::default());
        let ((pieces, inbox), (outbox, outcome)) = (channel(), channel());
        let mut shards = directory.shards();
        shards.retain(|shard| directory.is_shard(shard.start_unix_ns));
        let disk =
            Disk { directory, limits, shards: shards.into(), file: None, health: health.clone() };
        let thread = std::thread::Builder::new().name("store".into());
        let spawned = thread.spawn(move || outbox.send(disk.run(inbox, note)));
        spawned.map_err(|error| StoreError::Unusable { path: path.to_owned(), error })?;
        let budget = Budget::new(limits.max_bytes);
        Ok(Self {
            watch,
            limits,
            shard: None,
            budget,
            unsent: None,
            unsent_windows: WINDOWS_IN_A_WRITE,
            health,
            pieces,
            outcome,
        })
    }

    pub fn health(&self) -> Arc<StoreHealth> {
        self.health.clone()
    }

    /// Never waits for the disk.
    pub fn append(&mut self, window: &Window) {
        if window.duration_ns == 0 {
            return;
        }
        let has_room = self.health.queued_bytes.load(Relaxed) < MAX_QUEUED_BYTES;
        if !has_room || self.encode(window).is_err() {
            self.health.dropped_windows.fetch_add(1, Relaxed);
            self.shard = None;
        }
        self.unsent_windows += 1;
        if self.unsent_windows >= WINDOWS_IN_A_WRITE {
            self.send();
        }
    }

    fn encode(&mut self, window: &Window) -> io::Result<()> {
        let span = window.start_unix_ns..window.start_unix_ns + window.duration_ns;
        let max_ns = (self.limits.keep_ns() / SHARDS_IN_A_LIMIT).clamp(SECOND_NS, MAX_SHARD_NS);
        let max_bytes =
            (self.limits.max_bytes / SHARDS_IN_A_LIMIT).clamp(SHARD_BYTES.start, SHARD_BYTES.end);
        let is_deleted = self.health.needs_new_shard.swap(false, Relaxed);
        let open = self.shard.take().filter(|shard| {
            !is_deleted
                && span.start.abs_diff(shard.span.end) < SECOND_NS
                && span.start.saturating_sub(shard.span.start) < max_ns
                && shard.size_bytes < max_bytes
                && shard.encoder.names_bytes < MAX_NAMES_BYTES
        });
        let begins_shard = open.is_none();
        let mut shard = match open {
            Some(shard) => shard,
            None => OpenShard {
                encoder: ShardWriter::new(&self.watch)?,
                span: span.clone(),
                size_bytes: 0,
            },
        };
        let bytes = shard.encoder.encode(trimmed(window, self.budget.rows()))?;
        self.budget.spend(bytes.len() as u64, window);
        self.health.queued_bytes.fetch_add(bytes.len() as u64, Relaxed);
        (shard.span.end, shard.size_bytes) = (span.end, shard.size_bytes + bytes.len() as u64);
        self.shard = Some(shard);
        match self.unsent.as_mut().filter(|_| !begins_shard) {
            Some(piece) => {
                piece.bytes.extend(bytes);
                piece.span.end = span.end;
            }
            None => {
                let earlier = self.unsent.replace(Piece { begins_shard, span, bytes });
                earlier.map(|piece| self.pieces.send(piece));
            }
        }
        Ok(())
    }

    fn send(&mut self) {
        self.unsent_windows = 0;
        // The thread ends only when this side has hung up.
        self.unsent.take().map(|piece| self.pieces.send(piece));
    }

    /// Writes what is left. It fails if the disk does not take that within a few seconds.
    pub fn finish(mut self) -> io::Result<()> {
        self.send();
        drop(self.pieces);
        let mut queued_bytes = u64::MAX;
        loop {
            match self.outcome.recv_timeout(PATIENCE_AT_THE_END) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout)
                    if self.health.queued_bytes.load(Relaxed) < queued_bytes =>
                {
                    queued_bytes = self.health.queued_bytes.load(Relaxed);
                }
                Err(_) => {
                    return Err(io::Error::new(
                        io::ErrorKind::TimedOut,
                        "its disk does not answer",
                    ));
                }
            }
        }
    }
}

/// The writing thread's side.
struct Disk {
    directory: Directory,
    limits: Limits,
    /// In the order in which they go. The last is `file`, once there is one.
    shards: VecDeque<ShardFile>,
    file: Option<File>,
    health: Arc<StoreHealth>,
}

impl Disk {
    /// What cannot be written is kept, and tried again with each new piece.
    fn run(mut self, inbox: Receiver<Piece>, note: fn(&str)) -> io::Result<()> {
        let (mut queue, mut outcome) = (VecDeque::new(), Ok(()));
        loop {
            let received = inbox.recv_timeout(PATIENCE_AT_THE_END);
            let is_last = matches!(received, Err(RecvTimeoutError::Disconnected));
            queue.extend(received);
            let written = self.write_all(&mut queue);
            let name = || show_name(&self.directory.path);
            match (&outcome, &written) {
                (Ok(()), Err(error)) => note(&format!(
                    "cannot write to {}: {error}. The latest history is held in memory until that works again",
                    name()
                )),
                (Err(_), Ok(())) => note(&format!("writing to {} works again", name())),
                _ => {}
            }
            self.health.failed_writes.fetch_add(written.is_err().into(), Relaxed);
            outcome = written;
            if is_last {
                return outcome;
            }
        }
    }

    fn write_all(&mut self, queue: &mut VecDeque<Piece>) -> io::Result<()> {
        while let Some(piece) = queue.front_mut() {
            self.write(piece)?;
            queue.pop_front();
        }
        Ok(())
    }

    /// Takes from `piece` what it has done, so that it can be called again after a failure.
    fn write(&mut self, piece: &mut Piece) -> io::Result<()> {
        if piece.begins_shard {
            self.file = None;
        }
        self.make_room(piece);
        if piece.begins_shard {
            let (file, start_unix_ns) = self.directory.create(piece.span.start)?;
            self.shards.push_back(ShardFile { start_unix_ns, size_bytes: 0 });
            (self.file, piece.begins_shard) = (Some(file), false);
        }
        let (Some(file), Some(shard)) = (&mut self.file, self.shards.back_mut()) else {
            unreachable!("the first piece begins a shard, and an open shard is never removed")
        };
        while !piece.bytes.is_empty() {
            let len = file.write(&piece.bytes)?;
            piece.bytes.drain(..len);
            shard.size_bytes += len as u64;
            self.health.queued_bytes.fetch_sub(len as u64, Relaxed);
        }
        if file.metadata()?.nlink() == 0 {
            self.health.needs_new_shard.store(true, Relaxed);
        }
        Ok(())
    }

    /// Removes the shards that are too old, and those that leave no room for `piece`.
    fn make_room(&mut self, piece: &Piece) {
        let sizes = self.shards.iter().map(|shard| shard.size_bytes);
        let mut size_bytes = sizes.fold(piece.bytes.len() as u64, u64::saturating_add);
        while let Some(&oldest) =
            self.shards.front().filter(|_| self.shards.len() > self.file.iter().count())
        {
            let next_unix_ns =
                self.shards.get(1).map_or(piece.span.start, |next| next.start_unix_ns);
            let end_unix_ns = next_unix_ns
                .clamp(oldest.start_unix_ns, oldest.start_unix_ns.saturating_add(MAX_SHARD_NS));
            let is_too_old = piece.span.end.saturating_sub(end_unix_ns) >= self.limits.keep_ns();
            if !is_too_old && size_bytes <= self.limits.max_bytes {
                break;
            }
            self.directory.remove(oldest.start_unix_ns);
            self.shards.pop_front();
            size_bytes -= oldest.size_bytes;
        }
    }
}
