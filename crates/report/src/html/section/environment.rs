//! The machine and the storage that a result depends on.

use crate::html::words::prose;
use iocause_core::environment::Environment;
use iocause_core::units::{show_bytes, show_plural};
use maud::{Markup, html};
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

/// The year 10000, which the date's format cannot show.
const END_OF_DATES_SECONDS: u64 = 253_402_300_800;

pub fn section(environment: &Environment, note: Option<&str>) -> Markup {
    let storage = &environment.storage;
    let device = storage.device.as_ref();
    let started =
        environment.started_unix_seconds.filter(|seconds| *seconds < END_OF_DATES_SECONDS);
    let date =
        |seconds| humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds));
    let facts = [
        (
            "Storage",
            vec![Some(storage.to_string()), device.and_then(|device| device.model.clone())],
        ),
        ("Directory", vec![storage.directory.clone()]),
        ("Mount options", vec![storage.mount_options.clone()]),
        ("Device queue", vec![device.and_then(|device| settings(&device.queue))]),
        ("Write-back", vec![settings(&environment.writeback)]),
        ("Kernel", vec![environment.kernel.clone(), environment.architecture.clone()]),
        (
            "Processor",
            vec![
                environment.cpu.clone(),
                environment.cpu_count.map(|count| show_plural(count, "CPU")),
            ],
        ),
        (
            "Memory",
            vec![
                environment.memory_bytes.map(show_bytes),
                environment.page_bytes.map(|bytes| format!("{} pages", show_bytes(bytes))),
            ],
        ),
        ("Started", vec![started.map(|seconds| date(seconds).to_string())]),
        ("iocause", vec![Some(environment.version.clone())]),
    ];
    html! {
        section #environment {
            h2 { "Environment" }
            @if let Some(note) = note { p.caption { (note) } }
            dl { @for (title, parts) in facts {
                @let known: Vec<String> = parts.into_iter().flatten().collect();
                @if !known.is_empty() { dt { (title) } dd { (prose(&known.join(", "))) } }
            } }
        }
    }
}

fn settings(values: &BTreeMap<String, String>) -> Option<String> {
    let pairs: Vec<String> = values.iter().map(|(key, value)| format!("{key}={value}")).collect();
    (!pairs.is_empty()).then(|| pairs.join(", "))
}
