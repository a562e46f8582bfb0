//! Measures the ceilings, and tries each classic case against a control. All are sized
//! to fit a time budget on fast and slow storage.

mod ceilings;
mod classics;
pub mod result;

use crate::builtins;
use crate::executor::Executor;
use crate::grid::Point;
use crate::rounds::Length;
use crate::run::{Experiment, Listener, Options, RunError};
use crate::run_result::{Measure, RunResult};
use classics::{CLASSICS, Classic, Observed, slowdown};
use iocause_core::text::shell_word;
use iocause_core::units::{KIB, MIB};
use iocause_runner::trial::{Observe, Overwrite};
use iocause_sys::{environment, scratch};
use iocause_workload::{Params, Workload};
use result::{Case, Survey};
use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

/// Fewer would give intervals too wide to show even a large slowdown.
const LEAST_ROUNDS: u32 = 3;
/// A case is sized so that its slowest trial, set-up included, takes this share of its budget.
const TRIAL_SHARE: f64 = 1.0 / 16.0;

/// The ceilings get one of this many parts of the budget.
const BUDGET_PARTS: u32 = 3;
/// Past this many times the budget, rounds are cut short of their least and no more is begun.
const OVERRUN: f64 = 1.25;
/// So that a small budget still leaves a quiet machine the time to try everything.
const EARLIEST_DEADLINE: Duration = Duration::from_secs(12);
const OUT_OF_TIME: &str = "the time ran out, so give a longer --budget";

/// Returns the cases that were finished, and what ended the survey early, if anything did. A
/// budget of 0 asks for everything at its smallest, however long that takes.
pub fn run(
    executor: &dyn Executor,
    dir: &Path,
    budget: Duration,
    say: &dyn Fn(&str),
) -> (Survey, Result<(), RunError>) {
    let mut survey = Survey::default();
    let started = executor.now();
    let deadline =
        (!budget.is_zero()).then(|| started + budget.mul_f64(OVERRUN).max(EARLIEST_DEADLINE));
    let mut surveyor = Surveyor {
        executor,
        dir,
        say,
        block_bytes: environment::storage(dir).block_bytes.unwrap_or(4 * KIB),
        deadline,
        part_deadline: Cell::new(deadline),
    };
    let mut try_all = || {
        surveyor.begin_part(2 * BUDGET_PARTS);
        let (flush, etcd) = surveyor.flush_ceiling(budget / BUDGET_PARTS)?;
        surveyor.begin_part(BUDGET_PARTS);
        survey.ceilings = surveyor.ceilings(budget / BUDGET_PARTS)?;
        survey.ceilings.push(flush);
        survey.etcd = etcd;
        survey.safe_write_bytes = surveyor.safe_write_bytes()?;
        surveyor.block_bytes = surveyor.block_bytes.max(survey.safe_write_bytes.unwrap_or(0));
        for (classic, left) in CLASSICS.iter().zip((1..=CLASSICS.len() as u32).rev()) {
            surveyor.begin_part(left);
            survey.cases.push(
                surveyor.case(classic, budget.saturating_sub(executor.now() - started) / left)?,
            );
        }
        Ok(())
    };
    let outcome = try_all();
    (survey, outcome)
}

struct Surveyor<'a> {
    executor: &'a dyn Executor,
    dir: &'a Path,
    say: &'a dyn Fn(&str),
    block_bytes: u64,
    deadline: Option<Instant>,
    /// That of the case or the ceiling in hand, so that it leaves time for the later ones.
    part_deadline: Cell<Option<Instant>>,
}

impl Listener for Surveyor<'_> {
    fn trial_starts(&self, result: &RunResult, _: usize) {
        (self.say)(&format!("{}, round {}", result.workload, result.method.rounds + 1));
    }

    fn is_out_of_time(&self) -> bool {
        self.part_deadline.get().is_some_and(|deadline| self.executor.now() >= deadline)
    }
}

impl Surveyor<'_> {
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.executor.now() >= deadline)
    }

    /// Gives what comes next one of `parts` of the time that is left.
    fn begin_part(&self, parts: u32) {
        let now = self.executor.now();
        self.part_deadline.set(
            self.deadline.map(|deadline| now + deadline.saturating_duration_since(now) / parts),
        );
    }

    /// Measured, since a filesystem's stated block size can be smaller than a page or its records.
    fn safe_write_bytes(&self) -> Result<Option<u64>, RunError> {
        for write_bytes in (9..=20).map(|power| 1u64 << power) {
            if self.is_late() {
                break;
            }

            let size_bytes = (write_bytes * 16).clamp(128 * KIB, 4 * MIB);
            let settings = format!("size={size_bytes} write_size={write_bytes}");
            let result = self.measure("overwrite", &[settings], Length::Rounds(1))?;
            match result.cells[0].typical(Measure::DeviceReadBytes) {
                // The filesystem may read a few blocks of its own.
                Some(read_bytes) if read_bytes < size_bytes as f64 / 2.0 => {
                    return Ok(Some(write_bytes));
                }
                Some(_) => {}
                None => break,
            }
        }
        Ok(None)
    }

    fn case(&self, classic: &Classic, budget: Duration) -> Result<Case, RunError> {
        if self.is_late() {
            let evidence = format!("It was not tried: {OUT_OF_TIME}.");
            let command = format!("iocause run {} --dir {}", classic.name, shell_word(self.dir));
            return Ok(Case {
                name: classic.name.to_owned(),
                problem: classic.problem.to_owned(),
                evidence,
                command,
                ..Case::default()
            });
        }

        let started = self.executor.now();
        let fixed = self.fit(classic, budget.mul_f64(TRIAL_SHARE))?;
        let (key, [problem, control]) = classic.contrast;
        let mut arms = vec![format!("{fixed} {key}={problem}"), format!("{fixed} {key}={control}")];
        if classic.has_fix && key != "layer" {
            arms.push(format!("{fixed} layer=cached"));
        }
        let budget = budget.saturating_sub(self.executor.now() - started);
        let result = self.measure(
            classic.name,
            &arms,
            Length::UntilTight { budget, least_rounds: LEAST_ROUNDS },
        )?;

        let verdict =
            (classic.judge)(&Observed { problem: &result.cells[0], control: &result.cells[1] });
        let set: String = fixed.split(' ').map(|setting| format!(" --set {setting}")).collect();
        let dir = shell_word(self.dir);
        Ok(Case {
            name: classic.name.to_owned(),
            problem: classic.problem.to_owned(),
            present: verdict.present,
            slowdown: verdict.slowdown,
            evidence: verdict.evidence,
            advice: classic.advice.to_owned(),
            fix_gain: result
                .cells
                .last()
                .filter(|_| classic.has_fix)
                .and_then(|fix| slowdown(&result.cells[0], fix)),
            command: format!(
                "iocause run {} --dir {dir}{set} --vary {key}={control},{problem}",
                classic.name
            ),
            method: Some(result.method),
            warnings: result.warnings,
            cells: result.cells,
        })
    }

    /// Grows a case until a trial takes about `wanted`, and returns its settings.
    fn fit(&self, classic: &Classic, wanted: Duration) -> Result<String, RunError> {
        let (key, [problem, _]) = classic.contrast;
        let settings = |scale| (classic.settings)(scale, self.block_bytes);
        let free_bytes = scratch::free_bytes(self.dir).unwrap_or(u64::MAX);
        let has_room = |scale| {
            build(classic.name, &settings(scale))
                .is_ok_and(|(_, workload)| workload.space_bytes() < free_bytes / 4)
        };
        let mut scale = 1;
        while scale < classic.largest_scale && !wanted.is_zero() && !self.is_out_of_time() {
            let started = self.executor.now();
            self.measure(
                classic.name,
                &[format!("{} {key}={problem}", settings(scale))],
                Length::Rounds(1),
            )?;
            // Part of a trial's time is fixed, so this never overshoots.
            let growth = wanted.div_duration_f64(self.executor.now() - started) as u64;
            let sizes = (1..=growth.max(1).ilog2()).map(|power| scale << power);
            match sizes.take_while(|next| *next <= classic.largest_scale && has_room(*next)).last()
            {
                Some(next) => scale = next,
                None => break,
            }
        }
        Ok(settings(scale))
    }

    /// Each arm is a list of settings, joined by spaces.
    fn measure(&self, name: &str, arms: &[String], length: Length) -> Result<RunResult, RunError> {
        let cells = arms.iter().map(|arm| build(name, arm)).collect::<Result<_, _>>()?;
        self.run_cells(name, cells, length, Observe::Device)
    }

    fn run_cells(
        &self,
        name: &str,
        cells: Vec<(Point, Workload)>,
        length: Length,
        observe: Observe,
    ) -> Result<RunResult, RunError> {
        let experiment = Experiment { name: name.to_owned(), factors: Vec::new(), cells };
        let options = Options {
            executor: self.executor,
            dir: self.dir,
            length,
            overwrite: Overwrite::Never,
            observe,
        };
        let (result, outcome) = experiment.run(&options, self);
        outcome.map(|()| result)
    }
}

fn build(name: &str, settings: &str) -> Result<(Point, Workload), RunError> {
    let pairs = settings.split(' ').filter_map(|setting| setting.split_once('='));
    // Cold is the default. Asked for by name, it would be refused on a filesystem in memory.
    let pairs = pairs.filter(|pair| *pair != ("cache", "cold"));
    let workload =
        builtins::find(name).expect("every classic is built in").build(Params::new(pairs))?;
    Ok((Point::native(), workload))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::executor::mock::MockExecutor;

    #[test]
    fn on_a_machine_where_every_trial_is_slow_it_ends_near_its_budget() {
        let executor = MockExecutor::new(|_, _| 1.0);
        let (survey, outcome) =
            run(&executor, &std::env::temp_dir(), Duration::from_secs(10), &|_| {});
        outcome.unwrap();
        // The deadline is 12.5 s, and a round has three trials at most.
        assert!(executor.trial_count() <= 15, "{}", executor.trial_count());
        let last = &survey.cases[4];
        assert_eq!((last.present, last.evidence.contains("not tried")), (None, true));
    }
}
