//! Columns of text, aligned, and paragraphs that fit a terminal.

use anstyle::Style;
use iocause_core::text::printable;

pub(crate) const HEADING: Style = Style::new().bold();
const LINE_WIDTH: usize = 100;

/// The first row is the heading. Every entry is made printable.
pub(crate) struct Table {
    /// How many columns, from the left, are names. The figures after them are set to the right.
    name_columns: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(name_columns: usize, heading: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut table = Self { name_columns, rows: Vec::new() };
        table.add(heading);
        table
    }

    pub fn add(&mut self, row: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut row: Vec<String> = row.into_iter().map(|entry| printable(entry.as_ref())).collect();
        // A damaged result can give a row fewer entries than the heading has.
        row.resize(self.rows.first().map_or(row.len(), Vec::len), String::new());
        self.rows.push(row);
    }

    /// Leaves out each column that has nothing under its heading.
    pub fn text(&self) -> String {
        let width = |column: usize| {
            let widths = self.rows.iter().map(|row| row[column].chars().count());
            let is_used = self.rows[1..].iter().any(|row| !row[column].is_empty());
            Some((column, widths.max().filter(|_| is_used)?))
        };
        let columns: Vec<(usize, usize)> = (0..self.rows[0].len()).filter_map(width).collect();
        let line = |(index, row): (usize, &Vec<String>)| {
            let entries = columns.iter().map(|&(column, width)| match &row[column] {
                name if column < self.name_columns => format!("  {name:<width$}"),
                figure => format!("  {figure:>width$}"),
            });
            let style = if index == 0 { HEADING } else { Style::new() };
            format!("{style}{}{style:#}\n", entries.collect::<String>().trim_end())
        };
        self.rows.iter().enumerate().map(line).collect()
    }
}

pub(crate) fn heading(text: &str) -> String {
    format!("{HEADING}{}{HEADING:#}\n", printable(text))
}

/// `text`, made printable and broken at spaces. Its first line follows `lead`, and the rest line up.
pub(crate) fn paragraph(lead: &str, text: &str) -> String {
    let indent = lead.chars().count();
    let (mut lines, mut width) = (lead.to_owned(), indent);
    for (index, word) in printable(text).split(' ').enumerate() {
        let len = word.chars().count();
        if index > 0 && width + 1 + len > LINE_WIDTH {
            lines += &format!("\n{:indent$}", "");
            width = indent;
        } else if index > 0 {
            lines.push(' ');
            width += 1;
        }
        lines += word;
        width += len;
    }
    lines + "\n"
}
