//! What a run under MPI says of its ranks, in words that the text and the page both show.

use crate::estimate;
use crate::figures::Rows;
use iocause_core::units::{show_count, show_plural, show_share, three_digits};
use iocause_core::wait::CallKind;
use iocause_experiment::figures::Pace;
use iocause_experiment::run_result::{Cell, RunResult};
use iocause_experiment::slow_ranks::{LEAST_RATIO, SlowRanks, Spent};
use std::collections::BTreeSet;

const MAX_SLOW_GROUPS: usize = 8;
const MAX_NAMED_RANKS: usize = 8;

/// `4 ranks on 2 hosts`.
pub(crate) fn crowd(result: &RunResult) -> Option<String> {
    let ranks = result.cells.iter().map(Cell::ranks).find(|ranks| !ranks.is_empty())?;
    let hosts: BTreeSet<&str> = ranks.iter().map(|rank| rank.host.as_str()).collect();
    let [ranks, hosts] = [(ranks.len(), "rank"), (hosts.len(), "host")]
        .map(|(count, noun)| show_plural(count as u64, noun));
    Some(format!("{ranks} on {hosts}"))
}

/// A row for each cell and phase, with the time and the rate until the first and the last rank ended.
pub(crate) fn finishes(result: &RunResult) -> Rows {
    let entries = |pace: Pace| {
        let rate = match pace.bytes_per_second {
            Some(rate) => estimate::bandwidth(rate),
            None => estimate::per_second(pace.iops),
        };
        [estimate::seconds(pace.seconds), rate]
    };
    let rows = result.cells.iter().flat_map(|cell| {
        let of_phase = |phase: &iocause_experiment::figures::PhaseFigures| {
            let figures = [phase.first_done?, phase.last_done?].into_iter().flat_map(entries);
            Some((cell, [phase.name.clone()].into_iter().chain(figures).collect()))
        };
        cell.figures().iter().filter_map(of_phase).collect::<Vec<_>>()
    });
    let titles = ["phase", "first rank done", "rate until then", "last rank done", "rate"];
    Rows::of_cells(result, &titles, 1, rows)
}

/// Needed where a phase ends with a flush, since the ranks that are still in it have made all their writes.
pub(crate) fn caveat(result: &RunResult) -> Option<String> {
    let flushes =
        |cell: &Cell| cell.figures().iter().any(|it| it.first_done.is_some() && it.sync.is_some());
    let words = "The rate until the first rank was done includes writes that other ranks had not yet flushed.";
    result.cells.iter().any(flushes).then(|| words.to_owned())
}

/// Sentences on the slow ranks of every cell, or one that says that there were none.
pub(crate) fn slow(result: &RunResult) -> Vec<String> {
    let mut groups: Vec<(&Cell, &SlowRanks)> = result
        .cells
        .iter()
        .flat_map(|cell| cell.slow_ranks.iter().map(move |it| (cell, it)))
        .collect();
    groups.sort_by(|a, b| b.1.ratio.total_cmp(&a.1.ratio));
    let is_judged = |cell: &Cell| cell.whole_trials().any(|trial| trial.ranks.len() > 1);
    if groups.is_empty() && result.cells.iter().any(is_judged) {
        return vec![format!(
            "No rank steadily took {LEAST_RATIO} times as long as the median rank."
        )];
    }
    let more = groups.len().saturating_sub(MAX_SLOW_GROUPS);
    let more = (more > 0).then(|| format!("The JSON lists {} more.", show_count(more as u64)));
    let sentence = |(cell, group): &(&Cell, &SlowRanks)| describe(group, cell, &result.label(cell));
    groups.iter().take(MAX_SLOW_GROUPS).map(sentence).chain(more).collect()
}

fn describe(group: &SlowRanks, cell: &Cell, label: &str) -> String {
    let SlowRanks { host, ranks, .. } = group;
    let mut numbers: Vec<String> = ranks.iter().take(MAX_NAMED_RANKS).map(u32::to_string).collect();
    numbers.extend((ranks.len() > MAX_NAMED_RANKS).then(|| "…".to_owned()));
    let numbers = numbers.join(", ");
    let (who, they, their) = match ranks.len() {
        1 => (format!("Rank {numbers} on {host}"), "It", "its"),
        all if all == group.host_ranks => {
            (format!("All the ranks on {host} ({numbers})"), "They", "their")
        }
        _ => (format!("Ranks {numbers} on {host}"), "They", "their"),
    };
    let awaited = group.waited_for.map_or("I/O", |reason| reason.awaited());
    let doing = match group.spent_on {
        Spent::Io => format!("waiting for {awaited}"),
        Spent::Cpu => "running on a CPU".to_owned(),
        Spent::RunQueue => "waiting for a CPU".to_owned(),
        Spent::Pace => "held back by a rate limit or by other workers".to_owned(),
    };
    let calls = group.longest_in.map_or("", |call| match call {
        CallKind::Read => ", mostly in reads",
        CallKind::Write => ", mostly in writes",
        CallKind::Flush => ", mostly in fsync",
        _ => ", mostly in metadata operations",
    });
    format!(
        "{who} took {} times as long for each request as the median rank{}{label}, and lagged in {} of {}. \
         {they} spent {} of {their} time {doing}{calls}.",
        three_digits(group.ratio),
        if label.is_empty() { "" } else { " with " },
        group.lagging_trials,
        show_plural(cell.whole_trials().count() as u64, "trial"),
        show_share(group.share),
    )
}
