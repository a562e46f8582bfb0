//! A bounded set of label values, each with its counters.

use std::collections::BTreeMap;

pub(super) const OTHER: &str = "other";
/// A series that has not grown for this many windows gives its place up.
const IDLE_WINDOWS: u64 = 900;

/// Those that find no room are summed under [`OTHER`] in every label.
pub(super) struct Series<const LABELS: usize, T> {
    limit: usize,
    now: u64,
    values: BTreeMap<[String; LABELS], (u64, T)>,
}

impl<const LABELS: usize, T: Default> Series<LABELS, T> {
    pub fn new(limit: usize) -> Self {
        Self { limit, now: 0, values: BTreeMap::new() }
    }

    pub fn of(&mut self, labels: [&str; LABELS]) -> &mut T {
        let mut labels = labels.map(super::exposition::label);
        if self.values.len() >= self.limit && !self.values.contains_key(&labels) {
            labels = [OTHER; LABELS].map(str::to_owned);
        }
        let (touched, value) = self.values.entry(labels).or_default();
        *touched = self.now;
        value
    }

    /// Begins a window. While there is room to spare, idle series stay, so that graphs have no holes.
    pub fn tick(&mut self) {
        self.now += 1;
        if self.values.len() > self.limit / 2 {
            self.values.retain(|_, (touched, _)| self.now - *touched < IDLE_WINDOWS);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = ([&str; LABELS], &T)> {
        self.values
            .iter()
            .map(|(labels, (_, value))| (labels.each_ref().map(String::as_str), value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overflow_is_summed_and_idle_series_make_room() {
        let mut series = Series::<1, u64>::new(2);
        let listed = |series: &Series<1, u64>| {
            series.iter().map(|([name], sum)| format!("{name}={sum} ")).collect::<String>()
        };
        ["a", "b\"\n", "c", "d", "a"].iter().for_each(|name| *series.of([name]) += 1);
        assert_eq!(listed(&series), r#"a=2 b\"\\n=1 other=2 "#);
        (0..IDLE_WINDOWS).for_each(|_| series.tick());
        *series.of(["e"]) += 1;
        assert_eq!(listed(&series), "e=1 ");
    }
}
