//! Calls that flush nothing wait for the journal, or for a page that is being written out.

use super::prelude::*;
use crate::device_time::culprits;
use crate::profile::FileWait;
use iocause_core::wait::CallKind;

const MIN_SHARE: f64 = 0.1;
/// Any busy filesystem has a few short waits for a commit.
const MIN_COST_NS: u64 = 50_000_000;

#[derive(Serialize)]
pub struct JournalStall {
    waits: Count,
    journal_seconds: Seconds,
    /// For pages that may not change while they are written out.
    page_seconds: Seconds,
    longest_seconds: Seconds,
}

impl Rule for JournalStall {
    const DEFINITION: Definition = Definition {
        name: "journal-stall",
        summary: "it waits for the journal or for write-back",
        scope: Scope::Surroundings,
        needs: Needs::measured(Facts::WAITS, "the reasons for waits"),
        claim: Claim::Shared,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "Keep the files that must not stall, such as logs, on another filesystem than the \
             one that takes heavy writes and flushes",
        )
        .for_anyone(),
        Remedy::new(
            Unchanged,
            "For PostgreSQL: keep wal_recycle and wal_init_zero on, as by default, and raise \
             min_wal_size (80MB), so that the log is written to space that is already allocated",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log),
        Remedy::new(
            Unchanged,
            "For PostgreSQL: keep checkpoint_flush_after at its default of 256kB, and set \
             backend_flush_after too, so that little dirty data builds up",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Data),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: set innodb_flush_method = O_DIRECT, so that its tables leave \
             no dirty data for the filesystem to write out",
        )
        .for_program(Program::MySql),
        Remedy::new(
            LosesMoreUnflushed,
            "For Redis and Valkey: no-appendfsync-on-rewrite yes keeps the log's flushes from \
             holding up its writes while a snapshot is saved",
        )
        .for_program(Program::Redis)
        .on(FileRole::Log),
        Remedy::ROCKSDB_SMOOTH_WRITES,
        Remedy::ETCD_OWN_DEVICE,
        Remedy::new(
            LosesBuffer,
            "For the JVM: a write to the GC log or to hsperfdata can stall every thread. Use \
             -Xlog:async (Java 17 and later) and -XX:+PerfDisableSharedMem, which hides the \
             process from jps and jstat",
        )
        .for_program(Program::Jvm),
        Remedy::<Self>::new(
            Unchanged,
            "Mount with noatime and lazytime, so that reads and overwrites seldom need the \
             journal",
        )
        .for_anyone()
        .when(|it| it.journal_seconds >= it.page_seconds),
        Remedy::<Self>::new(
            Unchanged,
            "Do not change a page while it is being written out: append whole blocks, or write \
             from a thread that may wait",
        )
        .when(|it| it.journal_seconds < it.page_seconds),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.waits(|wait| {
            is_stalled(wait, WaitReason::Journal) || is_stalled(wait, WaitReason::PageLock)
        });
        let is_felt =
            account.takes(cost.gross_ns, MIN_SHARE) || cost.waits.longest_ns >= crate::STALL_NS;
        if cost.gross_ns < MIN_COST_NS || !is_felt {
            return Judgement::too_few(
                cost.waits.count,
                "wait",
                "arose from the journal or a locked page, outside fsync",
            )
            .costing(account, &cost);
        }
        let seconds = |reason| {
            Seconds::from_ns(cost.total(|file| file.waited(|it| is_stalled(it, reason)).ns))
        };
        let figures = Self {
            waits: Count(cost.waits.count),
            journal_seconds: seconds(WaitReason::Journal),
            page_seconds: seconds(WaitReason::PageLock),
            longest_seconds: Seconds::from_ns(cost.waits.longest_ns),
        };
        let worst = cost.files[0];
        let stack =
            worst.waits.iter().filter(|it| is_stalled(it, it.reason)).max_by_key(|it| it.tally.ns);
        let found = Judgement::found(figures, cost, Basis::Measured)
            .with_stack(stack.and_then(|it| it.stack.as_ref()));
        match account.profile.host().devices.under(worst.filesystem()) {
            Some(device) => found.on_device(&device.info.name, culprits(device)),
            None => found,
        }
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let (seconds, what) = match self.journal_seconds >= self.page_seconds {
            true => (self.journal_seconds, "the filesystem's journal"),
            false => (self.page_seconds, "pages that were being written out"),
        };
        vec![
            format!("{} waited {seconds} for {what}, in calls other than fsync.", subject.who),
            format!(
                "There were {}, and the longest took {}.",
                self.waits.of("such wait"),
                self.longest_seconds
            ),
        ]
    }
}

fn is_stalled(wait: &FileWait, reason: WaitReason) -> bool {
    use Work::*;
    let asks_for_device =
        matches!(wait.work, Some(Flush | FlushBehind | HiddenFlush | CopyUp | Delete));
    // A reader waits for a locked page while another task reads it in, which is no stall.
    let is_read = wait.call == CallKind::Read || matches!(wait.work, Some(HiddenRead | Loading));
    wait.reason == reason
        && !asks_for_device
        && (reason == WaitReason::Journal || (reason == WaitReason::PageLock && !is_read))
}
