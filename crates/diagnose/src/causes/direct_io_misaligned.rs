//! Direct I/O is refused, or goes through the cache after all.

use super::prelude::*;

const MIN_FALLBACK_BYTES: u64 = 64 * KIB;

#[derive(Serialize)]
pub struct DirectIoMisaligned {
    refused_calls: Count,
    fallback_calls: Count,
    fallback_bytes: Bytes,
    block_bytes: Bytes,
}

impl Rule for DirectIoMisaligned {
    const DEFINITION: Definition = Definition {
        name: "direct-io-misaligned",
        summary: "its direct I/O is refused or goes through the cache",
        scope: Scope::Files,
        needs: Needs::measured(Facts::EVERY_CALL, "the results of calls"),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan {
            excuse_for_no_gain: Some(
                "The calls were refused as reported, but aligned direct I/O is no faster here. Its benefit is that it leaves the page cache alone, which a replay cannot measure.",
            ),
            ..ProofPlan::new(Symptom::Calls, &[Change::AlignedDirect])
        }),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::DD_LARGE_BLOCKS,
        Remedy::worded(Unchanged, |it| {
            format!(
                "Make the buffer's address (posix_memalign), the offset and the length multiples \
                 of {}. If the open itself is refused, the filesystem has no direct I/O",
                it.block_bytes
            )
        }),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(&[Work::Refused, Work::Fallback], is_misaligned);
        let Some(worst) = cost.files.first() else {
            return Judgement::too_few(
                account.total(Work::Direct).count,
                "call",
                "used direct I/O",
            );
        };
        let fallback = cost.work(Work::Fallback);
        let figures = Self {
            refused_calls: Count(cost.work(Work::Refused).count),
            fallback_calls: Count(fallback.count),
            fallback_bytes: Bytes(fallback.bytes),
            block_bytes: Bytes(worst.block_bytes()),
        };
        Judgement::found(figures, cost, account.basis_in_traffic())
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let mut lines = vec![format!("{} asked for direct I/O on {}.", subject.who, subject.what)];
        if self.refused_calls.0 > 0 {
            lines
                .push(format!("The kernel refused {} with EINVAL.", self.refused_calls.of("call")));
        }
        if self.fallback_bytes.0 > 0 {
            let (bytes, calls) = (self.fallback_bytes, self.fallback_calls.of("call"));
            lines.push(format!("{bytes}, in {calls}, went through the page cache instead."));
        }
        lines
    }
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
