//! IOPS, bandwidth and latency as a table.

use crate::estimate;
use crate::figures::Rows;
use crate::html::words::name;
use maud::{Markup, html};

/// `notes` stand under the table.
pub fn section(title: &str, rows: &Rows, notes: Markup) -> Markup {
    html! {
        @if !rows.is_empty() || !notes.0.is_empty() {
            section #figures {
                h2 { (title) }
                (table(rows))
                p.caption {
                    "Each figure is the mean over the trials, with its 95% interval."
                    (estimate::key(&rows.rows.concat().concat()))
                    @if rows.left_out > 0 { " " (rows.left_out) " more rows are in the CSV." }
                }
                (notes)
            }
        }
    }
}

pub fn table(rows: &Rows) -> Markup {
    let Some((heading, body)) = rows.rows.split_first() else { return html! {} };
    let columns: Vec<usize> = (0..heading.len())
        .filter(|column| body.iter().any(|row| !row[*column].is_empty()))
        .collect();
    html! { div.scrolls { table {
        tr { @for &column in &columns {
            th.words[column < rows.name_columns] { (name(&heading[column])) }
        } }
        @for row in body { tr { @for &column in &columns {
            td.words[column < rows.name_columns] { (name(&row[column])) }
        } } }
    } } }
}
