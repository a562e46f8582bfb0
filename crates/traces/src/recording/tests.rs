use super::*;
use iocause_core::event::*;
use iocause_core::evidence::Facts;
use iocause_core::op::{AccessHint, FileId, Op, OpenFlags, SyncKind};
use iocause_core::surroundings::*;
use iocause_core::wait::{CallKind, Wait};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

fn header() -> Header {
    let environment = serde_json::json!({"kernel": "6.1.0"});
    Header {
        evidence: Evidence::BPF,
        command: "dd bs=1k".to_owned(),
        fix_arguments: None,
        environment,
    }
}

/// Every kind of event and op of version 1. Its fixture holds these, so the list must not change.
fn samples() -> Vec<Event> {
    let (file, task, offset, len) = (FileId(300), TaskId(4711), 1 << 40, 1448);
    let ops = [
        Op::Open { file, flags: OpenFlags::WRITE | OpenFlags::DIRECTORY },
        Op::Read { file, offset, len },
        Op::Write { file: FileId(0), offset: u64::MAX, len },
        Op::Sync { file, kind: SyncKind::Data },
        Op::Writeback { file, offset, len: 0, wait: true },
        Op::Advise { file, offset: 0, len, hint: AccessHint::NoReuse },
        Op::Truncate { file, len },
        Op::Allocate { file, offset, len, mode: 3 },
        Op::Stat { file },
        Op::SetAttributes { file },
        Op::Unlink { file },
        Op::Rename { file, to: FileId(u32::MAX) },
        Op::MakeDirectory { file },
        Op::RemoveDirectory { file },
        Op::ListDirectory { file },
        Op::Close { file },
    ];
    let named = FileInfo::named(file, OsStr::from_bytes(b"/a\n\xff").into());
    let mut events = vec![
        Event::File(named.clone()),
        Event::File(FileInfo {
            kind: FileKind::Remote,
            inode: Some(Inode { device: 1, number: 2 }),
            size_bytes: Some(3),
            allocated_bytes: Some(0),
            cached_bytes: Some(5),
            block_bytes: Some(4096),
            ..named
        }),
        Event::Task(TaskInfo { id: task, pid: 4700, program: "dé".to_owned() }),
        Event::Stack(Stack {
            id: StackId(1),
            kernel_frames: vec!["a".into(), "b".into()],
            program_frames: vec![],
        }),
        Event::Traffic(Traffic {
            time_ns: 900,
            file: Some(file),
            direction: Direction::Write,
            offset: None,
            bytes: 8192,
            requests: Some(2),
            caller: Some(task),
            is_metadata: false,
            is_direct: true,
            stack: Some(StackId(1)),
        }),
        Event::Span(Span { task, start_ns: 5, duration_ns: 6, activity: Activity::Socket }),
        Event::Mapped { file, offset, len },
        Event::NotVisible("rings".to_owned()),
        Event::Lost(7),
    ];
    for (index, op) in (0..).zip(ops) {
        let plain = Call::new(task, 1000 * (index % 5), op);
        let timing =
            Timing { elapsed_ns: index, blocked_ns: Some(index % 2), throttled_ns: index / 8 };
        events.extend(
            [
                plain,
                Call {
                    task: TaskId(index as u32),
                    via: Via::Splice,
                    flags: OpenFlags::DIRECT,
                    result: if index % 2 == 0 { Err(22) } else { Ok(index) },
                    timing: Some(timing),
                    count: 9,
                    offset_guessed: true,
                    ..plain
                },
            ]
            .map(Event::Call),
        );
    }
    events.push(Event::End { elapsed_ns: 77_000 });
    events
}

/// Every kind of event that version 2 added. Its fixture holds these, so the list must not change.
fn version_2_samples() -> Vec<Event> {
    use CallKind::*;
    let (task, device, direction) = (TaskId(4711), DeviceId(0x1_0300), Direction::Write);
    let kinds = [
        Read, Write, Flush, Open, Close, Stat, List, Rename, Delete, Lock, Exec, Unmount, Fault,
        Other,
    ];
    let waits = (0..).zip(kinds).map(|(index, call): (u32, _)| {
        Event::Wait(Wait {
            task,
            start_ns: u64::from(index % 5) * 1000,
            duration_ns: 1 << (3 * index),
            count: 1 + index % 3,
            call,
            is_in_call: index & 1 != 0,
            file: (index & 2 != 0).then_some(FileId(300)),
            stack: (index & 4 != 0).then_some(StackId(1)),
            holder: (index & 8 != 0).then(|| Process { program: "dé".to_owned(), pid: 4700 }),
        })
    });
    let requests = |count| Requests { count, bytes: count * 4096, ns: count * 90_000 };
    let surroundings = [
        Surroundings::Clock { unix_ns: u64::MAX },
        Surroundings::Device(DeviceInfo {
            id: device,
            name: "nvme0n1".into(),
            filesystems: vec![1, 2],
            is_spinning: false,
        }),
        Surroundings::DeviceLoad(DeviceLoad {
            device,
            during_ns: 10..20,
            reads: requests(1),
            writes: requests(2),
            flushes: requests(3),
            discards: requests(4),
            busy_ns: 5,
            in_flight: 6,
        }),
        Surroundings::DeviceLatency { device, direction, buckets: vec![(1500, 7), (3000, 8)] },
        Surroundings::Neighbour(NeighbourTraffic {
            device,
            during_ns: 20..30,
            neighbour: Neighbour { pid: Some(9), process: Some("tar".into()), cgroup: None },
            path: Some("/a\n\"b".into()),
            reads: requests(5),
            writes: requests(6),
            is_estimate: true,
        }),
        Surroundings::IoLimit(IoLimitUse {
            limit: IoLimit {
                cgroup: "/db.slice".into(),
                file: "/sys/fs/cgroup/db.slice/io.max".into(),
                device,
                direction,
                unit: LimitUnit::Bytes,
                per_second: 1 << 20,
            },
            during_ns: 30..40,
            used: 11,
        }),
        Surroundings::Memory(MemoryUse {
            cgroup: Some("/db.slice".into()),
            file: Some("/sys/fs/cgroup/db.slice/memory.max".into()),
            limit_bytes: 1 << 30,
            was_short: true,
            refault_bytes: 12,
        }),
        Surroundings::Pressure(Pressure { during_ns: 40..50, io_ns: 3, memory_ns: 4 }),
    ];
    let spans = [Activity::FileLock, Activity::Unseen]
        .map(|activity| Event::Span(Span { task, start_ns: 5, duration_ns: 6, activity }));
    waits
        .chain(surroundings.map(|event| Event::Surroundings(Box::new(event))))
        .chain(spans)
        .chain([
            Event::CopyUp { task, bytes: 1 << 40 },
            Event::Unseen { facts: Facts::WAITS | Facts::LIMITS, what: "waits".to_owned() },
            Event::End { elapsed_ns: 77_000 },
        ])
        .collect()
}

fn write(events: &[Event]) -> Vec<u8> {
    let mut writer = RecordingWriter::new(Vec::new(), &header()).unwrap();
    for frame in events.chunks(20) {
        frame.iter().for_each(|event| writer.record(event));
        writer.flush();
    }
    writer.finish().unwrap()
}

fn read(bytes: &[u8]) -> Result<(Vec<Event>, Ending), RecordingError> {
    let (reader, mut events) = (RecordingReader::new(bytes)?, Vec::new());
    assert_eq!(reader.header().command, header().command);
    let ending = reader.read(&mut |event: &Event| events.push(event.clone()))?;
    Ok((events, ending))
}

#[test]
fn every_event_comes_back() {
    let bytes = write(&samples());
    assert_eq!(RecordingReader::new(&bytes[..]).unwrap().header(), &header());
    assert_eq!(read(&bytes).unwrap(), (samples(), Ending::Whole));
}

#[test]
fn version_1_stays_readable() {
    let fixture = include_bytes!("../../fixtures/every-event-v1.rec");
    assert_eq!(read(fixture).unwrap(), (samples(), Ending::Whole));
}

#[test]
fn every_event_of_version_2_comes_back() {
    assert_eq!(read(&write(&version_2_samples())).unwrap(), (version_2_samples(), Ending::Whole));
}

#[test]
fn version_2_stays_readable() {
    let fixture = include_bytes!("../../fixtures/every-event-v2.rec");
    assert_eq!(fixture[MAGIC.len()], 2);
    assert_eq!(read(fixture).unwrap(), (version_2_samples(), Ending::Whole));
}

#[test]
fn a_cut_anywhere_keeps_the_events_before_it() {
    let (bytes, header_bytes) = (write(&samples()), write(&[]).len() - 12);
    let mut most_events = 0;
    for len in 0..bytes.len() {
        let zeroed = [&bytes[..len], &[0; 4096]].concat();
        if len < header_bytes {
            assert!(matches!(read(&bytes[..len]), Err(RecordingError::CutInHeader)), "{len}");
            continue;
        }
        for cut in [&bytes[..len], &zeroed] {
            let (events, Ending::Cut { events: count }) = read(cut).unwrap() else {
                panic!("{len}")
            };
            assert_eq!(events[..count as usize], samples()[..count as usize]);
            assert!(matches!(events.last(), Some(Event::End { .. })));
            most_events = most_events.max(count as usize);
        }
    }
    assert_eq!(most_events, samples().len());
}

#[test]
fn any_flipped_bit_is_noticed() {
    let bytes = write(&samples());
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(read(&damaged).is_err(), "bit {bit}");
    }
    assert!(read(&[&bytes[..], b"x"].concat()).is_err());
}

#[test]
fn a_newer_version_is_named() {
    let mut bytes = write(&[]);
    bytes[MAGIC.len()] = 9;
    assert!(read(&bytes).unwrap_err().to_string().contains("version 9, from a newer iocause"));
}

#[test]
fn a_sequential_call_takes_a_few_bytes() {
    let write_at = |index| Op::Write { file: FileId(1), offset: index * 1448, len: 1448 };
    let timing = Some(Timing { elapsed_ns: 900, blocked_ns: Some(0), throttled_ns: 0 });
    let mut writer = RecordingWriter::new(Vec::new(), &header()).unwrap();
    for index in 0..10_000 {
        writer.record(&Event::Call(Call {
            timing,
            ..Call::new(TaskId(9), index * 1500, write_at(index))
        }));
    }
    assert!(writer.finish().unwrap().len() < 11 * 10_000);
}

proptest::proptest! {
    #[test]
    fn any_payload_with_a_good_checksum_is_survived(payload in proptest::collection::vec(0u8..90, 1..200)) {
        let mut writer = RecordingWriter::new(Vec::new(), &header()).unwrap();
        writer.encoder.bytes = payload;
        let status = read(&writer.finish().unwrap());
        assert!(matches!(status, Ok((_, Ending::Whole)) | Err(RecordingError::Damaged { .. })));
    }
}
