//! Calls wait for an NFS server or a FUSE daemon.

use super::prelude::*;
use crate::profile::WaitTally;
use iocause_core::wait::CallKind;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MIN_SHARE: f64 = 0.2;
const MIN_COST_NS: u64 = 20_000_000;
const MAX_ROWS: usize = 20;
const DESCRIBED_KINDS: usize = 3;

#[derive(Serialize)]
pub struct RemoteRoundTrips {
    /// The calls that waited.
    calls: Count,
    waits: Count,
    wait_seconds: Seconds,
    /// Costliest first.
    by_call: Vec<Row>,
    by_file: Vec<Row>,
}

impl Rule for RemoteRoundTrips {
    const DEFINITION: Definition = Definition {
        name: "remote-round-trips",
        summary: "its calls wait for a file server",
        scope: Scope::Files,
        needs: Needs::measured(Facts::WAITS, "the reasons for waits"),
        claim: Claim::Shared,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::SQLITE_TRANSACTION,
        Remedy::POSTGRES_SHARED_BUFFERS,
        Remedy::MYSQL_BUFFER_POOL,
        Remedy::ROCKSDB_BLOCK_CACHE,
        Remedy::<Self>::new(
            Unchanged,
            "Touch fewer names, or let the client cache them for longer: actimeo= and \
             lookupcache=all on NFS, attr_timeout and entry_timeout on FUSE. Other clients' \
             changes then show later",
        )
        .when(|it| !it.is_data()),
        Remedy::<Self>::new(Unchanged, "Read and write in larger pieces, or with several at once")
            .when(|it| it.is_data()),
        Remedy::new(
            Unchanged,
            "If no other machine needs the files, keep them on a local disk or a block volume",
        )
        .for_anyone(),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.waits(|wait| wait.reason == WaitReason::Remote);
        if cost.ns < MIN_COST_NS || !account.is_felt(&cost, MIN_SHARE) {
            return Judgement::too_few(cost.waits.count, "wait", "arose from a file server")
                .costing(account, &cost);
        }
        let (mut by_call, mut by_file) = (BTreeMap::new(), BTreeMap::new());
        for (rank, file) in cost.files.iter().enumerate() {
            for wait in file.waits.iter().filter(|wait| wait.reason == WaitReason::Remote) {
                let add = |(calls, waits): &mut (u64, WaitTally)| {
                    *calls += wait.calls;
                    *waits += wait.tally;
                };
                add(by_call.entry((None, wait.call)).or_default());
                if rank < MAX_ROWS {
                    add(by_file.entry((file.name(), wait.call)).or_default());
                }
            }
        }
        let figures = Self {
            calls: Count(by_call.values().map(|(calls, _)| calls).sum()),
            waits: Count(cost.waits.count),
            wait_seconds: Seconds::from_ns(cost.waits.ns),
            by_call: rows(by_call),
            by_file: rows(by_file),
        };
        Judgement::found(figures, cost, Basis::Measured)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let kinds = self.by_call.iter().take(DESCRIBED_KINDS).map(|row| {
            format!(
                "{} at {} each",
                row.calls.of(&format!("{} call", row.call)),
                row.mean_call_seconds
            )
        });
        vec![
            format!(
                "{} waited {} for the filesystem's server, {} in {} on {}.",
                subject.who,
                self.wait_seconds,
                self.waits.of("time"),
                self.calls.of("call"),
                subject.what,
            ),
            format!("Most of it went to {}.", kinds.collect::<Vec<_>>().join(", ")),
        ]
    }
}

#[derive(Serialize)]
struct Row {
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    call: CallKind,
    calls: Count,
    waits: Count,
    seconds: Seconds,
    mean_call_seconds: Seconds,
}

impl RemoteRoundTrips {
    fn is_data(&self) -> bool {
        use CallKind::*;
        self.by_call.first().is_some_and(|row| matches!(row.call, Read | Write | Flush | Fault))
    }
}

fn rows(sums: BTreeMap<(Option<String>, CallKind), (u64, WaitTally)>) -> Vec<Row> {
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, (_, waits))| Reverse(waits.ns));
    let row = |((path, call), (calls, waits)): (_, (u64, WaitTally))| Row {
        path,
        call,
        calls: Count(calls),
        waits: Count(waits.count),
        seconds: Seconds::from_ns(waits.ns),
        mean_call_seconds: Seconds::from_ns(waits.ns).per(Count(calls)),
    };
    sums.into_iter().take(MAX_ROWS).map(row).collect()
}
