//! A scan that could be foreseen waits for the device at every read.

use super::prelude::*;
use crate::profile::Scan;

const MIN_WAITS: u64 = 64;
const MIN_WAITS_OF_A_FILE: u64 = 16;
const MIN_PREDICTED_WAITS: u64 = 500;

#[derive(Serialize)]
pub struct MissedReadahead {
    order: Order,
    is_mapped: bool,
    waits: Count,
    mean_read_bytes: Bytes,
    mean_wait_seconds: Option<Seconds>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Order {
    Forward,
    Backward,
    Strided,
}

impl Rule for MissedReadahead {
    const DEFINITION: Definition = Definition {
        name: "missed-readahead",
        summary: "a predictable scan waits for every read",
        scope: Scope::Files,
        needs: Needs::traffic(Facts::DEVICE_READ_BYTES, "the device reads of each call")
            .and(Facts::EVERY_CALL)
            .in_sums(Facts::DEVICE_REQUESTS),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(
            Symptom::Calls,
            &[Change::WarmCache, Change::ReadAhead, Change::Fix],
        )),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "For RocksDB: set ReadOptions::readahead_size for scans, and \
             compaction_readahead_size for compactions, to 2 MiB",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Data),
        Remedy::new(
            Unchanged,
            "For PostgreSQL: load the table with pg_prewarm before the scan, or raise \
             effective_io_concurrency for bitmap scans",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Data),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: lower innodb_read_ahead_threshold (56 pages by default), so \
             that InnoDB reads ahead sooner",
        )
        .for_program(Program::MySql)
        .on(FileRole::Data),
        Remedy::new(
            Unchanged,
            "For SQLite: if the database fits in memory, read it once beforehand (cat FILE \
             >/dev/null)",
        )
        .for_program(Program::Sqlite)
        .on(FileRole::Data),
        Remedy::DD_LARGE_BLOCKS,
        Remedy::<Self>::new(
            Unchanged,
            "Read-ahead is off: raise the device's read_ahead_kb, or drop the program's \
             POSIX_FADV_RANDOM or MADV_RANDOM",
        )
        .for_anyone()
        .when(|it| it.order == Order::Forward),
        Remedy::<Self>::new(
            Unchanged,
            "Announce the next megabyte of reads with posix_fadvise(POSIX_FADV_WILLNEED), or read \
             larger pieces",
        )
        .when(|it| it.order != Order::Forward),
        Remedy::<Self>::FIX.when(|it| !it.is_mapped && it.order != Order::Forward),
        Remedy::POSTGRES_TABLE_NAME,
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(&[Work::MissedRead], |file| {
            let waits = file.work(Work::MissedRead).count;
            waits >= MIN_WAITS_OF_A_FILE && waits >= file.work(Work::ColdRead).count / 4
        });
        let waits = cost.work(Work::MissedRead);
        let basis = account.basis_in_traffic();
        let has_cost = match basis {
            Basis::Measured => account.takes(cost.ns, NOTICEABLE_SHARE),
            Basis::Predicted => waits.count >= MIN_PREDICTED_WAITS,
        };
        if waits.count < MIN_WAITS || !has_cost {
            return Judgement::too_few(
                account.total(Work::MissedRead).count,
                "read",
                "in a predictable scan waited for the disk",
            );
        }
        let worst = cost.files[0];
        let figures = Self {
            order: match worst.missed_scan.leader() {
                Some(Scan::Forward) => Order::Forward,
                Some(Scan::Backward) => Order::Backward,
                Some(Scan::Strided) | None => Order::Strided,
            },
            is_mapped: worst.reads.count <= worst.read_faults,
            waits: Count(waits.count),
            mean_read_bytes: Bytes(waits.mean_bytes()),
            mean_wait_seconds: account.seconds(waits.mean_ns()),
        };
        Judgement::found(figures, cost, basis).with_stack(worst.missed_stack.leader())
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let Subject { who, what, .. } = subject;
        let order = match self.order {
            Order::Forward => "from start to end",
            Order::Backward => "backward",
            Order::Strided => "at a fixed stride",
        };
        let waited = match self.mean_wait_seconds {
            Some(each) => format!("waited for the device, {each} each"),
            None => "would wait for the device from a cold start".to_owned(),
        };
        vec![
            format!("{who} read {what} {order}, {} at a time.", self.mean_read_bytes),
            format!("The kernel did not read ahead, so {} {waited}.", self.waits.of("read")),
        ]
    }
}
