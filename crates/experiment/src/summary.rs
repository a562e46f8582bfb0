//! Reads a grid as an expert would: which factors an effect needs, and where the cliffs are.
//!
//! Both rest on a step: one cell's measure is so many times another's that chance is ruled out.
//! Counts repeat, so for them a fixed ratio and a least size will do. A step in time must be 1.5
//! times, with its whole interval above 1.2.
//!
//! An effect is found by ranking the cells by a measure, and splitting them at the largest step
//! between neighbours. For each factor, the values that occur among the high cells are the allowed
//! ones. If no low cell has an allowed value of every factor, then those conditions together are
//! both needed and enough, and the factors that rule out some value are reported. If one has, the
//! pattern is not of that form (either of two settings may do), and nothing is said.
//!
//! A cliff is a step between two cells that differ in one number only, and in that by 10% at most.
//! No smooth cost could give it, so it marks a boundary, such as the size of a block.

use crate::run_result::{
    Basis, Cell, Cliff, Contrast, Effect, Factor, Measure, RunResult, Summary,
};
use iocause_core::units::{KIB, parse_size};
use iocause_core::{Estimate, stats};

/// Two values of a key are neighbours if the larger is at most this many times the smaller.
const NEIGHBOUR_RATIO: f64 = 1.1;

/// Where a change does this many times more in one cell than in another, its average means nothing.
const AVERAGED_SPREAD: f64 = 3.0;

pub fn summarise(result: &RunResult) -> Summary {
    let cells: Vec<&Cell> = result.cells.iter().collect();
    let mut found: Vec<(Effect, Vec<&Cell>)> = Vec::new();
    for (effect, affected) in measures(result.basis).filter_map(|measure| effect(result, measure)) {
        let is_said_already = found.iter().any(|(earlier, _)| earlier.needs == effect.needs);
        if !is_said_already {
            found.push((effect, affected));
        }
    }
    let among = found.first().map_or(&cells, |(_, affected)| affected);
    Summary {
        // With one factor, each cell's own ratio says it all.
        contrasts: if result.factors.len() > 1 { contrasts(result, among) } else { Vec::new() },
        cliffs: cliffs(result),
        effects: found.into_iter().map(|(effect, _)| effect).collect(),
    }
}

/// In a set time a faster cell moves more, so there the counts would blame the best cells.
fn measures(basis: Basis) -> impl Iterator<Item = Measure> {
    basis
        .measures()
        .into_iter()
        .filter(move |measure| basis == Basis::Time || *measure == Measure::TimePerMib)
}

/// How many times larger `high` is than `low` in a measure, if that is large and beyond doubt.
fn step(measure: Measure, basis: Basis, low: &Cell, high: &Cell, floor: f64) -> Option<f64> {
    let (least_ratio, least_value) = match measure {
        Measure::Time | Measure::TimePerMib => {
            let ratio = stats::paired_ratio(&high.costs(basis), &low.costs(basis))?;
            let is_sure = ratio.is_above(1.2) || (low.modelled && high.modelled);
            return (is_sure && ratio.mean >= 1.5).then_some(ratio.mean);
        }
        Measure::DeviceReadBytes | Measure::DeviceWriteBytes => (4.0, (64 * KIB) as f64),
        Measure::DeviceWriteRequests => (10.0, 100.0),
    };
    let (low, high) = (low.typical(measure)?, high.typical(measure)?);
    let ratio = high / low.max(floor).max(1.0);
    (high >= least_value && ratio >= least_ratio).then_some(ratio)
}

/// Splits the cells at the largest step in a measure, and looks for conditions that all the high
/// cells meet and no low one does.
fn effect(result: &RunResult, measure: Measure) -> Option<(Effect, Vec<&Cell>)> {
    let figures = result.cells.iter().map(|cell| Some((cell.typical(measure)?, cell)));
    let mut ranked: Vec<(f64, &Cell)> = figures.collect::<Option<_>>()?;
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    // A few stray blocks against none is no step, beside what the highest cell does.
    let floor = ranked.last()?.0 / 200.0;
    let (_, split) = (1..ranked.len())
        .filter_map(|at| {
            Some((step(measure, result.basis, ranked[at - 1].1, ranked[at].1, floor)?, at))
        })
        .max_by(|a, b| a.0.total_cmp(&b.0))?;
    let (low, high) = ranked.split_at(split);

    let high_has = |factor: usize, level| high.iter().any(|(_, cell)| cell.levels[factor] == level);
    let meets_all = |cell: &Cell| {
        cell.levels.iter().enumerate().all(|(factor, level)| high_has(factor, *level))
    };
    if low.iter().any(|(_, cell)| meets_all(cell)) {
        return None;
    }
    let needs = result.factors.iter().enumerate().filter_map(|(index, factor)| {
        let allowed = (0..factor.values.len()).filter(|level| high_has(index, Some(*level)));
        let values: Vec<String> = allowed.map(|level| factor.values[level].clone()).collect();
        (1..factor.values.len())
            .contains(&values.len())
            .then(|| Factor { key: factor.key.clone(), values })
    });
    let effect = Effect {
        measure,
        needs: needs.collect(),
        least_with: high[0].0,
        most_without: low[split - 1].0,
    };
    Some((effect, high.iter().map(|(_, cell)| *cell).collect()))
}

/// The pairs of cells that differ only in having these two values of a factor.
fn neighbours<'a>(cells: &[&'a Cell], factor: usize, levels: [usize; 2]) -> Vec<[&'a Cell; 2]> {
    let twin = |first: &'a Cell| {
        let mut wanted = first.levels.clone();
        wanted[factor] = Some(levels[1]);
        Some([first, *cells.iter().find(|cell| cell.levels == wanted)?])
    };
    cells
        .iter()
        .copied()
        .filter(|cell| cell.levels[factor] == Some(levels[0]))
        .filter_map(twin)
        .collect()
}

fn contrasts(result: &RunResult, among: &[&Cell]) -> Vec<Contrast> {
    let mut contrasts = Vec::new();
    for (index, factor) in result.factors.iter().enumerate() {
        let Some(first) = among.iter().filter_map(|cell| cell.levels[index]).min() else {
            continue;
        };
        contrasts.extend((first + 1..factor.values.len()).filter_map(|level| {
            Some(Contrast {
                from: factor.setting(first)?,
                to: factor.setting(level)?,
                ratio: mean_ratio(&neighbours(among, index, [first, level]), result.basis)?,
                within_effect: among.len() < result.cells.len(),
            })
        }));
    }
    contrasts
}

/// The round is still the sample: each gives one geometric mean over all the pairs.
fn mean_ratio(pairs: &[[&Cell; 2]], basis: Basis) -> Option<Estimate> {
    let own_ratio =
        |[from, to]: &[&Cell; 2]| stats::paired_ratio(&to.costs(basis), &from.costs(basis));
    let ratios = || pairs.iter().filter_map(own_ratio).map(|ratio| ratio.mean);
    if ratios().reduce(f64::max)? > ratios().reduce(f64::min)? * AVERAGED_SPREAD {
        return None;
    }
    let side = |side: usize| -> Option<Vec<f64>> {
        let costs: Vec<Vec<f64>> = pairs.iter().map(|pair| pair[side].costs(basis)).collect();
        let rounds = costs.iter().map(Vec::len).min()?;
        let log_sum = |round: usize| costs.iter().map(|costs| costs[round].ln()).sum::<f64>();
        Some((0..rounds).map(|round| (log_sum(round) / costs.len() as f64).exp()).collect())
    };
    let ratio = stats::paired_ratio(&side(1)?, &side(0)?)?;
    let is_exact = pairs.iter().flatten().all(|cell| cell.modelled);
    Some(if is_exact { Estimate::exact(ratio.mean) } else { ratio })
}

fn cliffs(result: &RunResult) -> Vec<Cliff> {
    let cells: Vec<&Cell> = result.cells.iter().collect();
    let mut cliffs = Vec::new();
    for (index, factor) in
        result.factors.iter().enumerate().filter(|(_, factor)| factor.key != "seed")
    {
        let numbers = factor
            .values
            .iter()
            .zip(0..)
            .filter_map(|(text, level)| Some((parse_size(text).ok()?, level)));
        let mut numbers: Vec<(u64, usize)> = numbers.collect();
        numbers.sort_unstable();
        let near = numbers.array_windows().filter(|[(small, _), (large, _)]| {
            small < large && *large as f64 <= *small as f64 * NEIGHBOUR_RATIO
        });
        cliffs.extend(near.filter_map(|[(_, small), (_, large)]| {
            cliff(result, index, &neighbours(&cells, index, [*small, *large]))
        }));
    }
    cliffs
}

fn cliff(result: &RunResult, factor: usize, pairs: &[[&Cell; 2]]) -> Option<Cliff> {
    let (measure, pair) = measures(result.basis).find_map(|measure| {
        let step = |low, high| step(measure, result.basis, low, high, 0.0);
        let steps =
            pairs.iter().filter_map(|&[a, b]| Some((step(a, b).or_else(|| step(b, a))?, [a, b])));
        Some((measure, steps.max_by(|a, b| a.0.total_cmp(&b.0))?.1))
    })?;
    let value = |cell: &Cell| Some(result.factors[factor].values[cell.levels[factor]?].clone());
    let others = result
        .factors
        .iter()
        .zip(&pair[0].levels)
        .enumerate()
        .filter(|(index, _)| *index != factor);
    Some(Cliff {
        key: result.factors[factor].key.clone(),
        values: [value(pair[0])?, value(pair[1])?],
        measure,
        figures: [pair[0].typical(measure)?, pair[1].typical(measure)?],
        given: others.filter_map(|(_, (other, level))| other.setting((*level)?)).collect(),
    })
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::grid::tests::grid;
    use crate::method::{Method, Stop};
    use iocause_core::units::MIB;
    use iocause_workload::trial::Trial;

    /// Six rounds over a grid. `figures` is given a cell's label, and returns seconds and MiB read.
    pub fn simulated(vary: &str, figures: impl Fn(&str) -> (f64, u64)) -> RunResult {
        let grid = grid("", "", vary).unwrap();
        let mut result = RunResult {
            workload: "simulated".into(),
            method: Method {
                rounds: 6,
                stop: Stop::Requested,
                budget_seconds: None,
                order_seed: 0,
            },
            basis: Basis::Time,
            factors: grid.factors,
            summary: Summary::default(),
            warnings: Vec::new(),
            requirements: Vec::new(),
            cells: Vec::new(),
        };
        for (index, point) in grid.points.into_iter().enumerate() {
            let params = point.workload_settings.into_iter().collect();
            let mut cell = Cell { levels: point.levels, params, ..Cell::default() };
            let (seconds, read_mib) = figures(&result.label(&cell));
            for round in 0..6 {
                let noise = [1.0, 1.02, 0.98][(round + index) % 3];
                let mut trial = Trial { seconds: seconds * noise, ..Trial::default() };
                trial.counts.device_read_bytes = Some(read_mib * MIB);
                cell.trials.push(trial);
            }
            result.cells.push(cell);
        }
        result
    }

    fn needs(effect: &Effect) -> Vec<String> {
        effect.needs.iter().map(|need| format!("{}={}", need.key, need.values.join("|"))).collect()
    }

    #[test]
    fn it_names_the_factors_that_are_all_needed_and_weighs_the_rest() {
        let summary = summarise(&simulated("a=0,1 b=0,1 c=small,large", |label| match label {
            "a=1 b=0 c=small" => (8.0, 100),
            "a=1 b=0 c=large" => (4.0, 40),
            _ => (1.0, 0),
        }));
        let [effect] = &summary.effects[..] else { panic!("{summary:?}") };
        assert_eq!(effect.measure, Measure::DeviceReadBytes);
        assert_eq!(needs(effect), ["a=1", "b=0"]);
        let [contrast] = &summary.contrasts[..] else { panic!("{summary:?}") };
        assert_eq!((contrast.to.as_str(), contrast.within_effect), ("c=large", true));
        assert!(contrast.ratio.is_below(0.55) && contrast.ratio.is_above(0.45));
    }

    #[test]
    fn either_of_two_causes_is_not_called_both() {
        let either = |label: &str| if label == "a=0 b=0" { (1.0, 0) } else { (5.0, 100) };
        assert_eq!(summarise(&simulated("a=0,1 b=0,1", either)).effects, []);
    }

    #[test]
    fn equal_cells_show_nothing() {
        let summary = summarise(&simulated("size=8191,8192 b=0,1", |_| (1.0, 50)));
        assert_eq!((summary.effects.len(), summary.cliffs.len()), (0, 0));
        assert!(summary.contrasts.iter().all(|contrast| !contrast.ratio.is_significant()));
    }

    #[test]
    fn a_cliff_lies_only_between_nearly_equal_values() {
        let figures = |label: &str| if label.contains("8k") { (1.0, 0) } else { (3.0, 63) };
        let summary = summarise(&simulated("size=8k,65535,8191", figures));
        let [cliff] = &summary.cliffs[..] else { panic!("{summary:?}") };
        assert_eq!(cliff.values, ["8191", "8k"]);
        assert_eq!(cliff.figures, [(63 * MIB) as f64, 0.0]);
    }
}
