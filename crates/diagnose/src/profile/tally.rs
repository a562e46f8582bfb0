//! Small running summaries.

/// How many, how much and how long. Sums saturate, since a log may hold any number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    pub ns: u64,
}

impl Tally {
    pub fn record(&mut self, count: u64, bytes: u64, ns: u64) {
        self.count = self.count.saturating_add(count);
        self.bytes = self.bytes.saturating_add(bytes);
        self.ns = self.ns.saturating_add(ns);
    }

    pub fn mean_bytes(self) -> u64 {
        self.bytes / self.count.max(1)
    }

    pub fn mean_ns(self) -> u64 {
        self.ns / self.count.max(1)
    }
}

impl std::ops::Add for Tally {
    type Output = Tally;

    fn add(mut self, other: Tally) -> Tally {
        self += other;
        self
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.record(other.count, other.bytes, other.ns);
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        tallies.fold(Tally::default(), |sum, tally| sum + tally)
    }
}

/// Finds the value that holds most of the weight, if one does, in constant space (Boyer and Moore).
#[derive(Debug, Clone)]
pub struct Majority<T> {
    candidate: Option<T>,
    lead: u64,
}

impl<T> Default for Majority<T> {
    fn default() -> Self {
        Self { candidate: None, lead: 0 }
    }
}

impl<T: PartialEq + Clone> Majority<T> {
    pub fn vote(&mut self, value: &T, weight: u64) {
        if self.candidate.as_ref() == Some(value) {
            self.lead = self.lead.saturating_add(weight);
        } else if weight > self.lead {
            self.candidate = Some(value.clone());
            self.lead = weight - self.lead;
        } else {
            self.lead -= weight;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if let Some(value) = &other.candidate {
            self.vote(value, other.lead);
        }
    }

    /// The majority if there is one; otherwise some value that occurred.
    pub fn leader(&self) -> Option<&T> {
        self.candidate.as_ref()
    }

    /// The value that is sure to hold more than half of `total_weight`.
    pub fn certain(&self, total_weight: u64) -> Option<&T> {
        self.leader().filter(|_| self.lead > total_weight / 2)
    }
}
