use super::*;
use crate::executor::mock::{CTRL_C, Fault, MockExecutor};
use ProofOutcome::{Confirmed, Inconclusive, Refuted};
use iocause_core::event::{Call, TaskId};
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use iocause_diagnose::diagnosis::diagnose;
use iocause_diagnose::profile::Profile;
use iocause_traces::iolog;
use iocause_traces::recording::{Header, RecordingWriter};
use serde_json::json;

/// A program that flushes after each write.
fn recording() -> File {
    let recording = tempfile::tempfile().unwrap();
    let (command, fix_arguments, environment) = Default::default();
    let header = Header { evidence: iolog::EVIDENCE, command, fix_arguments, environment };
    let mut writer = RecordingWriter::new(&recording, &header).unwrap();
    let file = FileId(0);
    writer.record(&Event::File(FileInfo::named(file, "/no/such/journal".into())));
    let commit = |index: u64| {
        [Op::Write { file, offset: index * 100, len: 100 }, Op::Sync { file, kind: SyncKind::Data }]
    };
    let open = Op::Open { file, flags: OpenFlags::WRITE | OpenFlags::CREATE };
    for op in [open].into_iter().chain((0..200).flat_map(commit)) {
        writer.record(&Event::Call(Call::new(TaskId(1), 0, op)));
    }
    writer.finish().unwrap();
    recording
}

/// The proof of a sync storm, which has two arms: as recorded, and with its flushes batched.
fn prove(executor: &MockExecutor, budget_seconds: u64) -> Result<Proof, Interrupted> {
    let finding = json!({
        "cause": "sync-storm", "files": ["/no/such/journal"], "processes": [], "basis": "measured",
        "evidence": [], "kernel_stack": [], "call_site": [], "advice": [],
    });
    let prover = Prover {
        recording: &recording(),
        diagnosis: &diagnose(&Profile::new(iolog::EVIDENCE), None),
        place: Place::Exactly(Path::new("/no/such")),
        limits: Limits::default(),
        budget: Duration::from_secs(budget_seconds),
        progress: &|_, _| {},
    };
    prover.prove_on(executor, &serde_json::from_value(finding).unwrap())
}

/// The outcome, and the number of rounds.
fn ending(executor: MockExecutor, budget_seconds: u64) -> (ProofOutcome, usize) {
    let proof = prove(&executor, budget_seconds).unwrap();
    assert_eq!((proof.arms.len(), executor.trial_count() % 2), (2, 0));
    (proof.outcome, executor.trial_count() / 2)
}

// With each of these, a round takes 4 s.

fn cured() -> MockExecutor {
    MockExecutor::new(|name, _| if name == arms::AS_RECORDED { 3.0 } else { 1.0 })
}

fn unchanged() -> MockExecutor {
    MockExecutor::new(|_, _| 2.0)
}

fn noisy() -> MockExecutor {
    MockExecutor::new(|name, round| {
        [3.0, 1.0][(round + usize::from(name == arms::AS_RECORDED)) % 2]
    })
}

#[test]
fn a_gain_confirms_no_gain_refutes_and_noise_does_neither() {
    assert_eq!(ending(cured(), 0), (Confirmed, 3));
    assert_eq!(ending(unchanged(), 0), (Refuted, 3));
    assert_eq!(ending(noisy(), 0), (Inconclusive, 3));
    assert!((prove(&cured(), 0).unwrap().arms[1].speedup.mean - 3.0).abs() < 1e-9);
}

#[test]
fn a_decided_claim_gets_three_rounds_and_its_budget() {
    assert_eq!(ending(cured(), 1), (Confirmed, 3));
    assert_eq!(ending(cured(), 20), (Confirmed, 5));
    assert_eq!(ending(unchanged(), 21), (Refuted, 6));
}

#[test]
fn an_undecided_claim_gets_six_rounds_and_four_times_its_budget() {
    assert_eq!(ending(noisy(), 1), (Inconclusive, 6));
    assert_eq!(ending(noisy(), 12), (Inconclusive, 12));
    assert_eq!(ending(noisy(), 9999), (Inconclusive, 80));
}

#[test]
fn tight_intervals_end_it_within_the_budget() {
    assert_eq!(ending(cured(), 9999), (Confirmed, 10));
}

#[test]
fn a_failed_trial_leaves_no_claim_whatever_came_before() {
    for fault in [Fault::CannotStart, Fault::IoError] {
        let executor = cured().failing_at(9, fault);
        let proof = prove(&executor, 9999).unwrap();
        assert_eq!((proof.outcome, proof.arms.len(), executor.trial_count()), (Inconclusive, 0, 9));
    }
}

#[test]
fn an_interruption_gives_no_proof() {
    let executor = cured().failing_at(9, Fault::Interrupt);
    assert_eq!((prove(&executor, 9999).err(), executor.trial_count()), (Some(CTRL_C), 9));
}
