//! The same jobs through fio and through iocause.

use super::failures;
use iocause_testkit::{command, listing, need_program, read_json, run, scratch, skip};
use std::fs;
use std::path::Path;

const CASES: &str = include_str!("fio_cases.txt");
const REPLAY_LOG: &str = "fio version 2 iolog\nold add\nold open\nold write 8192 4096\n\
    old wait 1000 0\nold read 0 1024\nold read 20000 100\nold close\n";

/// Later releases seed their random numbers differently.
pub fn need_fio_3_33() -> bool {
    need_program("fio")
        && (run(Path::new("."), "fio --version").trim() == "fio-3.33" || skip("it needs fio 3.33"))
}

fn cases() -> Vec<(&'static str, &'static str)> {
    let lines = CASES.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').unwrap()).collect()
}

/// Lines that must be the same for both programs.
fn observe(program: &str, strictness: &str, options: &str) -> Vec<String> {
    let (data, results) = (scratch(), scratch());
    let dir = data.path();
    fs::create_dir(dir.join("sub")).unwrap();
    fs::write(dir.join("replay.log"), REPLAY_LOG).unwrap();
    ["old", "other"].iter().for_each(|name| fs::write(dir.join(name), [1; 32_768]).unwrap());
    let job = if options.contains("--name=") { "" } else { "--name=j --size=256k" };
    let out = results.path().display();
    let logging = match strictness {
        "counts" => String::new(),
        _ => format!("--write_lat_log={out}/io --log_offset=1"),
    };
    let words =
        format!("{program} --output-format=json --output={out}/json {logging} {job} {options}");
    let output = command(dir, &words).output().unwrap();
    if !output.status.success() {
        return vec![format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr))];
    }
    let mut seen = if strictness == "timed" { Vec::new() } else { totals(results.path()) };
    for (name, _) in listing(results.path()).iter().filter(|(name, _)| name.starts_with("io_lat")) {
        let log = fs::read_to_string(results.path().join(name)).unwrap();
        let request = |line: &str| format!("{name}: {}", line.splitn(3, ", ").last().unwrap());
        let mut requests: Vec<String> = log.lines().map(request).collect();
        match strictness {
            "set" => requests.sort(),
            "timed" => requests.truncate(20),
            _ => {}
        }
        seen.extend(requests);
    }
    let files = listing(dir).into_iter().filter(|(name, _)| !name.ends_with("-verify.state"));
    let is_log = |name: &str| name.ends_with(".log");
    seen.extend(
        files.map(|(name, size)| if is_log(&name) { name } else { format!("{name} {size}") }),
    );
    seen
}

fn totals(results: &Path) -> Vec<String> {
    let text = fs::read_to_string(results.join("json")).unwrap();
    // fio puts its warnings before the JSON.
    fs::write(results.join("json"), &text[text.find("{\n").unwrap()..]).unwrap();
    let report = read_json(&results.join("json"));
    let fields = "/jobname /groupid /error /read/io_bytes /read/total_ios /write/io_bytes \
        /write/total_ios /sync/lat_ns/N";
    let jobs = report["jobs"].as_array().unwrap().iter();
    jobs.flat_map(|job| fields.split(' ').map(|at| format!("{at} {}", job.pointer(at).unwrap())))
        .collect()
}

#[test]
fn every_case_does_what_fio_does() {
    if !need_fio_3_33() {
        return;
    }
    let wrong = failures(&cases(), |(strictness, options)| {
        let [theirs, ours] =
            ["fio", "iocause compat fio"].map(|it| observe(it, strictness, options));
        let mut places = 0..theirs.len().max(ours.len());
        let at = places.find(|at| theirs.get(*at) != ours.get(*at))?;
        Some(format!("{options}\n  at {at}: fio {:?}, iocause {:?}", theirs.get(at), ours.get(at)))
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_cases_cover_every_engine_and_option() {
    /// Aliases, options that need special hardware, and those that the other modules here run.
    const ELSEWHERE: &str = "threads ss ss_dur ss_ramp disable_bw_measurement blocksize_unaligned \
        hipri sqthread_poll ramp_time steadystate steadystate_duration steadystate_ramp_time \
        verify_only write_lat_log log_offset cpus_allowed cpumask write_iolog latency_target \
        latency_window latency_percentile latency_run";
    let here = Path::new(".");
    let words: Vec<&str> =
        CASES.split([' ', '\n', '=']).map(|it| it.trim_start_matches('-')).collect();
    let names =
        run(here, "iocause compat fio --cmdhelp") + &run(here, "iocause compat fio --enghelp");
    let is_untested =
        |name: &&str| !words.contains(name) && !ELSEWHERE.split(' ').any(|it| it == *name);
    assert_eq!(names.lines().filter(is_untested).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_option_of_fio_is_run_or_refused_by_name() {
    if !need_fio_3_33() {
        return;
    }
    let help = run(Path::new("."), "fio --cmdhelp");
    let names = help.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let known: Vec<&str> = iocause_compat::fio::input::known_names().collect();
    assert!(names.clone().count() > 200);
    assert_eq!(names.filter(|name| !known.contains(name)).collect::<Vec<_>>(), [""; 0]);
}
