//! What each device did for everyone, with other processes' part of it.

use crate::explain::devices::{latencies, load, neighbour, others};
use crate::html::chart::legend;
use crate::html::chart::plot::Plot;
use crate::html::chart::scale::{Scale, Unit};
use crate::html::words::{left_out, name, prose, tag};
use iocause_core::units::show_bytes;
use iocause_diagnose::diagnosis::{DeviceRow, LoadPoint, NeighbourRow};
use maud::{Markup, html};

const MAX_DEVICES: usize = 4;
const MAX_NEIGHBOURS: usize = 5;
const MAX_POINTS: usize = 512;
const TRAFFIC_PX: u32 = 96;
const BUSY_PX: u32 = 44;

pub fn all(devices: &[DeviceRow]) -> Markup {
    section("The disks, and who used them", "all traffic; whose it was is not measured", devices)
}

pub fn of_machine(devices: &[DeviceRow]) -> Markup {
    section("The disks", "all traffic", devices)
}

/// `undivided` is the legend for traffic that is not divided into the program's and others'.
fn section(title: &str, undivided: &str, devices: &[DeviceRow]) -> Markup {
    html! { @if !devices.is_empty() { section #load {
        h2 { (title) }
        @for device in devices.iter().take(MAX_DEVICES) { (one(device, undivided)) }
        (left_out(devices.len(), MAX_DEVICES))
    } } }
}

fn one(device: &DeviceRow, undivided: &str) -> Markup {
    let neighbours = device.neighbours.as_deref().unwrap_or_default();
    let others = others(device, 1);
    let facts = [Some(load(device)), latencies(device), others.clone()];
    html! { figure {
        h4 {
            code { (name(&device.name)) }
            (tag(neighbours.iter().any(|row| row.is_estimate).then_some("others estimated")))
            " " span.aside { (prose(&facts.into_iter().flatten().collect::<Vec<_>>().join("; "))) }
        }
        (over_time(&device.timeline, device.neighbours.is_some(), undivided))
        @if others.is_some() { (table(neighbours)) }
    } }
}

fn over_time(points: &[LoadPoint], sees_others: bool, undivided: &str) -> Markup {
    let points = &points[..points.len().min(MAX_POINTS)];
    let end = |point: &LoadPoint| point.start_seconds + point.seconds;
    let all = |it: &LoadPoint| (it.read_bytes as f64 + it.write_bytes as f64) / it.seconds;
    let peak = points.iter().map(all).fold(0.0, f64::max);
    let Some(last) = points.last().filter(|_| peak > 0.0) else {
        return html! { p.empty { "It moved no data." } };
    };
    let x = &Scale::linear(0.0, end(last), Unit::Seconds);
    let columns = |heights: Vec<f64>| {
        points
            .iter()
            .zip(heights)
            .map(move |(point, height)| (point.start_seconds, end(point), height))
    };
    let each = |height: fn(&LoadPoint) -> f64| columns(points.iter().map(height).collect());
    let traffic = Plot {
        x,
        y: &Scale::up_to(peak, Unit::BytesPerSecond),
        height_px: TRAFFIC_PX,
        description: "The bytes that the device read and wrote, over time",
    };
    let busy = Plot {
        x,
        y: &Scale::up_to(100.0, Unit::Percent),
        height_px: BUSY_PX,
        description: "The share of the time in which the device had a request",
    };
    html! {
        @if sees_others {
            (legend(&[("ours", "this program, and the filesystem's own"), ("others", "other processes")]))
            (traffic.draw(html! {
                (traffic.columns("others", each(all))) (traffic.columns("ours", columns(own_rates(points))))
            }))
        } @else {
            (legend(&[("accent", undivided)]))
            (traffic.draw(traffic.columns("accent", each(all))))
        }
        (legend(&[("plain", "busy")]))
        (busy.draw(busy.columns("plain", each(|point| point.busy_share * 100.0))))
    }
}

/// The bytes a second that were not other processes'.
///
/// Their requests are counted when they are made, and the device's when they complete, which can be
/// a step later. What is left over in single steps then adds up to far more than is left over in all,
/// so it is scaled down to that.
fn own_rates(points: &[LoadPoint]) -> Vec<f64> {
    let left_bytes = |it: &LoadPoint| {
        let others = [it.others_read_bytes, it.others_write_bytes].map(|it| it.unwrap_or(0) as f64);
        it.read_bytes as f64 + it.write_bytes as f64 - others[0] - others[1]
    };
    let own_bytes = points.iter().map(left_bytes).sum::<f64>().max(0.0);
    let apparent_bytes: f64 = points.iter().map(|it| left_bytes(it).max(0.0)).sum();
    let scale = own_bytes / apparent_bytes.max(1.0);
    points.iter().map(|it| left_bytes(it).max(0.0) * scale / it.seconds).collect()
}

fn table(neighbours: &[NeighbourRow]) -> Markup {
    html! {
        div.scrolls { table.figures {
            tr { th { "Other process" } th { "Read" } th { "Wrote" } }
            @for row in neighbours.iter().take(MAX_NEIGHBOURS) { tr {
                td.words.path {
                    (name(&neighbour(row)))
                    @for (lead, place) in [("cgroup ", &row.neighbour.cgroup), ("mostly ", &row.path)] {
                        @if let Some(place) = place.as_deref().filter(|place| *place != "/") { div.aside { (lead) code { (name(place)) } } }
                    }
                }
                td { (show_bytes(row.counts.device_read_bytes)) }
                td { (show_bytes(row.counts.device_write_bytes)) }
            } }
        } }
        (left_out(neighbours.len(), MAX_NEIGHBOURS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_requests_that_complete_a_step_later_are_not_ours() {
        let point = |(write_bytes, others_bytes)| LoadPoint {
            start_seconds: 0.0,
            seconds: 0.5,
            busy_share: 1.0,
            read_bytes: 0,
            write_bytes,
            others_read_bytes: Some(0),
            others_write_bytes: Some(others_bytes),
        };
        assert_eq!(own_rates(&[(0, 60), (64, 0)].map(point)), [0.0, 8.0]);
        assert_eq!(own_rates(&[(70, 60), (4, 0)].map(point)), [20.0, 8.0]);
    }
}
