//! Tests that watch or disturb the calls which the cache makes on a real file.

mod differential;
mod failures;
mod traffic;

use crate::store::{Durable, FileStore, Store};
use crate::{CachedFile, Options};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Call {
    Read,
    Write,
    Push,
    Sync,
    Close,
}

enum Fault {
    None,
    /// Move at most this many bytes.
    Short(usize),
    Errno(i32),
}

type Log = Arc<Mutex<Vec<(Call, Range<u64>)>>>;

struct Spy {
    inner: Box<FileStore>,
    log: Log,
    fault: Box<dyn Fn(Call) -> Fault + Send + Sync>,
}

impl Spy {
    /// The most bytes that the call may move.
    fn admit(&self, call: Call) -> io::Result<Option<usize>> {
        match (self.fault)(call) {
            Fault::None => Ok(None),
            Fault::Short(bytes) => Ok(Some(bytes)),
            Fault::Errno(errno) => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    fn note(&self, call: Call, offset: u64, moved: io::Result<usize>) -> io::Result<usize> {
        moved.inspect(|moved| self.log.lock().unwrap().push((call, offset..offset + *moved as u64)))
    }
}

impl AsFd for Spy {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

impl Store for Spy {
    fn read(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        let moved = match self.admit(Call::Read)? {
            Some(most) => {
                let len = most.min(buffers[0].len());
                self.inner.read(&mut [IoSliceMut::new(&mut buffers[0][..len])], offset)
            }
            None => self.inner.read(buffers, offset),
        };
        self.note(Call::Read, offset, moved)
    }

    fn write(&self, buffers: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        let moved = match self.admit(Call::Write)? {
            Some(most) => {
                self.inner.write(&[IoSlice::new(&buffers[0][..most.min(buffers[0].len())])], offset)
            }
            None => self.inner.write(buffers, offset),
        };
        self.note(Call::Write, offset, moved)
    }

    fn will_need(&self, range: Range<u64>) {
        self.inner.will_need(range);
    }

    fn push(&self, range: Range<u64>, wait: bool) -> io::Result<()> {
        self.admit(Call::Push).and_then(|_| self.inner.push(range, wait))
    }

    fn set_len(&self, bytes: u64) -> io::Result<()> {
        self.inner.set_len(bytes)
    }

    /// Durability cannot be seen from here, and a real flush would only make the tests slow.
    fn sync(&self, _: Durable) -> io::Result<()> {
        self.admit(Call::Sync).map(drop)
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        self.admit(Call::Close).and_then(|_| self.inner.close())
    }
}

struct Fixture {
    path: PathBuf,
    log: Log,
    _dir: tempfile::TempDir,
}

impl Fixture {
    fn new(contents: &[u8]) -> Self {
        let dir = iocause_testkit::scratch();
        let path = dir.path().join("data");
        std::fs::write(&path, contents).unwrap();
        Self { path, log: Log::default(), _dir: dir }
    }

    fn open(&self, options: &Options) -> CachedFile {
        self.open_faulty(options, |_| Fault::None)
    }

    fn open_faulty(
        &self,
        options: &Options,
        fault: impl Fn(Call) -> Fault + Send + Sync + 'static,
    ) -> CachedFile {
        let file = File::options().read(true).write(true).open(&self.path).unwrap();
        let (log, fault) = (Arc::clone(&self.log), Box::new(fault));
        options
            .wrap_with(file, |inner| Box::new(Spy { inner: Box::new(inner), log, fault }))
            .unwrap()
    }

    fn contents(&self) -> Vec<u8> {
        std::fs::read(&self.path).unwrap()
    }

    fn calls(&self, wanted: Call) -> Vec<Range<u64>> {
        let log = self.log.lock().unwrap();
        log.iter().filter(|(call, _)| *call == wanted).map(|(_, range)| range.clone()).collect()
    }

    fn bytes(&self, wanted: Call) -> u64 {
        self.calls(wanted).iter().map(|range| range.end - range.start).sum()
    }
}

/// Bytes that repeat with no power of two as their period, so that a misplaced block shows.
fn pattern(len: usize, salt: u8) -> Vec<u8> {
    let cycle: Vec<u8> = (1..=251u8).map(|byte| byte.wrapping_add(salt)).collect();
    let mut bytes = cycle.repeat(len / cycle.len() + 1);
    bytes.truncate(len);
    bytes
}

fn both_backings() -> [Options; 2] {
    [Options::new(), Options::new().direct(true)]
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}
