//! The five classic cases: how each is run, and what shows that storage has its problem.

use crate::run_result::{Basis, Cell, Measure};
use iocause_core::units::{show_bytes, show_count, show_plural, show_seconds, three_digits};
use iocause_core::{Estimate, stats};

pub struct Classic {
    /// A built-in workload.
    pub name: &'static str,
    pub problem: &'static str,
    /// Given a scale, and the size of a block. Scale 1 is quick even on a synchronous spinning disk.
    pub settings: fn(u64, u64) -> String,
    pub largest_scale: u64,
    /// A key, with its value for the problem and for the control.
    pub contrast: (&'static str, [&'static str; 2]),
    /// Whether the library is meant to cure it.
    pub has_fix: bool,
    pub judge: fn(&Observed) -> Verdict,
    pub advice: &'static str,
}

pub struct Observed<'a> {
    pub problem: &'a Cell,
    pub control: &'a Cell,
}

pub struct Verdict {
    pub present: Option<bool>,
    pub slowdown: Option<Estimate>,
    pub evidence: String,
}

pub const CLASSICS: [Classic; 5] = [
    Classic {
        name: "seek-update",
        problem: "every update of a few blocks goes to the device",
        settings: |scale, _| format!("updates={}", 80 * scale),
        largest_scale: 128,
        contrast: ("layer", ["none", "cached"]),
        has_fix: true,
        judge: early_writes,
        advice: "Mount without `sync`, and have programs flush when they need durability.",
    },
    Classic {
        name: "overwrite",
        problem: "writes smaller than a block read it first",
        settings: |scale, block_bytes| {
            format!("size={}k write_size={}", 128 * scale, (block_bytes / 2).clamp(512, 65536))
        },
        largest_scale: 512,
        contrast: ("cache", ["cold", "warm"]),
        has_fix: true,
        judge: hidden_reads,
        advice: "Write aligned multiples of the safe size, or run the program under `iocause fix`.",
    },
    Classic {
        name: "net-receive",
        problem: "short reads from a socket become writes that read first",
        settings: |scale, _| format!("clients=1 size={}k", 128 * scale),
        largest_scale: 256,
        contrast: ("cache", ["cold", "warm"]),
        has_fix: true,
        judge: hidden_reads,
        advice: "Fill the buffer before each write, or truncate the file first.",
    },
    Classic {
        name: "bonnie",
        problem: "switching often between reading and writing makes the device seek",
        settings: |scale, _| format!("phases=rewrite size={}m", 8 * scale),
        largest_scale: 16,
        contrast: ("flush_behind", ["64k", "4m"]),
        has_fix: true,
        judge: interference,
        advice: "Read ahead, and start write-back, 4 MiB or more at a time.",
    },
    Classic {
        name: "postmark",
        problem: "the same benchmark gives different results",
        settings: |scale, _| format!("number={} transactions={}", 10 * scale, 20 * scale),
        largest_scale: 512,
        contrast: ("seed", ["42", "42"]),
        has_fix: false,
        judge: disagreement,
        advice: "Trust no single run here: compare in rounds, as `iocause run` does, on an idle machine.",
    },
];

impl Observed<'_> {
    fn verdict(&self, present: Option<bool>, evidence: String) -> Verdict {
        Verdict { present, slowdown: slowdown(self.problem, self.control), evidence }
    }
}

fn early_writes(observed: &Observed) -> Verdict {
    let updates = observed.problem.median(|trial| Some(trial.counts.write_calls? as f64));
    let Some((updates, requests)) =
        updates.zip(observed.problem.typical(Measure::DeviceWriteRequests))
    else {
        return observed.verdict(None, "The device's writes cannot be seen here.".to_owned());
    };
    let evidence = format!(
        "{} buffered updates of 8 blocks made {}.",
        show_count(updates as u64),
        show_plural(requests as u64, "device write")
    );
    observed.verdict(Some(requests >= updates / 2.0), evidence)
}

fn hidden_reads(observed: &Observed) -> Verdict {
    let written = observed.problem.median(|trial| Some(trial.counts.write_bytes? as f64));
    let Some((written, read)) = written.zip(observed.problem.typical(Measure::DeviceReadBytes))
    else {
        return observed.verdict(None, "The device's reads cannot be seen here.".to_owned());
    };
    let write_size = observed
        .problem
        .median(|trial| Some(trial.counts.write_bytes? as f64 / trial.counts.write_calls? as f64));
    let [shown_written, shown_read, write_size] =
        [written, read, write_size.unwrap_or(0.0)].map(|bytes| show_bytes(bytes as u64));
    let evidence = format!(
        "Writing {shown_written} over an uncached file, {write_size} at a time, read {shown_read}. The control is a cached file."
    );
    observed.verdict(Some(read >= written / 20.0), evidence)
}

fn interference(observed: &Observed) -> Verdict {
    let [small, large] = [observed.problem, observed.control]
        .map(|cell| cell.seconds.map(|seconds| show_seconds(seconds.mean)).unwrap_or_default());
    let evidence =
        format!("A rewrite took {small} with 64 KiB flushed at a time, and {large} with 4 MiB.");
    let slowdown = slowdown(observed.problem, observed.control);
    // Starting write-back more often costs CPU time on any device. Only more waiting is the problem.
    let waiting = |cell: &Cell| cell.median(|trial| Some(trial.cpu?.io_wait_seconds()));
    let extra_wait = waiting(observed.problem)
        .zip(waiting(observed.control))
        .map(|(small, large)| small - large);
    let is_waiting = extra_wait
        .zip(observed.control.typical(Measure::Time))
        .is_some_and(|(extra, time)| extra > time / 4.0);
    let is_slower = slowdown.is_some_and(|slowdown| slowdown.mean >= 1.5);
    if is_slower && !is_waiting {
        let evidence = evidence
            + " The extra time went to the CPU, or to waiting for one, and not to the device.";
        return Verdict { present: None, slowdown, evidence };
    }
    Verdict { present: presence(slowdown, 1.5, 1.0), slowdown, evidence }
}

/// Absent only where the figures show no slowdown of `notable`, and present only where the whole
/// interval lies above `sure`. Between those, the figures show what they cannot prove.
fn presence(slowdown: Option<Estimate>, notable: f64, sure: f64) -> Option<bool> {
    let slowdown = slowdown?;
    if slowdown.mean < notable { Some(false) } else { slowdown.is_above(sure).then_some(true) }
}

fn disagreement(observed: &Observed) -> Verdict {
    let pairs =
        observed.problem.costs(Basis::Time).into_iter().zip(observed.control.costs(Basis::Time));
    let (slower, faster): (Vec<f64>, Vec<f64>) = pairs.map(|(a, b)| (a.max(b), a.min(b))).unzip();
    let slowdown = stats::paired_ratio(&slower, &faster);
    let typical = three_digits(slowdown.map_or(1.0, |ratio| ratio.mean));
    let evidence = format!(
        "Of two identical runs in a row, one typically took {typical} times as long as the other."
    );
    Verdict { present: presence(slowdown, 1.1, 1.1), slowdown, evidence }
}

pub fn slowdown(slow: &Cell, fast: &Cell) -> Option<Estimate> {
    stats::paired_ratio(&slow.costs(Basis::Time), &fast.costs(Basis::Time))
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_workload::trial::Trial;

    #[test]
    fn a_case_whose_figures_show_it_is_never_called_absent() {
        let cell = |times: [f64; 3]| Cell {
            trials: times.map(|seconds| Trial { seconds, ..Trial::default() }).into(),
            ..Cell::default()
        };
        let control = &cell([1.0; 3]);
        for judge in [interference, disagreement] {
            assert_eq!(judge(&Observed { problem: &cell([1.0, 9.0, 3.0]), control }).present, None);
            assert_eq!(
                judge(&Observed { problem: &cell([1.0, 1.02, 1.01]), control }).present,
                Some(false)
            );
        }
    }
}
