//! Recognises well-known programs, so that advice can be given in their own words.

use crate::profile::{FileProfile, Profile};
use iocause_core::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Program {
    Dd,
    Sqlite,
    BerkeleyDb,
    Git,
    Rsync,
    Postgres,
    Python,
    Tar,
}

/// What a file is to its program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileRole {
    Data,
    /// A write-ahead log or a rollback journal.
    Log,
}

/// The well-known program that `file` belongs to, if any.
pub(crate) fn owner(profile: &Profile, file: &FileProfile) -> Option<(Program, FileRole)> {
    let (program, name) = (recognise(profile, file)?, name_of(file));
    let is_log = match program {
        Program::Sqlite => name.ends_with("-wal") || name.ends_with("-journal"),
        Program::BerkeleyDb => is_berkeley_log(&name),
        Program::Postgres => file.info.path.iter().any(|part| part == "pg_wal"),
        Program::Dd | Program::Git | Program::Rsync | Program::Python | Program::Tar => false,
    };
    Some((program, if is_log { FileRole::Log } else { FileRole::Data }))
}

/// A library's files name it whatever program links it, so they come before the program's name.
/// Files are never opened to look inside: closing one could drop a lock.
fn recognise(profile: &Profile, file: &FileProfile) -> Option<Program> {
    let program = file.processes.leader().map_or("", |process| process.program.as_str());
    let by_program = match program {
        "dd" => Some(Program::Dd),
        "git" => Some(Program::Git),
        "rsync" => Some(Program::Rsync),
        "tar" => Some(Program::Tar),
        "postgres" | "postmaster" => Some(Program::Postgres),
        _ => None,
    };
    if by_program.is_some() {
        return by_program;
    }
    if program == "sqlite3" || is_sqlite_file(profile, file) {
        return Some(Program::Sqlite);
    }
    let links_libdb = profile.files().any(|other| name_of(other).starts_with("libdb-"));
    let name = name_of(file);
    if links_libdb && (name.ends_with(".db") || name.ends_with(".bdb") || is_berkeley_log(&name)) {
        return Some(Program::BerkeleyDb);
    }
    program.starts_with("python").then_some(Program::Python)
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
