//! Which files an output must never replace. A mistyped flag should not cost anyone their data.

use iocause_core::text::show_name;
use iocause_traces::recording;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// How much of a file is read to tell what it is. Binary formats give themselves away at once.
const HEAD_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error(
    "{} is {what}, and will not be overwritten; name another file, or remove it first",
    show_name(.path)
)]
pub struct Protected {
    path: PathBuf,
    what: &'static str,
}

/// Refuses a program, and a binary file that iocause did not write.
pub fn check_replaceable(path: &Path) -> Result<(), Protected> {
    let Some(file) = fs::metadata(path).ok().filter(|file| file.is_file() && file.len() > 0) else {
        return Ok(());
    };
    let what = match head(path) {
        Err(_) => "a file that cannot be read",
        Ok(head) if is_our_output(&head) => return Ok(()),
        Ok(head) if is_peer_report(&head) => return Ok(()),
        Ok(head) if is_program(&file, &head) => "a program",
        // Only the link is replaced, so the data behind it is safe.
        Ok(_) if path.is_symlink() => return Ok(()),
        Ok(head) if !is_text(&head) => "a binary file that iocause did not write",
        Ok(_) => return Ok(()),
    };
    Err(Protected { path: path.to_owned(), what })
}

/// Refuses an output that is one of `inputs`, which are `what`, whether it exists yet or not.
pub fn check_apart(
    outputs: &[&Path],
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    what: &'static str,
) -> Result<(), Protected> {
    let outputs: Vec<_> =
        outputs.iter().filter_map(|path| Some((path, Identity::of(path)?))).collect();
    if outputs.is_empty() {
        return Ok(());
    }
    let identity =
        |path: &Path| Identity::of(if path == "-" { Path::new("/dev/stdin") } else { path });
    for input in inputs.into_iter().filter_map(|path| identity(path.as_ref())) {
        if let Some((path, _)) = outputs.iter().find(|(_, output)| *output == input) {
            return Err(Protected { path: path.to_path_buf(), what });
        }
    }
    Ok(())
}

/// Refuses an output that `command` names, or has as its standard input.
pub fn check_not_named(outputs: &[&Path], command: &[OsString]) -> Result<(), Protected> {
    let names = command.iter().flat_map(|argument| names_in(argument.as_bytes()));
    check_apart(
        outputs,
        names.filter(|name| *name != b"-").map(OsStr::from_bytes),
        "a file that the command names",
    )?;
    check_apart(outputs, command.first().map(|_| "/dev/stdin"), "the command's input")
}

/// Every part of an argument that its program could take for a path: all of it, the value in
/// `of=PATH` or `-oPATH`, and each word or quotation of a script, a list or a URL.
fn names_in(argument: &[u8]) -> impl Iterator<Item = &[u8]> {
    let quotations = argument.split(|byte| b"'\"".contains(byte));
    let words = argument.split(|byte| b" \t\r\n'\"`;|&<>()[]{},=:?@".contains(byte));
    [argument].into_iter().chain(quotations).chain(words).flat_map(|part| {
        let value = part.splitn(2, |byte| *byte == b'=').nth(1);
        let after_flag = part.strip_prefix(b"-").and_then(|flag| flag.get(1..));
        // sqlite:///app.db is relative, where file:///app.db is not.
        [Some(part), value, after_flag, part.strip_prefix(b"///")].into_iter().flatten()
    })
}

/// What two names of one regular file have in common.
#[derive(PartialEq)]
enum Identity {
    Inode { device: u64, number: u64 },
    Absent(PathBuf),
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        if path == "-" {
            return None;
        }
        if let Ok(file) = fs::metadata(path) {
            return file.is_file().then(|| Self::Inode { device: file.dev(), number: file.ino() });
        }
        let path = std::path::absolute(path).ok()?;
        Some(Self::Absent(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
    }
}

fn head(path: &Path) -> io::Result<Vec<u8>> {
    // Without the flag, a lease on the file, or a FIFO put in its place, would block the open.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// On FAT and SMB every file is executable, so even our text formats must be recognised.
fn is_our_output(head: &[u8]) -> bool {
    head.starts_with(recording::MAGIC) || iocause_report::wrote(head)
}

/// These have no mark of their own, so only plain text can pass for one.
fn is_peer_report(head: &[u8]) -> bool {
    is_text(head) && !head.starts_with(b"#!") && iocause_compat::wrote(head)
}

fn is_program(file: &Metadata, head: &[u8]) -> bool {
    file.mode() & 0o111 != 0 || head.starts_with(b"#!") || head.starts_with(b"\x7fELF")
}

fn is_text(head: &[u8]) -> bool {
    let is_control = |byte: &u8| byte.is_ascii_control() && !b"\t\n\r\x0c\x1b".contains(byte);
    // An error with no length is a letter that the end of the head cut in two.
    let is_utf8 = std::str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    is_utf8 && !head.iter().any(is_control)
}
