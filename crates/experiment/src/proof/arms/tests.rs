use super::*;
use iocause_core::event::{Call, Event, EventSink, FileInfo, TaskId};
use iocause_core::op::{AccessHint, OpenFlags, SyncKind};
use iocause_diagnose::finding::Basis;
use iocause_traces::iolog;
use iocause_workload::Step;
use iocause_workload::replay::{Collector, Pace, Selection};
use proptest::prelude::*;
use std::path::Component;

fn steps(script: &Script) -> Vec<Vec<Step>> {
    let workload = script.workload("test", Pace::Full);
    let streams = workload.phases[0].workers.iter().map(|worker| worker.stream());
    streams.map(|mut stream| std::iter::from_fn(|| stream.next()).collect()).collect()
}

fn finding(cause: Cause) -> Finding {
    let [files, evidence, kernel_stack, call_site] = Default::default();
    let (processes, advice, basis) = (Vec::new(), Vec::new(), Basis::Measured);
    Finding {
        cause,
        files,
        processes,
        time_share: None,
        overlaps: None,
        device: None,
        culprits: Vec::new(),
        basis,
        figures: Default::default(),
        evidence,
        kernel_stack,
        call_site,
        advice,
        proof: None,
    }
}

fn any_event() -> impl Strategy<Value = Event> {
    let far = prop::sample::select(vec![i64::MAX as u64, u64::MAX]);
    let number = || prop_oneof![8 => 0..20_000u64, 1 => far.clone()];
    (0..14, 0..4u32, 0..6u32, number(), number()).prop_map(|(kind, task, file, offset, len)| {
        let file = FileId(file);
        let op = match kind {
            0 => Op::Open { file, flags: OpenFlags::from_bits_truncate(len as u16) },
            1 => Op::Close { file },
            2 => Op::Sync { file, kind: SyncKind::Data },
            3 => Op::Unlink { file },
            4 => Op::Rename { file, to: FileId(task) },
            5 => Op::MakeDirectory { file },
            6 => Op::Truncate { file, len },
            7 => Op::Writeback { file, offset, len, wait: false },
            8 => Op::Advise { file, offset, len, hint: AccessHint::DontNeed },
            9 | 10 => Op::Read { file, offset, len },
            _ => Op::Write { file, offset, len },
        };
        Event::Call(Call::new(TaskId(task), 0, op))
    })
}

/// Runs the lanes in turn, each until it must wait, and says whether all reached their ends.
fn runs_to_the_end(lanes: &[Vec<Step>]) -> bool {
    let (mut next, mut marks) = (vec![0; lanes.len()], vec![0; lanes.len()]);
    loop {
        let before = next.clone();
        for (lane, steps) in lanes.iter().enumerate() {
            while let Some(step) = steps.get(next[lane]) {
                match *step {
                    Step::Await { worker, mark } if marks[worker as usize] < mark => break,
                    Step::Post { mark } => marks[lane] = mark,
                    _ => {}
                }
                next[lane] += 1;
            }
        }
        if next == before {
            return lanes.iter().map(Vec::len).eq(next);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn any_trace_and_any_arm_stay_in_scratch_and_cannot_deadlock(calls in prop::collection::vec(any_event(), 0..30), first in 0..4u64) {
        let paths = ["/etc/passwd", "../../x", "/", "/etc", "..", "/etc/passwd/a\n\u{1b}"];
        let files = (0..).zip(paths).map(|(id, path)| Event::File(FileInfo::named(FileId(id), path.into())));
        let mut collector = Collector::new(iolog::EVIDENCE, Selection { calls: first..u64::MAX, device: None });
        files.chain(calls).for_each(|event| collector.record(&event));
        let script = collector.finish();
        let arms = Cause::ALL.into_iter().flat_map(|cause| {
            let case = Case::new(&script, &finding(cause));
            edits(cause).filter_map(move |edit| case.changed(&edit))
        });
        for script in arms.chain([script.clone()]) {
            for file in &script.files {
                prop_assert!(file.spec.place.path().components().all(|part| matches!(part, Component::Normal(_))));
            }
            prop_assert!(runs_to_the_end(&steps(&script)));
        }
    }
}
