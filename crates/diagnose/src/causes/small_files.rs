//! The work of creating, opening, listing and deleting files outweighs their data.

use super::prelude::*;
use iocause_core::event::FileKind;

const MAX_BYTES_A_FILE: u64 = 64 * KIB;
const MIN_FILES: u64 = 500;
const MIN_PREDICTED_FILES: u64 = 2000;
const MIN_SHARE: f64 = 0.25;

/// The first read or write of a file sets up its blocks and pages, so it too is a cost for each file.
const WORKS: &[Work] = &[
    Work::Open,
    Work::Housekeeping,
    Work::Layout,
    Work::ColdRead,
    Work::TinyRead,
    Work::TinyWrite,
    Work::Copy,
];

#[derive(Serialize)]
pub struct SmallFiles {
    files: Count,
    directories: Count,
    calls: Count,
    write_calls: Count,
    moved_bytes: Bytes,
    /// Most of the files are a git repository's loose objects.
    is_reading_git_objects: bool,
    /// Creating, opening, listing, closing and deleting.
    metadata_seconds: Option<Seconds>,
    transfer_seconds: Option<Seconds>,
}

impl Rule for SmallFiles {
    const DEFINITION: Definition = Definition {
        name: "small-files",
        scope: Scope::Tree,
        needs: Needs::measured(Facts::EVERY_CALL, "opens"),
        proof: ProofPlan::new(Symptom::Calls, &[Change::WarmCache, Change::OneFile]),
    };

    const REMEDIES: &[Remedy<Self>] = &[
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
        Remedy::new(
            Unchanged,
            "Keep the data in fewer, larger files (an archive or a database), or touch only the \
             files that are needed",
        ),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.cost(WORKS, is_small);
        let files =
            cost.total(|file| if file.info.kind == FileKind::Directory { 0 } else { file.lives });
        let directories = cost.total(|file| file.lives) - files;
        let basis = account.basis_in_time(cost.ns, MIN_SHARE, files >= MIN_PREDICTED_FILES);
        let Some(basis) = basis.filter(|_| files + directories >= MIN_FILES) else {
            return Judgement::too_few(files, "small file").costing(account, &cost);
        };
        let moved = cost.sum(|file| file.reads + file.writes);
        let git_objects = cost.total(|file| {
            (!file.is_written() && file.info.path.iter().any(|part| part == "objects")).into()
        });
        let figures = Self {
            files: Count(files),
            directories: Count(directories),
            calls: Count(WORKS.iter().map(|work| cost.work(*work)).sum::<Tally>().count),
            write_calls: Count(cost.sum(|file| file.writes).count),
            moved_bytes: Bytes(moved.bytes),
            is_reading_git_objects: 2 * git_objects > cost.files.len() as u64,
            metadata_seconds: account
                .seconds((cost.work(Work::Open) + cost.work(Work::Housekeeping)).ns),
            transfer_seconds: account.seconds(moved.ns),
        };
        Judgement::found(figures, cost, basis)
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let what = match self.directories.0 {
            0 | 1 => self.files.of("file"),
            _ => format!("{} and {} directories", self.files.of("file"), self.directories),
        };
        let mut lines = vec![format!(
            "{} made {} on {what}, and moved {} a file.",
            subject.who,
            self.calls.of("call"),
            self.moved_bytes.per(self.files),
        )];
        lines.extend(self.metadata_seconds.zip(self.transfer_seconds).map(|(handling, moving)| {
            format!(
                "Creating, opening, listing, closing and deleting took {handling}; the data took \
                 {moving}."
            )
        }));
        lines
    }
}

fn is_small(file: &FileProfile) -> bool {
    let moved_bytes = (file.reads + file.writes).bytes.max(file.device_reads.bytes);
    file.lives > 0 && moved_bytes / file.lives <= MAX_BYTES_A_FILE && !is_imported_module(file)
}

/// An interpreter that imports its library is being loaded, as any program is.
fn is_imported_module(file: &FileProfile) -> bool {
    let Some(process) = file.process.leader().filter(|_| !file.is_written()) else {
        return false;
    };
    let is_interpreter = ["python", "node", "ruby", "perl", "java"]
        .iter()
        .any(|name| process.program.starts_with(name));
    let extension = file.info.path.extension().and_then(|extension| extension.to_str());
    let is_module =
        matches!(extension, Some("py" | "pyc" | "js" | "mjs" | "cjs" | "rb" | "pm" | "class"));
    extension == Some("pyc") && file.reads.count > 0 || is_interpreter && is_module
}
