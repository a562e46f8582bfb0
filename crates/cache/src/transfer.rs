//! Carries out a job, through short transfers and interruptions.

use crate::policy::BlockSize;
use crate::policy::planner::Job;
use crate::store::Store;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};

/// `buffers` are the job's pieces.
pub(crate) fn fetch(
    store: &dyn Store,
    job: &Job,
    mut buffers: &mut [IoSliceMut<'_>],
    stored_bytes: u64,
) -> io::Result<()> {
    if job.runs().nth(1).is_some() {
        job.runs().for_each(|(range, _)| store.will_need(range));
    }
    for (range, pieces) in job.runs() {
        let mut run;
        (run, buffers) = buffers.split_at_mut(pieces.len());
        let mut offset = range.start;
        while offset < range.end.min(stored_bytes) {
            match retry(|| store.read(run, offset))? {
                0 => {
                    let why = "the file was shortened by someone else while it was cached";
                    return Err(io::Error::new(ErrorKind::UnexpectedEof, why));
                }
                moved => {
                    IoSliceMut::advance_slices(&mut run, moved);
                    offset += moved as u64;
                }
            }
        }
        run.iter_mut().for_each(|past_end| past_end.fill(0));
    }
    Ok(())
}

/// `buffers` are the job's pieces.
pub(crate) fn write_back(
    store: &dyn Store,
    job: &Job,
    mut buffers: &mut [IoSlice<'_>],
    block: BlockSize,
) -> io::Result<()> {
    // The kernel would read each partial block as it came to it, one wait after another.
    let edges = || job.runs().flat_map(|(range, _)| [range.start, range.end]);
    let cuts = || edges().filter(|edge| block.round_down(*edge) != *edge);
    if cuts().nth(2).is_some() {
        cuts().for_each(|cut| store.will_need(block.round_down(cut)..block.round_up(cut)));
    }
    for (range, pieces) in job.runs() {
        let mut run;
        (run, buffers) = buffers.split_at_mut(pieces.len());
        let mut offset = range.start;
        while offset < range.end {
            let moved = retry(|| store.write(run, offset))?;
            if moved == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut run, moved);
            offset += moved as u64;
        }
    }
    Ok(())
}

pub(crate) fn retry<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}
