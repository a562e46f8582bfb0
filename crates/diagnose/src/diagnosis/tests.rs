//! Rules that real programs cannot show cheaply, on streams made by hand.

use super::*;
use crate::profile::TimeUse;
use iocause_core::event::*;
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use iocause_core::{EventSink, Evidence};
use proptest::prelude::*;

const MS: u64 = 1_000_000;
const FILE: FileId = FileId(0);

fn profile_of(events: impl IntoIterator<Item = Event>, elapsed_ns: u64) -> Profile {
    let mut profile = Profile::new(Evidence::BPF);
    profile.record(&Event::File(FileInfo::named(FILE, "/data".into())));
    events.into_iter().for_each(|event| profile.record(&event));
    profile.record(&Event::End { elapsed_ns });
    profile
}

fn timed(task: u32, start_ns: u64, elapsed_ns: u64, op: Op) -> Event {
    let timing = Timing { elapsed_ns, blocked_ns: Some(elapsed_ns), throttled_ns: 0 };
    Event::Call(Call { timing: Some(timing), ..Call::new(TaskId(task), start_ns, op) })
}

fn span(task: u32, start_ns: u64, duration_ns: u64, activity: Activity) -> Event {
    Event::Span(Span { task: TaskId(task), start_ns, duration_ns, activity })
}

fn flushes(task: u32) -> impl Iterator<Item = Event> {
    (0..100).map(move |n| timed(task, n * MS, MS, Op::Sync { file: FILE, kind: SyncKind::Data }))
}

#[test]
fn a_pattern_without_a_cost_is_no_finding() {
    let idle = [span(1, 100 * MS, 100_000 * MS, Activity::Timer)];
    let diagnosis = diagnose(&profile_of(flushes(1).chain(idle), 100_100 * MS), None);
    assert_eq!(diagnosis.verdict, Verdict::NotFileIo);
    assert_eq!(diagnosis.time[0].spent_on, TimeUse::Timer);
    assert_eq!(
        diagnose(&profile_of(flushes(1), 100 * MS), None).findings[0].cause,
        Cause::SyncStorm
    );
}

#[test]
fn threads_that_wait_together_share_the_time() {
    let parent =
        [span(9, 0, 200 * MS, Activity::Child), span(1, 100 * MS, 100 * MS, Activity::Cpu)];
    let diagnosis = diagnose(&profile_of((1..=8).flat_map(flushes).chain(parent), 200 * MS), None);
    assert!((diagnosis.findings[0].time_share.unwrap() - 0.5).abs() < 0.01);
    assert!(diagnosis.time.iter().all(|time| time.spent_on != TimeUse::Child || time.share < 0.01));
}

#[test]
fn a_crowd_in_the_run_queue_does_not_hide_what_the_others_wait_for() {
    let crowd = (10..70).map(|task| span(task, 0, 100 * MS, Activity::RunQueue));
    let diagnosis = diagnose(&profile_of((1..=4).flat_map(flushes).chain(crowd), 100 * MS), None);
    assert!((diagnosis.findings[0].time_share.unwrap() - 0.8).abs() < 0.01);
}

#[test]
fn lost_events_rule_nothing_out() {
    let diagnosis =
        diagnose(&profile_of([Event::Lost(1000), span(1, 0, MS, Activity::Cpu)], MS), None);
    assert_eq!((diagnosis.verdict, diagnosis.lost_events), (Verdict::Inconclusive, 1000));
    assert!(diagnosis.ruled_out.is_empty());
}

#[test]
fn a_costly_file_stays_listed_among_any_number_of_cheap_ones() {
    let cheap = (1..100_000).flat_map(|n| {
        let write = Op::Write { file: FileId(n), offset: 0, len: 10 };
        [Event::File(FileInfo::named(FileId(n), format!("/{n}").into())), timed(1, 0, 10, write)]
    });
    let profile = profile_of(flushes(1).chain(cheap), 101 * MS);
    let diagnosis = diagnose(&profile, None);
    assert!(diagnosis.files.len() < 20_000);
    assert_eq!(diagnosis.findings[0].files, ["/data"]);
    assert_eq!(diagnosis.totals.write_calls, Some(99_999));
}

fn any_event() -> impl Strategy<Value = Event> {
    let number = || prop_oneof![0..100_000u64, any::<u64>(), Just(u64::MAX)];
    (0..9u8, 0..3u32, number(), number(), 0..1024u16).prop_map(|(kind, task, a, b, flags)| {
        let (file, len) = (FileId(task), b % (1 << 24));
        let op = match kind {
            0 => Op::Read { file, offset: a, len },
            1 => Op::Write { file, offset: a, len },
            2 => Op::Sync { file, kind: SyncKind::All },
            3 => Op::Rename { file, to: FILE },
            4 => Op::Unlink { file },
            5 => Op::Open { file, flags: OpenFlags::from_bits_truncate(flags) },
            6 => return span(task, a, b, Activity::Cpu),
            _ => {
                return Event::Traffic(Traffic {
                    time_ns: a,
                    file: Some(file),
                    direction: if kind == 7 { Direction::Read } else { Direction::Write },
                    offset: Some(a),
                    bytes: len,
                    requests: Some(1),
                    caller: Some(TaskId(task)),
                    is_metadata: false,
                    is_direct: false,
                    stack: None,
                });
            }
        };
        let Event::Call(call) = timed(task, a, b, op) else { unreachable!() };
        Event::Call(Call {
            flags: OpenFlags::from_bits_truncate(flags),
            count: 1 + u32::from(flags),
            ..call
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: prop::test_runner::RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]
    #[test]
    fn no_second_is_counted_twice(events in prop::collection::vec(any_event(), 0..60), elapsed_ns in any::<u64>()) {
        let diagnosis = diagnose(&profile_of(events, elapsed_ns), None);
        let found: f64 = diagnosis.findings.iter().filter_map(|finding| finding.time_share).sum();
        prop_assert!(found <= 1.001, "{found}");
        prop_assert_eq!(diagnosis.findings.len() + diagnosis.ruled_out.len() + diagnosis.not_checked.len(), Cause::ALL.len());
    }
}
