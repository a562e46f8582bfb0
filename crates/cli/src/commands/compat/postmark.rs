//! `iocause compat postmark`.

use super::{check_finished, run_once};
use crate::exit::{BAD_INPUT, CommandResult, Failure, OrExit, SUCCESS};
use crate::output::{Destination, print_note, print_stderr, print_stdout};
use anyhow::{Context, anyhow};
use iocause_compat::host::{Host, MAX_SCRIPT_BYTES, ThisHost};
use iocause_compat::postmark::input::{Command, Config, SHELL_REFUSAL, Statement};
use iocause_compat::postmark::output::Times;
use iocause_compat::postmark::workload::{add_run, missing_locations, shortfall};
use iocause_compat::postmark::{input, output};
use iocause_compat::script::{self, Origin};
use iocause_core::text::show_name;
use iocause_core::units::show_seconds;
use iocause_runner::trial::Overwrite;
use iocause_sys::interrupt;
use iocause_workload::{Settings, Workload};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

#[derive(Default)]
struct Session {
    config: Config,
    has_quit: bool,
    /// Like PostMark, it goes on after a bad command. Unlike it, it then fails at the end.
    had_mistake: bool,
}

pub fn run(config: Option<&Path>) -> CommandResult {
    let mut session = Session::default();
    print_stdout(output::BANNER)?;
    if let Some(path) = config.or(Some(Path::new(".pmrc")).filter(|path| path.is_file())) {
        let statements = read(path).or_exit(BAD_INPUT)?;
        session.obey_file(path, statements)?;
    }
    let (mut input, mut number) = (BufReader::new(InterruptibleStdin), 0);
    while !session.has_quit {
        print_stdout("pm>")?;
        let Some(text) = next_line(&mut input)? else { break };
        number += 1;
        if let Some(command) = Command::parse(&text).transpose() {
            session.obey((Origin::line("standard input", number, &text), command))?;
        }
    }
    Ok(if session.had_mistake { BAD_INPUT } else { SUCCESS })
}

fn read(path: &Path) -> anyhow::Result<Vec<Statement>> {
    let bytes = ThisHost.read(path).with_context(|| show_name(path))?;
    Ok(input::statements(path, &bytes, &ThisHost)?)
}

/// `None` at the end of the input.
fn next_line(input: &mut impl BufRead) -> Result<Option<String>, Failure> {
    let mut bytes = Vec::new();
    input.take(MAX_SCRIPT_BYTES as u64).read_until(b'\n', &mut bytes)?;
    interrupt::check().map_err(|it| Failure { status: it.exit_status(), error: it.into() })?;
    let Some(line) = script::lines(&bytes).next() else { return Ok(None) };
    line.check_length().map_err(|problem| anyhow!(problem)).or_exit(BAD_INPUT)?;
    Ok(Some(line.text))
}

/// Ends at an interrupt, which after the first run only sets a flag.
struct InterruptibleStdin;

impl Read for InterruptibleStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (stdin, patience) = (io::stdin(), Timespec { tv_sec: 0, tv_nsec: 50_000_000 });
        while !interrupt::is_requested() {
            if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&patience))? > 0 {
                return Ok(rustix::io::read(&stdin, buffer)?);
            }
        }
        Ok(0)
    }
}

impl Session {
    fn obey_file(&mut self, path: &Path, statements: Vec<Statement>) -> Result<(), Failure> {
        print_stdout(&format!("Reading configuration from file '{}'\n", show_name(path)))?;
        for statement in statements {
            if !self.has_quit {
                self.obey(statement)?;
            }
        }
        Ok(())
    }

    fn obey(&mut self, (origin, command): Statement) -> Result<(), Failure> {
        if let Some(note) = command.as_ref().ok().and_then(Command::difference) {
            print_note(&origin.error(note).to_string());
        }
        let mut mistake = None;
        match command {
            Ok(Command::Set { key, value }) => mistake = self.config.set(key, &value).err(),
            Ok(Command::Run(file)) => self.run(file.as_deref())?,
            Ok(Command::Show(file)) => {
                let directory = std::env::current_dir().map(show_name).unwrap_or_default();
                Report::open(file.as_deref())?.add(&output::settings(&self.config, &directory))?;
            }
            Ok(Command::Load(name)) => match read(Path::new(&name)) {
                Ok(statements) => self.obey_file(Path::new(&name), statements)?,
                Err(error) => mistake = Some(format!("{error:#}")),
            },
            Ok(Command::Help) => print_stdout(output::HELP)?,
            Ok(Command::Quit) => self.has_quit = true,
            Ok(Command::Shell) => mistake = Some(SHELL_REFUSAL.to_owned()),
            Err(problem) => mistake = Some(problem),
        }
        if let Some(problem) = mistake {
            print_stderr(&format!("iocause: {}\n", origin.error(problem)));
            self.had_mistake = true;
        }
        Ok(())
    }

    fn run(&self, file: Option<&str>) -> Result<(), Failure> {
        let output = Report::open(file)?;
        let mut workload = Workload::new("postmark", Settings::default());
        let tally = add_run(&mut workload, "postmark", &self.config);
        if let Some(problem) = missing_locations(&workload, &ThisHost).pop() {
            return Err(anyhow!(problem)).or_exit(BAD_INPUT);
        }
        // Neither report has a latency.
        workload.phases[0].workers[0].measuring.latency = false;
        let trial = run_once(&workload, Path::new("."), Overwrite::RegularFiles, true, &|_| {})?;
        check_finished(&trial)?;
        let result = &trial.phases[0].workers[0];
        let [start, end] = [0, 1].map(|lap| result.laps_seconds[lap]);
        let times =
            Times { creation: start, transactions: end - start, deletion: result.seconds - end };
        print_stdout(&output::stages(&self.config, &tally))?;
        // PostMark gives no report of a run that fell short.
        if let Some(note) = shortfall(&self.config, &tally) {
            print_note(&note);
            return Ok(());
        }
        output.add(&output::report(&self.config, &tally, times))?;
        if times.transactions < 10.0 {
            let [all, mixed] = [result.seconds, times.transactions].map(show_seconds);
            print_note(&format!(
                "this report counts whole seconds; the run took {all}, and its transactions {mixed}"
            ));
        }
        Ok(())
    }
}

/// Standard output, or a file that is added to.
struct Report(Destination);

impl Report {
    fn open(file: Option<&str>) -> Result<Self, Failure> {
        Destination::checked(Path::new(file.unwrap_or("-"))).map(Self).or_exit(BAD_INPUT)
    }

    fn add(&self, text: &str) -> anyhow::Result<()> {
        match &self.0 {
            Destination::File(path) if !path.is_symlink() && path.is_file() => {
                Destination::Stream(path.clone()).write(text.as_bytes())
            }
            other => other.write(text.as_bytes()),
        }
    }
}
