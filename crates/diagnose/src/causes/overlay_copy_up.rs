//! overlayfs copies a file from a lower layer, whole, before it can be changed.

use super::prelude::*;

const MIN_SHARE: f64 = 0.1;
const MIN_COST_NS: u64 = 20_000_000;

#[derive(Serialize)]
pub struct OverlayCopyUp {
    files: Count,
    copied_bytes: Option<Bytes>,
    /// What the program then wrote to those files.
    write_bytes: Option<Bytes>,
    copy_seconds: Seconds,
}

impl Rule for OverlayCopyUp {
    const DEFINITION: Definition = Definition {
        name: "overlay-copy-up",
        summary: "overlayfs copies whole files before they can change",
        scope: Scope::Files,
        needs: Needs::measured(Facts::WAITS, "each call's reasons to wait")
            .and(Facts::EVERY_CALL)
            .partly_in_sums(Facts::DEVICE_REQUESTS),
        claim: Claim::Exclusive,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "For PostgreSQL: put the data directory (PGDATA) on a volume. Stop the server and \
             copy the data there first, since a new container starts from the image again",
        )
        .for_program(Program::Postgres),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: put the data directory (datadir) on a volume. Stop the \
             server and copy the data there first, since a new container starts from the image \
             again",
        )
        .for_program(Program::MySql),
        Remedy::new(
            Unchanged,
            "For Redis and Valkey: put the data directory (dir) on a volume. Stop the server and \
             copy the data there first, since a new container starts from the image again",
        )
        .for_program(Program::Redis),
        Remedy::new(
            Unchanged,
            "For etcd: put the data directory (--data-dir) on a volume. Stop the server and copy \
             the data there first, since a new container starts from the image again",
        )
        .for_program(Program::Etcd),
        Remedy::new(
            Unchanged,
            "For dpkg and apt: install all packages in one RUN step, so that their database is \
             copied only once",
        )
        .for_program(Program::Dpkg),
        Remedy::<Self>::new(
            Unchanged,
            "Keep files that change on a volume or a bind mount (docker run -v, or a \
             PersistentVolume), and not in the image",
        )
        .for_anyone()
        .when(|it| it.write_bytes != Some(Bytes(0))),
        Remedy::<Self>::new(Unchanged, "Open the files read-only where they are only read")
            .when(|it| it.write_bytes == Some(Bytes(0))),
        Remedy::<Self>::new(
            Unchanged,
            "Set owners and modes when the image is built (COPY --chown). The mount option \
             metacopy=on spares the copy for chown and chmod",
        )
        .for_anyone()
        .when(|it| it.write_bytes.is_none_or(|bytes| bytes.0 == 0)),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(&[Work::CopyUp], |file| file.work(Work::CopyUp).ns > 0);
        let copies = cost.work(Work::CopyUp);
        let is_felt =
            account.takes(cost.gross_ns, MIN_SHARE) || copies.mean_ns() >= crate::STALL_NS;
        if cost.gross_ns < MIN_COST_NS || !is_felt {
            return Judgement::too_few(copies.count, "call", "made overlayfs copy a file")
                .costing(account, &cost);
        }
        let figures = Self {
            files: Count(cost.file_count()),
            copied_bytes: (copies.bytes > 0).then_some(Bytes(copies.bytes)),
            write_bytes: account.asked(cost.sum(|file| file.writes).bytes),
            copy_seconds: Seconds::from_ns(copies.ns),
        };
        Judgement::found(figures, cost, Basis::Measured)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let size = self.copied_bytes.map_or(String::new(), |bytes| format!(", {bytes} in all"));
        let written = self.write_bytes.map(|bytes| match bytes {
            Bytes(0) => "It wrote no data there.".to_owned(),
            bytes => format!("It then wrote {bytes}."),
        });
        let copied = format!(
            "Before {} could change {} in a lower layer, overlayfs copied each whole{size}. That took {}.",
            subject.who,
            self.files.of("file"),
            self.copy_seconds,
        );
        [copied].into_iter().chain(written).collect()
    }
}
