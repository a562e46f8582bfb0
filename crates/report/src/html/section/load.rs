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
    html! { @if !devices.is_empty() { section #load {
        h2 { "The disks, and who used them" }
        @for device in devices.iter().take(MAX_DEVICES) { (one(device)) }
        (left_out(devices.len(), MAX_DEVICES))
    } } }
}

fn one(device: &DeviceRow) -> Markup {
    let neighbours = device.neighbours.as_deref().unwrap_or_default();
    let others = others(device, 1);
    let facts = [Some(load(device)), latencies(device), others.clone()];
    html! { figure {
        h4 {
            code { (name(&device.name)) }
            (tag(neighbours.iter().any(|row| row.is_estimate).then_some("others estimated")))
            " " span.aside { (prose(&facts.into_iter().flatten().collect::<Vec<_>>().join("; "))) }
        }
        (over_time(&device.timeline, device.neighbours.is_some()))
        @if others.is_some() { (table(neighbours)) }
    } }
}

fn over_time(points: &[LoadPoint], sees_others: bool) -> Markup {
    let points = &points[..points.len().min(MAX_POINTS)];
    let end = |point: &LoadPoint| point.start_seconds + point.seconds;
    let all = |it: &LoadPoint| (it.read_bytes as f64 + it.write_bytes as f64) / it.seconds;
    let ours = |it: &LoadPoint| {
        let reads = it.read_bytes.saturating_sub(it.others_read_bytes.unwrap_or(0));
        let writes = it.write_bytes.saturating_sub(it.others_write_bytes.unwrap_or(0));
        (reads as f64 + writes as f64) / it.seconds
    };
    let peak = points.iter().map(all).fold(0.0, f64::max);
    let Some(last) = points.last().filter(|_| peak > 0.0) else {
        return html! { p.empty { "It moved no data." } };
    };
    let x = &Scale::linear(0.0, end(last), Unit::Seconds);
    let columns = |height: fn(&LoadPoint) -> f64| {
        points.iter().map(move |point| (point.start_seconds, end(point), height(point)))
    };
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
                (traffic.columns("others", columns(all))) (traffic.columns("ours", columns(ours)))
            }))
        } @else {
            (legend(&[("accent", "all traffic; whose it was is not measured")]))
            (traffic.draw(traffic.columns("accent", columns(all))))
        }
        (legend(&[("plain", "busy")]))
        (busy.draw(busy.columns("plain", columns(|point| point.busy_share * 100.0))))
    }
}

fn table(neighbours: &[NeighbourRow]) -> Markup {
    html! {
        div.scrolls { table {
            tr { th { "Other process" } th { "Read" } th { "Wrote" } }
            @for row in neighbours.iter().take(MAX_NEIGHBOURS) { tr {
                td.words.path {
                    (name(&neighbour(row)))
                    @for (lead, place) in [("cgroup ", &row.neighbour.cgroup), ("mostly ", &row.path)] {
                        @if let Some(place) = place { div.aside { (lead) code { (name(place)) } } }
                    }
                }
                td { (show_bytes(row.counts.device_read_bytes)) }
                td { (show_bytes(row.counts.device_write_bytes)) }
            } }
        } }
        (left_out(neighbours.len(), MAX_NEIGHBOURS))
    }
}
