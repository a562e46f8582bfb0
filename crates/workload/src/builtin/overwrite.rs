//! `overwrite`: writers that each replace the contents of their share of the files.

use super::{MAX_FILE_BYTES, Target, pieces};
use crate::{
    MAX_FILES, MAX_IO_BYTES, MAX_WORKERS, ParamError, Params, Phase, Step, Worker, Workload,
};
use iocause_core::op::{FileId, Op, SyncKind};

pub fn define(params: &mut Params, workload: &mut Workload) -> Result<(), ParamError> {
    let size_bytes = params.size("size", "128m", 1..=MAX_FILE_BYTES)?;
    let write_bytes = params.size("write_size", "4k", 1..=MAX_IO_BYTES)?;
    let target = Target::take(params)?;
    let files = params.size("files", "1", 1..=MAX_FILES as u64)?;
    let writers = params.size("writers", "1", 1..=MAX_WORKERS as u64)?;
    let start_offset = params.size("offset", "0", 0..=size_bytes - 1)?;
    let syncs = params.choice("sync", "end", &[("end", true), ("none", false)])?;
    if writers > files {
        return Err(ParamError::Conflict(format!(
            "writers={writers} is more than files={files}, and each writer needs a file of its \
             own: set files={writers} or more"
        )));
    }

    for index in 0..files {
        workload.add_file(target.file(format!("overwrite.{index}"), size_bytes));
    }
    let written_bytes = size_bytes - start_offset;
    let overwrite = move |file: FileId| {
        let writes = pieces(written_bytes, write_bytes).map(move |(offset, len)| Op::Write {
            file,
            offset: start_offset + offset,
            len,
        });
        std::iter::once(Op::Open { file, flags: target.open_flags() })
            .chain(writes)
            .chain(syncs.then_some(Op::Sync { file, kind: SyncKind::All }))
            .chain([Op::Close { file }])
    };
    let writer = |index: u64| {
        let own_files = move || (index as u32..files as u32).step_by(writers as usize).map(FileId);
        let steps = move || own_files().flat_map(overwrite).map(Step::Do);
        let mut worker = Worker::of_steps(format!("writer {index}"), write_bytes, steps);
        worker.expected_bytes = written_bytes.checked_mul(own_files().len() as u64);
        worker
    };
    workload.phases.push(Phase::new("overwrite", (0..writers).map(writer).collect()));
    Ok(())
}
