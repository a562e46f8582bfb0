//! What can be done about a cause, and the choice among those things for one finding.

use crate::durability::Durability;
use crate::programs::{FileRole, Program};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    pub text: String,
    /// A command to paste, with which `text` ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    pub durability: Durability,
}

/// Advice that applies to some findings of a cause, whose figures are `F`.
pub(crate) struct Remedy<F> {
    text: Text<F>,
    durability: Durability,
    program: Option<Program>,
    role: Option<FileRole>,
    condition: fn(&F) -> bool,
}

enum Text<F> {
    Fixed(&'static str),
    FromFigures(fn(&F) -> String),
    /// The command that repeats the run under `iocause fix`.
    RunUnderFix,
}

impl<F> Remedy<F> {
    /// Running the same thing under `iocause fix`.
    pub const FIX: Self = Self::with_text(Durability::Unchanged, Text::RunUnderFix);

    pub const fn new(durability: Durability, text: &'static str) -> Self {
        Self::with_text(durability, Text::Fixed(text))
    }

    pub const fn worded(durability: Durability, text: fn(&F) -> String) -> Self {
        Self::with_text(durability, Text::FromFigures(text))
    }

    const fn with_text(durability: Durability, text: Text<F>) -> Self {
        Self { text, durability, program: None, role: None, condition: |_| true }
    }

    /// Only for this program, where it takes the place of the general remedies.
    pub const fn for_program(mut self, program: Program) -> Self {
        self.program = Some(program);
        self
    }

    /// Only where the costliest file has this role in its program.
    pub const fn on(mut self, role: FileRole) -> Self {
        self.role = Some(role);
        self
    }

    pub const fn when(mut self, condition: fn(&F) -> bool) -> Self {
        self.condition = condition;
        self
    }
}

/// The remedies that cure more than one cause.
impl<F: 'static> Remedy<F> {
    pub const DD_LARGE_BLOCKS: Self = Self::new(
        Durability::Unchanged,
        "For dd: use bs=1M iflag=fullblock,count_bytes and give count= in bytes (for skip= and \
         seek=, add iflag=skip_bytes oflag=seek_bytes)",
    )
    .for_program(Program::Dd);

    pub const SQLITE_TRANSACTION: Self = Self::new(
        Durability::LosesTransaction,
        "For SQLite: put many statements between one BEGIN and COMMIT",
    )
    .for_program(Program::Sqlite);

    pub const SQLITE_WAL: Self = Self::new(
        Durability::LosesLastCommits,
        "Or: PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;",
    )
    .for_program(Program::Sqlite);

    pub const FEWER_FLUSHES: &[Self] = &[
        Self::SQLITE_TRANSACTION,
        Self::SQLITE_WAL,
        Self::new(
            Durability::SafeOnlyAtEnd,
            "For dd: replace oflag=dsync or oflag=sync with conv=fsync, and use bs=1M",
        )
        .for_program(Program::Dd),
        Self::new(
            Durability::LosesLastCommits,
            "For Berkeley DB: put many changes in one transaction, or add 'set_flags \
             DB_TXN_WRITE_NOSYNC' to DB_CONFIG",
        )
        .for_program(Program::BerkeleyDb)
        .on(FileRole::Log),
        Self::new(
            Durability::LosesBatch,
            "For Berkeley DB: call DB->sync once for each batch, not after every put",
        )
        .for_program(Program::BerkeleyDb)
        .on(FileRole::Data),
        Self::new(
            Durability::LosesTransaction,
            "For PostgreSQL: put many statements in one transaction",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log),
        Self::new(
            Durability::LosesLastCommits,
            "Or set synchronous_commit = off, which leaves the last 0.6 s of commits unflushed",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log),
    ];
}

/// The remedies that fit a finding, in words. `fix_arguments` would follow `iocause fix`.
pub(crate) fn advice<'a, F: 'a>(
    remedies: impl Iterator<Item = &'a Remedy<F>> + Clone,
    figures: &F,
    owner: Option<(Program, FileRole)>,
    fix_arguments: Option<&str>,
) -> Vec<Advice> {
    let (program, role) = owner.unzip();
    let fitting = || {
        let fits_role = move |remedy: &Remedy<F>| remedy.role.is_none() || remedy.role == role;
        remedies.clone().filter(move |remedy| fits_role(remedy) && (remedy.condition)(figures))
    };
    let program = program.filter(|_| fitting().any(|remedy| remedy.program == program));
    let word = |remedy: &Remedy<F>| {
        let (text, command) = match remedy.text {
            Text::RunUnderFix => {
                let command = format!("iocause fix {}", fix_arguments?);
                (format!("Or change nothing: {command}"), Some(command))
            }
            _ if remedy.program != program => return None,
            Text::Fixed(text) => (text.to_owned(), None),
            Text::FromFigures(text) => (text(figures), None),
        };
        Some(Advice { text, command, durability: remedy.durability.clone() })
    };
    fitting().filter_map(word).collect()
}
