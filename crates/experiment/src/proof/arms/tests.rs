use super::*;
use iocause_core::event::{Call, Event, EventSink, FileInfo, TaskId};
use iocause_core::op::{AccessHint, OpenFlags, SyncKind};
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

fn finding(cause: Cause, files: &[&str]) -> Finding {
    let finding = serde_json::json!({
        "cause": cause, "files": files, "processes": [], "basis": "measured",
        "evidence": [], "kernel_stack": [], "call_site": [], "advice": [],
    });
    serde_json::from_value(finding).unwrap()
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
    fn any_trace_and_any_arm_stay_in_scratch_and_cannot_deadlock(calls in prop::collection::vec(any_event(), 0..30), first in 0..4u64, innocent in 0..3usize) {
        let paths = ["/etc/passwd", "../../x", "/", "/etc", "..", "/etc/passwd/a\n\u{1b}"];
        let files = (0..).zip(paths).map(|(id, path)| Event::File(FileInfo::named(FileId(id), path.into())));
        let mut collector = Collector::new(iolog::EVIDENCE, Selection { calls: first..u64::MAX, device: None });
        files.chain(calls).for_each(|event| collector.record(&event));
        let script = collector.finish();
        let arms = Cause::ALL.into_iter().flat_map(|cause| {
            let case = Case::new(&script, &finding(cause, &paths[innocent..]));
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

#[test]
fn an_arm_leaves_innocent_files_alone_however_many_are_blamed() {
    let paths: Vec<String> = (0..300).map(|at| format!("/data/{at}")).collect();
    let mut collector =
        Collector::new(iolog::EVIDENCE, Selection { calls: 0..u64::MAX, device: None });
    for (file, path) in (0..).map(FileId).zip(&paths) {
        collector.record(&Event::File(FileInfo::named(file, path.into())));
        let open = Op::Open { file, flags: OpenFlags::READ | OpenFlags::WRITE };
        let (read, write) =
            (Op::Read { file, offset: 0, len: 9 }, Op::Write { file, offset: 0, len: 9 });
        for op in [open, read, write, Op::Sync { file, kind: SyncKind::Data }, Op::Close { file }] {
            collector.record(&Event::Call(Call::new(TaskId(1), 0, op)));
        }
    }
    let script = collector.finish();
    let blamed: Vec<&str> = paths[..200].iter().map(String::as_str).collect();
    let innocent = |script: &Script| {
        let entries = script.entries.iter().filter(|entry| (200..300).contains(&entry.op.file().0));
        (script.files[200..300].to_vec(), entries.copied().collect::<Vec<_>>())
    };
    for cause in [Cause::SmallFiles, Cause::SyncStorm, Cause::ReadBeforeWrite, Cause::RandomReads] {
        let case = Case::new(&script, &finding(cause, &blamed));
        let arms: Vec<Script> = edits(cause).filter_map(|edit| case.changed(&edit)).collect();
        assert!(
            !arms.is_empty() && arms.iter().all(|arm| innocent(arm) == innocent(&script)),
            "{cause}"
        );
    }
}
