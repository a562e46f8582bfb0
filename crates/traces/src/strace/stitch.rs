//! Puts together calls that the log shows in pieces.
//!
//! strace prints a call's name and first arguments when it begins, and the rest when it returns.
//! Two things can come between the halves:
//!
//! ```text
//! [pid 7] read(3,  <unfinished ...>         another task's line, announced by strace
//! [pid 8] close(4) = 0
//! [pid 7] <... read resumed>"a", 1) = 1
//! write(1, "hi\n", 3hi                      the program's own output, with no announcement
//! ) = 3
//! ```
//!
//! [`classify`] looks at one line alone, and says which [`Piece`] it is. The reader keeps the first
//! halves as [`Pending`]: one unfinished call for each task, found again by the id on the `resumed`
//! line, and one broken call for the whole log, since strace writes nothing else until it has ended
//! that call or marked it unfinished. A later line that ends in a result completes the broken call.
//! The joined text is then parsed like a whole line, and has the time of its first half.
//!
//! Output without a newline can also come before a call on the same line, as in `50%read(3, …`.
//! [`classify_after_output`] looks there for a task's tag or the name of a known call. It takes a
//! bare name only if the call is whole or marked unfinished, so that ordinary text starts no call.

use super::syntax::{self, Prefix, Return};
use crate::syscalls::{self, Syscall};

/// How strace starts a line on standard error while it follows several tasks.
pub const TAG: &[u8] = b"[pid ";

/// What a line is, on its own.
#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Whole(Syscall, &'a [u8], Return<'a>),
    /// The start of a call and its first arguments; a later [`Piece::Resumed`] has the rest.
    Unfinished(Syscall, &'a [u8]),
    /// The same, but the rest follows somebody else's output, as [`Piece::Other`].
    Broken(Syscall, &'a [u8]),
    Resumed(&'a [u8]),
    Exited,
    Killed,
    /// The thread with this id called `execve`, and took over the id of its process.
    Superseded(u32),
    /// A call that does not matter.
    Ignored,
    Signal,
    /// Not strace's, unless it ends a broken call.
    Other,
}

pub fn classify(line: &[u8]) -> (Prefix, Piece<'_>) {
    let (prefix, text) = syntax::split_prefix(line);
    let piece = match syntax::split_name(text) {
        Some((name, rest)) => match syscalls::by_name(name) {
            Some(syscall) => call(syscall, rest),
            // `done` without a newline, and then a `read`, looks like a call too.
            None => match syntax::find_call(&text[..=name.len()]) {
                Some((_, syscall, _)) => call(syscall, rest),
                // So does `done(`, and then another task's line.
                None if tag_before_data(rest) => Piece::Other,
                None if syntax::split_return(rest).is_some() => Piece::Ignored,
                None if strip_unfinished(rest).is_some() => Piece::Ignored,
                None => Piece::Other,
            },
        },
        None => notice(text),
    };
    (prefix, piece)
}

/// Looks for strace's text after the program's, on a line that [`classify`] made nothing of.
pub fn classify_after_output(line: &[u8]) -> (Prefix, Piece<'_>) {
    if let Some(tag @ 1..) = memchr::memmem::find(line, TAG) {
        return classify(&line[tag..]);
    }
    match syntax::find_call(line).map(|(prefix, syscall, rest)| (prefix, call(syscall, rest))) {
        Some((_, Piece::Broken(..))) | None => (Prefix::default(), Piece::Other),
        Some(found) => found,
    }
}

fn tag_before_data(text: &[u8]) -> bool {
    let plain = &text[..memchr::memchr(b'"', text).unwrap_or(text.len())];
    memchr::memchr_iter(b'[', plain).any(|start| plain[start..].starts_with(TAG))
}

fn call(syscall: Syscall, rest: &[u8]) -> Piece<'_> {
    if let Some(start) = strip_unfinished(rest) {
        return Piece::Unfinished(syscall, start);
    }
    match syntax::split_return(rest) {
        Some((arguments, returned)) => Piece::Whole(syscall, arguments, returned),
        None => Piece::Broken(syscall, rest),
    }
}

fn notice(text: &[u8]) -> Piece<'_> {
    if let Some(rest) = text.strip_prefix(b"<... ") {
        let end = rest.iter().position(|byte| *byte == b'>');
        end.map_or(Piece::Other, |end| Piece::Resumed(&rest[end + 1..]))
    } else if let Some(rest) = text.strip_prefix(b"+++ superseded by execve in pid ") {
        Piece::Superseded(syntax::take_digits(rest).0 as u32)
    } else if text.starts_with(b"+++ exited with ") {
        Piece::Exited
    } else if text.starts_with(b"+++ killed by ") {
        Piece::Killed
    } else if text.starts_with(b"--- SIG") {
        Piece::Signal
    } else {
        Piece::Other
    }
}

/// `text` without its closing `<unfinished ...>`, `<detached ...>` or `<pid changed to 7 ...>`.
pub fn strip_unfinished(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_suffix(b" ...>")?;
    Some(&text[..text.iter().rposition(|byte| *byte == b'<')?])
}

/// The start of a call whose end is still to come.
#[derive(Debug)]
pub struct Pending {
    pub syscall: Syscall,
    pub start_ns: u64,
    pub text: Vec<u8>,
}

impl Pending {
    /// There is one for each task, so it keeps no more than the ends of a long text.
    pub fn new(syscall: Syscall, start_ns: u64, text: &[u8]) -> Self {
        const KEPT_BYTES: usize = 32 << 10;
        let head = text.len().min(KEPT_BYTES);
        let tail = head.max(text.len().saturating_sub(KEPT_BYTES));
        Self { syscall, start_ns, text: [&text[..head], &text[tail..]].concat() }
    }
}
