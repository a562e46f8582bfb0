//! Carries out a job, through short transfers and interruptions.

use crate::policy::planner::Job;
use crate::store::Store;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::ops::Range;

/// `buffers` are the job's pieces.
pub(crate) fn fetch(
    store: &dyn Store,
    job: &Job,
    mut buffers: &mut [IoSliceMut<'_>],
    stored_bytes: u64,
) -> io::Result<()> {
    job.advice().for_each(|range| store.will_need(range));
    for (range, pieces) in job.runs() {
        let run;
        (run, buffers) = buffers.split_at_mut(pieces.len());
        let stored = range.start..range.end.min(stored_bytes);
        if read_run(store, run, stored)? > 0 {
            let why = "the file was shortened by someone else while it was cached";
            return Err(io::Error::new(ErrorKind::UnexpectedEof, why));
        }
    }
    Ok(())
}

/// Reads at least `range`, and zeroes the rest of `buffers`. Returns how much of it the file lacks.
pub(crate) fn read_run(
    store: &dyn Store,
    mut buffers: &mut [IoSliceMut<'_>],
    mut range: Range<u64>,
) -> io::Result<u64> {
    while !range.is_empty() {
        let moved = retry(|| store.read(buffers, range.start))?;
        if moved == 0 {
            break;
        }
        IoSliceMut::advance_slices(&mut buffers, moved);
        range.start += moved as u64;
    }
    buffers.iter_mut().for_each(|past_end| past_end.fill(0));
    Ok(range.end.saturating_sub(range.start))
}

/// `buffers` are the job's pieces.
pub(crate) fn write_back(
    store: &dyn Store,
    job: &Job,
    mut buffers: &mut [IoSlice<'_>],
) -> io::Result<()> {
    job.advice().for_each(|range| store.will_need(range));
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
