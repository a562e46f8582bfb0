//! The page of `explain`.

use super::chart::bars::{self, Bar};
use super::page::{Page, emulation_notice};
use super::section::{device, finding, latency, load, offsets, traffic, waits};
use super::words::{command, left_out, list, name, prose, tag, warnings};
use crate::explain::Names;
use crate::explain::files::{Usage, telling_files, used_files};
use crate::explain::finding::can_be_proved;
use crate::explain::foot::root_would_add;
use crate::explain::head::{circumstances, headline, unclaimed};
use crate::result::directory;
use iocause_core::environment::Environment;
use iocause_core::event::FileKind;
use iocause_core::evidence::Tracer;
use iocause_core::units::{show_plural, show_seconds, show_share};
use iocause_diagnose::Cause;
use iocause_diagnose::diagnosis::{Diagnosis, FileRow};
use iocause_diagnose::explanation::Explanation;
use iocause_diagnose::profile::{CallLatencies, TimeShare, TimeUse};
use maud::{Markup, html};

const MAX_FILES: usize = 6;
const MAX_MAPS: usize = 3;
const MAX_TIME_USES: usize = 16;
/// Less than this share of the time is not worth a bar.
const TELLING_SHARE: f64 = 0.01;

pub fn page(explanation: &Explanation, environment: &Environment) -> String {
    let diagnosis = &explanation.diagnosis;
    let names = || Names::under(directory(environment));
    let (tone, headline) = headline(diagnosis, &names());
    let lost = (diagnosis.lost_events > 0).then(|| {
        let lost = show_plural(diagnosis.lost_events, "event");
        format!(
            "{lost} came too fast to keep, so the counts are too low and the pictures have gaps."
        )
    });
    let is_log = matches!(diagnosis.tracer, Tracer::Strace | Tracer::Iolog);
    let findings = &diagnosis.findings;
    Page {
        kind: "explain",
        verdict: diagnosis.verdict.name(),
        tone: Some(tone),
        headline: &headline,
        subject: &explanation.subject,
        lead: html! {
            p.aside { (circumstances(explanation)) }
            @if let Some(words) = unclaimed(diagnosis, &names()) { p { "Most I/O: " (prose(&words)) } }
            @if !diagnosis.missing.is_empty() {
                p.warning { strong { "Missing: " } (prose(&diagnosis.missing.join("; "))) "." }
            }
            (emulation_notice(environment))
            (warnings(lost))
        },
        body: html! {
            (finding::all(findings, diagnosis.seconds, |_| names()))
            div.pair.uneven { (files(diagnosis, &names())) (time(diagnosis)) }
            (waits::all(diagnosis, &names()))
            (load::all(&diagnosis.devices))
            (over_time(diagnosis, &names()))
            (latencies(diagnosis))
            (limits(explanation))
            @if can_be_proved(findings) {
                section {
                    h2 { "To test the findings" }
                    (command(&format!("iocause explain --prove {}", explanation.arguments)))
                }
            }
        },
        environment_note: is_log
            .then_some("A log does not say where it was made. This is where it was read."),
    }
    .render(environment)
}

fn sampled(diagnosis: &Diagnosis) -> Option<&'static str> {
    diagnosis.estimated_totals.map(|_| "sampled")
}

fn files(diagnosis: &Diagnosis, names: &Names) -> Markup {
    let used = used_files(diagnosis);
    let bytes = |file: &FileRow| traffic::peak_bytes(&file.estimated.unwrap_or(file.counts));
    let listed: Vec<&FileRow> = telling_files(diagnosis).into_iter().take(MAX_FILES).collect();
    let full_bytes = listed.iter().copied().map(bytes).max().unwrap_or(0);
    let all_bytes = traffic::peak_bytes(&diagnosis.estimated_totals.unwrap_or(diagnosis.totals));
    html! { section #files {
        h2 { "Asked for, and what the device did" (tag(sampled(diagnosis))) }
        @if used.is_empty() { p.empty { "No reads, writes or flushes of data files were seen." } }
        @for file in &listed { figure {
            h4 {
                code { (name(names.of(&file.path))) }
                " " span.aside {
                    (Usage::of(file, diagnosis).words())
                    @if let Some(flushes @ 1..) = file.counts.sync_calls {
                        "; " (show_plural(flushes, "flush"))
                    }
                }
            }
            @if file.kind != FileKind::Directory {
                (traffic::draw(&file.counts, file.estimated.as_ref(), full_bytes))
            }
        } }
        @if used.len() > listed.len() && (listed.len() == MAX_FILES || listed.is_empty()) {
            figure {
                h4 { "All files together " span.aside { "on a scale of their own" } }
                (traffic::draw(&diagnosis.totals, diagnosis.estimated_totals.as_ref(), all_bytes))
            }
            (left_out(used.len(), listed.len()))
        } @else if used.len() > listed.len() {
            @let others = show_plural((used.len() - listed.len()) as u64, "other file");
            p.caption { (others) " cost too little to draw." }
        }
    } }
}

fn time(diagnosis: &Diagnosis) -> Markup {
    let bar = |time: &TimeShare| Bar {
        label: time.spent_on.words(),
        class: if time.spent_on == TimeUse::FileIo { "accent" } else { "plain asked" },
        amount: Some((
            time.share,
            format!("{}, {}", show_share(time.share), show_seconds(time.seconds)),
        )),
    };
    let is_telling =
        |time: &&TimeShare| time.share >= TELLING_SHARE || time.spent_on == TimeUse::FileIo;
    let bars: Vec<Bar> =
        diagnosis.time.iter().filter(is_telling).take(MAX_TIME_USES).map(bar).collect();
    html! { section #time {
        h2 { "Where the time went" }
        @if bars.is_empty() { p.empty.unknown { "not measured: the calls were not timed" } }
        @else { (bars::draw(&bars, 1.0)) }
    } }
}

fn over_time(diagnosis: &Diagnosis, names: &Names) -> Markup {
    html! {
        section #device {
            h2 { "The device over time " span.aside { "for this program's files" } (tag(sampled(diagnosis))) }
            (device::over_time(&diagnosis.timeline, &diagnosis.totals))
            @if sampled(diagnosis).is_some() {
                p.caption { "A bar holds all that one sample found, so its height is no true rate." }
            }
        }
        @if !diagnosis.offset_maps.is_empty() { section #offsets {
            h2 { "Offset against time" }
            @for map in diagnosis.offset_maps.iter().take(MAX_MAPS) {
                (offsets::draw(map, names.of(&map.path), is_device_placed(diagnosis, &map.path)))
            }
        } }
    }
}

fn is_device_placed(diagnosis: &Diagnosis, path: &str) -> bool {
    let file = diagnosis.files.iter().find(|file| file.path == path);
    file.is_some_and(|file| file.counts.device_read_requests.is_some())
}

fn latencies(diagnosis: &Diagnosis) -> Markup {
    let CallLatencies { read, write, sync, fault, other } = &diagnosis.latency;
    let drawn = latency::draw(&[
        ("Reads", "read", read),
        ("Writes", "write", write),
        ("Flushes", "both", sync),
        ("Page faults", "plain", fault),
        ("Other file calls", "plain", other),
    ]);
    html! {
        @if let Some(drawn) = drawn { section #latency { h2 { "How long calls took" } (drawn) } }
    }
}

/// The notes, and how far the evidence goes.
fn limits(explanation: &Explanation) -> Markup {
    let diagnosis = &explanation.diagnosis;
    let notes = diagnosis.notes.iter().map(|note| format!("{}. {}", note.note.name(), note.text));
    let root = root_would_add(diagnosis.tracer).map(str::to_owned);
    let notes: Vec<String> = notes.chain(explanation.remarks.iter().cloned()).chain(root).collect();
    let ruled_out: Vec<_> =
        (diagnosis.ruled_out.iter()).map(|out| (out.cause, out.reason.clone())).collect();
    let not_checked: Vec<_> = (diagnosis.not_checked.iter())
        .map(|unchecked| (unchecked.cause, format!("needs {}", unchecked.missing)))
        .collect();
    let unfound = [("Ruled out", ruled_out), ("Not checked", not_checked)];
    html! { section #limits {
        h2 { "What else was looked at" }
        @for (title, sentences) in [("Notes", &notes), ("Not visible", &diagnosis.not_visible)] {
            @if !sentences.is_empty() { h4 { (title) } (list(sentences)) }
        }
        div.pair { @for (title, causes) in unfound {
            @if !causes.is_empty() { div {
                h4 { (title) }
                dl { @for (cause, reason) in causes.iter().take(Cause::ALL.len()) {
                    dt { (cause.name()) } dd { (prose(reason)) }
                } }
            } }
        } }
    } }
}
