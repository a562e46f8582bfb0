//! Offset against time: where the program was in a file, and where the device was.

use crate::html::chart::legend;
use crate::html::chart::plot::{Plot, cells};
use crate::html::chart::scale::{Scale, Unit};
use crate::html::words::{name, tag};
use iocause_core::units::{show_bytes, show_seconds};
use iocause_diagnose::profile::{OffsetMap, Touch};
use maud::{Markup, html};

const HEIGHT_PX: u32 = 150;

/// A cell takes the colour of the first of these that it has.
type Layers<'a> = &'a [(&'a [Touch], &'a str, &'a str)];

const ASKED: Layers = &[
    (&[Touch::Read, Touch::Write], "both", "both"),
    (&[Touch::Read], "read", "read"),
    (&[Touch::Write], "write", "write"),
];
const DEVICE: Layers = &[
    (&[Touch::HiddenRead], "hidden", "hidden read"),
    (&[Touch::DeviceRead, Touch::DeviceWrite], "both", "both"),
    (&[Touch::DeviceRead], "read", "read"),
    (&[Touch::DeviceWrite], "write", "write"),
];

/// `is_device_placed` says that the tracer saw the offset of every request, so that an empty cell
/// means an idle device.
pub fn draw(map: &OffsetMap, path: &str, is_device_placed: bool) -> Markup {
    let rows: Vec<&[u8]> = (map.rows.iter().take(OffsetMap::MAX_ROWS))
        .map(|row| &row.as_bytes()[..row.len().min(OffsetMap::MAX_COLUMNS)])
        .collect();
    let columns = rows.iter().map(|row| row.len()).max().unwrap_or(0);
    let (start, low) = (map.start_seconds, map.start_offset as f64);
    let x = Scale::linear(start, start + columns as f64 * map.column_seconds, Unit::Seconds);
    let y = Scale::linear(low, low + rows.len() as f64 * map.row_bytes as f64, Unit::Bytes);
    let panel = |title: &str, mark: Option<&str>, layers: Layers, if_empty: &str| {
        let layer_of = |digit: u8| {
            let has = |touch: &Touch| OffsetMap::has(digit, *touch);
            layers.iter().position(|(touches, ..)| touches.iter().all(has))
        };
        let drawn = layers.iter().enumerate().rev().map(|(index, (_, class, meaning))| {
            (cells(class, &rows, |digit| layer_of(digit) == Some(index)), (*class, *meaning))
        });
        let (paths, entries): (Vec<_>, Vec<_>) =
            drawn.filter(|(path, _)| !path.0.is_empty()).unzip();
        let description = &format!("{title}: offset in the file against time");
        let plot = Plot { x: &x, y: &y, height_px: HEIGHT_PX, description };
        html! { div {
            div.titled { h4 { (title) (tag(mark)) } (legend(&entries)) }
            @if paths.is_empty() { p.empty { (if_empty) } } @else {
                (plot.draw(html! { @for path in paths { (path) } }))
            }
        } }
    };
    let if_empty = match (map.is_predicted, is_device_placed) {
        (true, _) => "nothing predicted",
        (false, true) => "nothing",
        (false, false) => "offsets not measured",
    };
    html! { figure {
        h3 { code { (name(path)) } (tag(map.is_partial.then_some("partial"))) }
        div.pair {
            (panel("The program asked", None, ASKED, "nothing"))
            (panel("The device did", map.is_predicted.then_some("predicted"), DEVICE, if_empty))
        }
        figcaption {
            "Offset in the file, against time from the start. A cell is "
            (show_bytes(map.row_bytes)) " by " (show_seconds(map.column_seconds))
            ", and is filled if any of it was touched."
            @if map.is_partial { " Some of this file's calls are not drawn." }
            @if !is_device_placed && !map.is_predicted {
                " This tracer sees no offsets at the device: a hidden read is drawn at the "
                "write that caused it, and other traffic is not drawn."
            }
        }
    } }
}
