//! Turns real times into those of the stream.
//!
//! The ptrace tracer's clock leaves out the delay that it adds, so it runs slow by a factor that
//! varies. Each batch of its events marks a pair of times, and a time between two marks is
//! interpolated. A sample therefore waits for the mark after it.

use std::collections::VecDeque;

/// A program that has been silent for this long is asleep, and nothing delays it.
const MAX_SILENCE_NS: u64 = 10_000_000_000;
const MAX_MARKS: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Mark {
    real_ns: u64,
    stream_ns: u64,
}

pub struct StreamClock {
    runs_slow: bool,
    latest_event_ns: u64,
    /// It begins with the origin, and both of its times rise.
    marks: VecDeque<Mark>,
    end_ns: Option<u64>,
}

impl StreamClock {
    pub fn new(runs_slow: bool) -> Self {
        Self { runs_slow, latest_event_ns: 0, marks: [Mark::default()].into(), end_ns: None }
    }

    #[inline]
    pub fn note(&mut self, event_ns: u64) {
        self.latest_event_ns = self.latest_event_ns.max(event_ns);
    }

    /// The events so far had all happened by `real_ns`.
    pub fn mark(&mut self, real_ns: u64) {
        let silence_ns = real_ns.saturating_sub(self.last().real_ns);
        if self.latest_event_ns > self.last().stream_ns {
            self.add(real_ns, self.latest_event_ns);
        } else if silence_ns > MAX_SILENCE_NS {
            self.add(real_ns - silence_ns / 2, self.last().stream_ns + silence_ns / 2);
        }
    }

    pub fn end(&mut self, real_ns: u64, stream_ns: u64) {
        self.add(real_ns, stream_ns);
        self.end_ns = Some(stream_ns);
    }

    fn last(&self) -> Mark {
        self.marks.back().copied().unwrap_or_default()
    }

    fn add(&mut self, real_ns: u64, stream_ns: u64) {
        if !self.runs_slow {
            return;
        }
        if self.marks.len() == MAX_MARKS {
            self.marks = self.marks.iter().copied().step_by(2).chain([self.last()]).collect();
        }
        let last = self.last();
        self.marks.push_back(Mark {
            real_ns: real_ns.max(last.real_ns),
            stream_ns: stream_ns.max(last.stream_ns),
        });
    }

    /// `None` if it cannot be told yet.
    pub fn stream_ns(&self, real_ns: u64) -> Option<u64> {
        let next = self.marks.partition_point(|mark| mark.real_ns < real_ns);
        let stream_ns = match (self.marks.get(next.wrapping_sub(1)), self.marks.get(next)) {
            _ if !self.runs_slow => real_ns,
            (_, None) => self.end_ns?,
            (None, Some(after)) => after.stream_ns,
            (Some(before), Some(after)) => {
                let part = u128::from(real_ns - before.real_ns)
                    * u128::from(after.stream_ns - before.stream_ns)
                    / u128::from(after.real_ns - before.real_ns);
                before.stream_ns + part as u64
            }
        };
        Some(stream_ns.min(self.end_ns.unwrap_or(u64::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_clock_is_interpolated_between_its_marks() {
        let mut clock = StreamClock::new(true);
        clock.note(100);
        clock.mark(1000);
        clock.mark(1500);
        assert_eq!([0, 500, 1200].map(|ns| clock.stream_ns(ns)), [Some(0), Some(50), None]);
        clock.end(2000, 1100);
        assert_eq!([1200, 9000].map(|ns| clock.stream_ns(ns)), [Some(300), Some(1100)]);
    }
}
