//! PostMark's two reports, and what its `show` command prints.

use crate::postmark::input::Config;
use crate::postmark::workload::Tally;
use iocause_core::text::printable;

/// The release whose output this is.
pub const BANNER: &str = "PostMark v1.51 : 8/14/01\n";

pub const HELP: &str = "\
set size LOW [HIGH]       the bounds of a file's size, in bytes
set number N              how many files there are at the start
set seed N                the seed, from which the whole run follows
set transactions N        how many transactions to make
set location DIR          where files go; +DIR WEIGHT adds a place and -DIR removes one
set subdirectories N      how many subdirectories to spread them over
set read N                the bytes asked for in each read
set write N               the bytes given in each write
set buffering true|false  whether calls are joined as the C library joins them
set bias read N           reads, out of 10 accesses; -1 for no accesses
set bias create N         creations, out of 10 changes; -1 for no changes
set report verbose|terse  the form of the report
run [FILE]                run once, and print the report or add it to FILE
show [FILE]               print the settings, or add them to FILE
load FILE                 take commands from FILE
help, quit
";

/// The seconds that each stage took.
#[derive(Debug, Clone, Copy)]
pub struct Times {
    pub creation: f64,
    pub transactions: f64,
    pub deletion: f64,
}

pub fn settings(config: &Config, working_directory: &str) -> String {
    let sizes = match (config.low_bytes.into(), config.high_bytes.into()) {
        (low, high) if low == high => format!("Files are {} in size", amount(low, true)),
        (low, high) => {
            format!("Files range between {} and {} in size", amount(low, true), amount(high, true))
        }
    };
    let places: String = (config.locations.iter())
        .map(|(name, weight)| format!("\n\t{} (weight={weight})", printable(name)))
        .collect();
    let places = match config.locations.len() {
        0 => format!("directory: {}", printable(working_directory)),
        1 => format!("directory: {places}"),
        _ => format!("directories: {places}"),
    };
    let subdirectories = match config.subdirectories {
        0 => String::new(),
        1 => "1 subdirectory will be used\n".to_owned(),
        count => format!("{count} subdirectories will be used\n"),
    };
    format!(
        "Current configuration is:\nThe base number of files is {}\nTransactions: {}\n{sizes}\n\
         Working {places}\n{subdirectories}Block sizes are: read={}, write={}\n\
         Biases are: read/append={}, create/delete={}\n{} Unix buffered file I/O\n\
         Random number generator seed is {}\nReport format is {}.\n",
        config.number,
        config.transactions,
        amount(config.read_bytes.into(), true),
        amount(config.write_bytes.into(), true),
        config.get("bias_read"),
        config.get("bias_create"),
        if config.is_buffered { "Using" } else { "Not using" },
        config.seed,
        config.get("report"),
    )
}

/// The lines that PostMark prints as it goes.
pub fn stages(config: &Config, tally: &Tally) -> String {
    let ending =
        if tally.transactions < config.transactions { "out of files!" } else { ".........Done" };
    let files =
        format!("Creating files...Done\nPerforming transactions.{ending}\nDeleting files...Done\n");
    if config.subdirectories > 1 {
        return format!("Creating subdirectories...Done\n{files}Deleting subdirectories...Done\n");
    }
    files
}

/// Like PostMark's, it counts in whole seconds, and never fewer than one.
pub fn report(config: &Config, tally: &Tally, times: Times) -> String {
    let all = times.creation + times.transactions + times.deletion;
    let [total, creation, mixed, deletion] =
        [all, times.creation, times.transactions, times.deletion]
            .map(|seconds| (seconds.round() as u64).max(1));
    let counts = [
        (tally.transactions.into(), mixed),
        (tally.created, total),
        (config.number.into(), creation),
        (tally.created - u64::from(config.number), mixed),
        (tally.read, mixed),
        (tally.appended, mixed),
        (tally.deleted, total),
        (tally.deleted - tally.deleted_in_transactions, deletion),
        (tally.deleted_in_transactions, mixed),
    ];
    let data = [tally.read_bytes, tally.written_bytes].map(|bytes| (bytes, total));
    if config.is_terse {
        let rate = |(count, seconds): (u64, u64)| format!(" {:.2}", count as f64 / seconds as f64);
        let rates: String = counts.into_iter().chain(data).map(rate).collect();
        return format!("{total} {mixed}{rates}\n");
    }
    let line = |at: usize, lead: &str, noun: &str| {
        let (count, seconds) = counts[at];
        format!("\t{lead}{count} {noun} ({} per second)\n", count / seconds)
    };
    let [read, written] = data.map(|(bytes, seconds)| {
        [bytes as f64, bytes as f64 / seconds as f64].map(|bytes| amount(bytes, false))
    });
    [
        format!("Time:\n\t{total} seconds total\n"),
        format!(
            "\t{mixed} seconds of transactions ({} per second)\n\nFiles:\n",
            counts[0].0 / mixed
        ),
        line(1, "", "created"),
        line(2, "\tCreation alone: ", "files"),
        line(3, "\tMixed with transactions: ", "files"),
        line(4, "", "read"),
        line(5, "", "appended"),
        line(6, "", "deleted"),
        line(7, "\tDeletion alone: ", "files"),
        line(8, "\tMixed with transactions: ", "files"),
        format!("\nData:\n\t{} read ({} per second)\n", read[0], read[1]),
        format!("\t{} written ({} per second)\n", written[0], written[1]),
    ]
    .concat()
}

/// A setting takes a unit once it reaches it, and a result once it passes it.
fn amount(bytes: f64, is_setting: bool) -> String {
    let units = [(4, "terabytes"), (3, "gigabytes"), (2, "megabytes"), (1, "kilobytes")];
    let scaled = units.into_iter().map(|(power, unit)| (bytes / 1024f64.powi(power), unit));
    match scaled.into_iter().find(|(value, _)| *value > 1.0 || (is_setting && *value == 1.0)) {
        Some((value, unit)) => format!("{value:.2} {unit}"),
        None if is_setting => format!("{bytes} bytes"),
        None => format!("{bytes:.6} bytes"),
    }
}
