//! Divides a task's measured time asleep among the places where it was seen.
//!
//! A task that has not run between two samples is in the same sleep. One that lasts is timed by
//! its own first and last sample, and is kept whole. The others share what time is left.

use super::sightings::Share;

/// A sleep that is seen to last this long is kept whole.
const LONG_NS: u64 = 10_000_000;

#[derive(Debug, Clone, Copy)]
struct CurrentSleep<K> {
    place: K,
    /// Whether it is worth keeping whole.
    is_on_storage: bool,
    first_ns: u64,
    last_ns: u64,
    samples: u64,
}

impl<K> CurrentSleep<K> {
    fn is_long(&self) -> bool {
        self.is_on_storage && self.last_ns - self.first_ns >= LONG_NS
    }
}

#[derive(Debug)]
pub struct SleepSamples<K> {
    current: Option<CurrentSleep<K>>,
    long: Vec<Share<K>>,
    samples: Vec<(K, u64)>,
}

impl<K> Default for SleepSamples<K> {
    fn default() -> Self {
        Self { current: None, long: Vec::new(), samples: Vec::new() }
    }
}

impl<K: PartialEq + Copy> SleepSamples<K> {
    /// The task is seen in a new sleep.
    pub fn begin(&mut self, place: K, is_on_storage: bool, now_ns: u64) {
        self.end();
        let (first_ns, last_ns) = (now_ns, now_ns);
        self.current = Some(CurrentSleep { place, is_on_storage, first_ns, last_ns, samples: 1 });
    }

    /// The task has not run since the last sample. Returns where it sleeps, if it does.
    pub fn go_on(&mut self, now_ns: u64) -> Option<&mut K> {
        let current = self.current.as_mut()?;
        current.last_ns = now_ns.max(current.first_ns);
        current.samples += 1;
        Some(&mut current.place)
    }

    pub fn current(&mut self) -> Option<&mut K> {
        self.current.as_mut().map(|current| &mut current.place)
    }

    /// The task has run.
    pub fn end(&mut self) {
        match self.current.take() {
            Some(sleep) if sleep.is_long() => {
                let ns = sleep.last_ns - sleep.first_ns;
                self.long.push(Share { of: sleep.place, ns, count: 1 });
            }
            Some(sleep) => self.add(sleep.place, sleep.samples),
            None => {}
        }
    }

    /// For a division of the time up to `now_ns` while the task may sleep on. Returns when a long
    /// sleep began, which is left for a later division.
    pub fn pause(&mut self, now_ns: u64) -> Option<u64> {
        let current = self.current.as_mut()?;
        if current.is_long() {
            return Some(current.first_ns);
        }
        let (place, samples) = (current.place, std::mem::take(&mut current.samples));
        (current.first_ns, current.last_ns) = (now_ns, now_ns);
        self.add(place, samples);
        None
    }

    pub fn add(&mut self, place: K, samples: u64) {
        match self.samples.iter_mut().find(|(known, _)| *known == place) {
            Some((_, count)) => *count += samples,
            None if samples > 0 => self.samples.push((place, samples)),
            None => {}
        }
    }

    /// Whether there is nothing to divide time among.
    pub fn is_empty(&self) -> bool {
        self.long.is_empty() && self.samples.is_empty()
    }

    /// The places of the sleeps that were not long.
    pub fn brief_places(&self) -> impl Iterator<Item = K> {
        self.samples.iter().map(|(place, _)| *place)
    }

    pub fn take_long(&mut self) -> Vec<Share<K>> {
        std::mem::take(&mut self.long)
    }

    pub fn clear(&mut self) {
        self.current = None;
        self.long.clear();
        self.samples.clear();
    }

    /// Divides `asleep_ns`, which was spent in about so many `sleeps`, and forgets the samples.
    pub fn share_out(&mut self, asleep_ns: u64, sleeps: u64) -> Vec<Share<K>> {
        let (mut shares, mut left_ns) = (self.take_long(), asleep_ns);
        for share in &mut shares {
            share.ns = share.ns.min(left_ns);
            left_ns -= share.ns;
        }
        let left_sleeps = sleeps.saturating_sub(shares.len() as u64);
        if let Some(longest) = shares.iter_mut().max_by_key(|share| share.ns) {
            if left_sleeps == 0 && self.samples.is_empty() {
                longest.ns += std::mem::take(&mut left_ns);
            } else if self.samples.is_empty() {
                self.samples.push((longest.of, 1));
            }
        }
        let all: u64 = self.samples.iter().map(|(_, samples)| samples).sum();
        let part = |total: u64, samples: u64| u128::from(total) * u128::from(samples) / all as u128;
        shares.extend(self.samples.drain(..).map(|(of, samples)| {
            let count = part(left_sleeps, samples).try_into().unwrap_or(u32::MAX);
            // A count of 1 says that the whole share was one sleep.
            let count = if count == 1 && left_sleeps > 1 { 0 } else { count };
            Share { of, ns: part(left_ns, samples) as u64, count }
        }));
        shares.retain(|share| share.ns > 0);
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn a_long_sleep_stays_whole_and_the_others_share_the_rest() {
        let mut samples = SleepSamples::default();
        samples.begin('a', true, 0);
        samples.begin('b', true, 5 * MS);
        samples.go_on(900 * MS);
        assert_eq!(samples.pause(901 * MS), Some(5 * MS));
        samples.go_on(905 * MS);
        (0..3).for_each(|_| samples.begin('c', true, 910 * MS));
        samples.end();
        let shares = samples.share_out(1000 * MS, 5);
        let share = |of, ms, count| Share { of, ns: ms * MS, count };
        assert_eq!(shares, [share('b', 900, 1), share('a', 25, 0), share('c', 75, 3)]);
    }

    #[test]
    fn the_only_sleep_gets_all_of_the_time() {
        let mut samples = SleepSamples::default();
        samples.begin('a', true, 3 * MS);
        samples.go_on(48 * MS);
        samples.end();
        assert_eq!(samples.share_out(50 * MS, 1), [Share { of: 'a', ns: 50 * MS, count: 1 }]);
    }
}
