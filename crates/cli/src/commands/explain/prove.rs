//! `--prove`: tests each finding by replaying the recorded calls.

use crate::exit::Failure;
use crate::status_line::StatusLine;
use iocause_diagnose::explanation::Explanation;
use iocause_experiment::proof::{Place, Prover};
use iocause_sys::interrupt;
use iocause_workload::replay::Limits;
use std::fs::File;
use std::time::Duration;

/// Gives the findings their proofs, sharing `budget` among them. Those that were finished stay if
/// it is interrupted.
pub fn prove(
    explanation: &mut Explanation,
    recording: &File,
    place: Place,
    budget: Duration,
) -> Result<(), Failure> {
    let diagnosis = &mut explanation.diagnosis;
    if diagnosis.findings.is_empty() {
        explanation.remarks.push("Nothing was found, so there was nothing to prove.".to_owned());
    }
    interrupt::install();
    // Ctrl-C is how a watch is ended; only another one is meant for the proof.
    interrupt::forget_ctrl_c();
    let (status, count) = (StatusLine::new(), diagnosis.findings.len());
    for index in 0..count {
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
