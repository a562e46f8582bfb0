use super::*;
use crate::executor::mock::{CTRL_C, Fault, MockExecutor};
use ProofOutcome::{Confirmed, Inconclusive, Refuted};
use iocause_core::event::{Call, TaskId};
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use iocause_diagnose::Cause;
use iocause_diagnose::diagnosis::diagnose;
use iocause_diagnose::profile::Profile;
use iocause_diagnose::proof::Change;
use iocause_traces::iolog;
use iocause_traces::recording::{Header, RecordingWriter};
use iocause_workload::trial::Trial;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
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

fn finding() -> Finding {
    let finding = json!({
        "cause": "sync-storm", "files": ["/no/such/journal"], "processes": [], "basis": "measured",
        "evidence": [], "kernel_stack": [], "call_site": [], "advice": [],
    });
    serde_json::from_value(finding).unwrap()
}

/// The proof of a sync storm, which has two arms: as recorded, and with its flushes batched.
fn prove(executor: &MockExecutor, budget_seconds: u64) -> Result<Proof, Interrupted> {
    let prover = Prover {
        recording: &recording(),
        diagnosis: &diagnose(&Profile::new(iolog::EVIDENCE), None),
        place: Place::Exactly(Path::new("/no/such")),
        limits: Limits::default(),
        budget: Duration::from_secs(budget_seconds),
        progress: &|_, _| {},
    };
    prover.prove_on(executor, &finding())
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
    let batched = &prove(&cured(), 0).unwrap().arms[1];
    assert!((batched.speedup.mean - 3.0).abs() < 1e-9 && batched.is_lower_bound);
    assert!((batched.time_saved_share.unwrap().mean - 2.0 / 3.0).abs() < 1e-9);
}

#[test]
fn a_proof_gets_three_rounds_and_then_keeps_to_its_budget() {
    assert_eq!(ending(cured(), 1), (Confirmed, 3));
    assert_eq!(ending(cured(), 20), (Confirmed, 5));
    assert_eq!(ending(unchanged(), 23), (Refuted, 5));
    assert_eq!(ending(noisy(), 1), (Inconclusive, 3));
    assert_eq!(ending(noisy(), 48), (Inconclusive, 12));
    assert_eq!(ending(noisy(), 9999), (Inconclusive, 80));
}

/// The share of experiments that confirm, with four arms that each gain `speedup`, under 30% noise.
fn confirming_share(speedup: f64, rounds: usize) -> f64 {
    const EXPERIMENTS: usize = 1000;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(15);
    let diagnosis = diagnose(&Profile::new(iolog::EVIDENCE), None);
    let plan = Cause::SyncStorm.definition().proof.unwrap();
    let claim = Claim::new(plan, &finding(), &diagnosis, None, None);
    let cure = Some(Change::BatchedFlushes.into());
    let confirms = |_: &usize| {
        let variants = [None, cure, cure, cure, cure].map(|change| {
            let mut variant = Variant::new(change, &Script::default());
            let mean = if change.is_some() { speedup.recip() } else { 1.0 };
            // The sum of three even draws is nearly normal, and here has a deviation of 0.3.
            let mut noise = || (0..3).map(|_| random.random_range(-0.3..0.3)).sum::<f64>().exp();
            variant
                .trials
                .resize_with(rounds, || Trial { seconds: mean * noise(), ..Trial::default() });
            variant
        });
        claim.judge(&variants, ERROR_RATE).0 == Confirmed
    };
    (0..EXPERIMENTS).filter(confirms).count() as f64 / EXPERIMENTS as f64
}

#[test]
fn noise_alone_confirms_less_than_one_time_in_twenty() {
    for rounds in [3, 4, 6, 10, 40] {
        let share = confirming_share(1.0, rounds);
        println!("{rounds} rounds: {share}");
        assert!(share < 0.05, "{rounds} rounds: {share}");
    }
    assert!(confirming_share(3.0, 6) > 0.99);
}

#[test]
fn a_replay_that_is_unlike_the_run_confirms_nothing() {
    let diagnosis = diagnose(&Profile::new(iolog::EVIDENCE), None);
    let plan = Cause::SyncStorm.definition().proof.unwrap();
    let variants =
        [(None, 0.18), (Some(Change::BatchedFlushes.into()), 0.01)].map(|(change, seconds)| {
            let mut variant = Variant::new(change, &Script::default());
            variant.trials = vec![Trial { seconds, ..Trial::default() }; 3];
            variant
        });
    let outcome = |call_seconds| {
        let live = Some(LiveTime { call_seconds, whole_seconds: call_seconds });
        Claim::new(plan, &finding(), &diagnosis, None, live).judge(&variants, ERROR_RATE).0
    };
    assert_eq!([1.03, 0.25, 0.01].map(outcome), [Inconclusive, Confirmed, Inconclusive]);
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
