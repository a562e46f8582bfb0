//! Advice in the words of programs and file types that are well known.

use super::inquiry::{Suspects, UNCHANGED, advice as cure};
use super::tiny_io::BUFFERED;
use crate::Cause;
use crate::finding::Advice;
use crate::profile::{FileProfile, Profile, Work};
use iocause_core::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Known {
    Dd,
    Sqlite,
    BerkeleyDb,
    Git,
    Rsync,
    Postgres,
    Python,
    Tar,
}

/// The advice for this cause in the costliest file's program, or none if nothing special is known.
pub fn advice(cause: Cause, profile: &Profile, suspects: &Suspects<'_>) -> Vec<Advice> {
    let Some(worst) = suspects.files.first() else {
        return Vec::new();
    };
    match recognise(profile, worst) {
        Some(Known::Dd) => for_dd(cause),
        Some(Known::Sqlite) => for_sqlite(cause, worst),
        Some(Known::BerkeleyDb) => for_berkeley_db(cause, worst),
        Some(Known::Git) => for_git(cause, suspects),
        Some(Known::Rsync) => for_rsync(cause),
        Some(Known::Postgres) => for_postgres(cause, worst),
        Some(Known::Python) => for_python(cause, worst),
        Some(Known::Tar) => for_tar(cause, suspects),
        None => Vec::new(),
    }
}

/// A library's files name it whatever program links it, so they come before the program's name.
/// Files are never opened to look inside: closing one could drop a lock.
fn recognise(profile: &Profile, file: &FileProfile) -> Option<Known> {
    let program = file.process.leader().map_or("", |process| process.program.as_str());
    let by_program = match program {
        "dd" => Some(Known::Dd),
        "git" => Some(Known::Git),
        "rsync" => Some(Known::Rsync),
        "tar" => Some(Known::Tar),
        "postgres" | "postmaster" => Some(Known::Postgres),
        _ => None,
    };
    if by_program.is_some() {
        return by_program;
    }
    if program == "sqlite3" || is_sqlite_file(profile, file) {
        return Some(Known::Sqlite);
    }
    let links_libdb = profile.files().any(|other| name_of(other).starts_with("libdb-"));
    let name = name_of(file);
    if links_libdb && (name.ends_with(".db") || name.ends_with(".bdb") || is_berkeley_log(&name)) {
        return Some(Known::BerkeleyDb);
    }
    program.starts_with("python").then_some(Known::Python)
}

fn name_of(file: &FileProfile) -> String {
    file.info.path.file_name().map(text::from_os).unwrap_or_default()
}

/// SQLite looks for a journal beside every database that it opens.
fn is_sqlite_file(profile: &Profile, file: &FileProfile) -> bool {
    let path = file.info.path.as_os_str().as_encoded_bytes();
    let database = path.strip_suffix(b"-journal").or(path.strip_suffix(b"-wal")).unwrap_or(path);
    let has_companion = |suffix: &[u8]| {
        profile.files().any(|other| {
            other.info.path.as_os_str().as_encoded_bytes().strip_prefix(database) == Some(suffix)
        })
    };
    has_companion(b"-journal") || (has_companion(b"-wal") && has_companion(b""))
}

fn is_berkeley_log(name: &str) -> bool {
    name.strip_prefix("log.")
        .is_some_and(|number| number.len() == 10 && number.parse::<u64>().is_ok())
}

fn for_dd(cause: Cause) -> Vec<Advice> {
    let large_blocks = "For dd: use bs=1M iflag=fullblock,count_bytes and give count= in bytes (for skip= and seek=, add iflag=skip_bytes oflag=seek_bytes)";
    match cause {
        Cause::ReadBeforeWrite
        | Cause::TinyIo
        | Cause::DirectIoMisaligned
        | Cause::MissedReadahead => {
            vec![cure(large_blocks, UNCHANGED)]
        }
        Cause::SyncStorm | Cause::RepeatedWriteback => vec![cure(
            "For dd: replace oflag=dsync or oflag=sync with conv=fsync, and use bs=1M",
            "the data is safe when dd ends, not after each block",
        )],
        _ => Vec::new(),
    }
}

fn for_sqlite(cause: Cause, file: &FileProfile) -> Vec<Advice> {
    let name = name_of(file);
    match cause {
        Cause::ReadBeforeWrite if !name.ends_with("-wal") && !name.ends_with("-journal") => {
            let text = format!(
                "Write whole blocks. For SQLite: PRAGMA page_size={}; VACUUM; (outside WAL mode)",
                file.block_bytes()
            );
            vec![cure(text, UNCHANGED)]
        }
        Cause::SyncStorm | Cause::RepeatedWriteback | Cause::SmallFiles => vec![
            cure(
                "For SQLite: put many statements between one BEGIN and COMMIT",
                "a crash loses the whole open transaction",
            ),
            cure(
                "Or: PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;",
                "a power cut can lose the last commits, but never corrupts",
            ),
        ],
        _ => Vec::new(),
    }
}

fn for_berkeley_db(cause: Cause, file: &FileProfile) -> Vec<Advice> {
    let is_log = is_berkeley_log(&name_of(file));
    match cause {
        Cause::ReadBeforeWrite if !is_log => {
            let block_bytes = file.block_bytes();
            let text = format!(
                "Write whole blocks. For Berkeley DB: DB->set_pagesize({block_bytes}), or reload with db_load -c db_pagesize={block_bytes}"
            );
            vec![cure(text, UNCHANGED)]
        }
        Cause::SyncStorm | Cause::RepeatedWriteback if is_log => vec![cure(
            "For Berkeley DB: put many changes in one transaction, or add 'set_flags DB_TXN_WRITE_NOSYNC' to DB_CONFIG",
            "a power cut can lose the last commits, but never corrupts",
        )],
        Cause::SyncStorm | Cause::RepeatedWriteback => vec![cure(
            "For Berkeley DB: call DB->sync once for each batch, not after every put",
            super::sync_storm::BATCHED,
        )],
        _ => Vec::new(),
    }
}

fn for_git(cause: Cause, suspects: &Suspects<'_>) -> Vec<Advice> {
    let is_read_object = |file: &FileProfile| {
        !file.is_written() && file.info.path.iter().any(|part| part == "objects")
    };
    match cause {
        Cause::SyncStorm => vec![cure(
            "For git: git config core.fsyncMethod batch",
            "objects are safe when the command ends, not one by one",
        )],
        Cause::SmallFiles
            if 2 * suspects.total(|file| is_read_object(file).into())
                > suspects.files.len() as u64 =>
        {
            vec![cure("For git: pack the loose objects with git gc", UNCHANGED)]
        }
        _ => Vec::new(),
    }
}

fn for_rsync(cause: Cause) -> Vec<Advice> {
    match cause {
        Cause::SyncStorm => vec![cure(
            "For rsync: drop --fsync, and run sync -f DESTINATION once afterwards",
            "the files are safe after that sync, not one by one",
        )],
        _ => Vec::new(),
    }
}

fn for_postgres(cause: Cause, file: &FileProfile) -> Vec<Advice> {
    let is_log = file.info.path.iter().any(|part| part == "pg_wal");
    match cause {
        Cause::SyncStorm | Cause::RepeatedWriteback if is_log => vec![
            cure(
                "For PostgreSQL: put many statements in one transaction",
                "a crash loses the whole open transaction",
            ),
            cure(
                "Or set synchronous_commit = off",
                "a crash can lose the last 0.6 s of commits, but never corrupts",
            ),
        ],
        _ => Vec::new(),
    }
}

fn for_python(cause: Cause, file: &FileProfile) -> Vec<Advice> {
    match cause {
        Cause::TinyIo if file.work(Work::TinyWrite).count > file.work(Work::TinyRead).count => {
            vec![cure(
                "For Python: write through open(path, 'wb') with its default buffering, not os.write, buffering=0, flush() or python -u",
                BUFFERED,
            )]
        }
        Cause::TinyIo => vec![cure(
            "For Python: read through open(path, 'rb') with its default buffering, not os.read or buffering=0",
            UNCHANGED,
        )],
        Cause::ReopenChurn => vec![cure(
            "For Python: move the 'with open(...)' out of the loop",
            if file.is_written() { BUFFERED } else { UNCHANGED },
        )],
        Cause::WastedReadahead if file.read_faults > file.reads.count => {
            vec![cure("For Python: call madvise(mmap.MADV_RANDOM) on the mmap object", UNCHANGED)]
        }
        _ => Vec::new(),
    }
}

fn for_tar(cause: Cause, suspects: &Suspects<'_>) -> Vec<Advice> {
    match cause {
        Cause::SmallFiles if suspects.sum(|file| file.writes).count > 0 => vec![cure(
            "For tar: extract only what is needed (tar xf ARCHIVE MEMBER...), or read the members without making files (tar xf ARCHIVE --to-stdout)",
            UNCHANGED,
        )],
        Cause::TinyIo => vec![cure("For tar: use --blocking-factor=128", UNCHANGED)],
        _ => Vec::new(),
    }
}
