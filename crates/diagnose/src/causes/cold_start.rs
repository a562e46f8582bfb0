//! Loading executables, libraries and modules from the device takes much of the run.

use super::prelude::*;
use crate::account::Cell;
use crate::loading::is_program_file;

const MIN_SHARE: f64 = 0.2;
/// Any program may find a few of its pages gone, and nobody waits for that.
const MIN_COST_NS: u64 = 50_000_000;
const MIN_BYTES: u64 = MIB;

#[derive(Serialize)]
pub struct ColdStart {
    files: Count,
    device_read_bytes: Bytes,
    device_read_requests: Option<Count>,
    load_seconds: Seconds,
}

impl Rule for ColdStart {
    const DEFINITION: Definition = Definition {
        name: "cold-start",
        summary: "its code is loaded from the disk",
        scope: Scope::Tree,
        needs: Needs::measured(Facts::DEVICE_READ_BYTES, "device reads").and(Facts::CALL_TIMES),
        claim: Claim::Exclusive,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "For the JVM: keep the classes in one archive. Run once with \
             -XX:ArchiveClassesAtExit=app.jsa (Java 13 and later), and from then on with \
             -XX:SharedArchiveFile=app.jsa",
        )
        .for_program(Program::Jvm),
        Remedy::new(
            Unchanged,
            "For Python: python -X importtime shows the costly imports. Move them into the \
             functions that need them",
        )
        .for_program(Program::Python),
        Remedy::new(Unchanged, "For PostgreSQL: if the files are those of LLVM, set jit = off")
            .for_program(Program::Postgres),
        Remedy::new(
            Unchanged,
            "A second start is quick while these files stay in the page cache. To speed up the \
             first, read them beforehand (vmtouch -t DIRECTORY), or load fewer of them at \
             start-up",
        )
        .for_anyone(),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let is_cold = |cell: &Cell<'_>| {
            matches!(cell.work, Work::ColdRead | Work::MissedRead)
                || cell.wait.is_some_and(|it| {
                    matches!(it.reason, WaitReason::DataRead | WaitReason::MetadataRead)
                })
        };
        let cost = account.cells(|cell| {
            (cell.work == Work::Loading || (is_cold(cell) && is_program_file(cell.file))).into()
        });
        let read = cost.sum(|file| file.device_reads);
        let is_costly =
            account.trusts_times() && cost.ns >= MIN_COST_NS && account.takes(cost.ns, MIN_SHARE);
        if read.bytes < MIN_BYTES || !is_costly {
            return Judgement::ruled_out(
                read.bytes,
                format!("{} of code was read from the disk", Bytes(read.bytes)),
            )
            .costing(account, &cost);
        }
        let figures = Self {
            files: Count(cost.file_count()),
            device_read_bytes: Bytes(read.bytes),
            device_read_requests: account.requests(read.count),
            load_seconds: Seconds::from_ns(cost.ns),
        };
        Judgement::found(figures, cost, Basis::Measured)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        vec![
            format!(
                "{} loaded {} of code and modules that were not in the page cache.",
                subject.who,
                self.files.of("file")
            ),
            format!(
                "The device read {}{}, and that took {}.",
                self.device_read_bytes,
                in_requests(self.device_read_requests),
                self.load_seconds
            ),
        ]
    }
}
