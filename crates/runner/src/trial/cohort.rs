//! What a running phase needs of the other processes that run it.

pub trait Cohort {
    /// Waits until every process has come here, and gives the largest of their values at each place.
    fn largest(&self, values: Vec<i64>) -> Vec<i64>;

    /// Tells every process to end its phase, within a moment.
    fn call_off(&self);

    fn is_called_off(&self) -> bool;
}

/// The least of the processes' values at each place.
pub fn least<const N: usize>(cohort: &dyn Cohort, values: [u64; N]) -> [u64; N] {
    let negated = cohort.largest(values.iter().map(|value| -(*value as i64)).collect());
    std::array::from_fn(|index| negated[index].unsigned_abs())
}

/// A process with no others.
pub struct Alone;

impl Cohort for Alone {
    fn largest(&self, values: Vec<i64>) -> Vec<i64> {
        values
    }

    fn call_off(&self) {}

    fn is_called_off(&self) -> bool {
        false
    }
}
