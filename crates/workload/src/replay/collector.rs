//! Gathers a [`Script`] from a stream of events.

use super::history::{History, LARGEST_OFFSET, OldContents};
use super::naming::{self, TracedFile};
use super::{Entry, IO_MODE_FLAGS, Script, ScriptFile, faults};
use crate::{FileSpec, MAX_FILES};
use iocause_cache::policy::LruMap;
use iocause_core::event::{Call, Direction, Event, EventSink, FileInfo, FileKind, Traffic, Via};
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::file_table::FileTable;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::text::from_os;
use iocause_core::units::{KIB, MIB, show_count, show_plural};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

const ENOENT: u16 = 2;
const EINVAL: u16 = 22;
/// No device takes direct I/O in smaller units.
const SECTOR_BYTES: u64 = 512;
/// Each worker has a buffer for its longest call, so a longer call is made in pieces.
const LONGEST_CALL_BYTES: u64 = 128 * MIB;
/// The kernel moves no more in one call.
const MOST_MOVED_BYTES: u64 = 1 << 31;
/// Files are laid out for every trial. Past this, only the parts around what was used are.
const AFFORDABLE_LAYOUT_BYTES: u64 = 512 * MIB;
const MARGINS_BYTES: [u64; 3] = [LARGEST_OFFSET, 4 * MIB, 128 * KIB];

/// One event can stand for any number of faults, so this bounds the memory that they take.
const MOST_GUESSED_FAULTS: u64 = 1 << 20;

/// Which of a stream's calls to replay.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection {
    /// By their positions among all the stream's calls.
    pub calls: Range<u64>,
    /// Leave out files that are known to be on another device than this.
    pub device: Option<u64>,
}

/// Code is loaded and not read, and a file in memory costs nothing that a replay could show.
pub(super) fn is_replayed(info: &FileInfo, device: Option<u64>) -> bool {
    let is_elsewhere = info.inode.zip(device).is_some_and(|(inode, device)| inode.device != device);
    !matches!(info.kind, FileKind::Code | FileKind::Memory) && !is_elsewhere
}

/// Whether `op` is direct I/O that every device refuses.
pub fn is_refused(op: Op, flags: OpenFlags) -> bool {
    let (Op::Read { offset, len, .. } | Op::Write { offset, len, .. }) = op else { return false };
    flags.contains(OpenFlags::DIRECT) && (offset | len) % SECTOR_BYTES != 0
}

pub struct Collector {
    selection: Selection,
    has_exact_traffic: bool,
    affordable_layout_bytes: u64,
    /// Each announced file, and its position in `histories` once it has been used.
    announced: LruMap<FileId, (FileInfo, Option<usize>)>,
    /// A file can be announced under several ids, so it is known by its path.
    positions: FxHashMap<PathBuf, usize>,
    histories: Vec<History>,
    /// Their files are positions in `histories`.
    entries: Vec<Entry>,
    calls: u64,
    asynchronous_calls: u64,
    guessed_faults: u64,
    lost_events: u64,
}

impl Collector {
    pub fn new(evidence: Evidence, selection: Selection) -> Self {
        Self {
            selection,
            has_exact_traffic: evidence.has(Facts::DEVICE_REQUESTS)
                && !evidence.has(Facts::PREDICTED_TRAFFIC),
            affordable_layout_bytes: AFFORDABLE_LAYOUT_BYTES,
            announced: LruMap::new(FileTable::REMEMBERED_PATHS),
            positions: FxHashMap::default(),
            histories: Vec::new(),
            entries: Vec::new(),
            calls: 0,
            asynchronous_calls: 0,
            guessed_faults: 0,
            lost_events: 0,
        }
    }

    /// For trials that have less time to lay their files out.
    pub fn afford_at_most(&mut self, layout_bytes: u64) {
        self.affordable_layout_bytes = layout_bytes.min(AFFORDABLE_LAYOUT_BYTES);
    }

    /// How many calls the stream had, selected or not.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    fn describe(&mut self, info: &FileInfo) {
        match self.announced.get(&info.id) {
            Some((known, position)) if known.path == info.path => {
                known.learn(info);
                position.iter().for_each(|position| learn(&mut self.histories, *position, info));
            }
            _ => self.announced.insert(info.id, (info.clone(), None)),
        }
    }

    fn position(&mut self, id: FileId) -> Option<usize> {
        let (info, position) = self.announced.get(&id)?;
        if position.is_none() && is_replayed(info, self.selection.device) {
            *position = self.positions.get(&info.path).copied();
            if let Some(position) = *position {
                learn(&mut self.histories, position, info);
            } else if self.histories.len() < MAX_FILES - 1 {
                *position = Some(self.histories.len());
                self.positions.insert(info.path.clone(), self.histories.len());
                self.histories.push(History::new(info.clone()));
            }
        }
        *position
    }

    fn traffic(&mut self, traffic: &Traffic) -> Option<()> {
        if traffic.direction == Direction::Read && self.calls < self.selection.calls.end {
            let position = self.position(traffic.file?)?;
            let is_before = self.calls < self.selection.calls.start;
            if !is_before {
                self.histories[position].faults.note_fetched(traffic.bytes);
            }
            if !(is_before && traffic.is_direct) {
                let origin = origin(&self.histories, position)?;
                self.histories[origin].note_fetched(traffic.offset?, traffic.bytes, is_before);
            }
        }
        Some(())
    }

    fn call(&mut self, call: &Call, is_before: bool) -> Option<()> {
        let position = self.position(call.op.file())?;
        let to = if let Op::Rename { to, .. } = call.op { Some(self.position(to)?) } else { None };
        if is_before {
            return self.pass(call, position, to);
        }
        match (call.via, call.op) {
            (Via::Fault, Op::Read { len, .. } | Op::Write { len, .. }) => {
                if call.offset_guessed {
                    return self.place_faults(call, position, len);
                }
                self.histories[position].faults.note_fault(len);
            }
            _ => self.histories[position].faults.note_call(),
        }
        match (call.result, call.op) {
            (Ok(moved_bytes), _) => {
                let origin = origin(&self.histories, position);
                if let (Some(origin), Op::Read { offset, .. } | Op::Write { offset, .. }) =
                    (origin, call.op)
                {
                    self.histories[origin].note_transfer(call, offset, moved_bytes);
                }
                self.histories[position].note(call.op);
                let old_contents = origin.map_or(OldContents::Nothing, OldContents::Moved);
                to.into_iter().for_each(|to| self.histories[to].note_replaced(old_contents));
            }
            (Err(ENOENT), Op::Stat { .. } | Op::Unlink { .. }) => {
                self.histories[position].note_absent()
            }
            (Err(ENOENT), Op::Open { flags, .. }) if !flags.contains(OpenFlags::CREATE) => {
                self.histories[position].note_absent();
            }
            (Err(EINVAL), op) if is_refused(op, call.flags) => {}
            // Any other failed call might succeed in a replay, and do what the program never did.
            _ => return None,
        }
        let ids = |position: usize| FileId(position as u32);
        self.push(call, with_files(call.op, ids(position), to.map(ids)));
        Some(())
    }

    /// Makes single faults of a count of them.
    fn place_faults(&mut self, faults: &Call, position: usize, len: u64) -> Option<()> {
        let mut fault = Call { count: 1, offset_guessed: false, result: Ok(len), ..*faults };
        for _ in 0..u64::from(faults.count).min(MOST_GUESSED_FAULTS - self.guessed_faults) {
            let history = &self.histories[position];
            if let Op::Read { offset, .. } | Op::Write { offset, .. } = &mut fault.op {
                *offset = history.faults.guess_offset(len, history.size_bytes());
            }
            self.guessed_faults += 1;
            self.call(&fault, false)?;
        }
        Some(())
    }

    fn pass(&mut self, call: &Call, position: usize, to: Option<usize>) -> Option<()> {
        let moved_bytes = call.result.ok()?;
        if let Some(to) = to {
            let path = std::mem::take(&mut self.histories[to].info.path);
            self.histories[to] = self.histories[position].clone();
            self.histories[to].info.path = path;
        }
        self.histories[position].pass(call, moved_bytes);
        Some(())
    }

    fn push(&mut self, call: &Call, op: Op) {
        self.asynchronous_calls += u64::from(matches!(call.via, Via::Aio | Via::IoUring));
        let (flags, is_mapped) = (call.flags & IO_MODE_FLAGS, call.via == Via::Fault);
        let flags = if is_mapped { OpenFlags::empty() } else { flags };
        let entry = Entry { task: call.task, start_ns: call.start_ns, op, flags, is_mapped };
        let (Op::Read { file, offset, len } | Op::Write { file, offset, len }) = op else {
            return self.entries.push(entry);
        };
        // A read keeps its length, which steers read-ahead, unless most of a huge buffer stayed empty.
        let is_read = matches!(op, Op::Read { .. });
        let len = if is_read && len <= 4 * MIB { len } else { call.result.unwrap_or(len) };
        let (offset, len) = (offset.min(LARGEST_OFFSET), len.min(MOST_MOVED_BYTES));
        for done in (0..len.max(1)).step_by(LONGEST_CALL_BYTES as usize) {
            let (offset, len) = (offset + done, LONGEST_CALL_BYTES.min(len - done));
            let op = if is_read {
                Op::Read { file, offset, len }
            } else {
                Op::Write { file, offset, len }
            };
            self.entries.push(Entry { op, ..entry });
        }
    }

    pub fn finish(mut self) -> Script {
        let mut histories = self.keep_used_files();
        recognise_directories(&mut histories);
        let is_exact = self.has_exact_traffic && self.lost_events == 0;
        let layout_bytes = |margin| {
            histories.iter().map(|history| history.used_bytes(margin)).fold(0, u64::saturating_add)
        };
        let is_affordable = |margin: &u64| layout_bytes(*margin) <= self.affordable_layout_bytes;
        let margin = MARGINS_BYTES.into_iter().find(is_affordable).unwrap_or(0);
        let starts: Vec<_> =
            histories.iter().map(|history| history.start(margin, is_exact)).collect();

        let mut originals: Vec<_> = (histories.iter().zip(&starts))
            .map(|(history, start)| TracedFile { path: &history.info.path, start, is_made: false })
            .collect();
        for entry in &self.entries {
            if let Op::MakeDirectory { file } = entry.op {
                originals[file.0 as usize].is_made = true;
            }
        }
        let places = naming::scratch_paths(&originals);
        let files =
            histories.iter().zip(starts).zip(places).map(|((history, start), (name, parent))| {
                ScriptFile {
                    path: from_os(&history.info.path),
                    spec: FileSpec {
                        cache: history.cache(margin, is_exact),
                        ..FileSpec::scratch(name, start)
                    },
                    block_bytes: history.block().bytes(),
                    parent,
                }
            });
        let is_random = |file: FileId| histories[file.0 as usize].faults.had_no_read_ahead();
        Script {
            files: files.collect(),
            remarks: self.remarks(&histories, margin),
            entries: faults::with_advice(self.entries, is_random),
        }
    }

    /// Numbers the files that the entries use, in order of first use, and gives their histories.
    fn keep_used_files(&mut self) -> Vec<History> {
        let mut unused: Vec<_> = self.histories.drain(..).map(Some).collect();
        let (mut used, mut new_ids) = (Vec::new(), vec![FileId(0); unused.len()]);
        let mut renumber = |old: FileId| {
            if let Some(history) = unused[old.0 as usize].take() {
                new_ids[old.0 as usize] = FileId(used.len() as u32);
                used.push(history);
            }
            new_ids[old.0 as usize]
        };
        for entry in &mut self.entries {
            let file = renumber(entry.op.file());
            let to = if let Op::Rename { to, .. } = entry.op { Some(renumber(to)) } else { None };
            entry.op = with_files(entry.op, file, to);
        }
        used
    }

    fn remarks(&self, histories: &[History], margin_bytes: u64) -> Vec<String> {
        let guessed = histories.iter().filter(|history| history.is_size_guessed()).count() as u64;
        let knows_cache =
            self.has_exact_traffic || histories.iter().any(|file| file.info.cached_bytes.is_some());
        let remarks = [
            (
                !knows_cache,
                "The trace does not say what was cached, so the files start cold.".to_owned(),
            ),
            (
                guessed > 0,
                format!(
                    "The trace gives no size for {}: old data is assumed wherever one was used.",
                    show_plural(guessed, "file")
                ),
            ),
            (
                margin_bytes < LARGEST_OFFSET,
                "The files are large, so data is laid out only around what was used.".to_owned(),
            ),
            (
                self.asynchronous_calls > 0,
                format!(
                    "Asynchronous requests ({}) are replayed one at a time.",
                    show_count(self.asynchronous_calls)
                ),
            ),
            (
                self.guessed_faults > 0,
                "The trace does not place page faults, so they are scattered over their files."
                    .to_owned(),
            ),
            (
                self.lost_events > 0,
                format!("The trace lost {}.", show_plural(self.lost_events, "event")),
            ),
        ];
        remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)).collect()
    }
}

impl EventSink for Collector {
    fn record(&mut self, event: &Event) {
        match event {
            Event::File(info) => self.describe(info),
            Event::Traffic(traffic) => _ = self.traffic(traffic),
            Event::Call(call) => {
                if self.calls < self.selection.calls.end {
                    self.call(call, self.calls < self.selection.calls.start);
                }
                self.calls += 1;
            }
            Event::Lost(count) => self.lost_events = self.lost_events.saturating_add(*count),
            _ => {}
        }
    }
}

/// A log need not say that what it looked at or flushed is a directory, but others' paths show it.
fn recognise_directories(histories: &mut [History]) {
    let parents = histories.iter().flat_map(|history| history.info.path.ancestors().skip(1));
    let parents: FxHashSet<&Path> = parents.collect();
    let is_parent: Vec<bool> =
        histories.iter().map(|it| parents.contains(&*it.info.path)).collect();
    for (history, is_parent) in histories.iter_mut().zip(is_parent) {
        if is_parent && history.size_bytes() == 0 {
            history.info.kind = FileKind::Directory;
        }
    }
}

/// The history of the old contents that are now under the name at `position`.
fn origin(histories: &[History], position: usize) -> Option<usize> {
    match histories[position].old_contents {
        OldContents::Own => Some(position),
        OldContents::Moved(origin) => Some(origin),
        OldContents::Nothing => None,
    }
}

/// Takes what `later` adds. What was said first describes the start, and stands.
fn learn(histories: &mut [History], position: usize, later: &FileInfo) {
    let kind_only = FileInfo { kind: later.kind, ..FileInfo::named(later.id, PathBuf::new()) };
    histories[position].info.learn(&kind_only);
    origin(histories, position).into_iter().for_each(|origin| histories[origin].info.learn(later));
}

/// `op` on another file, and for a rename with another new name.
pub fn with_files(mut op: Op, new_file: FileId, new_to: Option<FileId>) -> Op {
    *op.file_mut() = new_file;
    if let (Op::Rename { to, .. }, Some(new_to)) = (&mut op, new_to) {
        *to = new_to;
    }
    op
}
