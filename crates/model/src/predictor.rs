//! Predicts the device traffic behind a log that holds only calls.

use super::device::{Purpose, Served};
use super::kernel::WHOLE_FILE;
use super::machine::{Access, Machine};
use super::{ModelSpec, Policy};
use iocause_cache::policy::LruMap;
use iocause_core::event::{Call, Event, EventSink, FileInfo, FileKind, Traffic, Via};
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::file_table::FileTable;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::Layer;

/// A file whose size is unknown is taken to hold data this far, and to have room to be appended to.
const ASSUMED_BYTES: u64 = WHOLE_FILE.end / 2;

/// What is known of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FileState {
    /// The worst is assumed: it holds data wherever it is touched.
    SizeUnknown,
    SizeKnown,
    /// It is on no device, or is no data.
    Irrelevant,
}

/// Passes events on, adding before each call the [`Traffic`] that Linux would make for it if no
/// file were cached at the start.
pub struct Predictor<'a> {
    sink: &'a mut dyn EventSink,
    machine: Machine,
    files: LruMap<FileId, FileState>,
}

impl<'a> Predictor<'a> {
    /// Whether a source needs predictions: it has every call, and no device traffic.
    pub fn suits(evidence: Evidence) -> bool {
        let traffic = Facts::DEVICE_READ_BYTES | Facts::DEVICE_WRITE_BYTES;
        evidence.has(Facts::EVERY_CALL) && !evidence.facts.intersects(traffic)
    }

    /// What the sink's events hold, if the source's hold `evidence`.
    pub fn evidence(evidence: Evidence) -> Evidence {
        Evidence { facts: evidence.facts | Facts::PREDICTED_TRAFFIC, ..evidence }
    }

    pub fn new(sink: &'a mut dyn EventSink) -> Self {
        let machine = Machine::new(&ModelSpec::new(Policy::Linux), Layer::None);
        Self { sink, machine, files: LruMap::default() }
    }

    fn file_state(&mut self, file: FileId) -> &mut FileState {
        let kernel = &mut self.machine.kernel;
        if self.files.len() > FileTable::REMEMBERED_PATHS
            && let Some(oldest) = self.files.oldest()
        {
            self.files.remove(&oldest);
            kernel.unlink(oldest);
        }
        let place = self.files.find_or_insert(file, || {
            kernel.lay_out(file, 0..ASSUMED_BYTES);
            FileState::SizeUnknown
        });
        self.files.touch(place);
        &mut self.files[place]
    }

    fn learn_size(&mut self, file: FileId, size_bytes: u64) {
        let file_state = self.file_state(file);
        if *file_state == FileState::SizeUnknown {
            *file_state = FileState::SizeKnown;
            self.machine.kernel.truncate(file, size_bytes.min(WHOLE_FILE.end));
        }
    }

    fn learn(&mut self, info: &FileInfo) {
        if !matches!(info.kind, FileKind::Data | FileKind::Compressed | FileKind::BlockDevice) {
            *self.file_state(info.id) = FileState::Irrelevant;
        } else if let Some(size_bytes) =
            info.size_bytes.filter(|_| info.kind != FileKind::BlockDevice)
        {
            self.learn_size(info.id, size_bytes);
        }
    }

    /// The op as it turned out, with what it shows of the file's size noted.
    fn as_made(&mut self, call: &Call, moved_bytes: u64) -> Op {
        match call.op {
            Op::Read { file, offset, len } => {
                let end = offset.saturating_add(moved_bytes);
                if moved_bytes < len && !call.offset_guessed {
                    self.learn_size(file, end);
                }
                Op::Read { file, offset, len: moved_bytes }
            }
            Op::Write { file, offset, .. } => {
                // A cursor that was inherited is most often at the end of a redirected output.
                if call.offset_guessed && !call.flags.contains(OpenFlags::APPEND) {
                    self.learn_size(file, offset);
                }
                Op::Write { file, offset, len: moved_bytes }
            }
            Op::Open { file, flags }
                if flags.intersects(OpenFlags::TRUNCATE | OpenFlags::EXCLUSIVE) =>
            {
                self.learn_size(file, 0);
                call.op
            }
            Op::Unlink { file } => {
                self.learn_size(file, 0);
                call.op
            }
            Op::Rename { file, to } => {
                let file_state = std::mem::replace(self.file_state(file), FileState::SizeKnown);
                *self.file_state(to) = file_state;
                call.op
            }
            op => op,
        }
    }

    fn predict(&mut self, call: &Call) {
        let Ok(moved_bytes) = call.result else { return };
        if *self.file_state(call.op.file()) == FileState::Irrelevant {
            return;
        }
        let op = self.as_made(call, moved_bytes);
        self.machine.apply(
            call.start_ns,
            op,
            Access { flags: call.flags, is_mapped: call.via == Via::Fault },
        );
        for Served { transfer, requests, .. } in self.machine.kernel.device.served.drain(..) {
            let is_waited_for = !matches!(call.via, Via::Aio | Via::IoUring);
            self.sink.record(&Event::Traffic(Traffic {
                time_ns: call.start_ns,
                file: Some(transfer.file),
                direction: transfer.direction,
                offset: Some(transfer.range.start),
                bytes: transfer.range.end - transfer.range.start,
                requests: u32::try_from(requests).ok(),
                caller: (is_waited_for && transfer.purpose != Purpose::Background)
                    .then_some(call.task),
                is_metadata: false,
                is_direct: transfer.purpose == Purpose::Direct,
                stack: None,
            }));
        }
    }
}

impl EventSink for Predictor<'_> {
    fn record(&mut self, event: &Event) {
        match event {
            Event::File(info) => self.learn(info),
            Event::Call(call) => self.predict(call),
            _ => {}
        }
        self.sink.record(event);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::event::{Direction, TaskId};
    use iocause_core::op::{AccessHint, SyncKind};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const FILE: FileId = FileId(0);

    fn predicted_read_bytes(
        size_bytes: Option<u64>,
        flags: OpenFlags,
        ops: impl Iterator<Item = Op>,
    ) -> u64 {
        let mut bytes = 0;
        let mut sink = |event: &Event| match event {
            Event::Traffic(traffic) if traffic.direction == Direction::Read => {
                bytes += traffic.bytes
            }
            _ => {}
        };
        let mut predictor = Predictor::new(&mut sink);
        predictor
            .record(&Event::File(FileInfo { size_bytes, ..FileInfo::named(FILE, "data".into()) }));
        for op in std::iter::once(Op::Open { file: FILE, flags }).chain(ops) {
            predictor.record(&Event::Call(Call { flags, ..Call::new(TaskId(1), 0, op) }));
        }
        bytes
    }

    #[test]
    fn small_writes_read_only_where_old_data_may_be() {
        let read = |size_bytes, flags| {
            let writes = (0..400).map(|n| Op::Write { file: FILE, offset: n * 1024, len: 1024 });
            predicted_read_bytes(size_bytes, flags, writes)
        };
        assert_eq!(read(None, OpenFlags::WRITE), 400 * 1024);
        assert_eq!(read(Some(40 * 1024), OpenFlags::WRITE), 40 * 1024);
        for flags in [OpenFlags::TRUNCATE, OpenFlags::EXCLUSIVE, OpenFlags::APPEND] {
            assert_eq!(read(None, OpenFlags::WRITE | flags), 0, "{flags:?}");
        }
    }

    fn any_op() -> impl Strategy<Value = Op> {
        let far = prop::sample::select(vec![WHOLE_FILE.end - 5000, i64::MAX as u64, u64::MAX]);
        let offset = prop_oneof![4 => 0..50_000u64, 1 => far];
        (0..10u8, 0..3u32, offset, 0..20_000u64).prop_map(|(kind, file, offset, len)| {
            let file = FileId(file);
            match kind {
                0 => Op::Read { file, offset, len },
                1 => Op::Truncate { file, len: offset },
                2 => Op::Advise { file, offset, len, hint: AccessHint::WillNeed },
                3 => Op::Advise { file, offset, len, hint: AccessHint::DontNeed },
                4 => Op::Allocate { file, offset, len, mode: len as u8 },
                5 => Op::Rename { file, to: FILE },
                6 => Op::Unlink { file },
                7 => Op::Sync { file, kind: SyncKind::Filesystem },
                _ => Op::Write { file, offset, len },
            }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whatever_a_log_says_the_cache_reads_whole_blocks(ops in prop::collection::vec(any_op(), 0..40)) {
            prop_assert_eq!(predicted_read_bytes(None, OpenFlags::WRITE, ops.into_iter()) % 4096, 0);
        }
    }
}
