//! Columns of text, aligned, and paragraphs that fit a terminal.
//!
//! Every width is in a terminal's columns: a Chinese letter takes two, and an accent none.

use crate::screen::MAX_COLUMNS;
use anstyle::Style;
use iocause_core::text::printable;
use unicode_width::UnicodeWidthStr;

pub(crate) const HEADING: Style = Style::new().bold();
/// A name is cut to this before a column of figures is given up for it.
const USEFUL_NAME_COLUMNS: usize = 24;
const MIN_NAME_COLUMNS: usize = 12;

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

    /// Makes it fit `columns`, by cutting the start off the names under the heading `cut`, and by
    /// leaving out the columns in `spare`, in their order, while names would be too short to read.
    pub fn fit(mut self, columns: usize, cut: &str, spare: &[&str]) -> Self {
        let Some(cut) = self.column(cut) else { return self };
        let room = |table: &Self| {
            let others = (0..table.rows[0].len()).filter(|column| *column != cut);
            let taken: usize = others.filter_map(|it| table.width(it)).map(|it| it + 2).sum();
            columns.saturating_sub(taken + 2)
        };
        let wanted = self.width(cut).unwrap_or(0).min(USEFUL_NAME_COLUMNS);
        for heading in spare {
            if let Some(column) = self.column(heading).filter(|_| room(&self) < wanted) {
                self.rows[1..].iter_mut().for_each(|row| row[column].clear());
            }
        }
        let room = room(&self).max(MIN_NAME_COLUMNS);
        self.rows[1..].iter_mut().for_each(|row| row[cut] = cut_start(&row[cut], room));
        self
    }

    fn column(&self, heading: &str) -> Option<usize> {
        self.rows[0].iter().position(|entry| entry == heading)
    }

    /// `None` if the column has nothing under its heading.
    fn width(&self, column: usize) -> Option<usize> {
        let is_used = self.rows[1..].iter().any(|row| !row[column].is_empty());
        self.rows.iter().map(|row| row[column].width()).max().filter(|_| is_used)
    }

    /// Leaves out each column that has nothing under its heading.
    pub fn text(&self) -> String {
        let width = |column: usize| Some((column, self.width(column)?));
        let columns: Vec<(usize, usize)> = (0..self.rows[0].len()).filter_map(width).collect();
        let line = |(index, row): (usize, &Vec<String>)| {
            let entries = columns.iter().map(|&(column, width)| match &row[column] {
                name if column < self.name_columns => format!("  {}", pad_end(name, width)),
                figure => format!("  {}{figure}", " ".repeat(width - figure.width())),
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

/// As [`wrap`], at full width.
pub(crate) fn paragraph(lead: &str, text: &str) -> String {
    wrap(MAX_COLUMNS, lead, text)
}

/// `text`, made printable and broken at spaces. Its first line follows `lead`, and the rest line up.
pub(crate) fn wrap(columns: usize, lead: &str, text: &str) -> String {
    let indent = lead.width();
    let (mut lines, mut width) = (lead.to_owned(), indent);
    let text = printable(text);
    let words: Vec<&str> = text.split(' ').collect();
    // A number stays with its unit, and a bracket with what it opens: `48.0 ms`, `(pid 7)`.
    let is_tied = |word: &&str, _: &&str| {
        let is_number = word.starts_with(|it: char| it.is_ascii_digit())
            && word.ends_with(|it: char| it.is_ascii_digit());
        is_number || (word.starts_with('(') && !word.contains(')'))
    };
    for (index, word) in words.chunk_by(is_tied).map(|tied| tied.join(" ")).enumerate() {
        let len = word.width();
        if index > 0 && width + 1 + len > columns {
            lines += &format!("\n{:indent$}", "");
            width = indent;
        } else if index > 0 {
            lines.push(' ');
            width += 1;
        }
        lines += &word;
        width += len;
    }
    lines + "\n"
}

/// `text`, and then spaces up to `columns`.
pub(crate) fn pad_end(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(text.width())))
}

/// The end of `text`, in at most `columns` with the `…` that marks a cut.
pub fn cut_start(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let tails = text.char_indices().rev().map(|(at, _)| &text[at..]);
    format!("…{}", tails.take_while(|tail| tail.width() < columns).last().unwrap_or(""))
}

/// The start of `text`, in at most `columns` with the `…` that marks a cut.
pub fn cut_end(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let heads = text.char_indices().map(|(at, _)| &text[..at]);
    format!("{}…", heads.take_while(|head| head.width() < columns).last().unwrap_or(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_and_accents_keep_columns_in_line() {
        let mut table = Table::new(1, ["file", "size"]);
        table.add(["数据库", "1"]);
        table.add(["cafe\u{301}", "二"]);
        let text = anstream::adapter::strip_str(&table.text()).to_string();
        assert_eq!(text, "  file    size\n  数据库     1\n  cafe\u{301}      二\n");
    }

    #[test]
    fn a_paragraph_of_wide_letters_fits() {
        let text = paragraph("名 ", &["数据"; 21].join(" "));
        assert_eq!(text.lines().map(str::width).collect::<Vec<_>>(), [97, 12]);
    }

    #[test]
    fn a_figure_is_not_broken() {
        assert_eq!(wrap(12, "", "it took 48.0 ms in (pid 7)"), "it took\n48.0 ms in\n(pid 7)\n");
    }

    #[test]
    fn a_table_gives_up_a_spare_column_before_its_names() {
        let fitted = |columns| {
            let mut table = Table::new(1, ["file", "calls", "time"]);
            table.add(["abcdefghijklmnopqrstuvwxyz", "1", "2"]);
            let text = table.fit(columns, "file", &["calls"]).text();
            anstream::adapter::strip_str(text.lines().nth(1).unwrap()).to_string()
        };
        assert_eq!(fitted(39), "  …defghijklmnopqrstuvwxyz      1     2");
        assert_eq!(fitted(38), "  abcdefghijklmnopqrstuvwxyz     2");
        assert_eq!(fitted(22), "  …nopqrstuvwxyz     2");
    }

    #[test]
    fn a_cut_fits_its_columns() {
        assert_eq!([cut_start("abcde", 5), cut_end("abcde", 5)], ["abcde"; 2]);
        assert_eq!([cut_start("abcde", 4), cut_end("abcde", 4)], ["…cde", "abc…"]);
        assert_eq!([cut_start("数据库", 4), cut_end("数据库", 5)], ["…库", "数据…"]);
    }
}
