//! What the user sees, and what is saved, while a run goes on.

use crate::output::{Output, print_stderr};
use crate::status_line::StatusLine;
use iocause_core::text::printable;
use iocause_experiment::run::{Listener, analyse};
use iocause_experiment::run_result::RunResult;
use iocause_runner::trial::Progress;
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

/// Shows progress, and saves the result as it grows.
pub struct RunMonitor<'a> {
    output: &'a Output,
    status: StatusLine,
    trial_name: RefCell<String>,
    /// `None` once saving has failed.
    next_save: Cell<Option<Instant>>,
}

impl<'a> RunMonitor<'a> {
    pub fn new(output: &'a Output) -> Self {
        let next_save = Cell::new(output.saves_so_far().then(Instant::now));
        Self { output, status: StatusLine::new(), trial_name: RefCell::default(), next_save }
    }
}

impl Listener for RunMonitor<'_> {
    fn trial_starts(&self, result: &RunResult, cell: usize) {
        let name =
            format!("round {} {}", result.method.rounds + 1, result.label(&result.cells[cell]));
        self.status.show(&name);
        self.trial_name.replace(name.trim_end().to_owned());
    }

    fn trial_advances(&self, progress: &Progress) {
        self.status.show(&format!("{}: {progress}", self.trial_name.borrow()));
    }

    fn trial_ended(&self, result: &mut RunResult) {
        /// A result this quick to save is saved after every trial. A larger one could take longer
        /// than its trials do, so saving it gets a fifth of the time.
        const CHEAP: Duration = Duration::from_millis(50);
        let start = Instant::now();
        if self.next_save.get().is_none_or(|due| start < due) {
            return;
        }
        analyse(result);
        let saved = self.output.save_so_far(result);
        let pause = if start.elapsed() < CHEAP { Duration::ZERO } else { start.elapsed() * 5 };
        self.next_save.set(saved.is_ok().then(|| start + pause));
        if let Err(error) = saved {
            print_stderr(&format!(
                "iocause: {}; trying again at the end\n",
                printable(&format!("{error:#}"))
            ));
        }
    }
}
