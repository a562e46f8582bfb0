//! What a profile calls a foreseeable scan is what the advisor reads ahead for.

use iocause_core::event::{Call, Direction, FileInfo, TaskId, Traffic};
use iocause_core::{Event, EventSink, Evidence, FileId, Op};
use iocause_diagnose::profile::{Profile, Scan};
use iocause_fix::policy::Advisor;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const FILE: FileId = FileId(0);
const TASK: TaskId = TaskId(1);
const MIDDLE: u64 = (1 << 30) + 100;

/// Whether the profile foresees any of these cold calls, and whether the advisor reads ahead.
fn judge(direction: Direction, calls: impl Iterator<Item = (u64, u64)>) -> (bool, bool) {
    let (mut profile, mut advisor) = (Profile::new(Evidence::BPF), Advisor::default());
    let (mut is_foreseen, mut is_read_ahead) = (false, false);
    let info = FileInfo { size_bytes: Some(2 * MIDDLE), ..FileInfo::named(FILE, "data".into()) };
    profile.record(&Event::File(info.clone()));
    advisor.observe(&Event::File(info), &mut |_| {});
    for (offset, len) in calls {
        profile.record(&Event::Traffic(Traffic {
            time_ns: 0,
            file: Some(FILE),
            direction: Direction::Read,
            offset: Some(offset / 4096 * 4096),
            bytes: 4096,
            requests: Some(1),
            caller: Some(TASK),
            is_metadata: false,
            is_direct: false,
            stack: None,
        }));
        let call = Event::Call(Call::new(TASK, 0, direction.op(FILE, offset, len)));
        profile.record(&call);
        advisor.observe(&call, &mut |op| is_read_ahead |= matches!(op, Op::Advise { .. }));
        let file = profile.files().next().unwrap();
        is_foreseen |= file.missed_scan.leader().is_some_and(|scan| *scan != Scan::Forward)
            || file.hidden_scan.leader().is_some_and(Option::is_some);
    }
    (is_foreseen, is_read_ahead)
}

/// Calls of `len` bytes, each a step from the one before.
fn walk(steps: &[i64], len: u64) -> impl Iterator<Item = (u64, u64)> {
    steps.iter().cycle().take(60).scan(MIDDLE, move |offset, step| {
        *offset = offset.strict_add_signed(*step);
        Some((*offset, len))
    })
}

#[test]
fn both_agree_on_each_shape_of_scan() {
    for (shape, steps, is_scan) in [
        ("backward", &[-8192][..], true),
        ("backward with overlaps", &[-3000, -8000, -500], true),
        ("backward with gaps within a block", &[-9000, -12_000, -8192], true),
        ("backward with even gaps", &[-100_000], true),
        ("backward with uneven gaps", &[-20_000, -70_000, -200_000], false),
        ("forward with even gaps", &[100_000], true),
        ("forward with uneven gaps", &[20_000, 70_000, 200_000], false),
    ] {
        for direction in [Direction::Read, Direction::Write] {
            assert_eq!(judge(direction, walk(steps, 8192)), (is_scan, is_scan), "{shape}");
        }
    }
}

#[test]
fn forward_reads_with_small_gaps_are_left_to_the_kernel() {
    assert_eq!(judge(Direction::Read, walk(&[9000], 8192)), (false, false));
}

#[test]
fn large_writes_are_foreseeable_only_if_they_are_equal() {
    assert_eq!(judge(Direction::Write, walk(&[100_001], 100_001)), (true, true));
    let uneven = (0..60).map(|n| (MIDDLE + n * 100_000 + n * n * 7, 100_000 + (2 * n + 1) * 7));
    assert_eq!(judge(Direction::Write, uneven), (false, false));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn both_agree_on_any_backward_reads(
        steps in prop::collection::vec(prop_oneof![-20_000..0i64, -300_000..0i64], 1..6),
        len in 1..32_768u64,
    ) {
        let (is_foreseen, is_read_ahead) = judge(Direction::Read, walk(&steps, len));
        prop_assert_eq!(is_foreseen, is_read_ahead);
    }
}
