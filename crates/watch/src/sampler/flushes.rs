//! Counts a task's flushes from the samples that found it in one, since no counter has them.

/// A task seen in this many brief flushes in a row makes many more between the samples.
const REPEATED_FLUSHES: u64 = 3;

#[derive(Debug, Default)]
pub struct FlushSightings {
    /// The write counter when the task was last seen in a flush, unless it has been seen elsewhere
    /// since.
    flushing_after: Option<u64>,
    /// How many flushes in a row were each seen only once.
    brief_in_a_row: u64,
    samples: u64,
    distinct: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SeenFlushes {
    /// How many are sure to be different ones.
    pub distinct: u64,
    /// They were shorter than the time between samples, so there were more.
    pub has_missed_some: bool,
}

impl FlushSightings {
    pub fn note_flush(&mut self, write_calls: u64) {
        let is_another = self.flushing_after.replace(write_calls) != Some(write_calls);
        self.samples += 1;
        self.distinct += u64::from(is_another);
        self.brief_in_a_row = if is_another { self.brief_in_a_row + 1 } else { 0 };
    }

    pub fn note_other_sleep(&mut self) {
        self.flushing_after = None;
    }

    /// With `carries_over`, the window's last flush is counted in the next one as well.
    pub fn end_window(&mut self, carries_over: bool) -> SeenFlushes {
        let are_brief = self.distinct > 1 && self.samples < 2 * self.distinct;
        let seen = SeenFlushes {
            distinct: self.distinct,
            has_missed_some: are_brief || self.brief_in_a_row >= REPEATED_FLUSHES,
        };
        self.distinct = if carries_over { self.distinct.min(1) } else { 0 };
        self.samples = self.distinct;
        seen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(write_calls_at_each_sample: &[u64]) -> (u64, bool) {
        let mut sightings = FlushSightings::default();
        write_calls_at_each_sample.iter().for_each(|calls| sightings.note_flush(*calls));
        let seen = sightings.end_window(false);
        (seen.distinct, seen.has_missed_some)
    }

    #[test]
    fn a_commit_with_one_long_flush_is_not_taken_for_many() {
        assert_eq!(seen(&[10, 5000, 5000, 5000, 5000]), (2, false));
        assert_eq!(seen(&[10, 25, 41, 41, 60]), (4, true));
        assert_eq!(seen(&[10]), (1, false));
    }
}
