//! Job files, configurations and arguments.

use crate::{as_windows_saves, assert_printable};
use iocause_compat::fio::input;
use iocause_compat::fio::input::arguments::Arguments;
use iocause_compat::fio::workload::{Context, Placement};
use iocause_compat::host::{Host, Machine};
use iocause_core::Op;
use iocause_core::units::{parse_duration, parse_size, show_bytes};
use iocause_experiment::grid::{Grid, GridRequest};
use iocause_workload::plan::{Found, LoadError, Loaded};
use iocause_workload::{Params, Place, Step, Workload};
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Component, Path};

/// A machine with one file, `other`, for a script to include, load or replay.
struct OneFile<'a>(&'a [u8]);

impl<'a> OneFile<'a> {
    /// The script comes before the first form feed, and `other` after it.
    fn split(bytes: &'a [u8]) -> (&'a [u8], Self) {
        let mut parts = bytes.splitn(2, |byte| *byte == b'\x0c');
        (parts.next().unwrap_or_default(), Self(parts.next().unwrap_or_default()))
    }
}

impl Host for OneFile<'_> {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        let bytes = (path == "other").then(|| self.0.to_vec()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(io::Cursor::new(bytes)))
    }

    fn variable(&self, name: &str) -> Option<String> {
        (name == "N").then(|| "2".to_owned())
    }

    fn machine(&self) -> Machine {
        Machine { page_bytes: 65_536, memory_bytes: 1 << 30, cpus: 3 }
    }

    fn find(&self, path: &Path) -> Option<Found> {
        match path.to_str()? {
            "other" => Some(Found::File { size_bytes: self.0.len() as u64 }),
            "disk" => Some(Found::BlockDevice { size_bytes: 1 << 30 }),
            "." | "dir" => Some(Found::Directory),
            _ => None,
        }
    }

    fn entropy(&self) -> u64 {
        7
    }
}

pub fn fio(bytes: &[u8]) {
    let (script, host) = OneFile::split(bytes);
    if script.starts_with(b"--") {
        let words: Vec<OsString> =
            String::from_utf8_lossy(script).split(' ').map(Into::into).collect();
        if let Ok(arguments) = Arguments::parse(&words, &host) {
            check_loaded(load_fio(&arguments.sections, &host));
        }
        return;
    }
    check_script(script, |script| load_fio(&input::parse("job".as_ref(), script, &host)?, &host));
}

fn load_fio(sections: &[input::Section], host: &dyn Host) -> Result<Loaded, LoadError> {
    let context = Context { host, placement: Placement::Scratch { dir: ".".as_ref() } };
    let jobs = input::JobSet::of_file("job", sections.to_vec())?;
    iocause_compat::fio::workload::load("job", &jobs, Params::new::<&str, &str>([]), context)
}

pub fn postmark(bytes: &[u8]) {
    let (script, host) = OneFile::split(bytes);
    // Planning draws as many numbers as PostMark would, and billions of them are no fault.
    let short = || Params::new([("number", "20"), ("transactions", "50"), ("size", "1 9000")]);
    check_script(script, |script| {
        iocause_compat::postmark::workload::load("job".as_ref(), script, short(), &host)
    });
}

fn check_script(script: &[u8], load: impl Fn(&[u8]) -> Result<Loaded, LoadError>) {
    let shown = check_loaded(load(script));
    if let Some(saved) = as_windows_saves(script) {
        assert_eq!(shown, show(&load(&saved)));
    }
}

fn show(loaded: &Result<Loaded, LoadError>) -> String {
    match loaded {
        Ok(loaded) => iocause_report::plan::text(&loaded.plan, "native"),
        Err(error) => error.to_string().lines().map(iocause_core::text::printable).collect(),
    }
}

fn check_loaded(loaded: Result<Loaded, LoadError>) -> String {
    let shown = show(&loaded);
    assert_printable(&shown);
    if let Ok(Ok(workload)) = loaded.as_ref().map(Loaded::runnable) {
        check_workload(workload);
    }
    shown
}

/// Takes the first steps of the first workers, and holds them to what an engine relies on.
pub fn check_workload(workload: &Workload) {
    const WORKERS: usize = 3;
    const STEPS: usize = 100;
    for file in &workload.files {
        if let Place::Scratch(path) = &file.place {
            let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            assert!(path.components().all(stays_inside), "{path:?} leaves scratch space");
        }
    }
    // A run would be refused for want of space, before any stream is made.
    if workload.space_bytes() > 1 << 40 {
        return;
    }
    let phases = workload.setup.iter().chain(&workload.phases);
    for worker in phases.flat_map(|phase| &phase.workers).take(WORKERS) {
        let (mut stream, mut buffer) = (workload.stream(worker), [0; 8192]);
        for _ in 0..STEPS {
            let Some(step) = stream.next() else { break };
            let Step::Do(op @ (Op::Read { file, offset, len } | Op::Write { file, offset, len })) =
                step
            else {
                continue;
            };
            assert!(len <= worker.max_io_bytes, "{op:?} outgrows its buffer");
            match (op, buffer.get_mut(..len as usize)) {
                (Op::Write { .. }, Some(data)) => stream.fill(file, offset, data),
                (_, Some(data)) => drop(stream.check(file, offset, data)),
                (_, None) => {}
            }
        }
    }
}

/// A size or a time alone; or a built-in's name, then its keys, one a line.
pub fn sizes(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match parse_size(&text) {
        Ok(size) => {
            assert_eq!(parse_size(&format!(" {} ", text.to_ascii_uppercase())), Ok(size));
            assert_eq!(parse_size(&size.to_string()), Ok(size));
            assert_printable(&show_bytes(size));
        }
        Err(error) => assert_printable(&error.to_string()),
    }
    if let Err(error) = parse_duration(&text) {
        assert_printable(&error.to_string());
    }
    let mut lines = text.lines();
    // PostMark's keys have a target of their own.
    if let Some(builtin) =
        lines.next().filter(|name| *name != "postmark").and_then(iocause_experiment::builtins::find)
    {
        let built = builtin.build(Params::new(lines.filter_map(|line| line.split_once('='))));
        check_loaded(built.map(Loaded::new).map_err(LoadError::from));
    }
}

/// Three lines, of the words for `--on`, `--set` and `--vary`.
pub fn lab_spec(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let words = |index| -> Vec<String> {
        text.lines()
            .nth(index)
            .into_iter()
            .flat_map(|line| line.split(' '))
            .map(Into::into)
            .collect()
    };
    let (targets, set, vary) = (&words(0), &words(1), &words(2));
    match Grid::new(GridRequest { targets, set, vary, workload_has_size: false }) {
        Ok(grid) => assert!(grid.points.len() <= iocause_experiment::grid::MAX_CELLS),
        Err(error) => assert_printable(&error.to_string()),
    }
}
