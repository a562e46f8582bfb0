//! Takes apart the calls that the kernel's half summed while the reader was behind.

use super::record::BurstSums;
use iocause_core::event::{Call, Timing};
use iocause_core::evidence::Facts;
use iocause_core::{Event, Op};

/// What summing has cost.
pub fn notice(is_regular: bool) -> Event {
    match is_regular {
        true => Event::NotVisible(
            "the single times of calls that came too fast, and were summed".to_owned(),
        ),
        false => Event::Unseen {
            facts: Facts::EVERY_CALL,
            what: "the single offsets and sizes of calls that came too fast, and were summed"
                .to_owned(),
        },
    }
}

/// `first` has the time of all the calls, and `span_ns` is from its start to the end of the last. Regular
/// calls are given singly, each with an even part of that time. Others become one call with a count.
pub fn unpack(first: Call, sums: &BurstSums, span_ns: u64, mut send: impl FnMut(Call)) {
    let (count, all) = (u64::from(sums.count), first.timing.unwrap_or_default());
    if sums.is_regular == 0 {
        return send(Call {
            count: sums.count,
            result: Ok(sums.bytes),
            offset_guessed: true,
            ..first
        });
    }
    let part = |ns: u64, index: u64| ns.saturating_mul(index) / count;
    for index in 0..count {
        let elapsed_ns = part(all.elapsed_ns, index + 1) - part(all.elapsed_ns, index);
        let mut call = Call {
            start_ns: first.start_ns + part(span_ns, index),
            timing: Some(Timing { elapsed_ns, ..all }),
            ..first
        };
        if let Op::Read { offset, .. } | Op::Write { offset, .. } = &mut call.op {
            *offset = offset.wrapping_add(index.wrapping_mul(sums.stride.cast_unsigned()));
        }
        send(call);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::FileId;
    use iocause_core::event::TaskId;

    #[test]
    fn a_backward_scan_keeps_its_offsets_and_its_whole_time() {
        let read = |offset| Op::Read { file: FileId(0), offset, len: 8 };
        let timing = Some(Timing { elapsed_ns: 10, ..Timing::default() });
        let first = Call { timing, ..Call::new(TaskId(1), 100, read(16)) };
        let sums = BurstSums { end_ns: 0, bytes: 24, stride: -8, count: 3, is_regular: 1 };
        let mut calls = Vec::new();
        unpack(first, &sums, 30, |it| {
            calls.push((it.start_ns, it.op, it.timing.unwrap().elapsed_ns))
        });
        assert_eq!(calls, [(100, read(16), 3), (110, read(8), 3), (120, read(0), 4)]);
    }
}
