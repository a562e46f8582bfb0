//! Logs and recordings: read, explained, recorded again, and made into a replay.

use crate::workloads::check_workload;
use crate::{as_windows_saves, assert_printable};
use iocause_core::{Event, EventSink, Evidence};
use iocause_diagnose::Finding;
use iocause_diagnose::diagnosis::diagnose;
use iocause_diagnose::explanation::Explanation;
use iocause_diagnose::profile::Profile;
use iocause_experiment::proof::arms;
use iocause_model::Predictor;
use iocause_traces::kind::Format;
use iocause_traces::recording::{Header, MAGIC, RecordingReader, RecordingWriter};
use iocause_traces::{iolog, strace};
use iocause_workload::Place;
use iocause_workload::replay::{Collector, Pace, Selection};

#[derive(Debug, Default, PartialEq)]
struct Events(Vec<Event>);

impl EventSink for Events {
    fn record(&mut self, event: &Event) {
        self.0.push(event.clone());
    }
}

impl Events {
    fn give(&self, sink: &mut dyn EventSink) {
        self.0.iter().for_each(|event| sink.record(event));
    }
}

/// After a form feed come the files of `strace -ff`, for tasks 1, 2 and so on.
pub fn strace(bytes: &[u8]) {
    let Some(family) = bytes.strip_prefix(b"\x0c") else { return log(bytes) };
    let files: Vec<&[u8]> = family.split(|byte| *byte == b'\x0c').collect();
    let Some(style) = strace::Style::of(files[0]).filter(|style| !style.names_tasks()) else {
        return;
    };
    let open = |pid: u32| Ok(files.get((pid as usize).wrapping_sub(1)).copied());
    let mut events = Events::default();
    strace::read_family(&style, &[1], open, &mut events).unwrap();
    use_events(style.evidence(), &events);
}

pub fn iolog(bytes: &[u8]) {
    log(bytes);
}

fn log(bytes: &[u8]) {
    let found = read(bytes);
    if let Some(saved) = as_windows_saves(bytes) {
        assert_eq!(found, read(&saved));
    }
    if let Some((evidence, events)) = found {
        use_events(evidence, &events);
    }
}

/// A whole recording; or else packed events, which get the checksums that no fuzzer would guess.
pub fn recording(bytes: &[u8]) {
    let file = if bytes.starts_with(MAGIC) { bytes.to_vec() } else { cut_recording_of(bytes) };
    if let Some((evidence, events)) = read(&file) {
        use_events(evidence, &events);
    }
}

fn cut_recording_of(payload: &[u8]) -> Vec<u8> {
    const FRAME_NUMBER: u32 = 2;
    let mut file = Vec::new();
    RecordingWriter::new(&mut file, &header(Evidence::BPF)).unwrap();
    let head = [payload.len() as u32, crc32fast::hash(payload)].map(u32::to_le_bytes).concat();
    let mut hasher = crc32fast::Hasher::new_with_initial(FRAME_NUMBER);
    hasher.update(&head);
    [&file, &head, &hasher.finalize().to_le_bytes()[..], payload].concat()
}

fn header(evidence: Evidence) -> Header {
    Header { evidence, command: "a".into(), fix_arguments: None, environment: ().into() }
}

fn read(bytes: &[u8]) -> Option<(Evidence, Events)> {
    let mut events = Events::default();
    let evidence = match Format::of(bytes).ok()? {
        Format::Strace(style) => {
            strace::read(&style, bytes, &mut events).map(|_| style.evidence()).ok()
        }
        Format::Iolog => iolog::read(bytes, &mut events).map(|_| iolog::EVIDENCE).ok(),
        Format::Recording => {
            let reader = RecordingReader::new(bytes).ok()?;
            let evidence = reader.header().evidence;
            reader.read(&mut events).map(|_| evidence).ok()
        }
    };
    Some((evidence?, events))
}

fn use_events(evidence: Evidence, events: &Events) {
    let findings = explain(evidence, events);
    replay(evidence, events, &findings);

    let mut writer = RecordingWriter::new(Vec::new(), &header(evidence)).unwrap();
    events.give(&mut writer);
    let (_, again) = read(&writer.finish().unwrap()).expect("our own recording is readable");
    assert_eq!(again.0.len(), events.0.len());
}

fn explain(evidence: Evidence, events: &Events) -> Vec<Finding> {
    // The model goes block by block, so calls of gigabytes would only slow the fuzzer down.
    let is_huge = |event: &Event| matches!(event, Event::Call(call) if call.result.is_ok_and(|bytes| bytes > 16 << 20));
    let is_predicted = Predictor::suits(evidence) && !events.0.iter().any(is_huge);
    let mut profile =
        Profile::new(if is_predicted { Predictor::evidence(evidence) } else { evidence });
    if is_predicted {
        events.give(&mut Predictor::new(&mut profile));
    } else {
        events.give(&mut profile);
    }
    let explanation = Explanation {
        subject: "a".into(),
        arguments: "-- a".into(),
        exit_status: None,
        remarks: Vec::new(),
        diagnosis: diagnose(&profile, Some("-- a")),
    };
    assert_printable(&iocause_report::explain::text(&explanation, "/".as_ref()));
    let json = serde_json::to_vec(&explanation).unwrap();
    serde_json::from_slice::<Explanation>(&json)
        .expect("our own result is readable")
        .diagnosis
        .findings
}

fn replay(evidence: Evidence, events: &Events, findings: &[Finding]) {
    let mut collector = Collector::new(evidence, Selection { calls: 0..u64::MAX, device: None });
    events.give(&mut collector);
    let script = collector.finish();
    let workload = script.workload("a", Pace::Recorded);
    assert!(workload.files.iter().all(|file| matches!(file.place, Place::Scratch(_))));
    check_workload(&workload);
    for finding in findings {
        let case = arms::Case::new(&script, finding);
        for changed in arms::edits(finding.cause).filter_map(|change| case.changed(&change)) {
            check_workload(&changed.workload("a", Pace::Full));
        }
    }
}
