//! The device's reads and writes over time.

use crate::html::chart::legend;
use crate::html::chart::plot::Plot;
use crate::html::chart::scale::{Scale, Unit};
use crate::html::words::NOT_MEASURED;
use iocause_core::Counts;
use iocause_core::units::show_seconds;
use iocause_diagnose::profile::DevicePoint;
use iocause_workload::trial::Timeline;
use maud::{Markup, html};

const MAX_POINTS: usize = 512;
const HEIGHT_PX: u32 = 84;

type Series = fn(&DevicePoint) -> u64;

/// `totals` tell a direction that was not measured from one that was idle.
pub fn over_time(points: &[DevicePoint], totals: &Counts) -> Markup {
    let points = &points[..points.len().min(MAX_POINTS)];
    let has_hidden = points.iter().any(|point| point.hidden_read_bytes > 0);
    let reads: [(&str, Series); 2] =
        [("read", |point| point.read_bytes), ("hidden", |point| point.hidden_read_bytes)];
    let writes: [(&str, Series); 1] = [("write", |point| point.write_bytes)];
    html! {
        div.titled {
            h4 { "Device reads" }
            @if has_hidden {
                (legend(&[("read", "for reads"), ("hidden", "hidden: caused by writes")]))
            }
        }
        (panel(points, totals.device_read_bytes, &reads[..1 + usize::from(has_hidden)], "reads"))
        h4 { "Device writes" }
        (panel(points, totals.device_write_bytes, &writes, "writes"))
        @if let Some(point) = points.first() {
            p.caption {
                "Time from the start, in steps of " (show_seconds(point.seconds))
                ". Each plot has its own vertical scale."
            }
        }
    }
}

/// A trial does not tell hidden reads from others.
pub fn points_of(timeline: &Timeline) -> Vec<DevicePoint> {
    let steps = timeline.device_read_bytes.iter().zip(&timeline.device_write_bytes).zip(0..);
    let point = |((read, written), step): ((&u64, &u64), u32)| DevicePoint {
        start_seconds: f64::from(step) * timeline.step_seconds,
        seconds: timeline.step_seconds,
        read_bytes: *read,
        hidden_read_bytes: 0,
        write_bytes: *written,
    };
    steps.map(point).collect()
}

/// Each series is a part of the one before it.
fn panel(
    points: &[DevicePoint],
    total: Option<u64>,
    series: &[(&str, Series)],
    what: &str,
) -> Markup {
    let end = |point: &DevicePoint| point.start_seconds + point.seconds;
    let rate = |point: &DevicePoint, bytes: Series| bytes(point) as f64 / point.seconds;
    let peak = points.iter().map(|point| rate(point, series[0].1)).fold(0.0, f64::max);
    let last = match (total, points.last()) {
        (Some(_), Some(last)) if peak > 0.0 => last,
        (Some(0), _) => return html! { p.empty { "none" } },
        _ => return html! { p.empty.unknown { (NOT_MEASURED) } },
    };
    let plot = Plot {
        x: &Scale::linear(0.0, end(last), Unit::Seconds),
        y: &Scale::up_to(peak, Unit::BytesPerSecond),
        height_px: HEIGHT_PX,
        description: &format!("The rate of the device's {what} over time"),
    };
    let columns = |bytes: Series| {
        points.iter().map(move |point| (point.start_seconds, end(point), rate(point, bytes)))
    };
    plot.draw(html! { @for (class, bytes) in series { (plot.columns(class, columns(*bytes))) } })
}
