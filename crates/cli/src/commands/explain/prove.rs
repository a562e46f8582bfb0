//! `--prove`: tests each finding by replaying the recorded calls.

use crate::exit::Failure;
use crate::status_line::StatusLine;
use iocause_diagnose::explanation::Explanation;
use iocause_experiment::proof::{Place, Prover};
use iocause_sys::interrupt;
use iocause_workload::replay::Limits;
use std::fs::File;
use std::time::{Duration, Instant};

/// Gives proofs to the findings that a replay can test, sharing `budget` among them. Those that
/// were finished stay if it is interrupted.
pub fn prove(
    explanation: &mut Explanation,
    recording: &File,
    place: Place,
    budget: Duration,
) -> Result<(), Failure> {
    let diagnosis = &mut explanation.diagnosis;
    let (testable, untestable): (Vec<usize>, Vec<usize>) = (0..diagnosis.findings.len())
        .partition(|index| diagnosis.findings[*index].cause.definition().proof.is_some());
    if diagnosis.findings.is_empty() {
        explanation.remarks.push("Nothing was found, so there was nothing to prove.".to_owned());
    }
    let untestable = untestable.iter().map(|index| &diagnosis.findings[*index]);
    explanation.remarks.extend(untestable.map(|finding| {
        let live = finding.live_comparison.as_ref();
        let live = live.map_or(String::new(), |live| format!(" In the run itself, {live}."));
        format!("A replay cannot test {}.{live}", finding.cause)
    }));
    interrupt::install();
    // Ctrl-C is how a watch is ended; only another one is meant for the proof.
    interrupt::forget_ctrl_c();
    let (status, count) = (StatusLine::new(), testable.len());
    let start = Instant::now();
    for (done, index) in testable.into_iter().enumerate() {
        let finding = &diagnosis.findings[index];
        let progress = |round, arm: &str| {
            status.show(&format!("proving {}: round {round}, {arm}", finding.cause))
        };
        // What one proof leaves is the next one's. A budget of zero would mean a whole replay.
        let left = budget.saturating_sub(start.elapsed()) / (count - done) as u32;
        let (limits, budget) = (Limits::default(), left.max(budget.min(Duration::from_millis(1))));
        let proof = Prover { recording, diagnosis, place, limits, budget, progress: &progress }
            .prove(finding);
        let proof =
            proof.map_err(|stop| Failure { status: stop.exit_status(), error: stop.into() })?;
        diagnosis.findings[index].proof = Some(proof);
    }
    Ok(())
}
