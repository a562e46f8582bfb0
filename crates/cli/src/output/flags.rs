//! The flags that name output files, made from the table of formats.

use clap::{Arg, ArgMatches, Command, value_parser};
use iocause_report::format::{FORMATS, Format, Renderer};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

/// Which formats a command offers.
pub trait FormatSet {
    /// The help of the format's flag, if the command has it.
    fn help(format: &Format) -> Option<&'static str>;

    /// Adds the flags that it cannot go with.
    fn restrict(flag: Arg, _format: &Format) -> Arg {
        flag
    }
}

/// Those that every result can be saved in.
pub struct AnyResult;

impl FormatSet for AnyResult {
    fn help(format: &Format) -> Option<&'static str> {
        format.save_help.filter(|_| matches!(format.renderer, Renderer::Result(_)))
    }
}

pub struct OutputArgs<S = AnyResult> {
    /// In the order of the table.
    pub chosen: Vec<(&'static Format, PathBuf)>,
    set: PhantomData<S>,
}

impl<S> OutputArgs<S> {
    pub fn paths(&self) -> Vec<Option<&Path>> {
        self.chosen.iter().map(|(_, path)| Some(path.as_path())).collect()
    }
}

impl<S: FormatSet> clap::Args for OutputArgs<S> {
    fn augment_args(command: Command) -> Command {
        command.args(FORMATS.iter().filter_map(|format| {
            let flag = Arg::new(format.flag).long(format.flag).help(S::help(format)?);
            Some(S::restrict(flag.value_name("FILE").value_parser(value_parser!(PathBuf)), format))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: FormatSet> clap::FromArgMatches for OutputArgs<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let offered = FORMATS.iter().filter(|format| S::help(format).is_some());
        let chosen =
            offered.filter_map(|format| Some((format, matches.get_one(format.flag).cloned()?)));
        Ok(Self { chosen: chosen.collect(), set: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
