//! Labelled bars, each with its figure beside it.

use super::percent;
use crate::html::words::{NOT_MEASURED, name};
use maud::{Markup, html};

/// In percent. What is not zero is never drawn as nothing.
const LEAST_WIDTH: f64 = 0.5;

pub struct Bar<'a> {
    pub label: &'a str,
    pub class: &'static str,
    /// The length and the words for it. `None` was not measured, and gets no bar.
    pub amount: Option<(f64, String)>,
}

/// `full` is the amount that fills the width.
pub fn draw(bars: &[Bar], full: f64) -> Markup {
    html! {
        div.bars { @for bar in bars {
            span.label { (name(bar.label)) }
            @if let Some((amount, words)) = &bar.amount {
                svg aria-hidden="true" {
                    rect.track width="100%" height="100%" {}
                    @if *amount > 0.0 {
                        @let width = (amount / full * 100.0).clamp(LEAST_WIDTH, 100.0);
                        rect.(bar.class) width=(percent(width)) height="100%" {}
                    }
                }
                span.figure { (words) }
            } @else {
                span.unknown { (NOT_MEASURED) }
            }
        } }
    }
}
