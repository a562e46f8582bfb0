//! Sets saved results side by side. Their trials were not taken in turns, so nothing is paired.

use crate::comparison::{Comparison, Pair, Side};
use crate::figures::PhaseSamples;
use crate::run_result::{Basis, Cell, Factor, Measure};
use iocause_core::document::{DocumentError, Envelope};
use iocause_core::environment::{self, Difference, Environment};
use iocause_core::text::printable;
use iocause_core::units::parse_size;
use iocause_core::{Counts, Estimate, stats};
use iocause_workload::trial::Trial;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    #[error(transparent)]
    Unreadable(#[from] DocumentError),
    #[error("it is a result of '{}', and only those of 'run' can be compared", printable(.0))]
    Kind(String),
    #[error("it holds no finished trial")]
    Empty,
    #[error("{} and {} have no cell in common; run both with the same --vary and --on", printable(.0), printable(.1))]
    NothingInCommon(String, String),
}

/// As much of a `run` result as a comparison needs.
#[derive(Debug, Deserialize)]
pub struct Saved {
    #[serde(skip)]
    name: String,
    #[serde(default)]
    environment: Environment,
    workload: Option<String>,
    #[serde(default)]
    basis: Basis,
    cells: Vec<Cell>,
}

impl Saved {
    pub fn parse(name: &str, json: &[u8]) -> Result<Self, CompareError> {
        let envelope = Envelope::open(json)?;
        if envelope.kind != "run" {
            return Err(CompareError::Kind(envelope.kind));
        }
        let saved = Self { name: name.to_owned(), ..envelope.read()? };
        let is_usable = |trial: &Trial| trial.seconds > 0.0;
        let has_trials = saved.cells.iter().any(|cell| cell.whole_trials().any(is_usable));
        if has_trials { Ok(saved) } else { Err(CompareError::Empty) }
    }

    fn varied_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.cells.iter().flat_map(|cell| cell.params.keys().map(String::as_str));
        let keys: BTreeSet<&str> = keys.chain([Factor::TARGET_KEY]).collect();
        let first = &self.cells[0];
        keys.into_iter()
            .filter(move |key| self.cells.iter().any(|cell| value(cell, key) != value(first, key)))
    }

    /// The workload and whatever all its cells share, less `varied` keys.
    fn shared_settings(&self, varied: &BTreeSet<&str>) -> BTreeMap<String, String> {
        let first = &self.cells[0];
        let mut shared = first.params.clone();
        shared.insert(Factor::TARGET_KEY.to_owned(), first.target.clone());
        shared.retain(|key, _| !varied.contains(key.as_str()));
        let ranks = Some(first.ranks().len()).filter(|count| *count > 0);
        shared.extend(ranks.map(|count| ("ranks".to_owned(), count.to_string())));
        shared.extend(self.workload.clone().map(|name| ("workload".to_owned(), name)));
        shared
    }
}

/// Compares each of `others` with `baseline`.
pub fn compare(baseline: &Saved, others: &[Saved]) -> Result<Comparison, CompareError> {
    let all = || std::iter::once(baseline).chain(others);
    let varied: BTreeSet<&str> = all().flat_map(Saved::varied_keys).collect();
    let mut comparison = Comparison {
        results: all().map(|saved| saved.name.clone()).collect(),
        pairs: Vec::new(),
        unmatched: Vec::new(),
        environment_differences: environment::differences(all().map(|saved| &saved.environment)),
        workload_differences: Difference::among(
            &all().map(|saved| saved.shared_settings(&varied)).collect::<Vec<_>>(),
        ),
    };
    for (result, other) in (1..).zip(others) {
        let basis = if other.basis == Basis::Time { baseline.basis } else { other.basis };
        let pairs_before = comparison.pairs.len();
        let mut left: Vec<&Cell> = other.cells.iter().collect();
        let unmatched = |saved: &Saved, cell| format!("{}: {}", saved.name, label(cell, &varied));
        for cell in &baseline.cells {
            let at = left.iter().position(|twin| varied.iter().all(|key| is_same(cell, twin, key)));
            let found =
                at.map(|at| pairs(result, label(cell, &varied), [cell, left.remove(at)], basis));
            match found.filter(|found| !found.is_empty()) {
                Some(found) => comparison.pairs.extend(found),
                None => comparison.unmatched.push(unmatched(baseline, cell)),
            }
        }
        comparison.unmatched.extend(left.into_iter().map(|cell| unmatched(other, cell)));
        if comparison.pairs.len() == pairs_before {
            return Err(CompareError::NothingInCommon(baseline.name.clone(), other.name.clone()));
        }
    }
    Ok(comparison)
}

fn value<'a>(cell: &'a Cell, key: &str) -> Option<&'a String> {
    if key == Factor::TARGET_KEY { Some(&cell.target) } else { cell.params.get(key) }
}

/// `4k` is `4096`, and `Cold` is `cold`.
fn is_same(a: &Cell, b: &Cell, key: &str) -> bool {
    let meaning =
        |cell| value(cell, key).map(|text| parse_size(text).map_err(|_| text.to_lowercase()));
    meaning(a) == meaning(b)
}

fn label(cell: &Cell, keys: &BTreeSet<&str>) -> String {
    let settings = keys.iter().filter_map(|key| Some(format!("{key}={}", value(cell, key)?)));
    settings.collect::<Vec<_>>().join(" ")
}

fn pairs(result: usize, label: String, cells: [&Cell; 2], basis: Basis) -> Vec<Pair> {
    let pair = |phase: Option<&str>, [baseline, other]: [(Side, Vec<f64>); 2]| {
        let mut ratio = stats::unpaired_ratio(&other.1, &baseline.1)?;
        if cells.iter().all(|cell| cell.modelled) {
            ratio = Estimate::exact(ratio.mean);
        }
        Some(Pair {
            result,
            cell: format!("{label} {}", phase.unwrap_or_default()).trim().to_owned(),
            phase: phase.map(str::to_owned),
            baseline: baseline.0,
            other: other.0,
            basis,
            ratio,
            significant: ratio.is_significant(),
        })
    };
    let [first, second] = cells.map(|cell| PhaseSamples::each(cell).collect::<Vec<_>>());
    let is_by_phase = basis == Basis::TimePerByte
        && first.len() > 1
        && first.iter().map(PhaseSamples::name).eq(second.iter().map(PhaseSamples::name));
    if !is_by_phase {
        let sides = whole_side(cells[0], basis).zip(whole_side(cells[1], basis));
        return sides.and_then(|sides| pair(None, sides.into())).into_iter().collect();
    }
    let phases = first.iter().zip(&second);
    phases
        .filter_map(|(a, b)| {
            pair(Some(a.name()), [phase_side(cells[0], a)?, phase_side(cells[1], b)?])
        })
        .collect()
}

/// With the cost of each trial.
fn whole_side(cell: &Cell, basis: Basis) -> Option<(Side, Vec<f64>)> {
    let (costs, [iops, bytes_per_second]) = (cell.costs(basis), cell.rates());
    let side = Side {
        seconds: stats::positive_mean(&cell.costs(Basis::Time))?,
        iops,
        bytes_per_second,
        trials: costs.len(),
        provenance: cell.provenance(),
        device_read_bytes: cell.typical(Measure::DeviceReadBytes).map(|bytes| bytes as u64),
        device_write_bytes: cell.typical(Measure::DeviceWriteBytes).map(|bytes| bytes as u64),
    };
    Some((side, costs))
}

fn phase_side(cell: &Cell, phase: &PhaseSamples) -> Option<(Side, Vec<f64>)> {
    let costs = phase.values(Basis::phase_cost);
    let median = |bytes: fn(&Counts) -> Option<u64>| {
        stats::median(&phase.values(|phase| Some(bytes(&phase.counts)? as f64)))
            .map(|bytes| bytes as u64)
    };
    let side = Side {
        seconds: phase.seconds()?,
        iops: phase.rate(|phase| phase.requests().0 as f64),
        bytes_per_second: phase.rate(|phase| phase.requests().1 as f64),
        trials: costs.len(),
        provenance: cell.provenance(),
        device_read_bytes: median(|counts| counts.device_read_bytes),
        device_write_bytes: median(|counts| counts.device_write_bytes),
    };
    Some((side, costs))
}
