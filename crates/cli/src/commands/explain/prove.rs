//! `--prove`: tests each finding by replaying the recorded calls.

use crate::exit::Failure;
use crate::status_line::StatusLine;
use iocause_diagnose::explanation::Explanation;
use iocause_experiment::proof::{Place, Prover};
use iocause_sys::interrupt;
use iocause_workload::replay::Limits;
use std::fs::File;
use std::time::Duration;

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
    } else if !untestable.is_empty() {
        let causes: Vec<_> =
            untestable.iter().map(|index| diagnosis.findings[*index].cause.name()).collect();
        explanation.remarks.push(format!("A replay cannot test {}.", causes.join(" or ")));
    }
    interrupt::install();
    // Ctrl-C is how a watch is ended; only another one is meant for the proof.
    interrupt::forget_ctrl_c();
    let (status, count) = (StatusLine::new(), testable.len());
    for index in testable {
        let finding = &diagnosis.findings[index];
        let progress = |round, arm: &str| {
            status.show(&format!("proving {}: round {round}, {arm}", finding.cause))
        };
        let (limits, budget) = (Limits::default(), budget / count as u32);
        let proof = Prover { recording, diagnosis, place, limits, budget, progress: &progress }
            .prove(finding);
        let proof =
            proof.map_err(|stop| Failure { status: stop.exit_status(), error: stop.into() })?;
        diagnosis.findings[index].proof = Some(proof);
    }
    Ok(())
}
