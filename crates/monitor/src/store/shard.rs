//! The bytes of one shard.
//!
//! After the magic and a version come frames: the [`Watch`] as JSON, and then one for each window. A
//! window's frame starts with three plain numbers, so that a time or a stall is found without
//! inflating anything. The rest goes on with one deflate stream, which each window adds two lines of
//! JSON to: the processes, files and stacks that the shard has not yet named, and its sums.

use crate::history::{Entry, Watch, belongs};
use crate::moment::SECOND_NS;
use crate::sleeps::latest_stall_unix_ns;
use flate2::Compression;
use flate2::write::{DeflateDecoder, DeflateEncoder};
use iocause_core::FileId;
use iocause_core::event::StackId;
use iocause_core::sums::Sums;
use iocause_traces::recording::{Frame, FrameReader, FrameWriter};
use iocause_watch::machine::{ProcessInfo, ProcessWindow, Window, WindowFile, WindowStack};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::hash::Hash;
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::sync::Arc;

pub const MAGIC: &[u8; 16] = b"\x89iocause-store\r\n";
pub const VERSION: u32 = 1;
/// A writer begins a new shard long before any of these.
const MAX_WINDOW_BYTES: usize = 16 << 20;
const MAX_INFLATED_BYTES: usize = 1 << 30;
const MAX_NAMES_BYTES: usize = 32 << 20;
const MAX_WINDOW_NS: u64 = 366 * 86_400 * SECOND_NS;
const MAX_SHARD_WINDOWS: usize = 1 << 16;

#[derive(Debug, thiserror::Error)]
pub enum ShardError {
    #[error("it is not a part of a store")]
    Foreign,
    #[error("it has version {0}, and this iocause reads version {VERSION}; upgrade iocause")]
    Version(u32),
    #[error("it is damaged from byte {0} on")]
    Damaged(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Names {
    processes: Vec<ProcessInfo>,
    files: Vec<WindowFile>,
    stacks: Vec<WindowStack>,
}

/// What a shard has named so far. A later name for an id replaces the earlier.
#[derive(Default)]
struct Named {
    processes: FxHashMap<u32, ProcessInfo>,
    files: FxHashMap<FileId, WindowFile>,
    stacks: FxHashMap<StackId, WindowStack>,
}

impl Named {
    /// Returns those that were news.
    fn learn(&mut self, mut names: Names) -> Names {
        fn is_news<K: Hash + Eq, V: Clone + PartialEq>(
            known: &mut FxHashMap<K, V>,
            id: K,
            name: &V,
        ) -> bool {
            let is_news = known.get(&id) != Some(name);
            is_news.then(|| known.insert(id, name.clone())).is_some()
        }
        names.processes.retain(|it| is_news(&mut self.processes, it.id, it));
        names.files.retain(|it| is_news(&mut self.files, it.id, it));
        names.stacks.retain(|it| is_news(&mut self.stacks, it.id, it));
        names
    }

    fn restore(&self, Body { sums, window }: Body) -> Option<Window> {
        let (files, stacks) = ids_in(sums.iter().map(|(_, sums)| sums));
        let process = |(id, sums)| {
            Some(ProcessWindow {
                process: self.processes.get(&id)?.clone(),
                sums,
                is_neighbour: false,
            })
        };
        Some(Window {
            files: files.iter().filter_map(|id| self.files.get(id).cloned()).collect(),
            stacks: stacks.iter().filter_map(|id| self.stacks.get(id).cloned()).collect(),
            processes: sums.into_iter().map(process).collect::<Option<_>>()?,
            ..window
        })
    }
}

/// The files and the stacks that `sums` name.
pub(super) fn ids_in<'a>(
    sums: impl Iterator<Item = &'a Sums>,
) -> (BTreeSet<FileId>, BTreeSet<StackId>) {
    let (mut files, mut stacks) = (BTreeSet::new(), BTreeSet::new());
    for Sums { calls, traffic, .. } in sums {
        files.extend(
            calls.iter().map(|it| it.file).chain(traffic.iter().map(|it| it.file)).flatten(),
        );
        stacks.extend(calls.iter().flat_map(|it| &it.waits).filter_map(|it| it.stack));
    }
    (files, stacks)
}

#[derive(Serialize, Deserialize)]
struct Body {
    /// By the id of their process.
    sums: Vec<(u32, Sums)>,
    /// All else, but for its time.
    window: Window,
}

pub(super) struct ShardWriter {
    frames: FrameWriter<Vec<u8>>,
    deflater: DeflateEncoder<Vec<u8>>,
    named: Named,
    /// Of the names, which writer and reader both hold in memory.
    pub names_bytes: usize,
}

impl ShardWriter {
    pub fn new(watch: &Watch) -> io::Result<Self> {
        let mut frames = FrameWriter::new([&MAGIC[..], &VERSION.to_le_bytes()].concat());
        frames.write(&serde_json::to_vec(watch)?)?;
        let deflater = DeflateEncoder::new(Vec::new(), Compression::default());
        Ok(Self { frames, deflater, named: Named::default(), names_bytes: 0 })
    }

    /// Returns the bytes to append. The first window's come after those of the shard's head.
    pub fn encode(&mut self, mut window: Window) -> io::Result<Vec<u8>> {
        use std::mem::take;
        let stall_unix_ns = latest_stall_unix_ns(&window).unwrap_or(0);
        let head = [take(&mut window.start_unix_ns), take(&mut window.duration_ns), stall_unix_ns];
        let split = |it: ProcessWindow| ((it.process.id, it.sums), it.process);
        let (sums, processes) = take(&mut window.processes).into_iter().map(split).unzip();
        let names =
            Names { processes, files: take(&mut window.files), stacks: take(&mut window.stacks) };
        let mut lines = serde_json::to_vec(&self.named.learn(names))?;
        self.names_bytes += lines.len();
        lines.push(b'\n');
        serde_json::to_writer(&mut lines, &Body { sums, window })?;
        self.deflater.write_all(&lines)?;
        self.deflater.flush()?;
        let deflated = take(self.deflater.get_mut());
        self.frames.write(&[head.map(u64::to_le_bytes).as_flattened(), &deflated].concat())?;
        Ok(take(self.frames.get_mut()))
    }
}

/// The plain start of a window's frame.
pub(super) struct Head {
    pub span: Range<u64>,
    pub stall_unix_ns: Option<u64>,
}

/// Refuses to grow past one window's limit.
struct Inflated(Vec<u8>);

impl Write for Inflated {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.len() + bytes.len() <= MAX_WINDOW_BYTES {
            true => self.0.write(bytes),
            false => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A shard that is cut short, as one that is being written is, just has fewer windows.
pub struct ShardReader<R> {
    frames: FrameReader<R>,
    watch: Arc<Watch>,
}

impl<R: BufRead> ShardReader<R> {
    /// `None` for a shard that is cut before its first window.
    pub fn open(mut input: R) -> Result<Option<Self>, ShardError> {
        let mut start = Vec::new();
        io::Read::read_to_end(&mut io::Read::take(&mut input, MAGIC.len() as u64 + 4), &mut start)?;
        if !begins(&start) {
            return Err(ShardError::Foreign);
        }
        match start
            .get(MAGIC.len()..)
            .and_then(|bytes| bytes.try_into().ok())
            .map(u32::from_le_bytes)
        {
            None => return Ok(None),
            Some(VERSION) => {}
            Some(version) => return Err(ShardError::Version(version)),
        }
        let offset = start.len() as u64;
        let mut frames = FrameReader::new(input, offset);
        let watch = match frames.next_frame() {
            Ok(Frame::Cut(_)) => return Ok(None),
            Ok(Frame::Whole(json)) => serde_json::from_slice(json).ok(),
            Err(_) => None,
        };
        Ok(Some(Self { frames, watch: Arc::new(watch.ok_or(ShardError::Damaged(offset))?) }))
    }

    /// Gives `visit` each frame's head and the rest of it. It returns whether to go on, or `None`
    /// for damage.
    fn each(
        mut self,
        mut visit: impl FnMut(Head, &[u8]) -> Option<bool>,
    ) -> Result<(), ShardError> {
        for _ in 0..MAX_SHARD_WINDOWS {
            let damaged = ShardError::Damaged(self.frames.offset());
            let goes_on = match self.frames.next_frame() {
                Ok(Frame::Cut(_)) => Some(false),
                Ok(Frame::Whole(payload)) => {
                    split_head(payload).and_then(|(head, rest)| visit(head, rest))
                }
                Err(_) => None,
            };
            if !goes_on.ok_or(damaged)? {
                return Ok(());
            }
        }
        Err(ShardError::Damaged(self.frames.offset()))
    }

    /// Up to any damage.
    pub(super) fn heads(self) -> Vec<Head> {
        let mut heads = Vec::new();
        let _ = self.each(|head, _| {
            heads.push(head);
            Some(true)
        });
        heads
    }

    /// Gives `visit` the windows that belong to `span`, up to any damage.
    pub fn read(self, span: &Range<u64>, visit: &mut dyn FnMut(Entry)) -> Result<(), ShardError> {
        let (watch, mut named) = (self.watch.clone(), Named::default());
        let mut inflater = DeflateDecoder::new(Inflated(Vec::new()));
        let (mut inflated_bytes, mut names_bytes) = (0, 0);
        self.each(|head, deflated| {
            if head.span.start >= span.end {
                return Some(false);
            }
            inflater.get_mut().0.clear();
            inflater.write_all(deflated).and_then(|()| inflater.flush()).ok()?;
            let lines = &inflater.get_ref().0;
            let (names, body) = lines.split_at(lines.iter().position(|byte| *byte == b'\n')?);
            (inflated_bytes, names_bytes) =
                (inflated_bytes + lines.len(), names_bytes + names.len());
            if inflated_bytes > MAX_INFLATED_BYTES || names_bytes > MAX_NAMES_BYTES {
                return None;
            }
            named.learn(serde_json::from_slice(names).ok()?);
            if belongs(&head.span, span) {
                let mut window = named.restore(serde_json::from_slice(body).ok()?)?;
                (window.start_unix_ns, window.duration_ns) =
                    (head.span.start, head.span.end - head.span.start);
                visit(Entry { watch: watch.clone(), window: Arc::new(window) });
            }
            Some(true)
        })
    }
}

/// Whether a file that starts with these bytes is a shard, however little of it was written.
pub(super) fn begins(start: &[u8]) -> bool {
    start.starts_with(&MAGIC[..MAGIC.len().min(start.len())])
}

fn split_head(payload: &[u8]) -> Option<(Head, &[u8])> {
    let (numbers, rest) = payload.split_first_chunk::<24>()?;
    let [start, duration, stall] =
        std::array::from_fn(|at| u64::from_le_bytes(numbers.as_chunks().0[at]));
    let is_sound = start < u64::MAX / 2 && (1..=MAX_WINDOW_NS).contains(&duration);
    is_sound.then(|| {
        (Head { span: start..start + duration, stall_unix_ns: (stall > 0).then_some(stall) }, rest)
    })
}
