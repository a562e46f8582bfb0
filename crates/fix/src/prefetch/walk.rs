//! With no list: notices a program that visits a tree's entries in turn, and runs ahead of it.
//!
//! The last few paths that the program waited for are its trail. Two paths part at some directory,
//! and an [`Order`] says which of them comes first there. If one order fits the whole trail, the
//! program is walking the directory that holds all of it, and we go on in that order for a window of
//! entries. When the program is caught inside the window or just after it, the window moves on and
//! grows. Otherwise it stays, and no more than it is wasted.
//!
//! Waits for data and for metadata make separate trails, since `rsync` walks once for each.
//!
//! Data is dearer than inodes, so it is fetched only while the program makes enough read calls to
//! have read the files that it passes, only from files of the kinds that it reads, and only as far
//! into each as it has been seen to go.

use super::fetcher::Fetch;
use super::handle::Handle;
use super::memory::MemoryBudget;
use super::need::{Need, Sighting};
use super::order::Order;
use super::pool::{Pool, spawn};
use super::tree::{Listing, Listings, TreeCursor};
use iocause_watch::inspect::cpu_time;
use rustix::fs::FileType;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::time::Instant;

const TRAIL: usize = 6;
const FIRST_WINDOW: usize = 64;
const LARGEST_WINDOW: usize = 2048;
const LEAST_HEAD_BYTES: u64 = 16 << 10;
/// Past this, the kernel's own read-ahead has got going.
const LARGEST_HEAD_BYTES: u64 = 512 << 10;
/// A program that reads files with more endings than this is taken to read all.
const MOST_EXTENSIONS: usize = 2;
/// Empty files and links need no read call, and neither do some files of a program that maps them.
const FILES_PER_READ_CALL: u64 = 2;
const SPARE_FILES: u64 = 4;
const FETCHES_A_BATCH: usize = 16;
const QUEUED_SIGHTINGS: usize = 256;
/// Looking for an order in vain may take this small a share of one CPU.
const PAUSE_PER_SEARCH_COST: u32 = 10;

/// Listing a directory can take long, so the work is done by a thread of its own. That starts only
/// once the program has waited for several files.
pub struct Walker {
    sender: SyncSender<Sighting>,
    unstarted: Option<(Receiver<Sighting>, MemoryBudget)>,
    last_path: Option<Arc<Path>>,
    paths: usize,
}

impl Walker {
    pub fn new(memory: MemoryBudget) -> Self {
        let (sender, receiver) = sync_channel(QUEUED_SIGHTINGS);
        Self { sender, unstarted: Some((receiver, memory)), last_path: None, paths: 0 }
    }

    /// Says whether the program has come to another file.
    pub fn sight(&mut self, sighting: Sighting, pool: &Pool) -> bool {
        let last = self.last_path.replace(sighting.path.clone());
        let is_another = last.is_none_or(|last| last.as_os_str() != sighting.path.as_os_str());
        self.paths += usize::from(is_another);
        if is_another || self.unstarted.is_none() {
            // A walker that has fallen behind loses nothing by missing a few.
            let _ = self.sender.try_send(sighting);
        }
        if let Some((receiver, memory)) = self.unstarted.take_if(|_| self.paths >= TRAIL) {
            let pool = pool.clone();
            spawn(move || {
                follow(&receiver, Tools { listings: Listings::new(pool.clone()), pool, memory })
            });
        }
        is_another
    }
}

struct Tools {
    listings: Listings,
    pool: Pool,
    memory: MemoryBudget,
}

fn follow(sightings: &Receiver<Sighting>, mut tools: Tools) {
    let (mut metadata, mut data) =
        (Walk::default(), Walk { reads: Some(Reads::default()), ..Walk::default() });
    let mut is_idle = true;
    loop {
        let sighting = match sightings.try_recv() {
            Err(TryRecvError::Empty) if !is_idle => None,
            Ok(sighting) => Some(sighting),
            Err(_) => match sightings.recv() {
                Ok(sighting) => Some(sighting),
                Err(_) => return,
            },
        };
        match sighting {
            Some(sighting) if matches!(sighting.need, Need::Data(_)) => {
                data.sight(sighting, &mut tools)
            }
            Some(sighting) if !data.advance_to(&sighting) => metadata.sight(sighting, &mut tools),
            _ => {}
        }
        is_idle = !(data.extend(&mut tools) | metadata.extend(&mut tools));
    }
}

#[derive(Default)]
struct Walk {
    trail: VecDeque<Sighting>,
    /// `None` for the walk of metadata.
    reads: Option<Reads>,
    course: Option<Course>,
    next_search: Option<Instant>,
}

/// What the program reads of the files that it visits.
#[derive(Default)]
struct Reads {
    head_bytes: u64,
    extensions: Vec<Option<OsString>>,
}

impl Reads {
    fn note(&mut self, sighting: &Sighting) {
        if let Need::Data(range) = &sighting.need {
            let bytes = if range.start == 0 { range.end } else { range.end.saturating_mul(2) };
            self.head_bytes =
                bytes.clamp(self.head_bytes.max(LEAST_HEAD_BYTES), LARGEST_HEAD_BYTES);
            if !self.include(&sighting.path) {
                self.extensions.push(sighting.path.extension().map(Into::into));
            }
        }
    }

    fn include(&self, path: &Path) -> bool {
        self.extensions.len() > MOST_EXTENSIONS
            || self.extensions.iter().any(|it| it.as_deref() == path.extension())
    }
}

/// A walk that is being run ahead of.
struct Course {
    root: PathBuf,
    order: Order,
    descends: bool,
    /// Otherwise it looks only at directories, as `find` does.
    visits_files: bool,
    cursor: TreeCursor,
    /// Fetched, and not yet known to be passed. Each says whether its data was.
    window: VecDeque<(Arc<Path>, bool)>,
    passed: usize,
    /// When the program was last caught in the window.
    read_calls: u64,
}

/// Where two paths of the trail part.
struct Fork {
    listing: Rc<Listing>,
    places: (usize, usize),
    read_calls: u64,
}

impl Fork {
    /// `None` if one path holds the other, or they cannot be compared.
    fn between(a: &Sighting, b: &Sighting, listings: &mut Listings) -> Option<Self> {
        let directory = common_directory(&a.path, &b.path);
        let name =
            |path: &Path| Some(path.strip_prefix(&directory).ok()?.iter().next()?.to_owned());
        let (names, listing) = ((name(&a.path)?, name(&b.path)?), listings.of(&directory)?);
        let places = (listing.place_of(&names.0)?, listing.place_of(&names.1)?);
        Some(Self { listing, places, read_calls: b.read_calls.saturating_sub(a.read_calls) })
    }

    fn fits(&self, order: Order) -> bool {
        order.compare(&self.listing.entries, self.places.0, self.places.1).is_lt()
    }

    fn files_between(&self, order: Order, reads: &Reads) -> u64 {
        let (entries, (a, b)) = (&self.listing.entries, self.places);
        let is_between = |place| {
            order.compare(entries, a, place).is_lt() && order.compare(entries, place, b).is_lt()
        };
        let is_read = |place: usize| {
            entries[place].kind == FileType::RegularFile
                && reads.include(entries[place].name.as_ref())
        };
        (0..entries.len()).filter(|place| is_between(*place) && is_read(*place)).count() as u64
    }
}

fn common_directory(a: &Path, b: &Path) -> PathBuf {
    a.iter().zip(b).take_while(|(a, b)| a == b).map(|(name, _)| name).collect()
}

fn could_read(files: u64, read_calls: u64) -> bool {
    files <= read_calls.saturating_mul(FILES_PER_READ_CALL).saturating_add(SPARE_FILES)
}

impl Walk {
    fn sight(&mut self, sighting: Sighting, tools: &mut Tools) {
        // A program comes back to a large directory for more of its entries.
        let is_repeat = self.trail.back().is_some_and(|last| last.path.starts_with(&sighting.path));
        let is_in_window = self.advance_to(&sighting);
        if let Some(reads) =
            self.reads.as_mut().filter(|_| is_in_window || (is_repeat && self.course.is_some()))
        {
            reads.note(&sighting);
        }
        if is_repeat {
            return;
        }
        if self.trail.len() == TRAIL {
            self.trail.pop_front();
        }
        self.trail.push_back(sighting);
        if !is_in_window
            && self.trail.len() == TRAIL
            && self.next_search.is_none_or(|it| it <= Instant::now())
        {
            let before = cpu_time();
            let is_found = self.search(tools).is_some();
            self.next_search =
                (!is_found).then(|| Instant::now() + (cpu_time() - before) * PAUSE_PER_SEARCH_COST);
        }
    }

    /// Says whether the sighting is in the window.
    fn advance_to(&mut self, sighting: &Sighting) -> bool {
        let Some(course) = &mut self.course else { return false };
        let is_sighted =
            |(path, _): &(Arc<Path>, bool)| path.as_os_str() == sighting.path.as_os_str();
        let Some(place) = course.window.iter().position(is_sighted) else { return false };
        let files = course.window.drain(..place).filter(|(_, has_data)| *has_data).count();
        let read_calls = std::mem::replace(&mut course.read_calls, sighting.read_calls);
        course.passed += place;
        course.visits_files |= sighting.need == Need::Inode && is_file(&sighting.path);
        if !could_read(files as u64, sighting.read_calls.saturating_sub(read_calls)) {
            self.course = None;
        }
        true
    }

    /// Looks for an order that fits the trail, and goes on in it from the trail's end.
    fn search(&mut self, tools: &mut Tools) -> Option<()> {
        let (first, last) = (self.trail.front()?, self.trail.back()?);
        let parent =
            |sighting: &Sighting| sighting.path.parent().unwrap_or(Path::new("/")).to_owned();
        let mut root = self.trail.iter().map(parent).reduce(|a, b| common_directory(&a, &b))?;
        // A program's libraries and its data have only the root in common.
        root.parent()?;
        let pairs = self.trail.iter().zip(self.trail.iter().skip(1));
        let apart: Vec<_> = pairs.filter(|(a, b)| !b.path.starts_with(&a.path)).collect();
        let forks: Vec<Fork> =
            apart.iter().filter_map(|(a, b)| Fork::between(a, b, &mut tools.listings)).collect();
        let has_listed = self.trail.iter().any(|it| it.need == Need::Listing);
        let known = self
            .course
            .as_ref()
            .filter(|it| it.root.starts_with(&root) || root.starts_with(&it.root));
        let misfits =
            |order: &Order| apart.len() - forks.iter().filter(|fork| fork.fits(*order)).count();
        let order = known.map(|it| it.order).into_iter().chain(Order::ALL).min_by_key(misfits)?;
        // One that lists directories is surely walking, though it may look at entries in one order
        // and enter them in another.
        (misfits(&order) <= usize::from(has_listed)).then_some(())?;
        if let Some(reads) = &mut self.reads {
            if known.is_none() {
                *reads = Reads::default();
            }
            self.trail.iter().for_each(|sighting| reads.note(sighting));
            let files = forks.iter().map(|fork| fork.files_between(order, reads)).sum();
            could_read(files, forks.iter().map(|fork| fork.read_calls).sum()).then_some(())?;
        }
        let descends = has_listed
            || known.is_some_and(|it| it.descends)
            || self.trail.iter().any(|it| it.path.parent() != first.path.parent());
        let visits_files = self.reads.is_some()
            || known.is_some_and(|it| it.visits_files)
            || self.trail.iter().any(|it| it.need == Need::Inode && is_file(&it.path));
        let mut passed = known.map_or(0, |it| it.passed + it.window.len());
        match known {
            Some(known) if root.starts_with(&known.root) => root.clone_from(&known.root),
            // The program may have finished its walk, and be going on to something else.
            _ => passed = passed.min(FIRST_WINDOW),
        }
        let cursor = TreeCursor::after(&last.path, &root, order, descends, &mut tools.listings);
        let (window, read_calls) = (VecDeque::new(), last.read_calls);
        self.course = Some(Course {
            root,
            order,
            descends,
            visits_files,
            cursor,
            window,
            passed,
            read_calls,
        });
        Some(())
    }

    /// Adds a few entries to the window, and says whether there may be more to add.
    fn extend(&mut self, tools: &mut Tools) -> bool {
        let Some(course) = &mut self.course else { return false };
        let entry_bytes = self.reads.as_ref().map_or(0, |it| it.head_bytes).max(LEAST_HEAD_BYTES);
        let affordable =
            usize::try_from(tools.memory.ahead_bytes() / entry_bytes).unwrap_or(usize::MAX);
        let wanted = (2 * course.passed).clamp(FIRST_WINDOW, LARGEST_WINDOW).min(affordable);
        let (mut fetches, mut added) = (Vec::new(), 0);
        while added < FETCHES_A_BATCH
            && course.window.len() < wanted
            && let Some((path, kind)) = course.cursor.next(&tools.listings)
        {
            let may_have_data = matches!(kind, FileType::RegularFile | FileType::Unknown);
            let reads = self.reads.as_ref().filter(|reads| may_have_data && reads.include(&path));
            let need = reads.map_or(Need::Inode, |reads| Need::Data(0..reads.head_bytes));
            let is_listed = kind == FileType::Directory && course.descends;
            if !is_listed && (course.visits_files || kind == FileType::Directory) {
                fetches.push(Fetch { path: path.clone(), need, stamp: None });
            }
            course.window.push_back((path, reads.is_some()));
            added += 1;
        }
        tools.pool.add(fetches);
        added == FETCHES_A_BATCH
    }
}

fn is_file(path: &Path) -> bool {
    Handle::locate(path).is_ok_and(|it| it.kind() != FileType::Directory)
}
