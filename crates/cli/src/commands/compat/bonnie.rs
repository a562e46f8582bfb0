//! `iocause compat bonnie++`.

use super::{check_finished, run_once};
use crate::exit::{BAD_INPUT, CommandResult, OrExit, SUCCESS};
use crate::output::{print_note, print_stderr, print_stdout};
use anyhow::{Context, anyhow, ensure};
use iocause_compat::bonnie::BONNIE;
use iocause_compat::bonnie::output::{self, LARGE_PHASES, SMALL_PHASES, Setup};
use iocause_compat::host::{self, Host, ThisHost};
use iocause_core::text::show_name;
use iocause_core::units::{MIB, parse_size};
use iocause_runner::trial::Overwrite;
use iocause_sys::identity::become_user;
use iocause_workload::{Params, Workload};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// Where the files go
    #[arg(short = 'd', value_name = "DIR", default_value = ".")]
    dir: PathBuf,
    /// The large file, in MiB or with a g; 0 leaves it out [default: twice the memory]
    #[arg(short = 's', value_name = "SIZE[:CHUNK[:SEEKS[:SEEKERS]]]")]
    size: Option<String>,
    /// The small files, in units of 1,024; 0 leaves them out
    #[arg(
        short = 'n',
        value_name = "COUNT[:MAX[:MIN[:DIRECTORIES[:CHUNK]]]]",
        default_value = "16"
    )]
    files: String,
    /// The memory to assume, in MiB or with a g
    #[arg(short = 'r', value_name = "SIZE", value_parser = mebibytes)]
    memory: Option<u64>,
    /// The machine's name in the results
    #[arg(short = 'm', value_name = "NAME")]
    machine: Option<String>,
    /// Run this many times, and print only CSV
    #[arg(short = 'x', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Run as this user
    #[arg(short = 'u', value_name = "USER[:GROUP]")]
    user: Option<String>,
    /// Run in this group
    #[arg(short = 'g', value_name = "GROUP")]
    group: Option<String>,
    /// Show no progress, and send the table to standard error
    #[arg(short = 'q')]
    is_quiet: bool,
    /// Leave out the phases by byte, or move this many MiB in them
    #[arg(short = 'f', value_name = "MIB", num_args = 0..=1, default_value = "3", default_missing_value = "0", value_parser = byte_phase_mebibytes)]
    byte_phase_mib: u64,
    /// Flush after each change
    #[arg(short = 'b')]
    syncs_each: bool,
    /// Use direct I/O in the phases by block
    #[arg(short = 'D')]
    is_direct: bool,
    /// The seed of the random choices
    #[arg(short = 'z', value_name = "SEED")]
    seed: Option<u64>,
    /// The concurrency, of which only 1 is supported
    #[arg(short = 'c', value_name = "1", value_parser = ["1"], hide_possible_values = true)]
    _concurrency: Option<String>,
}

pub fn run(args: Args) -> CommandResult {
    let setup = setup(&args).or_exit(BAD_INPUT)?;
    let workload = workload(&args, &setup).or_exit(BAD_INPUT)?;
    let user = args.user.as_deref().map(|user| user.split_once(':').unwrap_or((user, "")));
    let group = args.group.as_deref().or(user.map(|it| it.1).filter(|group| !group.is_empty()));
    become_user(user.map(|it| it.0), group).context("-u, -g").or_exit(BAD_INPUT)?;
    if !args.dir.is_dir() {
        return Err(anyhow!("-d {}: it is not a directory", show_name(&args.dir)))
            .or_exit(BAD_INPUT);
    }
    let runs = args.runs.unwrap_or(1);
    if runs > 1 {
        print_stdout(output::CSV_HEADING)?;
    }
    for _ in 0..runs {
        let trial = run_once(&workload, &args.dir, Overwrite::Never, !args.is_quiet, &|_| {})?;
        check_finished(&trial)?;
        match (runs, args.is_quiet) {
            (1, true) => print_stderr(&output::table(&setup, &trial)),
            (1, false) => print_stdout(&output::table(&setup, &trial))?,
            _ => {}
        }
        print_stdout(&output::csv(&setup, &trial))?;
    }
    Ok(SUCCESS)
}

/// A bare number is MiB.
fn mebibytes(text: &str) -> anyhow::Result<u64> {
    Ok(text.parse().or_else(|_| parse_size(text).map(|bytes| bytes.div_ceil(MIB)))?)
}

/// In `-fq`, bonnie++ takes the `q` for the value of `-f`, and reads it as 0.
fn byte_phase_mebibytes(text: &str) -> anyhow::Result<u64> {
    if text.is_empty() || !text.chars().all(|letter| letter.is_ascii_alphabetic()) {
        return mebibytes(text);
    }
    print_note(&format!(
        "-f{text} is read as -f alone, as bonnie++ reads it; write -f -{text} for both"
    ));
    Ok(0)
}

/// As bonnie++ works it out: twice the memory, at least 300 MiB, and a whole GiB if that is near.
fn default_size_mib(memory_mib: u64) -> u64 {
    let mib = memory_mib.saturating_mul(2).max(300);
    if mib % 1024 > 512 { mib.saturating_add(1024 - mib % 1024) } else { mib }
}

/// The sizes after the first `:`, with `defaults` for those left out.
fn tail<const N: usize>(
    flag: &str,
    text: &str,
    mut defaults: [u64; N],
) -> anyhow::Result<[u64; N]> {
    let parts: Vec<&str> = text.split(':').skip(1).collect();
    ensure!(parts.len() <= N, "{flag} {text}: it has {} parts at most", N + 1);
    for (slot, part) in defaults.iter_mut().zip(parts).filter(|(_, part)| !part.is_empty()) {
        *slot = parse_size(part).with_context(|| format!("{flag} {text}"))?;
    }
    Ok(defaults)
}

fn setup(args: &Args) -> anyhow::Result<Setup> {
    let memory_mib = args.memory.unwrap_or_else(|| ThisHost.machine().memory_bytes / MIB);
    let size = args.size.clone().unwrap_or_else(|| default_size_mib(memory_mib).to_string());
    let head = |text: &str| text.split(':').next().unwrap_or_default().to_owned();
    let [chunk_bytes, seeks, seekers] = tail("-s", &size, [output::DEFAULT_CHUNK_BYTES, 8192, 5])?;
    let [file_max_bytes, file_min_bytes, directories, file_chunk_bytes] =
        tail("-n", &args.files, [0, 0, 1, output::DEFAULT_CHUNK_BYTES])?;
    Ok(Setup {
        machine: args.machine.clone().unwrap_or_else(host::name),
        seed: args.seed.unwrap_or_else(|| ThisHost.entropy() >> 33),
        size_mib: mebibytes(&head(&size)).context("-s")?,
        chunk_bytes,
        seeks,
        seekers,
        kilofiles: head(&args.files).parse().map_err(|_| anyhow!("-n: give a whole number"))?,
        file_max_bytes,
        file_min_bytes,
        file_chunk_bytes,
        directories: directories.max(1),
    })
}

fn workload(args: &Args, setup: &Setup) -> anyhow::Result<Workload> {
    let is_wanted = |name: &&str| args.byte_phase_mib > 0 || !matches!(*name, "putc" | "getc");
    let large = LARGE_PHASES.into_iter().filter(is_wanted).filter(|_| setup.size_mib > 0);
    let phases: Vec<&str> =
        large.chain(SMALL_PHASES.into_iter().filter(|_| setup.kilofiles > 0)).collect();
    ensure!(!phases.is_empty(), "-s 0 and -n 0 leave nothing to run");
    let numbers = [
        ("size", setup.size_mib.max(1).saturating_mul(MIB)),
        ("chunk", setup.chunk_bytes),
        ("char_size", args.byte_phase_mib.max(1).saturating_mul(MIB)),
        ("char_buffer", 1),
        ("seeks", setup.seeks),
        ("seekers", setup.seekers),
        ("files", setup.kilofiles.max(1).saturating_mul(1024)),
        ("file_min", setup.file_min_bytes),
        ("file_max", setup.file_max_bytes),
        ("file_chunk", setup.file_chunk_bytes),
        ("directories", setup.directories),
        ("direct", args.is_direct.into()),
        ("seed", setup.seed),
    ];
    let sync = if args.syncs_each { "each" } else { "end" };
    let words = [("phases", phases.join("+")), ("sync", sync.to_owned())];
    let pairs = numbers.map(|(key, number)| (key, number.to_string())).into_iter().chain(words);
    Ok(BONNIE.build(Params::new(pairs))?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_default_size_is_bonnies() {
        assert_eq!(
            [0, 4, 200, 400, 8192].map(super::default_size_mib),
            [300, 300, 400, 1024, 16_384]
        );
    }
}
