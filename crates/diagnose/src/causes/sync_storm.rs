//! Many flushes, each of which waits for the device to make a little data durable.

use super::prelude::*;

/// With more data than this, a flush spends its time on the data and not on the wait.
const MAX_BYTES_A_FLUSH: u64 = 128 * KIB;
const MIN_FLUSHES: u64 = 40;
/// On a slow device, fewer flushes are a storm if they take this long and much of the run.
const MIN_SLOW_FLUSHES: u64 = 16;
const SLOW_FLUSHES_NS: u64 = 200_000_000;
const MIN_PREDICTED_FLUSHES: u64 = 100;

#[derive(Serialize)]
pub struct SyncStorm {
    flushes: Count,
    flushed_bytes: Bytes,
    flush_seconds: Option<Seconds>,
    flush_kind: FlushKind,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum FlushKind {
    SynchronousWrite,
    OnePerFile,
    OnePerRecord,
}

impl Rule for SyncStorm {
    const DEFINITION: Definition = Definition {
        name: "sync-storm",
        summary: "it flushes (fsync) too often, with little data each time",
        scope: Scope::Files,
        needs: Needs::measured(Facts::empty(), "device writes").in_sums(Facts::DEVICE_REQUESTS),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(Symptom::Calls, &[Change::BatchedFlushes])),
    };

    const SHARED_REMEDIES: &[Remedy<Self>] = Remedy::FEWER_FLUSHES;
    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            LosesBatch,
            "For the JVM: in your own code, call FileChannel.force or FileDescriptor.sync once \
             for each batch, and open without SYNC, DSYNC, \"rws\" or \"rwd\". In a server, use \
             its own setting for how often it flushes",
        )
        .for_program(Program::Jvm),
        Remedy::new(SafeOnlyAtEnd, "For git: git config core.fsyncMethod batch")
            .for_program(Program::Git),
        Remedy::new(
            SafeOnlyAtEnd,
            "For rsync: drop --fsync, and run sync -f DESTINATION once afterwards",
        )
        .for_program(Program::Rsync),
        Remedy::<Self>::new(
            LosesBatch,
            "Drop O_SYNC or O_DSYNC (or the sync mount option), and call fdatasync once for each \
             batch",
        )
        .when(|it| it.flush_kind == FlushKind::SynchronousWrite),
        Remedy::<Self>::new(
            LosesBatch,
            "Write all the files first, flush once with syncfs, and only then rename them or \
             report them as saved",
        )
        .when(|it| it.flush_kind == FlushKind::OnePerFile),
        Remedy::<Self>::new(
            LosesBatch,
            "Flush once for each batch of records, or on a timer, not after every write",
        )
        .when(|it| it.flush_kind == FlushKind::OnePerRecord),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let flushed_bytes = |file: &FileProfile| account.written_bytes(file);
        let cost = account.cost(&[Work::Flush], |file| {
            let flushes = file.work(Work::Flush).count;
            flushes > 0 && flushed_bytes(file) / flushes <= MAX_BYTES_A_FLUSH
        });
        let flushes = cost.work(Work::Flush);
        let is_storm = flushes.count >= MIN_FLUSHES
            || (flushes.count >= MIN_SLOW_FLUSHES
                && flushes.ns >= SLOW_FLUSHES_NS
                && account.takes(flushes.ns, 0.3));
        // A flush is slow enough for even a log's times to show whether it cost anything.
        let is_large = account.takes(cost.ns, NOTICEABLE_SHARE)
            || (flushes.count >= MIN_PREDICTED_FLUSHES
                && (!account.has(Facts::CALL_TIMES) || account.takes(cost.ns, 0.0)));
        let basis = account.basis_in_time(cost.ns, NOTICEABLE_SHARE, is_large);
        let Some(basis) = basis.filter(|_| is_storm) else {
            return Judgement::too_few(
                account.total(Work::Flush).count,
                "call",
                "flushed data, as fsync does",
            )
            .costing(account, &cost);
        };
        let figures = Self {
            flushes: Count(flushes.count),
            flushed_bytes: Bytes(cost.total(flushed_bytes)),
            flush_seconds: account.has(Facts::CALL_TIMES).then(|| Seconds::from_ns(flushes.ns)),
            flush_kind: if cost.total(|file| file.sync_calls) < flushes.count / 2 {
                FlushKind::SynchronousWrite
            } else if cost.file_count() > flushes.count / 2 {
                FlushKind::OnePerFile
            } else {
                FlushKind::OnePerRecord
            },
        };
        Judgement::found(figures, cost, basis)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let is_by_writes = self.flush_kind == FlushKind::SynchronousWrite;
        let mut lines = vec![format!(
            "{} made {} for {} of data, which is {} each.",
            subject.who,
            self.flushes.of(if is_by_writes { "synchronous write" } else { "flush" }),
            self.flushed_bytes,
            self.flushed_bytes.per(self.flushes),
        )];
        lines.extend(self.flush_seconds.map(|all| {
            format!(
                "Each waited for the device: {} on average, {all} in all.",
                all.per(self.flushes)
            )
        }));
        lines
    }
}
