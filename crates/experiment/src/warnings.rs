//! Reasons to doubt a result, each with its remedy.

use crate::figures::PhaseFigures;
use crate::method::{ENOUGH_ROUNDS, Stop};
use crate::run_result::{Basis, Cell, Measure, RunResult, Warning, WarningKind};
use iocause_core::stats;
use iocause_core::units::{KIB, MIB, show_bytes, show_plural, show_share, three_digits};
use iocause_workload::trial::{DeviceSource, Trial};

/// A check says what is wrong with a cell, if anything is.
type Check = fn(&Cell, Basis) -> Option<String>;

const CHECKS: [(WarningKind, Check, &str); 8] = [
    (
        WarningKind::Drift,
        drift,
        "Look for a device that heats up or fills its own cache, or for a job that began or ended. \
         Trust the ratios, which are paired, more than the times.",
    ),
    (
        WarningKind::TwoModes,
        two_modes,
        "Something, such as periodic write-back, lands in some trials only. Make the workload \
         larger with --set, so that it affects every trial alike.",
    ),
    (
        WarningKind::OtherTraffic,
        other_traffic,
        "Stop the other programs, or give --dir a device that is idle.",
    ),
    (
        WarningKind::BusyCpu,
        busy_cpu,
        "Stop the other programs, or use no more workers than there are CPUs.",
    ),
    (
        WarningKind::MemoryOnly,
        memory_only,
        "To measure a device, give --dir a directory on one, start with --set cache=cold, and \
         have the workload flush what it writes.",
    ),
    (
        WarningKind::CacheState,
        cache_state,
        "For cache=warm, use files that fit in memory. For cache=cold, use a --dir on a disk.",
    ),
    (
        WarningKind::ShortQueue,
        short_queue,
        "To fill a queue, use io_uring or libaio with direct=1, with no rate limit, and flush less often than once in each iodepth writes.",
    ),
    (
        WarningKind::NotSteady,
        not_steady,
        "The figures describe a device that was still changing. Give the job a longer runtime or ramp_time.",
    ),
];

pub fn warnings(result: &RunResult) -> Vec<Warning> {
    let of_cells = CHECKS.into_iter().filter_map(|(warning, check, remedy)| {
        let measured = result.cells.iter().enumerate().filter(|(_, cell)| !cell.modelled);
        let (cells, texts): (Vec<usize>, Vec<String>) =
            measured.filter_map(|(index, cell)| Some((index, check(cell, result.basis)?))).unzip();
        Some(Warning { warning, cells, text: texts.into_iter().next()?, remedy: remedy.to_owned() })
    });
    too_few_samples(result).into_iter().chain(of_cells).collect()
}

fn too_few_samples(result: &RunResult) -> Option<Warning> {
    let rounds = result.method.rounds;
    if rounds >= ENOUGH_ROUNDS || result.cells.iter().all(|cell| cell.modelled) {
        return None;
    }
    let consequence = if rounds < 2 { "there is no interval" } else { "the intervals are rough" };
    let or_else = if result.method.stop == Stop::Budget { ", or a longer --budget" } else { "" };
    Some(Warning {
        warning: WarningKind::TooFewSamples,
        cells: Vec::new(),
        text: format!(
            "Too few samples: with {}, {consequence}.",
            show_plural(rounds.into(), "round")
        ),
        remedy: format!("Use --rounds {ENOUGH_ROUNDS} or more{or_else}."),
    })
}

fn drift(cell: &Cell, basis: Basis) -> Option<String> {
    let change = three_digits(stats::drift(&cell.costs(basis))?);
    Some(format!("The times drift: the last rounds take {change} times as long as the first."))
}

fn two_modes(cell: &Cell, basis: Basis) -> Option<String> {
    let (fast, slow) = stats::two_modes(&cell.costs(basis))?;
    let apart = three_digits(slow / fast);
    Some(format!(
        "The times fall into two groups, one {apart} times as long as the other, so few trials are near the mean."
    ))
}

fn other_traffic(cell: &Cell, _: Basis) -> Option<String> {
    let most_bytes = cell.whole_trials().filter_map(foreign_bytes).max()?;
    let trials = cell.whole_trials().filter_map(foreign_bytes).count() as u64;
    Some(format!(
        "The device had other traffic in {}: up to {} that the workload does not account for.",
        show_plural(trials, "trial"),
        show_bytes(most_bytes)
    ))
}

/// What the device moved beyond the most that the trial could have caused, if that is much.
fn foreign_bytes(trial: &Trial) -> Option<u64> {
    /// A generous guess at the journal and the partial blocks that go with a flush or a request.
    const OVERHEAD_BYTES: u64 = 64 * KIB;
    let counts = trial.counts;
    let (written_bytes, writes) = match trial.device_source? {
        DeviceSource::Bpf => (counts.device_write_bytes?, counts.device_write_requests?),
        _ => (counts.write_bytes?, counts.write_calls?),
    };
    let own_bytes = counts.device_read_bytes? + written_bytes;
    let overhead_bytes = (writes + counts.sync_calls?).saturating_mul(OVERHEAD_BYTES);
    let foreign_bytes =
        trial.whole_device_bytes?.saturating_sub(own_bytes).saturating_sub(overhead_bytes);
    (foreign_bytes > (own_bytes / 4).max(2 * MIB)).then_some(foreign_bytes)
}

fn busy_cpu(cell: &Cell, _: Basis) -> Option<String> {
    let queued = |trial: &Trial| Some(trial.cpu?.run_queue_seconds? / trial.cpu?.worker_seconds);
    let share = cell.median(queued).filter(|share| *share > 0.25)?;
    Some(format!("The workers spent {} of their time waiting for a CPU.", show_share(share)))
}

/// Refilling an empty queue in one batch gives a mean of just over half its depth.
fn short_queue(cell: &Cell, _: Basis) -> Option<String> {
    cell.figures().iter().find_map(|phase| {
        let depth = phase.depth.filter(|depth| depth.reached <= f64::from(depth.asked) / 2.0)?;
        Some(format!(
            "The queue depth{} was {:.1} on average, where {} was asked for.",
            of_phase(cell, phase),
            depth.reached,
            depth.asked
        ))
    })
}

fn not_steady(cell: &Cell, _: Basis) -> Option<String> {
    cell.figures().iter().find_map(|phase| {
        let steady = phase.steady_state.filter(|steady| steady.reached < steady.trials)?;
        Some(format!(
            "The steady state{} was not reached in {} of {}.",
            of_phase(cell, phase),
            steady.trials - steady.reached,
            show_plural(steady.trials as u64, "trial")
        ))
    })
}

fn of_phase(cell: &Cell, phase: &PhaseFigures) -> String {
    if cell.has_several_phases() { format!(" of {}", phase.name) } else { String::new() }
}

fn memory_only(cell: &Cell, _: Basis) -> Option<String> {
    if let Some(storage) = cell.storage.as_ref().filter(|storage| storage.is_in_memory()) {
        return Some(format!("This measured only memory: the files were on {storage}."));
    }
    let moved_bytes = cell.median(|trial| Some(trial.moved_bytes() as f64))?;
    let device_bytes =
        cell.typical(Measure::DeviceReadBytes)? + cell.typical(Measure::DeviceWriteBytes)?;
    (device_bytes < moved_bytes / 20.0).then(|| {
        let [moved, device] = [moved_bytes, device_bytes].map(|bytes| show_bytes(bytes as u64));
        format!(
            "This measured only memory: of {moved} read and written, {device} reached a device."
        )
    })
}

fn cache_state(cell: &Cell, _: Basis) -> Option<String> {
    let cache =
        cell.whole_trials().filter_map(|trial| trial.cache).find(|cache| !cache.as_asked)?;
    let [cached, data] = [cache.cached_bytes, cache.data_bytes].map(show_bytes);
    Some(format!("The files did not start in the state asked for: {cached} of {data} was cached."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::tests::simulated;

    /// The warnings for two sound cells, after `spoil` has had each trial of the second.
    fn after(spoil: impl Fn(i32, &mut Trial)) -> Vec<(WarningKind, Vec<usize>)> {
        let mut result = simulated("a=0,1", |_| (1.0, 64));
        for trial in result.cells.iter_mut().flat_map(|cell| &mut cell.trials) {
            let counts = &mut trial.counts;
            (counts.read_bytes, counts.sync_calls) = (Some(64 * MIB), Some(0));
            (counts.device_write_bytes, counts.device_write_requests) = (Some(0), Some(0));
            (trial.device_source, trial.whole_device_bytes) =
                (Some(DeviceSource::Bpf), Some(65 * MIB));
        }
        (0..).zip(&mut result.cells[1].trials).for_each(|(round, trial)| spoil(round, trial));
        warnings(&result).into_iter().map(|warning| (warning.warning, warning.cells)).collect()
    }

    #[test]
    fn each_flaw_gets_its_own_warning_and_a_sound_run_gets_none() {
        assert_eq!(after(|_, _| {}), []);
        let only = |kind| [(kind, vec![1])];
        assert_eq!(
            after(|round, trial| trial.seconds *= 1.2f64.powi(round)),
            only(WarningKind::Drift)
        );
        assert_eq!(
            after(|round, trial| trial.seconds *= 2f64.powi(round % 2)),
            only(WarningKind::TwoModes)
        );
        assert_eq!(
            after(|_, trial| trial.whole_device_bytes = Some(200 * MIB)),
            only(WarningKind::OtherTraffic)
        );
        assert_eq!(
            after(|_, trial| trial.counts.read_bytes = Some(9000 * MIB)),
            only(WarningKind::MemoryOnly)
        );
    }
}
