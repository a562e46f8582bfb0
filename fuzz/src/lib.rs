//! What each fuzz target does with its bytes: parse them, and use the outcome as iocause would,
//! short of any I/O. A target fails by a panic, its own or the product's.
//!
//! `scripts/fuzz` drives these with libFuzzer. `tests/cases.rs` gives them every file in `cases/`.

mod arguments;
mod http;
mod lists;
mod results;
mod store;
mod traces;
mod workloads;

pub use arguments::{gates, times};
pub use http::http;
pub use lists::prefetch_list;
pub use results::result;
pub use store::store;
pub use traces::{iolog, recording, strace};
pub use workloads::{fio, lab_spec, postmark, sizes};

/// No input may put a control code on the terminal. Reports have only newlines and their own styles.
#[track_caller]
fn assert_printable(text: &str) {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().into_iter();
    let unstyled = pieces.map(|piece| {
        let rest =
            piece.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ';');
        rest.strip_prefix('m').unwrap_or("\x1b")
    });
    let is_code = |letter: char| letter.is_control() && letter != '\n';
    assert!(first.chain(unstyled).all(|piece| !piece.contains(is_code)), "{text:?}");
}

/// The same lines as Windows saves them, if `bytes` are plain lines.
fn as_windows_saves(bytes: &[u8]) -> Option<Vec<u8>> {
    let text = std::str::from_utf8(bytes).ok().filter(|text| !text.contains(['\r', '\u{feff}']))?;
    Some(format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes())
}
