//! Lists directories, and goes through a tree from some point onward.

use super::fetcher::Fetch;
use super::handle::{DirectoryEntry, Handle};
use super::need::Need;
use super::order::Order;
use super::pool::Pool;
use crate::kernel::own_device_read_bytes;
use rustix::fs::FileType;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

const REMEMBERED_LISTINGS: usize = 64;
const REMEMBERED_ENTRIES: usize = 1 << 19;
const LISTING_LIFE: Duration = Duration::from_secs(10);
/// This many of a directory's coming subdirectories are being listed by other threads at any time.
const SUBDIRECTORIES_AHEAD: usize = 16;
const MAX_DEPTH: usize = 64;

pub struct Listing {
    pub path: Arc<Path>,
    pub entries: Vec<DirectoryEntry>,
    device: u64,
    made: Instant,
}

impl Listing {
    pub fn place_of(&self, name: &OsStr) -> Option<usize> {
        self.entries.iter().position(|entry| entry.name == name)
    }
}

/// The latest few, most recently used first.
pub struct Listings {
    known: VecDeque<Rc<Listing>>,
    pool: Pool,
}

impl Listings {
    pub fn new(pool: Pool) -> Self {
        Self { known: VecDeque::new(), pool }
    }

    pub fn of(&mut self, path: &Path) -> Option<Rc<Listing>> {
        let place = self.known.iter().position(|it| it.path.as_os_str() == path.as_os_str());
        let known = place.and_then(|place| self.known.remove(place));
        let listing = known
            .filter(|it| it.made.elapsed() < LISTING_LIFE)
            .or_else(|| self.read(path.into(), None))?;
        let mut entries = listing.entries.len();
        self.known.truncate(REMEMBERED_LISTINGS - 1);
        self.known.retain(|it| {
            entries += it.entries.len();
            entries <= REMEMBERED_ENTRIES
        });
        self.known.push_front(listing.clone());
        Some(listing)
    }

    /// With a `device`, only a directory on that one is listed, so that no mount is entered.
    fn read(&self, path: Arc<Path>, device: Option<u64>) -> Option<Rc<Listing>> {
        let before = own_device_read_bytes();
        let directory = Handle::locate(&path).ok()?;
        let is_allowed =
            device.map_or_else(|| directory.is_on_local_disk(), |it| it == directory.device());
        let mut entries = Vec::new();
        let add = |name: &OsStr, inode_number, kind| {
            entries.push(DirectoryEntry { name: name.into(), inode_number, kind })
        };
        is_allowed.then(|| directory.list(add).ok())??;
        self.pool.credit(&path, own_device_read_bytes().saturating_sub(before));
        Some(Rc::new(Listing { path, entries, device: directory.device(), made: Instant::now() }))
    }
}

/// A place in a depth-first walk.
pub struct TreeCursor {
    order: Order,
    descends: bool,
    /// From the root down.
    frames: Vec<Frame>,
}

struct Frame {
    listing: Rc<Listing>,
    coming: std::vec::IntoIter<usize>,
    /// The coming subdirectories that no other thread has been asked to list.
    unannounced: std::vec::IntoIter<usize>,
}

impl Frame {
    fn announce(&mut self, count: usize, pool: &Pool) {
        let places: Vec<usize> = self.unannounced.by_ref().take(count).collect();
        for place in places.into_iter().rev() {
            let path = self.listing.path.join(&self.listing.entries[place].name).into();
            pool.add_first(Fetch { path, need: Need::Listing, stamp: None });
        }
    }
}

impl TreeCursor {
    /// Goes on from `last`, to the end of `root`.
    pub fn after(
        last: &Path,
        root: &Path,
        order: Order,
        descends: bool,
        listings: &mut Listings,
    ) -> Self {
        let mut cursor = Self { order, descends, frames: Vec::new() };
        let mut path = root.to_owned();
        for name in last.strip_prefix(root).into_iter().flatten() {
            if let Some(listing) = listings.of(&path)
                && let Some(place) = listing.place_of(name)
            {
                cursor.enter(listing, Some(place), &listings.pool);
            }
            path.push(name);
        }
        if let Some(listing) = descends.then(|| listings.of(last)).flatten() {
            cursor.enter(listing, None, &listings.pool);
        }
        cursor
    }

    fn enter(&mut self, listing: Rc<Listing>, after: Option<usize>, pool: &Pool) {
        let coming = self.order.places(&listing.entries, after);
        let is_entered =
            |place: &&usize| self.descends && listing.entries[**place].kind == FileType::Directory;
        let unannounced = coming.iter().filter(is_entered).copied().collect::<Vec<_>>().into_iter();
        let mut frame = Frame { listing, coming: coming.into_iter(), unannounced };
        frame.announce(SUBDIRECTORIES_AHEAD, pool);
        self.frames.push(frame);
    }

    pub fn next(&mut self, listings: &Listings) -> Option<(Arc<Path>, FileType)> {
        loop {
            let may_descend = self.descends && self.frames.len() < MAX_DEPTH;
            let frame = self.frames.last_mut()?;
            let Some(place) = frame.coming.next() else {
                self.frames.pop();
                continue;
            };
            let DirectoryEntry { name, kind, .. } = &frame.listing.entries[place];
            let (path, kind): (Arc<Path>, _) = (frame.listing.path.join(name).into(), *kind);
            if kind == FileType::Directory && may_descend {
                frame.announce(1, &listings.pool);
                if let Some(listing) = listings.read(path.clone(), Some(frame.listing.device)) {
                    self.enter(listing, None, &listings.pool);
                }
            }
            return Some((path, kind));
        }
    }
}
