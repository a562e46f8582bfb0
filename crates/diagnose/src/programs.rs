//! Recognises well-known programs, so that advice can be given in their own words.

use crate::profile::{FileProfile, Profile};
use iocause_core::event::FileKind;
use iocause_core::text;
use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Program {
    Dd,
    Git,
    Rsync,
    Tar,
    Python,
    Jvm,
    /// Or apt.
    Dpkg,
    Sqlite,
    BerkeleyDb,
    RocksDb,
    Postgres,
    /// Or MariaDB.
    MySql,
    /// Or Valkey.
    Redis,
    Etcd,
    /// A database of whose settings nothing is known here.
    OtherDatabase,
}

impl Program {
    /// `name` is the kernel's name for a process, which ends after 15 bytes.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "dd" => Self::Dd,
            "git" => Self::Git,
            "rsync" => Self::Rsync,
            "tar" => Self::Tar,
            "java" | "jsvc" => Self::Jvm,
            "dpkg" | "apt" | "apt-get" | "aptitude" | "unattended-upgr" => Self::Dpkg,
            "sqlite3" => Self::Sqlite,
            "postgres" | "postmaster" => Self::Postgres,
            "mysqld" | "mariadbd" => Self::MySql,
            // On Debian the server is a link to its checker, and a tracer may give either name.
            "redis-server" | "redis-check-rdb" | "valkey-server" | "valkey-check-rd" => Self::Redis,
            "etcd" => Self::Etcd,
            "mongod" | "clickhouse" | "clickhouse-serv" | "cockroach" | "influxd"
            | "prometheus" | "scylla" | "slapd" | "sqlservr" => Self::OtherDatabase,
            _ if name.starts_with("python") => Self::Python,
            _ => return None,
        })
    }

    /// Whether its files stay consistent only if it alone decides how they are written. Advice for
    /// a program's author is useless to its user, and dangerous when tried from outside.
    pub fn guards_its_files(self) -> bool {
        !matches!(self, Self::Dd | Self::Git | Self::Rsync | Self::Tar | Self::Python | Self::Jvm)
    }
}

/// What a file is to its program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileRole {
    Data,
    /// A write-ahead log or a rollback journal.
    Log,
    /// A copy of all the data at one moment.
    Snapshot,
    /// What did not fit in memory during a query.
    Temporary,
    /// Such as a server's messages, its settings or its code.
    Other,
}

/// The well-known program that `file` belongs to, if any.
pub(crate) fn owner(profile: &Profile, file: &FileProfile) -> Option<(Program, FileRole)> {
    let program = recognise(profile, file)?;
    Some((program, role(program, &file.info.path)))
}

/// A library's files name it whatever program links it, so they come before the name of a language.
/// Files are never opened to look inside: closing one could drop a lock.
fn recognise(profile: &Profile, file: &FileProfile) -> Option<Program> {
    let by_name = file.processes.leader().and_then(|process| Program::named(&process.program));
    if !matches!(by_name, None | Some(Program::Python | Program::Jvm)) {
        return by_name;
    }
    if is_sqlite_file(profile, file) {
        return Some(Program::Sqlite);
    }
    if is_rocksdb_file(profile, file) {
        return Some(Program::RocksDb);
    }
    if file.info.path.extension().is_some_and(|it| it == "ldb") {
        return Some(Program::OtherDatabase);
    }
    let links_libdb = profile.files().any(|other| name_of(&other.info.path).starts_with("libdb-"));
    let name = name_of(&file.info.path);
    if links_libdb && (name.ends_with(".db") || name.ends_with(".bdb") || is_berkeley_log(&name)) {
        return Some(Program::BerkeleyDb);
    }
    // Kubernetes distributions build etcd into their own servers.
    let path = &file.info.path;
    let is_etcd = path.ends_with("member/snap/db")
        || path.parent().is_some_and(|directory| directory.ends_with("member/wal"));
    is_etcd.then_some(Program::Etcd).or(by_name)
}

fn role(program: Program, path: &Path) -> FileRole {
    use FileRole::*;
    let name = name_of(path);
    let is_under = |directory: &str| path.iter().any(|part| part == directory);
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    let ends = |suffixes: &[&str]| suffixes.iter().any(|it| name.ends_with(it));
    match program {
        Program::Sqlite if ends(&["-wal", "-journal"]) => Log,
        Program::BerkeleyDb if is_berkeley_log(&name) => Log,

        Program::RocksDb if is_numbered(&name, "", ".log") => Log,

        Program::Postgres if is_under("pg_wal") => Log,
        Program::Postgres if is_under("pgsql_tmp") => Temporary,
        Program::Postgres if Relation::at(path).is_none() => Other,

        Program::MySql if starts(&["ib_logfile", "#ib_redo", "aria_log."]) => Log,
        Program::MySql if name.rsplit_once('.').is_some_and(|it| is_numbered(it.1, "", "")) => Log,
        Program::MySql if starts(&["ibtmp", "#sql"]) || is_under("#innodb_temp") => Temporary,
        Program::MySql if starts(&["ibdata", "undo"]) || ends(&[".ibd", ".ibu", ".dblwr"]) => Data,
        Program::MySql if path.parent().is_some_and(|it| it.ends_with("tmp")) => Temporary,
        Program::MySql => Other,

        Program::Redis if starts(&["temp-rewriteaof"]) || ends(&[".rdb", ".base.aof"]) => Snapshot,
        Program::Redis if name.contains(".aof") => Log,
        Program::Redis => Other,

        Program::Etcd if ends(&[".wal"]) || path.parent().is_some_and(|it| it.ends_with("wal")) => {
            Log
        }
        Program::Etcd if ends(&[".snap", ".snap.db"]) => Snapshot,

        _ => Data,
    }
}

/// The numbers in the path of a PostgreSQL table or index.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Relation {
    /// `None` for a catalog that all databases share.
    database: Option<u32>,
    filenode: u32,
}

impl Relation {
    /// A tablespace is reached through a link, so its directory can be anywhere.
    pub fn at(path: &Path) -> Option<Self> {
        let (name, directory) = (name_of(path), path.parent()?);
        let name =
            name.strip_prefix('t').and_then(|it| it.split_once('_')).map_or(&*name, |it| it.1);
        let filenode = name.split(['.', '_']).next()?.parse().ok()?;
        if directory.ends_with("global") {
            return Some(Self { database: None, filenode });
        }
        let (database, above) = (name_of(directory).parse().ok()?, name_of(directory.parent()?));
        (above == "base" || above.starts_with("PG_"))
            .then_some(Self { database: Some(database), filenode })
    }

    /// Each database has its own list of tables, so its name must be found first.
    pub fn naming_command(&self) -> String {
        let query = format!(
            "'SELECT current_database(), oid::regclass FROM pg_class WHERE pg_relation_filenode(oid) = {}'",
            self.filenode
        );
        match self.database {
            None => format!("psql -d postgres -c {query}"),
            Some(oid) => format!(
                "PGDATABASE=\"$(psql -XAt -d postgres -c 'SELECT datname FROM pg_database WHERE oid = {oid}')\" psql -c {query}"
            ),
        }
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().map(text::from_os).unwrap_or_default()
}

/// Whether six or more digits are all that `name` has between `prefix` and `suffix`.
fn is_numbered(name: &str, prefix: &str, suffix: &str) -> bool {
    let number = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    number.is_some_and(|it| it.len() >= 6 && it.bytes().all(|byte| byte.is_ascii_digit()))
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

/// A short watch of a running database may see nothing but its log. Other programs number their
/// logs too, but hardly with just six digits, of which the first is 0.
fn is_rocksdb_file(profile: &Profile, file: &FileProfile) -> bool {
    let is_telling = |name: &str| {
        is_numbered(name, "", ".sst")
            || is_numbered(name, "MANIFEST-", "")
            || is_numbered(name, "OPTIONS-", "")
    };
    let (path, name) = (&file.info.path, name_of(&file.info.path));
    let is_beside_one = || {
        let mut others = profile.files().map(|other| &other.info.path);
        others.any(|other| {
            [path.parent(), Some(path)].contains(&other.parent()) && is_telling(&name_of(other))
        })
    };
    let is_early_log = name.len() == "000004.log".len() && name.starts_with('0');
    let is_bookkeeping = matches!(&*name, "CURRENT" | "IDENTITY" | "LOCK")
        || name.ends_with(".dbtmp")
        || file.info.kind == FileKind::Directory;
    is_telling(&name)
        || (is_numbered(&name, "", ".log") && (is_early_log || is_beside_one()))
        || (is_bookkeeping && is_beside_one())
}

fn is_berkeley_log(name: &str) -> bool {
    name.strip_prefix("log.")
        .is_some_and(|number| number.len() == 10 && number.parse::<u64>().is_ok())
}
