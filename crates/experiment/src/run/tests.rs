use super::*;
use crate::executor::mock::{CTRL_C, Fault, MockExecutor};
use iocause_workload::Settings;
use std::time::Duration;

struct Silent;

impl Listener for Silent {}

/// A round takes 3 s.
fn steady() -> MockExecutor {
    MockExecutor::new(|name, _| if name == "first" { 1.0 } else { 2.0 })
}

/// A round takes 2 s and 10 s in turn, so no interval is ever tight.
fn noisy() -> MockExecutor {
    MockExecutor::new(|name, round| if name == "first" { 1.0 } else { [1.0, 9.0][round % 2] })
}

fn budget(seconds: u64, least_rounds: u32) -> Length {
    Length::UntilTight { budget: Duration::from_secs(seconds), least_rounds }
}

fn run(executor: &MockExecutor, length: Length) -> (RunResult, Result<(), RunError>) {
    let cell = |name| (Point::native(), Workload::new(name, Settings::default()));
    let cells = ["first", "second"].map(cell).into();
    let dir = &std::env::temp_dir();
    let options =
        Options { executor, dir, length, overwrite: Overwrite::Never, observe: Observe::Device };
    Experiment { name: "mock".to_owned(), factors: Vec::new(), cells }.run(&options, &Silent)
}

fn ending(executor: MockExecutor, length: Length) -> (u32, Stop) {
    let (result, ended) = run(&executor, length);
    ended.unwrap();
    assert_eq!(executor.trial_count(), 2 * result.method.rounds as usize);
    (result.method.rounds, result.method.stop)
}

#[test]
fn fixed_rounds_heed_no_interval_and_no_limit() {
    assert_eq!(ending(steady(), Length::Rounds(1)), (1, Stop::Requested));
    assert_eq!(ending(steady(), Length::Rounds(81)), (81, Stop::Requested));
    let (result, _) = run(&steady(), Length::Rounds(4));
    assert!((result.cells[1].ratio.unwrap().mean - 2.0).abs() < 1e-9);
}

#[test]
fn intervals_are_judged_only_after_10_20_40_and_80_rounds() {
    assert_eq!(ending(steady(), budget(9999, 1)), (10, Stop::Tight));
    // One slow trial leaves the interval within 5% from the 14th round on.
    let disturbed = MockExecutor::new(|name, round| match (name, round) {
        ("second", 0) => 1.35,
        _ => 1.0,
    });
    assert_eq!(ending(disturbed, budget(9999, 1)), (20, Stop::Tight));
    assert_eq!(ending(noisy(), budget(9999, 1)), (80, Stop::RoundLimit));
}

#[test]
fn no_round_starts_that_would_end_after_the_budget() {
    assert_eq!(ending(steady(), budget(14, 1)), (4, Stop::Budget));
    assert_eq!(ending(steady(), budget(15, 1)), (5, Stop::Budget));
    assert_eq!(ending(steady(), budget(0, 1)), (1, Stop::Budget));
}

#[test]
fn the_least_rounds_outlast_the_budget() {
    assert_eq!(ending(steady(), budget(0, 3)), (3, Stop::Budget));
}

#[test]
fn a_fault_keeps_the_whole_trials_and_starts_no_more() {
    for (fault, stop, kept_count) in [
        (Fault::CannotStart, Stop::Failed, 5),
        (Fault::IoError, Stop::Failed, 6),
        (Fault::Interrupt, Stop::Interrupted, 6),
    ] {
        let executor = steady().failing_at(6, fault);
        let (result, ended) = run(&executor, Length::Rounds(9));
        assert!(matches!(
            (fault, ended.unwrap_err()),
            (Fault::CannotStart, RunError::Trial(_))
                | (Fault::IoError, RunError::Stopped(_))
                | (Fault::Interrupt, RunError::Interrupted(CTRL_C))
        ));
        assert_eq!((result.method.rounds, result.method.stop), (2, stop));
        assert_eq!(executor.trial_count(), 6);
        assert_eq!(result.cells.iter().flat_map(|cell| &cell.trials).count(), kept_count);
        assert_eq!(result.cells.iter().flat_map(Cell::whole_trials).count(), 5);
    }
}
