//! `seek-update`: a database that reads and rewrites the same few blocks.

use super::MAX_FILE_BYTES;
use crate::{
    CacheState, EngineKind, FileSpec, MAX_IO_BYTES, ParamError, Params, Phase, Start, Step, Worker,
    Workload,
};
use iocause_core::op::{Op, OpenFlags, SyncKind};

/// How soon an update is sent to the device.
#[derive(Clone, Copy)]
enum Durability {
    None,
    Dsync,
    Fsync,
    /// Written back at once with no cache flush, as a kernel that writes early does.
    Eager,
    Direct,
}

const DURABILITIES: [(&str, Durability); 5] = [
    ("none", Durability::None),
    ("dsync", Durability::Dsync),
    ("fsync", Durability::Fsync),
    ("eager", Durability::Eager),
    ("direct", Durability::Direct),
];

pub fn define(params: &mut Params, workload: &mut Workload) -> Result<(), ParamError> {
    let blocks = params.size("blocks", "8", 1..=MAX_FILE_BYTES)?;
    let stride = params.size("stride", "8192", 1..=MAX_FILE_BYTES)?;
    let len = params.size("write_size", "8192", 1..=MAX_IO_BYTES)?;
    let step = params.size("step", "5", 0..=MAX_FILE_BYTES)?;
    let updates = params.size("updates", "10000", 1..=u64::MAX)?;
    let durability = params.choice("sync", "none", &DURABILITIES)?;

    let span_bytes = blocks.checked_mul(stride).filter(|bytes| *bytes <= MAX_FILE_BYTES);
    let span_bytes = span_bytes
        .ok_or_else(|| ParamError::Conflict("blocks × stride is more than 1 PiB".to_owned()))?;
    let start = Start::written(span_bytes.max(span_bytes - stride + len));
    let file = workload
        .add_file(FileSpec { cache: CacheState::Warm, ..FileSpec::scratch("blocks.db", start) });

    let flags = match durability {
        Durability::Dsync => OpenFlags::DATA_SYNC,
        Durability::Direct => OpenFlags::DIRECT,
        _ => OpenFlags::empty(),
    };
    let update = move |block: u64| {
        let offset = block * stride;
        let flush = match durability {
            Durability::Fsync => Some(Op::Sync { file, kind: SyncKind::All }),
            Durability::Eager => Some(Op::Writeback { file, offset, len, wait: true }),
            _ => None,
        };
        [Op::Read { file, offset, len }, Op::Write { file, offset, len }].into_iter().chain(flush)
    };
    let mut worker = Worker::of_steps("updater", len, move || {
        let order = std::iter::successors(Some(0), move |block| Some((block + step) % blocks));
        std::iter::once(Op::Open { file, flags: flags | OpenFlags::READ | OpenFlags::WRITE })
            .chain(order.zip(0..updates).flat_map(move |(block, _)| update(block)))
            .chain([Op::Close { file }])
            .map(Step::Do)
    });
    worker.engine = EngineKind::Sync;
    worker.expected_bytes = updates.checked_mul(2 * len);
    workload.phases.push(Phase::new("update", vec![worker]));
    Ok(())
}
