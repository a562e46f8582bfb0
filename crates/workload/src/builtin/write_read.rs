//! `write-read`: each worker writes its data, and then reads and verifies a worker's on another host.

use super::MAX_FILE_BYTES;
use super::team::Team;
use crate::{
    FileSpec, MAX_IO_BYTES, Notice, OpStream, ParamError, Params, Start, Step, Worker, Workload,
};
use iocause_core::op::{Direction, FileId, Op, OpenFlags, SyncKind};
use iocause_core::units::{show_bytes, show_count};
use std::collections::BTreeMap;

const WORD_BYTES: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// A file for each worker.
    Own,
    /// One file, in which each worker has one stretch.
    Segments,
    /// One file, in which the workers take the requests in turn.
    Strides,
}

pub fn define(params: &mut Params, workload: &mut Workload) -> Result<(), ParamError> {
    let size_bytes = params.size("size", "128m", 1..=MAX_FILE_BYTES)?;
    let request_bytes = params.size("request_size", "1m", WORD_BYTES..=MAX_IO_BYTES)?;
    let layouts =
        [("own", Layout::Own), ("segments", Layout::Segments), ("strides", Layout::Strides)];
    let layout = params.choice("layout", "own", &layouts)?;
    let verifies = params.flag("verify", "1")?;
    let is_direct = params.flag("direct", "0")?;
    let syncs = params.choice("sync", "end", &[("end", true), ("none", false)])?;
    let team = Team::take(params)?;
    check_sizes(size_bytes, request_bytes, team.size())?;

    // Each rank counts only its own part towards the space that is needed.
    let mut files = BTreeMap::new();
    let file_number = |writer: u64| if layout == Layout::Own { writer } else { 0 };
    for writer in team.own().chain(team.sources()) {
        let spec = FileSpec::scratch(format!("data.{}", file_number(writer)), Start::Absent);
        files.entry(file_number(writer)).or_insert_with(|| workload.add_shared_file(spec));
    }
    for writer in team.own() {
        workload.files[files[&file_number(writer)].0 as usize].grows_to_bytes += size_bytes;
    }
    let worker = |direction: Direction, name: String, writer: u64| {
        let (first_offset, step_bytes) = match layout {
            Layout::Own => (0, request_bytes),
            Layout::Segments => (writer * size_bytes, request_bytes),
            Layout::Strides => (writer * request_bytes, team.size() * request_bytes),
        };
        let pass = Pass {
            file: files[&file_number(writer)],
            direction,
            writer: verifies.then_some(writer),
            is_direct,
            syncs: syncs && direction == Direction::Write,
            request_bytes,
            step_bytes,
            next_offset: first_offset,
            requests_left: size_bytes / request_bytes,
            is_open: false,
        };
        let mut worker = Worker::new(name, request_bytes, move || pass);
        worker.expected_bytes = Some(size_bytes);
        worker
    };
    let write = team.first_phase("write", |name, own| worker(Direction::Write, name, own));
    let mut read = team.later_phase("read", |name, source| worker(Direction::Read, name, source));
    read.evicts = files.into_values().collect();
    workload.phases.extend([write, read]);
    Ok(())
}

fn check_sizes(size_bytes: u64, request_bytes: u64, workers: u64) -> Result<(), ParamError> {
    let [size, request] = [size_bytes, request_bytes].map(show_count);
    Err(ParamError::Conflict(if !request_bytes.is_multiple_of(WORD_BYTES) {
        format!("request_size is {request} bytes, and must be a multiple of {WORD_BYTES}")
    } else if !size_bytes.is_multiple_of(request_bytes) {
        format!("size is {size} bytes, and must be a multiple of request_size, which is {request}")
    } else if size_bytes.saturating_mul(workers) > MAX_FILE_BYTES {
        format!("all workers together may write at most {}", show_bytes(MAX_FILE_BYTES))
    } else {
        return Ok(());
    }))
}

/// One pass over one writer's data.
#[derive(Clone, Copy)]
struct Pass {
    file: FileId,
    direction: Direction,
    /// `None` where the data is not verified.
    writer: Option<u64>,
    is_direct: bool,
    syncs: bool,
    request_bytes: u64,
    step_bytes: u64,
    next_offset: u64,
    requests_left: u64,
    is_open: bool,
}

/// What `writer` puts at `offset` and after it. No two words are alike, so storage can neither
/// compress them nor give one for another unnoticed.
fn words(writer: u64, offset: u64) -> impl Iterator<Item = [u8; WORD_BYTES as usize]> {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let first = (writer + 1).wrapping_mul(ODD).wrapping_add(offset / WORD_BYTES);
    (0..).map(move |index: u64| {
        let spread = first.wrapping_add(index).wrapping_mul(ODD);
        (spread ^ (spread >> 29)).to_le_bytes()
    })
}

impl OpStream for Pass {
    fn next(&mut self) -> Option<Step> {
        let file = self.file;
        let op = match (self.is_open, self.requests_left) {
            (false, 0) => return None,
            (false, _) => {
                self.is_open = true;
                let mut flags = match self.direction {
                    Direction::Read => OpenFlags::READ,
                    Direction::Write => OpenFlags::WRITE | OpenFlags::CREATE,
                };
                flags.set(OpenFlags::DIRECT, self.is_direct);
                Op::Open { file, flags }
            }
            (true, 0) if std::mem::take(&mut self.syncs) => Op::Sync { file, kind: SyncKind::All },
            (true, 0) => {
                self.is_open = false;
                Op::Close { file }
            }
            (true, _) => {
                let offset = self.next_offset;
                self.next_offset += self.step_bytes;
                self.requests_left -= 1;
                self.direction.op(file, offset, self.request_bytes)
            }
        };
        Some(Step::Do(op))
    }

    fn notify(&mut self, notice: Notice) -> bool {
        if notice == Notice::TimeUp {
            self.requests_left = 0;
        }
        true
    }

    fn fill(&mut self, _file: FileId, offset: u64, buffer: &mut [u8]) {
        let Some(writer) = self.writer else { return };
        for (place, word) in buffer.as_chunks_mut().0.iter_mut().zip(words(writer, offset)) {
            *place = word;
        }
    }

    fn check(&mut self, _file: FileId, offset: u64, data: &[u8]) -> Result<(), String> {
        if (data.len() as u64) < self.request_bytes {
            let end = show_count(offset + data.len() as u64);
            return Err(format!("it has no data at offset {end}, where some was written"));
        }
        let Some(writer) = self.writer else { return Ok(()) };
        let mut pairs = data.as_chunks().0.iter().zip(words(writer, offset));
        let Some(wrong) = pairs.position(|(found, wanted)| *found != wanted) else { return Ok(()) };
        let at = show_count(offset + wrong as u64 * WORD_BYTES);
        Err(format!("the data at offset {at} is not what worker {writer} wrote"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rank;
    use crate::builtin::WRITE_READ;
    use std::path::PathBuf;

    const RANKS: u32 = 3;

    fn workload(layout: &str, index: u32) -> Workload {
        let keys = [("size", "64"), ("request_size", "16"), ("workers", "2"), ("layout", layout)];
        let rank = Rank { index, count: RANKS, partner: (index + 1) % RANKS, entropy: None };
        WRITE_READ.build(Params::new(keys).for_rank(rank)).unwrap()
    }

    /// Runs a phase on blocks in memory, each of which notes the rank that wrote it.
    fn run(
        layout: &str,
        phase: usize,
        blocks: &mut BTreeMap<(PathBuf, u64), (u32, [u8; 16])>,
    ) -> Result<usize, String> {
        let mut requests = 0;
        for rank in 0..RANKS {
            let workload = workload(layout, rank);
            for mut stream in workload.phases[phase].workers.iter().map(Worker::stream) {
                while let Some(Step::Do(op)) = stream.next() {
                    let path = workload.file(op.file()).unwrap().place.path().to_owned();
                    if let Op::Write { file, offset, .. } = op {
                        let mut data = [0; 16];
                        stream.fill(file, offset, &mut data);
                        assert_eq!(blocks.insert((path, offset), (rank, data)), None);
                        requests += 1;
                    } else if let Op::Read { file, offset, .. } = op {
                        let (writer, data) = blocks[&(path, offset)];
                        assert_eq!(writer, (rank + 1) % RANKS);
                        stream.check(file, offset, &data)?;
                        requests += 1;
                    }
                }
            }
        }
        Ok(requests)
    }

    #[test]
    fn each_layout_is_written_once_without_gaps_and_read_by_another_rank() {
        for (layout, last_offset, second_writer) in
            [("own", 48, 0), ("segments", 368, 0), ("strides", 368, 1)]
        {
            let mut blocks = BTreeMap::new();
            assert_eq!([0, 1].map(|phase| run(layout, phase, &mut blocks)), [Ok(24), Ok(24)]);
            assert_eq!(blocks.keys().map(|(_, offset)| *offset).max(), Some(last_offset));
            let block = blocks.get_mut(&("data.0".into(), 32)).unwrap();
            assert_eq!(block.0, second_writer);
            block.1[9] ^= 1;
            assert!(run(layout, 1, &mut blocks).unwrap_err().contains("at offset 40 is not"));
        }
    }
}
