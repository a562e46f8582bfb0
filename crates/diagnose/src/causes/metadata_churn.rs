//! The same files are stat'ed, listed or looked up in vain, over and over.

use super::prelude::*;
use iocause_core::event::FileKind;

/// A program that checks a path a few times is only being careful.
const MIN_LOOKUPS_OF_A_FILE: u64 = 20;
const MIN_LISTINGS_OF_A_DIRECTORY: u64 = 20;
const MIN_CALLS: u64 = 5000;
const MIN_PREDICTED_CALLS: u64 = 50_000;
/// Entering and leaving the kernel is outside the measured time, and costs more than a cached `stat`.
const MIN_SHARE: f64 = NOTICEABLE_SHARE;
const MIN_SHARE_OF_LISTINGS: f64 = 0.2;
const MIN_COST_NS: u64 = 20_000_000;

#[derive(Serialize)]
pub struct MetadataChurn {
    paths: Count,
    /// Calls of the `stat` family, and opens that failed.
    lookups: Count,
    failed_lookups: Count,
    listings: Count,
    is_listing: bool,
    kernel_seconds: Option<Seconds>,
}

impl Rule for MetadataChurn {
    const DEFINITION: Definition = Definition {
        name: "metadata-churn",
        summary: "it looks up the same files over and over",
        scope: Scope::Files,
        needs: Needs::measured(Facts::EVERY_CALL, "every lookup"),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(Symptom::Calls, &[Change::RememberedLookups])),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::new(
            Unchanged,
            "Shorten the search path, or remember which names are absent",
        )
        .when(|it| !it.is_listing && it.failed_lookups.0 > it.lookups.0 / 2),
        Remedy::new(
            Unchanged,
            "Keep the answer, and ask again only on a timer or when inotify reports a change",
        ),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost =
            account.cost(&[Work::Lookup, Work::List], |file| is_polled(file) || is_relisted(file));
        let (lookups, listing) = (cost.work(Work::Lookup), cost.work(Work::List));
        let is_listing = listing.ns > lookups.ns;
        let min_share = if is_listing { MIN_SHARE_OF_LISTINGS } else { MIN_SHARE };
        let calls = (lookups + listing).count;
        let basis = account.basis_in_time(cost.ns, min_share, calls >= MIN_PREDICTED_CALLS);
        let is_large = (calls >= MIN_CALLS || is_listing)
            && (cost.ns >= MIN_COST_NS || !account.trusts_times());
        let Some(basis) = basis.filter(|_| is_large) else {
            return Judgement::too_few(
                calls,
                "lookup",
                "went to a path that is looked up very often",
            )
            .costing(account, &cost);
        };
        let figures = Self {
            paths: Count(cost.files.len() as u64),
            lookups: Count(lookups.count),
            failed_lookups: Count(cost.total(|file| file.failed_lookups)),
            listings: Count(cost.total(|file| if is_relisted(file) { file.opens } else { 0 })),
            is_listing,
            kernel_seconds: account.seconds(cost.ns),
        };
        Judgement::found(figures, cost, basis)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let (who, paths) = (&subject.who, self.paths.of("path"));
        let mut lines = vec![match self.is_listing {
            true => format!("{who} listed the same directories {}.", self.listings.of("time")),
            false => format!(
                "{who} made {} on the same {paths}.",
                self.lookups.of("stat or lookup call")
            ),
        }];
        if self.failed_lookups.0 > self.lookups.0 / 10 {
            lines.push(format!("{} of them found nothing.", self.failed_lookups));
        }
        lines.extend(
            self.kernel_seconds.map(|seconds| format!("That took {seconds} inside the kernel.")),
        );
        lines
    }
}

/// One `stat` for each open is what opening a file costs.
fn is_polled(file: &FileProfile) -> bool {
    let excused =
        file.opens.saturating_mul(3).saturating_add(file.lives.saturating_sub(1).saturating_mul(8));
    file.is_single()
        && file.work(Work::Lookup).count >= MIN_LOOKUPS_OF_A_FILE.saturating_add(excused)
}

fn is_relisted(file: &FileProfile) -> bool {
    file.info.kind == FileKind::Directory
        && file.opens.min(file.work(Work::List).count) >= MIN_LISTINGS_OF_A_DIRECTORY
}
