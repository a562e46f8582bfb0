//! Figures in inline SVG.
//!
//! Positions are percentages and text is never scaled, so a figure fits any width and stays
//! legible. Colours are classes of the style sheet.

pub mod bars;
pub mod flame;
pub mod heat;
pub mod intervals;
pub mod plot;
pub mod scale;

use maud::{Markup, html};

/// Each entry is a colour's class and its meaning.
pub fn legend(entries: &[(&str, &str)]) -> Markup {
    html! {
        p.legend { @for (class, meaning) in entries { span { i.(class) {} (meaning) } " " } }
    }
}

fn percent(value: f64) -> String {
    format!("{value:.2}%")
}
