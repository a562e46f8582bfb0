//! `net-receive`: servers that write whatever each read of a connection gave them.

use super::{MAX_FILE_BYTES, Payload, Target};
use crate::{
    EngineKind, Feed, FeedKind, MAX_IO_BYTES, OpStream, ParamError, Params, Phase, Step, Worker,
    Workload,
};
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use iocause_core::units::show_count;

/// Each client has a sending thread and a receiving one.
const MAX_CLIENTS: u64 = 256;

pub fn define(params: &mut Params, workload: &mut Workload) -> Result<(), ParamError> {
    let size_bytes = params.size("size", "32m", 1..=MAX_FILE_BYTES)?;
    let passes = params.size("passes", "1", 1..=u64::MAX / size_bytes)?;
    let clients = params.size("clients", "5", 1..=MAX_CLIENTS)?;
    let buffer_bytes = params.size("buffer", "8k", 1..=MAX_IO_BYTES)?;
    let kind = params.choice("feed", "tcp", &[("tcp", FeedKind::Tcp), ("pipe", FeedKind::Pipe)])?;
    let target = Target::take(params)?;
    let bytes_per_second = params.size("rate", "120m", 1..=u64::MAX)?;

    let feed = Feed { kind, total_bytes: size_bytes * passes, bytes_per_second };
    let client = |index| {
        let file = workload.add_file(target.file(format!("received.{index}"), size_bytes));
        let mut worker = receiver(file, target.open_flags(), size_bytes, buffer_bytes, feed);
        worker.name = format!("client {index}");
        worker
    };
    let workers = (0..clients).map(client).collect();
    workload.phases.push(Phase::new("receive", workers));
    Ok(())
}

/// A worker that verifies its feed and writes it to `file`, returning to the start after each
/// `size_bytes`, and then syncs.
pub fn receiver(
    file: FileId,
    flags: OpenFlags,
    size_bytes: u64,
    buffer_bytes: u64,
    feed: Feed,
) -> Worker {
    let mut worker = Worker::new("receiver", buffer_bytes, move || Receiver {
        file,
        size_bytes,
        buffer_bytes,
        feed,
        payload: Payload::default(),
        written_bytes: 0,
        stage: Stage::Open(flags),
    });
    worker.engine = EngineKind::Sync;
    worker.expected_bytes = Some(feed.total_bytes);
    worker.feed = Some(feed);
    worker
}

struct Receiver {
    file: FileId,
    size_bytes: u64,
    buffer_bytes: u64,
    feed: Feed,
    payload: Payload,
    written_bytes: u64,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Open(OpenFlags),
    Receive,
    Write { len: u64 },
    Close,
    AwaitEnd,
    Done,
}

impl OpStream for Receiver {
    fn next(&mut self) -> Option<Step> {
        let (file, offset) = (self.file, self.written_bytes % self.size_bytes);
        let (step, stage) = match self.stage {
            Stage::Open(flags) => (Step::Do(Op::Open { file, flags }), Stage::Receive),
            Stage::Receive if self.written_bytes >= self.feed.total_bytes => {
                (Step::Do(Op::Sync { file, kind: SyncKind::All }), Stage::Close)
            }
            Stage::Receive => {
                let max_len = self.buffer_bytes.min(self.size_bytes - offset);
                // The model has no socket to ask, so it sees a receiver that keeps up.
                let is_tcp = self.feed.kind == FeedKind::Tcp;
                let len = if is_tcp { max_len.min(Feed::SEGMENT_BYTES) } else { max_len };
                (Step::Receive { max_len }, Stage::Write { len })
            }
            Stage::Write { len } => {
                self.written_bytes += len;
                (Step::Do(Op::Write { file, offset, len }), Stage::Receive)
            }
            Stage::Close => (Step::Do(Op::Close { file }), Stage::AwaitEnd),
            Stage::AwaitEnd => (Step::Receive { max_len: 1 }, Stage::Done),
            Stage::Done => return None,
        };
        self.stage = stage;
        Some(step)
    }

    fn received(&mut self, data: &[u8]) -> Result<(), String> {
        let (got, wanted) = (self.payload.position(), self.feed.total_bytes);
        let problem = |what: &str| Err(format!("the sender {what} {} bytes", show_count(wanted)));
        match (data.is_empty(), got == wanted) {
            (true, true) => return Ok(()),
            (true, false) => return problem(&format!("stopped after {} of", show_count(got))),
            (false, true) => return problem("sent more than the expected"),
            (false, false) => {}
        }
        self.stage = Stage::Write { len: data.len() as u64 };
        self.payload.verify(data).map_err(|position| {
            format!("byte {} of the input is not what `iocause send` sends", show_count(position))
        })
    }
}
