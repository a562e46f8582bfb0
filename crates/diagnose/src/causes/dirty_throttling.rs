//! The kernel pauses a writer that dirties the cache faster than the device cleans it.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, UNCHANGED, advice};
use crate::Cause;
use crate::finding::Basis;
use crate::profile::Work;
use iocause_core::evidence::Facts;
use iocause_core::units::{show_bytes, show_nanos, show_plural};

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has(Facts::THROTTLING) {
        return Judgement::Unknown("pauses for write-back");
    }
    let suspects = inquiry.suspects(&[Work::Throttled], |file| file.work(Work::Throttled).ns > 0);
    let pauses = suspects.work(Work::Throttled);
    if !inquiry.takes(suspects.ns, 2.0 * NOTICEABLE_SHARE) {
        return Judgement::RuledOut(show_plural(pauses.count, "pause"));
    }
    let evidence = vec![format!(
        "{} wrote {} faster than the device took it. The kernel paused {}, for {} in all.",
        suspects.who(),
        show_bytes(suspects.sum(|file| file.writes).bytes),
        show_plural(pauses.count, "write"),
        show_nanos(pauses.ns),
    )];
    let cures = vec![
        advice(
            "The device is the limit: write less (compress), or write to a faster one",
            UNCHANGED,
        ),
        advice(
            "If the writes come in bursts, raise the dirty limit (vm.dirty_bytes, the device's \
             bdi/max_bytes, or the cgroup's memory limit)",
            "more unflushed data is lost in a crash",
        ),
    ];
    inquiry
        .convict(&suspects, Charge::new(Cause::DirtyThrottling, Basis::Measured, evidence, cures))
}
