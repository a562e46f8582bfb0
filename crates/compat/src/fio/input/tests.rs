use super::job::{Extent, READ, WRITE};
use super::*;
use crate::host::FakeHost;
use proptest::prelude::*;
use std::path::Path;
use std::time::Duration;

fn read(text: &str) -> Result<Reader, ScriptError> {
    let host = FakeHost(&[("jobs/part", "iodepth=${N}"), ("jobs/loop", "include loop")]);
    let mut reader = Reader::default();
    reader.add(&parse(Path::new("jobs/a.fio"), text.as_bytes(), &host)?, &[])?;
    Ok(reader)
}

fn job(options: &str) -> Job {
    read(&format!("[j]\n{options}")).unwrap().jobs.remove(0)
}

fn error(text: &str) -> String {
    read(text).unwrap_err().to_string()
}

#[test]
fn a_global_reaches_only_later_jobs() {
    let jobs = read("[a]\n[global]\nname=n\nblocksize=1k;c\n[b]\ninclude part # c").unwrap().jobs;
    let seen = |job: &Job| (job.name().to_owned(), job.access.block_bytes[READ], job.queue.depth);
    assert_eq!([seen(&jobs[0]), seen(&jobs[1])], [("a".into(), 4096, 1), ("b".into(), 1024, 2)]);
}

#[test]
fn sizes_follow_fios_units() {
    for (options, bytes) in [
        ("size=4kib", 4000),
        ("size=${N}Gi", 2 << 30),
        ("size=4k\nkb_base=1000", 4000),
        ("kb_base=1000\nSIZE=4KiB", 4096),
        ("size=10*$mb_memory+$ncpus", 10_243),
        ("size=($pagesize/2)", 8192),
    ] {
        assert_eq!(job(options).amount.size, Extent::Bytes(bytes), "{options}");
    }
}

#[test]
fn lists_and_ranges_split() {
    let job = job("bs=,8k\nbsrange=4k:1k,\nstartdelay=1-1500ms\nfilename=a\\:b:c\nrw=read:-8k");
    assert_eq!(job.access.block_bounds(READ), (1024, 4096));
    assert_eq!(job.access.block_bounds(WRITE), (8192, 8192));
    assert_eq!(job.order.start_delay, (Duration::from_secs(1), Duration::from_millis(1500)));
    assert_eq!(job.files.names, ["a:b", "c"]);
    assert_eq!(job.access.skip_bytes, -8192);
}

#[test]
fn patterns_join_their_pieces() {
    let pattern = job(r#"verify_pattern=0xabc0x01"hi"258%o"#).verify.pattern;
    assert_eq!(pattern.bytes[..7], [0x0a, 0xbc, 1, b'h', b'i', 2, 1]);
    assert_eq!(pattern.offset_slots, [7]);
    let joined = job(r#"buffer_pattern="xy"-70xbeef"#).data.pattern;
    assert_eq!(joined.bytes, b"xy\xf9\xff\xff\xff\xbe\xef");
}

#[test]
fn what_fio_misreads_is_read_as_meant_and_noted() {
    let reader = read("[j]\nbs=1.5k\nsize = 4k\niodepth = 4").unwrap();
    assert_eq!(reader.jobs[0].access.block_bytes, [1536; 2]);
    assert_eq!(reader.jobs[0].amount.size, Extent::Bytes(4096));
    assert_eq!(reader.remarks.notes.len(), 2);
    assert!(reader.remarks.notes.iter().all(|note| note.contains("fio differs")));
}

#[test]
fn a_percent_sign_and_a_long_unit_of_time_are_noted() {
    for (option, notes) in [
        ("rwmixread=70%", 1),
        ("runtime=60sec", 1),
        ("ramp_time=1MIN", 1),
        ("rwmixread=70", 0),
        ("runtime=60msec", 0),
        ("size=70%", 0),
    ] {
        assert_eq!(read(&format!("[j]\n{option}")).unwrap().remarks.notes.len(), notes, "{option}");
    }
}

#[test]
fn mistakes_name_their_line() {
    assert_eq!(
        error("[j]\n\niodpeth=4"),
        "jobs/a.fio:3: unknown option 'iodpeth' (did you mean 'iodepth'?)\n  line 3: iodpeth=4"
    );
    assert!(error("[j]\nrw=randraed").contains("did you mean 'randread'"));
    assert!(error("[j]\nsize=${GONE}g").contains("variable GONE is not set"));
    assert!(error("[j]\ninclude loop").contains("is there a loop"));
    assert!(error("[j]\nbs=4,096").contains("READ,WRITE"));
    assert!(error("bs=4k").contains("before any"));
}

#[test]
fn what_is_lacking_refuses_the_run_once() {
    let refusals = read("[global]\nlockmem=2\nfill_device=0\nMEM = Malloc\n[a]\nexec_prerun=true\n[b]\nioengine=net").unwrap().remarks;
    let expected =
        ["a.fio:2: iocause does not support fio's 'lockmem'", "never runs", "'ioengine=net'"];
    assert_eq!(refusals.refusals.len(), expected.len());
    for (refusal, part) in refusals.refusals.iter().zip(expected) {
        assert!(refusal.contains(part), "{refusal}");
    }
}

#[test]
fn no_option_is_both_run_and_lacking() {
    assert_eq!(known_names().collect::<FxHashSet<_>>().len(), known_names().count());
}

proptest! {
    #[test]
    fn any_value_is_read_or_blamed_on_its_line(
        key in prop::sample::select(option_names().collect::<Vec<_>>()),
        value in r#"(zoned:|zipf:|read:|0x|%o|[-0-9:,/%().^*kmé"' ]){0,12}"#,
    ) {
        if let Err(error) = read(&format!("[j]\n{key}={value}")) {
            let start = format!("jobs/a.fio:2: {key}: ");
            prop_assert!(error.to_string().starts_with(&start));
        }
    }
}
