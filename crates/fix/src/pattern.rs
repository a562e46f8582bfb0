//! The paths that the user opted in, in the form that is compared with the kernel's paths.

use iocause_core::text::{from_bytes, show_name};
use iocause_shim::Selection;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fmt, fs, io};

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("{}: {error}", show_name(.given))]
    Unresolved { given: PathBuf, error: io::Error },
    #[error("{}: it is not a regular file or a directory", show_name(.0))]
    NotAFile(PathBuf),
    #[error("{}: '..' cannot follow a wildcard or a name that does not exist", show_name(.0))]
    ClimbsOut(PathBuf),
    #[error(
        "paths exceed {} bytes in all; name their directory, or use a glob",
        Selection::MAX_BYTES
    )]
    TooLong,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    shown: PathBuf,
    directory: PathBuf,
    bytes: Vec<u8>,
}

impl Pattern {
    /// Each is a file, a directory or a glob. None has to exist yet.
    pub fn resolve_all(given: &[PathBuf]) -> Result<Vec<Self>, PatternError> {
        let mut patterns: Vec<Self> = Vec::new();
        for path in given {
            let pattern = Self::resolve(path)?;
            if !patterns.contains(&pattern) {
                patterns.push(pattern);
            }
            if Self::join(&patterns).len() > Selection::MAX_BYTES {
                return Err(PatternError::TooLong);
            }
        }
        Ok(patterns)
    }

    /// The part that exists is taken literally, with its links resolved; the rest is a glob.
    fn resolve(given: &Path) -> Result<Self, PatternError> {
        let unresolved = |error| PatternError::Unresolved { given: given.to_owned(), error };
        let absolute = std::path::absolute(given).map_err(unresolved)?;
        let existing = absolute.ancestors().find(|path| path.exists()).unwrap_or(Path::new("/"));
        let mut shown = fs::canonicalize(existing).map_err(unresolved)?;
        let rest = absolute.strip_prefix(existing).unwrap_or(Path::new(""));
        if !(shown.is_dir() || shown.is_file() && rest.as_os_str().is_empty()) {
            return Err(PatternError::NotAFile(given.to_owned()));
        }
        let directory = shown.ancestors().find(|path| path.is_dir()).unwrap_or(&shown).to_owned();
        let mut bytes = Vec::new();
        for name in shown.iter().skip(1) {
            bytes.push(b'/');
            for byte in name.as_bytes() {
                bytes.extend(br"*?[\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
            }
        }
        for part in rest.components() {
            let Component::Normal(name) = part else {
                return Err(PatternError::ClimbsOut(given.to_owned()));
            };
            shown.push(name);
            bytes.extend([b"/", name.as_bytes()].concat());
        }
        Ok(Self { shown, directory, bytes: if bytes.is_empty() { b"/*".to_vec() } else { bytes } })
    }

    /// The deepest directory that existed, of those that hold all that it selects.
    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(super) fn join(patterns: &[Self]) -> Vec<u8> {
        patterns.iter().map(|pattern| &*pattern.bytes).collect::<Vec<_>>().join(&b'/')
    }

    pub(super) fn selects(&self, path: &[u8]) -> bool {
        Selection(&self.bytes).contains(path)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&from_bytes(self.shown.as_os_str().as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_exists_is_literal_and_resolved_and_the_rest_is_a_glob() {
        let scratch = iocause_testkit::scratch();
        let root = fs::canonicalize(scratch.path()).unwrap();
        fs::create_dir(root.join("a[1]*")).unwrap();
        std::os::unix::fs::symlink("a[1]*", root.join("link")).unwrap();
        let pattern = Pattern::resolve(&root.join("./link//*.db")).unwrap();
        let selects = |name: &str| pattern.selects(root.join(name).as_os_str().as_bytes());
        assert!(selects("a[1]*/x.db"));
        assert!(!selects("a1/x.db") && !selects("a[1]*/x.log") && !selects("link/x.db"));
        assert!(Pattern::resolve(Path::new("/")).unwrap().selects(b"/any/thing"));
    }

    #[test]
    fn what_can_never_match_is_refused() {
        let refusal = |path: &str| Pattern::resolve(Path::new(path)).unwrap_err();
        assert!(matches!(refusal("/dev/null"), PatternError::NotAFile(_)));
        assert!(matches!(refusal("/no-such-*/../x"), PatternError::ClimbsOut(_)));
        assert!(matches!(refusal(""), PatternError::Unresolved { .. }));
        let many: Vec<PathBuf> = (0..2000).map(|n| format!("/no-such-file-{n}").into()).collect();
        assert!(matches!(Pattern::resolve_all(&many), Err(PatternError::TooLong)));
    }
}
