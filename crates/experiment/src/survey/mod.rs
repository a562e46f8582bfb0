//! Tries each classic case against a control, sized to fit a time budget on fast and slow storage.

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
use iocause_runner::trial::Overwrite;
use iocause_sys::{environment, scratch};
use iocause_workload::{Params, Workload};
use result::{Case, Survey};
use std::path::Path;
use std::time::Duration;

/// Fewer would give intervals too wide to show even a large slowdown.
const LEAST_ROUNDS: u32 = 3;
/// A case is sized so that its slowest trial, set-up included, takes this share of its budget.
const TRIAL_SHARE: f64 = 1.0 / 16.0;

/// Returns the cases that were finished, and what ended the survey early, if anything did.
pub fn run(
    executor: &dyn Executor,
    dir: &Path,
    budget: Duration,
    say: &dyn Fn(&str),
) -> (Survey, Result<(), RunError>) {
    let mut survey = Survey::default();
    let mut surveyor = Surveyor {
        executor,
        dir,
        say,
        block_bytes: environment::storage(dir).block_bytes.unwrap_or(4 * KIB),
    };
    let started = executor.now();
    let outcome = surveyor.safe_write_bytes().and_then(|safe_bytes| {
        survey.safe_write_bytes = safe_bytes;
        surveyor.block_bytes = surveyor.block_bytes.max(safe_bytes.unwrap_or(0));
        for (classic, left) in CLASSICS.iter().zip((1..=CLASSICS.len() as u32).rev()) {
            survey.cases.push(
                surveyor.case(classic, budget.saturating_sub(executor.now() - started) / left)?,
            );
        }
        Ok(())
    });
    (survey, outcome)
}

struct Surveyor<'a> {
    executor: &'a dyn Executor,
    dir: &'a Path,
    say: &'a dyn Fn(&str),
    block_bytes: u64,
}

impl Listener for Surveyor<'_> {
    fn trial_starts(&self, result: &RunResult, _: usize) {
        (self.say)(&format!("{}, round {}", result.workload, result.method.rounds + 1));
    }
}

impl Surveyor<'_> {
    /// Measured, since a filesystem's stated block size can be smaller than a page or its records.
    fn safe_write_bytes(&self) -> Result<Option<u64>, RunError> {
        for write_bytes in (9..=20).map(|power| 1u64 << power) {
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
        while scale < classic.largest_scale {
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
        let experiment = Experiment { name: name.to_owned(), factors: Vec::new(), cells };
        let options = Options {
            executor: self.executor,
            dir: self.dir,
            length,
            overwrite: Overwrite::Never,
            diagnoses: false,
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
