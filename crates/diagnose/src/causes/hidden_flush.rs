//! `close`, `rename`, `umount` or the like writes data out, though no flush was asked for.

use super::prelude::*;
use iocause_core::wait::CallKind;

const MIN_SHARE: f64 = 0.1;
const MIN_COST_NS: u64 = 20_000_000;
/// So much takes most disks a noticeable time, even if this one took it quickly.
const LARGE_FLUSH_BYTES: u64 = 64 * MIB;

#[derive(Serialize)]
pub struct HiddenFlush {
    call: CallKind,
    /// `None` for calls that are seen only by their waits.
    calls: Option<Count>,
    /// What the calls themselves sent to the device, where that was seen.
    flushed_bytes: Option<Bytes>,
    flush_seconds: Seconds,
}

impl Rule for HiddenFlush {
    const DEFINITION: Definition = Definition {
        name: "hidden-flush",
        summary: "data is flushed though it asked for no flush",
        scope: Scope::Files,
        needs: Needs::measured(Facts::WAITS, "the reasons for waits"),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(Symptom::DeviceWrites, &[Change::NewFiles]).excusing(
"A replay can spare only the flush of a file that is truncated or replaced, and that gained nothing.")),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::REDIS_FEWER_SNAPSHOTS.when(|it| it.call != CallKind::Unmount),
        Remedy::<Self>::new(
            LosesBatch,
            "Replace the file less often, such as once for many changes",
        )
        .when(|it| matches!(it.call, CallKind::Close | CallKind::Rename)),
        Remedy::<Self>::new(
            LeavesBrokenFiles,
            "Or, if it can be made again after a crash, write each version under a name that is \
             new",
        )
        .when(|it| matches!(it.call, CallKind::Close | CallKind::Rename)),
        Remedy::<Self>::new(
            Unchanged,
            "Make this call from a thread that may wait, or start write-back earlier with \
             sync_file_range",
        )
        .when(|it| !matches!(it.call, CallKind::Close | CallKind::Rename | CallKind::Unmount)),
        Remedy::<Self>::new(
            Unchanged,
            "Keep heavy writers off this filesystem, since unmounting writes out all of its \
             dirty data",
        )
        .for_anyone()
        .when(|it| it.call == CallKind::Unmount),
        Remedy::<Self>::new(
            LosesEverything,
            "Or mount an overlay whose contents are thrown away with the option volatile",
        )
        .for_anyone()
        .when(|it| it.call == CallKind::Unmount),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(&[Work::HiddenFlush], |file| file.work(Work::HiddenFlush).ns > 0);
        let flushes = cost.work(Work::HiddenFlush);
        let is_felt = account.takes(cost.gross_ns, MIN_SHARE)
            || flushes.bytes >= LARGE_FLUSH_BYTES
            || cost.waits.longest_ns >= crate::STALL_NS;
        if cost.gross_ns < MIN_COST_NS || !is_felt {
            return Judgement::too_few(
                flushes.count.max(cost.waits.count),
                "call",
                "wrote data out without being asked to",
            )
            .costing(account, &cost);
        }
        let worst = cost.files[0];
        let waits = worst.waits.iter().filter(|wait| wait.work == Some(Work::HiddenFlush));
        let longest = waits.max_by_key(|wait| wait.tally.ns);
        let call = worst.flushing_call.leader().copied().or(longest.map(|wait| wait.call));
        let figures = Self {
            call: call.unwrap_or(CallKind::Other),
            calls: (flushes.count > 0).then_some(Count(flushes.count)),
            flushed_bytes: (flushes.bytes > 0).then_some(Bytes(flushes.bytes)),
            flush_seconds: Seconds::from_ns(flushes.ns),
        };
        Judgement::found(figures, cost, Basis::Measured)
            .with_stack(longest.and_then(|it| it.stack.as_ref()))
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let (call, why) = match self.call {
            CallKind::Close => (
                "close",
                "A filesystem does that for a file that was truncated and written again, so that a crash cannot leave it empty.",
            ),
            CallKind::Rename => (
                "rename",
                "A filesystem does that for a file that replaces another, so that a crash cannot leave it empty.",
            ),
            CallKind::Unmount => (
                "umount",
                "Unmounting writes out all that is dirty on the filesystem, or on the one under an overlay, whoever wrote it.",
            ),
            CallKind::Open | CallKind::Delete => (
                "truncation or deletion",
                "A file's pages cannot be dropped while they are being written out.",
            ),
            _ => (
                "calls that ask for no flush",
                "The kernel had to write the file out before it could go on.",
            ),
        };
        let bytes = self.flushed_bytes.map_or("data".to_owned(), |bytes| bytes.to_string());
        let times = self.calls.map_or(String::new(), |calls| format!(" ({})", calls.of("call")));
        vec![
            format!(
                "{} asked for no flush, but spent {} in {call}{times} while {bytes} went to the device.",
                subject.who, self.flush_seconds
            ),
            why.to_owned(),
        ]
    }
}
