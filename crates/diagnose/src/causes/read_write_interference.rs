//! A scan's reads and write-back take short turns on one device, which then spends its time seeking.

use super::prelude::*;
use iocause_core::disk::DiskCosts;

const MIN_TURNS: u64 = 32;
/// A wait is put down to seeking only where it is more than even this disk takes to transfer the
/// data. Otherwise any slow or throttled device would seem to seek. The kernel's `rotational` flag
/// cannot decide, since virtual disks often set it.
const SLOW_DISK: DiskCosts = DiskCosts { bytes_per_second: 30 * MIB, ..DiskCosts::HDD };
/// A turn is two seeks, there and back.
const MIN_SEEKING_A_TURN_NS: u64 = 3_000_000;
const MIN_SHARE: f64 = 0.2;
const WORKS: [Work; 3] = [Work::ColdRead, Work::FlushBehind, Work::Direct];

#[derive(Serialize)]
pub struct ReadWriteInterference {
    /// How many times a read followed a write.
    turns: Count,
    read_bytes: Bytes,
    write_bytes: Bytes,
    wait_seconds: Seconds,
    /// What a slow disk needs to move those bytes with no seek.
    transfer_seconds: Seconds,
    is_direct: bool,
}

impl Rule for ReadWriteInterference {
    const DEFINITION: Definition = Definition {
        name: "read-write-interference",
        summary: "the disk keeps switching between reading and writing",
        scope: Scope::Files,
        needs: Needs::measured(Facts::DEVICE_READ_BYTES, "the order of device requests")
            .and(Facts::DEVICE_WRITE_BYTES)
            .and(Facts::DEVICE_REQUESTS)
            .and(Facts::CALL_TIMES),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(
            Symptom::Calls,
            &[
                Change::WarmCache,
                Change::WideFlushBehind,
                Change::ReadAhead,
                Change::BatchedFlushes,
            ],
        )),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "For RocksDB: raise compaction_readahead_size and bytes_per_sync to 4 MiB or more",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Data),
        Remedy::<Self>::new(Unchanged, "Read and write 4 MiB or more at a time")
            .when(|it| it.is_direct),
        Remedy::<Self>::new(
            UnchangedOnceFlushed,
            "Start write-back, and read ahead (the device's read_ahead_kb), 4 MiB or more at a time",
        )
        .when(|it| !it.is_direct),
        Remedy::new(Unchanged, "Or keep what is read and what is written on different devices")
            .for_anyone(),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let Some(device) = account.profile.turns().busiest().filter(|it| it.turns > 0) else {
            return Judgement::ruled_out(0, "the disk never switched from writing to reading");
        };
        let mut cost = account.cost(&WORKS, |file| {
            file.info.inode.map(|inode| inode.device) == device.device
                && if file.device_reads.bytes > 0 {
                    is_scanned(file)
                } else {
                    file.device_writes.bytes > 0
                }
        });
        let turns = Count(device.turns);
        let ruled_out = |why| {
            Judgement::ruled_out(
                turns.0,
                format!("the disk switched from writing to reading {}{why}", turns.of("time")),
            )
        };
        if turns.0 < MIN_TURNS {
            return ruled_out("");
        }
        if cost.sum(|file| file.device_reads).bytes < device.read_bytes / 2 {
            return ruled_out(", but the reads are random anyway");
        }
        let wait_ns = cost.ns;
        let transfer_ns =
            SLOW_DISK.transfer_ns(device.read_bytes.saturating_add(device.write_bytes));
        let seeking_ns = wait_ns.saturating_sub(transfer_ns);
        if seeking_ns / turns.0 < MIN_SEEKING_A_TURN_NS || !account.takes(seeking_ns, MIN_SHARE) {
            return ruled_out(", too quickly for seeks to matter");
        }
        let figures = Self {
            turns,
            read_bytes: Bytes(device.read_bytes),
            write_bytes: Bytes(device.write_bytes),
            wait_seconds: Seconds::from_ns(wait_ns),
            transfer_seconds: Seconds::from_ns(transfer_ns),
            is_direct: cost.work(Work::Direct).ns > wait_ns / 2,
        };
        cost.keep_share(seeking_ns as f64 / wait_ns as f64);
        Judgement::found(figures, cost, Basis::Measured)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        vec![
            format!(
                "The disk switched from writing to reading {}. Between two switches it read {} and wrote {} on average.",
                self.turns.of("time"),
                self.read_bytes.per(self.turns),
                self.write_bytes.per(self.turns),
            ),
            format!(
                "{} waited {} for each switch. Even a slow disk transfers that much in {}.",
                subject.who,
                self.wait_seconds.per(self.turns),
                self.transfer_seconds.per(self.turns),
            ),
        ]
    }
}

/// Scattered reads would seek even with no write between them.
fn is_scanned(file: &FileProfile) -> bool {
    // A mapping faults only now and then, so its order is not known.
    file.sequential_reads >= file.reads.count / 2 && file.reads.count > file.read_faults
}
