//! Text for a page, at a bounded length.

use iocause_core::units::show_count;
use maud::{Markup, html};
use std::borrow::Cow;

const NAME_LETTERS: usize = 120;
const PROSE_LETTERS: usize = 1200;
const COMMAND_LETTERS: usize = 16_000;
const LISTED_SENTENCES: usize = 24;

pub const NOT_MEASURED: &str = "not measured";

/// A path or a label. It keeps both its ends.
pub fn name(text: &str) -> Cow<'_, str> {
    clip(text, NAME_LETTERS)
}

pub fn prose(text: &str) -> Cow<'_, str> {
    clip(text, PROSE_LETTERS)
}

fn clip(text: &str, letters: usize) -> Cow<'_, str> {
    if text.chars().nth(letters).is_none() {
        return text.into();
    }
    let head = text.char_indices().nth(letters / 2).map_or(0, |(at, _)| at);
    let tail = text.char_indices().nth_back(letters / 2).map_or(0, |(at, _)| at);
    format!("{} … {}", &text[..head], &text[tail..]).into()
}

/// A line to paste into a shell.
pub fn command(line: &str) -> Markup {
    let shown = clip(line, COMMAND_LETTERS);
    html! {
        pre.command { (shown) }
        @if shown != line { p.caption { "Its middle is left out here. The JSON has it whole." } }
    }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn list(sentences: &[impl AsRef<str>]) -> Markup {
    html! {
        @if !sentences.is_empty() {
            ul { @for sentence in sentences.iter().take(LISTED_SENTENCES) {
                li { (prose(sentence.as_ref())) }
            } }
            (left_out(sentences.len(), LISTED_SENTENCES))
        }
    }
}

/// Says how many of a list are not shown, if any.
pub fn left_out(all: usize, shown: usize) -> Markup {
    html! {
        @if all > shown {
            p.caption { "The JSON has " (show_count((all - shown) as u64)) " more." }
        }
    }
}

pub fn warnings(sentences: impl IntoIterator<Item = String>) -> Markup {
    html! {
        @for sentence in sentences.into_iter().take(LISTED_SENTENCES) {
            p.warning { strong { "Warning. " } (prose(&sentence)) }
        }
    }
}

/// Marks a figure that did not come from real storage, or was not measured at all.
pub fn tag(word: Option<&str>) -> Markup {
    html! { @if let Some(word) = word { " " span.tag { (name(word)) } } }
}
