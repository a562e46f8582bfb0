//! The work of creating, opening, listing and deleting files outweighs their data.

use super::prelude::*;
use crate::loading::is_program_file;
use iocause_core::event::FileKind;
use std::cmp::Reverse;
use strum::IntoEnumIterator;

const MAX_BYTES_A_FILE: u64 = 64 * KIB;
const MIN_FILES: u64 = 500;
const MIN_PREDICTED_FILES: u64 = 2000;
const MIN_SHARE: f64 = 0.25;

/// The first read or write of a file sets up its blocks and pages, so it too is a cost for each file.
const WORKS: &[Work] = &[
    Work::Open,
    Work::Create,
    Work::Lookup,
    Work::List,
    Work::Delete,
    Work::HiddenFlush,
    Work::Housekeeping,
    Work::Layout,
    Work::ColdRead,
    Work::TinyRead,
    Work::TinyWrite,
    Work::Copy,
];

#[derive(Serialize)]
pub struct SmallFiles {
    dominant: Part,
    /// Those that had the dominant cost.
    files: Count,
    directories: Count,
    calls: Count,
    write_calls: Count,
    moved_bytes: Bytes,
    /// Most of the files are a git repository's loose objects.
    is_reading_git_objects: bool,
    cold_read_seconds: Option<Seconds>,
    cold_metadata_seconds: Option<Seconds>,
    creation_seconds: Option<Seconds>,
    deletion_seconds: Option<Seconds>,
    cached_call_seconds: Option<Seconds>,
}

/// The parts of what small files cost. Each has another cure.
#[derive(Clone, Copy, PartialEq, Serialize, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
enum Part {
    ColdReads,
    ColdMetadata,
    Creation,
    Deletion,
    CachedCalls,
}

impl Rule for SmallFiles {
    const DEFINITION: Definition = Definition {
        name: "small-files",
        summary: "it works through very many small files",
        scope: Scope::Tree,
        needs: Needs::measured(Facts::EVERY_CALL, "opens"),
        claim: Claim::Exclusive,
        proof: Some(ProofPlan::new(Symptom::Calls, &[Change::WarmCache, Change::OneFile])),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::new(
            Unchanged,
            "For dpkg and apt: install less, with apt-get --no-install-recommends, and dpkg \
             --path-exclude for files such as manuals",
        )
        .for_program(Program::Dpkg)
        .when(|it| it.dominant == Part::Creation),
        Remedy::POSTGRES_WORK_MEM,
        Remedy::new(
            Unchanged,
            "For PostgreSQL: each table, partition and index has files of its own. Use fewer \
             partitions, and keep temporary tables for a whole session",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Data),
        Remedy::MYSQL_TEMPORARY_TABLES,
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: each table and partition is a file. Use fewer, or keep small \
             tables together in a shared tablespace",
        )
        .for_program(Program::MySql)
        .on(FileRole::Data),
        Remedy::new(
            LongerRecovery,
            "For RocksDB: make fewer, larger files, by raising write_buffer_size and \
             target_file_size_base (both 64 MiB by default) and calling DB::Flush less often",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Data),
        Remedy::SQLITE_TRANSACTION,
        Remedy::SQLITE_WAL,
        Remedy::<Self>::new(Unchanged, "For git: pack the loose objects with git gc")
            .for_program(Program::Git)
            .when(|it| it.is_reading_git_objects),
        Remedy::<Self>::new(
            Unchanged,
            "For tar: extract only what is needed (tar xf ARCHIVE MEMBER...), or read the members \
             without making files (tar xf ARCHIVE --to-stdout)",
        )
        .for_program(Program::Tar)
        .when(|it| it.write_calls.0 > 0),
        Remedy::<Self>::new(Unchanged, "Read several files at once (xargs -P, or threads), so that their waits overlap")
            .when(|it| it.dominant == Part::ColdReads),
        Remedy::<Self>::new(Unchanged, "Walk several directories at once, or visit each one's entries in the order of their inode numbers")
            .when(|it| it.dominant == Part::ColdMetadata),
        Remedy::<Self>::new(LosesEverything, "If the files are temporary, create them on a tmpfs")
            .when(|it| it.dominant == Part::Creation),
        Remedy::<Self>::new(Unchanged, "If the whole directory is to go, rename it out of the way, and delete it in the background")
            .when(|it| it.dominant == Part::Deletion),
        Remedy::new(
            Unchanged,
            "Keep the data in fewer, larger files (an archive or a database), or touch only the \
             files that are needed",
        ),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let mut cost = account.cost(WORKS, is_small);
        let (all_files, all_directories) = count(&cost.files);
        let basis = account.basis_in_time(cost.ns, MIN_SHARE, all_files >= MIN_PREDICTED_FILES);
        let Some(basis) = basis.filter(|_| all_files + all_directories >= MIN_FILES) else {
            return Judgement::too_few(all_files, "small file", "had I/O").costing(account, &cost);
        };
        let ns = |part| cost.total(|file| part_ns(file, part));
        let untimed_calls = |part| match part {
            Part::Creation => cost.work(Work::Create).count,
            Part::Deletion => cost.work(Work::Delete).count,
            Part::CachedCalls => cost.work(Work::Open).count,
            Part::ColdReads | Part::ColdMetadata => 0,
        };
        let dominant = Part::iter()
            .max_by_key(|part| (ns(*part), untimed_calls(*part)))
            .unwrap_or(Part::CachedCalls);
        let seconds = |part| account.seconds(ns(part));
        // A copy has two trees, and only one of them is to blame.
        let mut blamed = cost.files.clone();
        blamed.retain(|file| part_ns(file, dominant) > 0 || file.spent_ns() == 0);
        blamed.sort_by_cached_key(|file| (!file.is_single(), Reverse(part_ns(file, dominant))));
        let (files, directories) = count(&blamed);
        let is_git_object = |file: &&&FileProfile| {
            !file.is_written() && file.info.path.iter().any(|it| it == "objects")
        };
        let figures = Self {
            dominant,
            files: Count(files),
            directories: Count(directories),
            calls: Count(blamed.iter().map(|file| file.calls()).fold(0, u64::saturating_add)),
            write_calls: Count(cost.sum(|file| file.writes).count),
            moved_bytes: Bytes(
                blamed.iter().map(|file| file.reads + file.writes).sum::<Tally>().bytes,
            ),
            is_reading_git_objects: 2 * blamed.iter().filter(is_git_object).count() > blamed.len(),
            cold_read_seconds: seconds(Part::ColdReads),
            cold_metadata_seconds: seconds(Part::ColdMetadata),
            creation_seconds: seconds(Part::Creation),
            deletion_seconds: seconds(Part::Deletion),
            cached_call_seconds: seconds(Part::CachedCalls),
        };
        cost.files = blamed;
        Judgement::found(figures, cost, basis)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let what = match self.directories.0 {
            0 | 1 => self.files.of("file"),
            _ => format!("{} and {} directories", self.files.of("file"), self.directories),
        };
        let mut lines = vec![format!(
            "{} made {} on {what}, and read or wrote {} for each file.",
            subject.who,
            self.calls.of("call"),
            self.moved_bytes.per(self.files),
        )];
        let mut parts: Vec<(Seconds, &str)> = [
            (self.cold_read_seconds, "waiting for files that were not in the page cache"),
            (self.cold_metadata_seconds, "waiting for inodes and directories that were not cached"),
            (self.creation_seconds, "creating and filling files"),
            (self.deletion_seconds, "deleting"),
            (self.cached_call_seconds, "system calls that needed no disk"),
        ]
        .into_iter()
        .filter_map(|(seconds, words)| Some((seconds?, words)))
        .collect();
        parts.sort_by(|a, b| b.0.0.total_cmp(&a.0.0));
        if let Some((most, _)) = parts.first() {
            let telling = parts.iter().filter(|(seconds, _)| seconds.0 >= most.0 / 5.0);
            let parts: Vec<_> =
                telling.map(|(seconds, words)| format!("{words} ({seconds})")).collect();
            lines.push(format!("The time went to {}.", parts.join(", then ")));
        }
        lines
    }
}

fn is_small(file: &FileProfile) -> bool {
    let moved_bytes = (file.reads + file.writes).bytes.max(file.device_reads.bytes);
    file.lives > 0 && moved_bytes / file.lives <= MAX_BYTES_A_FILE && !is_program_file(file)
}

/// Files, and directories.
fn count(files: &[&FileProfile]) -> (u64, u64) {
    let lives = |is_directory: bool| {
        let kind =
            files.iter().filter(|file| (file.info.kind == FileKind::Directory) == is_directory);
        kind.map(|file| file.lives).fold(0, u64::saturating_add)
    };
    (lives(false), lives(true))
}

fn part_ns(file: &FileProfile, part: Part) -> u64 {
    let is_new = file.work(Work::Create).count > 0;
    let part_of = |work| match work {
        Work::ColdRead => Part::ColdReads,
        Work::Delete => Part::Deletion,
        _ if is_new => Part::Creation,
        _ => Part::CachedCalls,
    };
    let ns = WORKS.iter().map(|work| {
        let cold_ns =
            file.waited(|it| it.work == Some(*work) && it.reason == WaitReason::MetadataRead).ns;
        match part {
            Part::ColdMetadata => cold_ns,
            _ if part == part_of(*work) => file.work(*work).ns.saturating_sub(cold_ns),
            _ => 0,
        }
    });
    ns.fold(0, u64::saturating_add)
}
