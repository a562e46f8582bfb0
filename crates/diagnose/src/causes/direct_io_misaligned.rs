//! Direct I/O is refused, or goes through the cache after all.

use super::inquiry::{Charge, Inquiry, Judgement, UNCHANGED, advice};
use crate::Cause;
use crate::profile::{FileProfile, Work};
use iocause_core::evidence::Facts;
use iocause_core::units::{KIB, show_bytes, show_plural};

const MIN_FALLBACK_BYTES: u64 = 64 * KIB;

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has(Facts::EVERY_CALL) {
        return Judgement::Unknown("the results of calls");
    }
    let suspects = inquiry.suspects(&[Work::Refused, Work::Fallback], is_misaligned);
    if suspects.files.is_empty() {
        let direct_calls = inquiry.total(Work::Direct).count;
        return Judgement::RuledOut(show_plural(direct_calls, "direct call"));
    }
    let (refused, fallback) = (suspects.work(Work::Refused), suspects.work(Work::Fallback));
    let mut evidence =
        vec![format!("{} asked for direct I/O on {}.", suspects.who(), suspects.what())];
    if refused.count > 0 {
        let calls = show_plural(refused.count, "call");
        evidence.push(format!("The kernel refused {calls} with EINVAL."));
    }
    if fallback.bytes > 0 {
        let (bytes, calls) = (show_bytes(fallback.bytes), show_plural(fallback.count, "call"));
        evidence.push(format!("{bytes}, in {calls}, went through the page cache instead."));
    }
    let block = show_bytes(suspects.files[0].block_bytes());
    let cure = format!(
        "Make the buffer's address (posix_memalign), the offset and the length multiples of {block}. \
         If the open itself is refused, the filesystem has no direct I/O"
    );
    let charge = Charge::new(
        Cause::DirectIoMisaligned,
        inquiry.basis_in_traffic(),
        evidence,
        vec![advice(cure, UNCHANGED)],
    );
    inquiry.convict(&suspects, charge)
}

/// Some programs probe for the alignment with a few refused calls, or write a file's tail through
/// the cache. That is no fault while most of the data goes directly.
fn is_misaligned(file: &FileProfile) -> bool {
    let (refused, fallback) = (file.work(Work::Refused), file.work(Work::Fallback));
    let direct_bytes =
        file.reads.bytes.saturating_add(file.writes.bytes).saturating_sub(fallback.bytes);
    let has_given_up =
        refused.count > 0 && direct_bytes == 0 && file.reads.count + file.writes.count > 0;
    has_given_up || (fallback.bytes >= MIN_FALLBACK_BYTES && fallback.bytes >= direct_bytes / 10)
}
