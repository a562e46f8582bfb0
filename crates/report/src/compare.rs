//! The text of `iocause compare`.

use crate::estimate;
use crate::table::{Table, heading, paragraph};
use iocause_core::environment::Difference;
use iocause_core::units::show_bytes;
use iocause_experiment::comparison::{Comparison, Pair, Side};
use iocause_experiment::method::ENOUGH_ROUNDS;
use iocause_experiment::run_result::Basis;

pub fn text(comparison: &Comparison) -> String {
    let mut sections = vec![pairs(comparison)];
    if !comparison.unmatched.is_empty() {
        sections.push(paragraph("No match for ", &comparison.unmatched.join("; ")));
    }
    if !comparison.workload_differences.is_empty() {
        sections.push(differences(
            "The workloads differ",
            &comparison.workload_differences,
            comparison,
        ));
    }
    sections.push(match &comparison.environment_differences[..] {
        [] => "The environments are the same in all that was recorded.\n".to_owned(),
        some => differences("The environments differ", some, comparison),
    });
    sections.extend(warning(comparison).map(|advice| paragraph("Warning  ", &advice)));
    sections.join("\n")
}

pub(crate) fn warning(comparison: &Comparison) -> Option<String> {
    let is_thin = |pair: &Pair| {
        pair.ratio.margin() != Some(0.0)
            && pair.baseline.trials.min(pair.other.trials) < ENOUGH_ROUNDS as usize
    };
    comparison.pairs.iter().any(is_thin).then(|| {
        format!("Too few samples for a sound interval. Use --rounds {ENOUGH_ROUNDS} or more.")
    })
}

fn pairs(comparison: &Comparison) -> String {
    let titles = [
        "cell",
        "result",
        "trials",
        "time",
        "IOPS",
        "bandwidth",
        "device reads",
        "device writes",
        "against the first",
    ];
    let mut table = Table::new(2, titles);
    let row = |cell: &str, result: usize, side: &Side, basis: Basis, change: String| {
        let speed = match basis {
            Basis::Time => [Some(estimate::seconds(side.seconds)), None, None],
            Basis::TimePerByte => [
                None,
                side.iops.map(estimate::per_second),
                side.bytes_per_second.map(estimate::bandwidth),
            ],
        };
        let [time, iops, bandwidth] = speed.map(Option::unwrap_or_default);
        // In a set time, the bytes moved say nothing that the rate does not.
        let [reads, writes] = [side.device_read_bytes, side.device_write_bytes].map(|bytes| {
            bytes.filter(|_| basis == Basis::Time).map(show_bytes).unwrap_or_default()
        });
        let mut name = comparison.results.get(result).cloned().unwrap_or_default();
        name.extend(side.provenance.iter().map(|provenance| format!(" ({})", provenance.name())));
        [
            cell.to_owned(),
            name,
            side.trials.to_string(),
            time,
            iops,
            bandwidth,
            reads,
            writes,
            change,
        ]
    };
    let mut pairs: Vec<&Pair> = comparison.pairs.iter().collect();
    pairs.sort_by_cached_key(|pair| {
        comparison.pairs.iter().position(|first| first.cell == pair.cell)
    });
    for group in pairs.chunk_by(|a, b| a.cell == b.cell && a.baseline == b.baseline) {
        table.add(row(&group[0].cell, 0, &group[0].baseline, group[0].basis, String::new()));
        for pair in group {
            let unit = if pair.basis == Basis::Time { "" } else { " for each byte" };
            table.add(row(
                "",
                pair.result,
                &pair.other,
                pair.basis,
                estimate::change(pair.ratio) + unit,
            ));
        }
    }
    table.text()
}

fn differences(title: &str, differences: &[Difference], comparison: &Comparison) -> String {
    let names = comparison.results.iter().map(String::as_str);
    let mut table = Table::new(usize::MAX, [""].into_iter().chain(names));
    for difference in differences {
        let values = difference.values.iter().map(|value| value.as_deref().unwrap_or("-"));
        table.add([difference.field.as_str()].into_iter().chain(values));
    }
    heading(title) + &table.text()
}
