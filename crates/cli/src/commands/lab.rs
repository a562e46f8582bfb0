//! `iocause lab`: runs a command in a throwaway filesystem.

use crate::exit::{BAD_INPUT, CommandResult, Failure, OrExit, WRAPPER_FAILURE};
use crate::output::{DirArgs, print_stderr};
use iocause_core::text::printable;
use iocause_runner::lab::Lab;
use iocause_runner::lab::spec::LabSpec;
use iocause_sys::environment::{EMULATED_DISK_VARIABLE, LAB_VARIABLE};
use iocause_sys::interrupt;
use iocause_sys::launch::Launch;
use std::ffi::OsString;

#[derive(clap::Args)]
#[command(after_help = "\
Keys of SPEC, all optional:
  fs=ext4|xfs|btrfs  block=4k  size=1g  mount=sync+noatime  readahead=64k  dirty_limit=8m
  disk=native|hdd|ssd, and for hdd or ssd: seek=8ms rotation=8.3ms transfer=35m
  iops=300 bandwidth=20m latency=2ms, for a cloud volume: alone, or with hdd or ssd

Example:
  sudo iocause lab fs=xfs,block=32k -- iocause explain --demo")]
pub struct Args {
    /// What the lab is made of, as KEY=VALUE,…
    #[arg(default_value = "", hide_default_value = true)]
    spec: String,
    #[command(flatten)]
    dir: DirArgs,
    /// The command. It starts in the lab's root, which is also in $IOCAUSE_LAB
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(mut args: Args) -> CommandResult {
    let spec: LabSpec = args.spec.trim_start_matches("lab:").parse().or_exit(BAD_INPUT)?;
    let parent = args.dir.checked()?;
    // `./program` means the one here, and not one in the empty lab.
    if args.command[0].as_encoded_bytes().contains(&b'/') {
        args.command[0] = std::path::absolute(&args.command[0]).or_exit(WRAPPER_FAILURE)?.into();
    }
    interrupt::install();
    let lab = Lab::create(&spec, parent);
    if let Err(interrupted) = interrupt::check() {
        return Ok(interrupted.exit_status());
    }
    let lab = lab.or_exit(WRAPPER_FAILURE)?;
    lab.own_later_processes().or_exit(WRAPPER_FAILURE)?;

    let storage = lab.storage();
    print_stderr(&format!("iocause: the lab is {}\n", printable(&storage.to_string())));
    let launch = Launch::new(&args.command)
        .current_dir(lab.path())
        .env("PWD", lab.path())
        .env("OLDPWD", std::env::current_dir().unwrap_or_default())
        .env(LAB_VARIABLE, lab.path())
        .env(EMULATED_DISK_VARIABLE, storage.emulated_disk.unwrap_or_default());
    launch.run().map_err(|error| Failure { status: error.exit_status(), error: error.into() })
}
