//! The BPF tracer under more calls than its reader can keep up with, and under paths longer than its own.

use iocause_core::event::Call;
use iocause_core::{Event, FileId, Op};
use iocause_testkit::{Job, Place};
use iocause_watch::Source;
use iocause_watch::bpf::{BpfTracer, Scope};
use std::collections::BTreeMap;

fn with_crowd() -> Option<Place> {
    Some(Place::for_root()?.with_program("crowd", include_str!("programs/crowd.c")))
}

/// Reads nothing until the crowd has ended. Returns each file's calls and bytes, and what was not seen.
fn watch_late(
    place: &Place,
    words: [&str; 3],
    check: impl Fn(&Call, u64),
) -> (Vec<[u64; 2]>, Vec<Event>) {
    let mut job = Job::start(place.command("./crowd").args(words));
    let mut tracer = BpfTracer::start(Scope::Everything).unwrap();
    tracer.follow(job.0.id()).unwrap();
    assert_eq!(job.finish(), Some(0));
    let (mut files, mut gaps) = (BTreeMap::<FileId, [u64; 2]>::new(), Vec::new());
    let mut sink = |event: &Event| match event {
        Event::Call(call) if matches!(call.op, Op::Write { .. }) => {
            let [calls, bytes] = files.entry(call.op.file()).or_default();
            check(call, *bytes);
            *calls += u64::from(call.count);
            *bytes += call.result.unwrap();
        }
        Event::Lost(_) | Event::Unseen { .. } => gaps.push(event.clone()),
        _ => {}
    };
    tracer.finish(&mut sink).unwrap();
    (files.into_values().collect(), gaps)
}

#[test]
fn four_hundred_threads_lose_no_write_and_no_offset() {
    let Some(place) = with_crowd() else { return };
    let (files, gaps) = watch_late(&place, ["400", "5000", "even"], |call, offset| {
        assert_eq!((call.op, call.count), (Op::Write { file: call.op.file(), offset, len: 8 }, 1));
    });
    assert_eq!((files, gaps), (vec![[5000, 40_000]; 400], vec![]));
}

#[test]
fn uneven_writes_keep_their_counts_and_say_what_they_lost() {
    let Some(place) = with_crowd() else { return };
    let (files, gaps) = watch_late(&place, ["4", "100000", "uneven"], |_, _| {});
    assert_eq!(files, [[100_000, 400_000]; 4]);
    assert!(
        matches!(&gaps[..], [Event::Unseen { what, .. }] if what.contains("offsets")),
        "{gaps:?}"
    );
}

#[test]
fn a_hundred_threads_are_counted_exactly() {
    let Some(place) = with_crowd() else { return };
    let explained = place.explain("./crowd 100 5000 even");
    for number in 0..100 {
        let counts = explained.counts(&format!("part{number}"), ["write_calls", "write_bytes"]);
        assert_eq!(counts, [5000, 40_000], "{explained}");
    }
}

#[test]
fn only_a_path_too_long_for_the_kernel_is_cut_and_it_is_marked() {
    let Some(place) = Place::for_root() else { return };
    let (long, many) = ("l".repeat(200), "d/".repeat(300));
    let script = format!(
        "mkdir -p {many}; echo > {many}deep
        for level in $(seq 25); do
            mkdir {long}; cd -P {long}
            [ $level != 19 ] || echo > whole
        done; echo > cut"
    );
    let explained = place.explain_words(&["bash", "-ec", &script]);
    let path = |name| explained.file(name)["path"].as_str().unwrap();
    let (top, levels) = (place.dir().display(), format!("{long}/").repeat(19));
    assert_eq!(path("deep"), format!("{top}/{many}deep"));
    assert_eq!(path("whole"), format!("{top}/{levels}whole"));
    assert!(path("cut").starts_with("/…/") && path("cut").ends_with(&format!("/{levels}cut")));
}
