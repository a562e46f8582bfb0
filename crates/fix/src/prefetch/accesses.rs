//! Hears of the reads that fell between two looks, in directories where the program keeps waiting.
//!
//! A read of a small file from a fast device can be over before its name is looked up. inotify gives
//! every read in a directory, in order. It does not say who read, or whether that took a wait, so a
//! directory is watched only once the program has been caught waiting for a new file in it.

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Closing an inotify descriptor takes some milliseconds, which fewer new files do not repay.
const NEW_FILES_BEFORE_WATCHING: u32 = 8;
/// Each counts against a limit that the user's other programs share.
const MOST_WATCHES: usize = 1024;
/// A watch slows each read a little, so it ends when the program has stopped meeting new files.
const WATCH_LASTS: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(1);
const EVENTS_A_LOOK: usize = 1024;

#[derive(Default)]
pub struct Accesses {
    new_files: u32,
    inotify: Option<OwnedFd>,
    tried: FxHashSet<OsString>,
    directories: FxHashMap<i32, PathBuf>,
    next: Option<Instant>,
    watched_until: Option<Instant>,
}

impl Accesses {
    /// The program was caught waiting for this file, which is not in the list.
    pub fn suspect(&mut self, path: &Path) {
        self.watched_until = Some(Instant::now() + WATCH_LASTS);
        self.new_files = self.new_files.saturating_add(1);
        if self.new_files == NEW_FILES_BEFORE_WATCHING {
            self.inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
        }
        if let Some((inotify, directory)) = self.inotify.as_ref().zip(path.parent())
            && self.tried.len() < MOST_WATCHES
            && !self.tried.contains(directory.as_os_str())
        {
            self.tried.insert(directory.into());
            let flags = WatchFlags::ACCESS | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            let watch = inotify::add_watch(inotify, directory, flags);
            self.directories.extend(watch.map(|watch| (watch, directory.to_owned())));
        }
    }

    /// The files that have been read since the last look.
    pub fn look(&mut self, is_last: bool) -> Vec<Arc<Path>> {
        let is_due = is_last || self.next.is_none_or(|next| next <= Instant::now());
        let Some(inotify) = self.inotify.as_ref().filter(|_| is_due) else { return Vec::new() };
        self.next = Some(Instant::now() + INTERVAL);
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut events, mut paths) = (inotify::Reader::new(inotify, &mut buffer), Vec::new());
        // What the reader has taken from the kernel goes with it, so it is emptied.
        while (paths.len() < EVENTS_A_LOOK || !events.is_buffer_empty())
            && let Ok(event) = events.next()
        {
            if let Some((directory, name)) =
                self.directories.get(&event.wd()).zip(event.file_name())
                && event.events() == ReadFlags::ACCESS
            {
                paths.push(directory.join(OsStr::from_bytes(name.to_bytes())).into());
            }
        }
        if self.watched_until.take_if(|until| *until <= Instant::now()).is_some() {
            self.directories
                .drain()
                .for_each(|(watch, _)| _ = inotify::remove_watch(inotify, watch));
            self.tried.clear();
        }
        paths
    }
}
