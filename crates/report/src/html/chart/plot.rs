//! Marks between two labelled axes.

use super::percent;
use super::scale::Scale;
use iocause_core::Estimate;
use iocause_core::text::printable;
use maud::{Markup, html};
use std::fmt::Write;

/// In percent of the height. What is not zero is never drawn as nothing.
const LEAST_HEIGHT: f64 = 1.0;

pub struct Plot<'a> {
    pub x: &'a Scale,
    pub y: &'a Scale,
    pub height_px: u32,
    /// What it shows, for a reader who cannot see it.
    pub description: &'a str,
}

pub struct Point<'a> {
    pub x: Estimate,
    pub y: f64,
    pub label: &'a str,
}

impl Plot<'_> {
    /// `marks` are drawn in a square of side 100, whose origin is at the bottom left.
    pub fn draw(&self, marks: Markup) -> Markup {
        self.draw_over(marks, html! {})
    }

    /// As [`Self::draw`], with [`Self::curve`]s on top, whose dots and words are not stretched.
    pub fn draw_over(&self, marks: Markup, curves: Markup) -> Markup {
        let letters = self
            .y
            .ticks
            .iter()
            .map(|(_, label)| unicode_width::UnicodeWidthStr::width(label.as_str()))
            .max();
        html! {
            div.plot style={ "--letters:" (letters.unwrap_or(0)) } {
                svg height=(self.height_px) role="img" aria-label=(self.description) {
                    @for (value, label) in &self.y.ticks {
                        @let y = percent(100.0 - self.y.position(*value));
                        line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
                        text x="-6" y=(y) dy="4" text-anchor="end" { (label) }
                    }
                    @for (value, label) in &self.x.ticks {
                        @let x = percent(self.x.position(*value));
                        line.grid x1=(x) x2=(x) y1="0" y2="100%" {}
                        text x=(x) y="100%" dy="15" text-anchor="middle" { (label) }
                    }
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                        g transform="matrix(1 0 0 -1 0 100)" { (marks) }
                    }
                    line.axis x1="0" x2="100%" y1="100%" y2="100%" {}
                    (curves)
                }
            }
        }
    }

    /// Dots joined in order, each with the interval of its `x`.
    pub fn curve(&self, points: &[Point]) -> Markup {
        let x = |value: f64| percent(self.x.position(value));
        let y = |point: &Point| percent(100.0 - self.y.position(point.y));
        html! {
            @for [from, to] in points.array_windows() {
                line.interval x1=(x(from.x.mean)) y1=(y(from)) x2=(x(to.x.mean)) y2=(y(to)) {}
            }
            @for point in points {
                @if let Some((low, high)) = point.x.low.zip(point.x.high) {
                    line.sample x1=(x(low)) x2=(x(high)) y1=(y(point)) y2=(y(point)) {}
                }
                circle cx=(x(point.x.mean)) cy=(y(point)) r="3.5" {}
                @if !point.label.is_empty() {
                    text x=(x(point.x.mean)) y=(y(point)) dx="5" dy="13" { (printable(point.label)) }
                }
            }
        }
    }

    /// A filled outline of adjoining columns, each given as its start, its end and its height.
    pub fn columns(&self, class: &str, columns: impl Iterator<Item = (f64, f64, f64)>) -> Markup {
        let mut path = String::new();
        for (start, end, value) in columns {
            if path.is_empty() {
                let _ = write!(path, "M{:.2} 0", self.x.position(start));
            }
            let height = if value > 0.0 { self.y.position(value).max(LEAST_HEIGHT) } else { 0.0 };
            let _ = write!(path, "V{height:.1}H{:.2}", self.x.position(end));
        }
        html! { @if !path.is_empty() { path.(class) d={ (path) "V0" } {} } }
    }
}

/// The chosen cells of a grid that fills the plot. The first row is the lowest.
pub fn cells(class: &str, rows: &[&[u8]], is_chosen: impl Fn(u8) -> bool) -> Markup {
    let mut path = String::new();
    for (index, row) in rows.iter().enumerate() {
        let mut gap = None;
        let mut column = 0;
        for run in row.chunk_by(|a, b| is_chosen(*a) == is_chosen(*b)) {
            let len = run.len();
            // Short relative steps keep even a chequered grid small.
            let _ = match gap {
                _ if !is_chosen(run[0]) => Ok(()),
                None => write!(path, "M{column} {index}.5h{len}"),
                Some(gap) => write!(path, "m{gap} 0h{len}"),
            };
            gap = (gap.is_some() || is_chosen(run[0])).then_some(len);
            column += len;
        }
    }
    let width = rows.iter().map(|row| row.len()).max().unwrap_or(1);
    let scale = format!("scale({:.5} {:.5})", 100.0 / width as f64, 100.0 / rows.len() as f64);
    html! { @if !path.is_empty() { path.cells.(class) transform=(scale) d=(path) {} } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_cells_become_strokes() {
        let drawn = cells("read", &[b".xx..x", b"......", b"x....."], |cell| cell == b'x').0;
        assert!(drawn.contains(r#"d="M1 0.5h2m2 0h1M0 2.5h1""#), "{drawn}");
    }
}
