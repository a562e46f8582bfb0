//! Why a command could not be run, and what to do about it.

use iocause_core::text::shell_word;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    NotRunnable(String),
    #[error("cannot start the command: {0}")]
    Setup(io::Error),
}

impl From<io::Error> for LaunchError {
    fn from(error: io::Error) -> Self {
        Self::Setup(error)
    }
}

impl LaunchError {
    /// 127 and 126 as in a shell, and 125 for a failure of our own.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::NotFound(_) => 127,
            Self::NotRunnable(_) => 126,
            Self::Setup(_) => 125,
        }
    }

    pub(super) fn from_exec(program: &OsStr, error: &io::Error) -> Self {
        let name = shell_word(program);
        match (error.kind(), locate(program)) {
            (io::ErrorKind::NotFound, Some(_)) => Self::NotFound(format!(
                "{name}: its interpreter was not found; check its #! line, or its loader with `file`"
            )),
            (io::ErrorKind::NotFound, None) => {
                Self::NotFound(format!("{name}: command not found; {}", search_hint(program)))
            }
            (io::ErrorKind::PermissionDenied, Some(path)) if path.is_dir() => {
                Self::NotRunnable(format!("{name}: is a directory; give a program to run"))
            }
            (io::ErrorKind::PermissionDenied, Some(path)) => Self::NotRunnable(format!(
                "{name}: permission denied; try `chmod +x {}`, and check for a noexec mount",
                shell_word(path)
            )),
            // A closed directory on the PATH turns "not found" into EACCES.
            (io::ErrorKind::PermissionDenied, None) if !has_slash(program) => {
                Self::from_exec(program, &io::ErrorKind::NotFound.into())
            }
            _ => Self::NotRunnable(format!("{name}: cannot be run: {error}")),
        }
    }
}

fn has_slash(program: &OsStr) -> bool {
    program.as_encoded_bytes().contains(&b'/')
}

/// The file that a shell would try to run.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    if has_slash(program) {
        return Path::new(program).exists().then(|| program.into());
    }
    let search = std::env::var_os("PATH")?;
    std::env::split_paths(&search).map(|dir| dir.join(program)).find(|path| path.is_file())
}

fn search_hint(program: &OsStr) -> String {
    if Path::new(program).is_file() {
        format!("for the one in this directory, write ./{}", shell_word(program))
    } else if program.as_encoded_bytes().contains(&b' ') {
        format!("for a shell command line, write sh -c {}", shell_word(program))
    } else {
        "check the spelling, install it, or give its full path".to_owned()
    }
}
