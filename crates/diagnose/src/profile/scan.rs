//! Tells whether a read could have been foreseen from the reads before it.

use iocause_core::event::TaskId;
use iocause_core::units::KIB;

/// Several threads may scan one file at once.
const MAX_READERS: usize = 8;
/// A backward scan may skip this much and still be served by one window of read-ahead.
const MAX_BACKWARD_STEP_BYTES: i128 = 256 * KIB as i128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    Forward,
    Backward,
    Strided,
}

#[derive(Debug, Clone)]
struct Reader {
    task: TaskId,
    offset: u64,
    len: u64,
    step: i128,
    steady_steps: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Scans {
    readers: Vec<Reader>,
}

impl Scans {
    /// The kind of scan that this read continues, if any.
    pub fn follow(&mut self, task: TaskId, offset: u64, len: u64) -> Option<Scan> {
        let Some(reader) = self.readers.iter_mut().find(|reader| reader.task == task) else {
            if self.readers.len() == MAX_READERS {
                self.readers.remove(0);
            }
            self.readers.reserve_exact(1);
            self.readers.push(Reader { task, offset, len, step: 0, steady_steps: 0 });
            return None;
        };
        let step = i128::from(offset) - i128::from(reader.offset);
        let is_short_and_backward = |step| (-MAX_BACKWARD_STEP_BYTES..0).contains(&step);
        let scan = if step == i128::from(reader.len) {
            Some(Scan::Forward)
        } else if is_short_and_backward(step) && is_short_and_backward(reader.step) {
            Some(Scan::Backward)
        } else {
            (step == reader.step && step != 0).then_some(Scan::Strided)
        };
        let steady_steps = if scan.is_some() { reader.steady_steps.saturating_add(1) } else { 0 };
        *reader = Reader { task, offset, len, step, steady_steps };
        // In a small file, random reads make a few steady steps by chance.
        scan.filter(|_| steady_steps >= 3)
    }
}
