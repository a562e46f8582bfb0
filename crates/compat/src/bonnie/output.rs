//! bonnie++'s table, and its CSV row of 50 fields.

use iocause_core::text::printable;
use iocause_core::units::KIB;
use iocause_workload::trial::{PhaseResult, Trial, Work};

/// The phases of the `bonnie` workload, in bonnie++'s order.
pub const LARGE_PHASES: [&str; 6] = ["putc", "write", "rewrite", "getc", "read", "seek"];
pub const SMALL_PHASES: [&str; 6] =
    ["create", "stat", "delete", "random-create", "random-stat", "random-delete"];
pub const DEFAULT_CHUNK_BYTES: u64 = 8 * KIB;

pub const CSV_HEADING: &str = "format_version,bonnie_version,name,concurrency,seed,file_size,\
    io_chunk_size,seek_count,seek_processes,putc,putc_cpu,put_block,put_block_cpu,rewrite,\
    rewrite_cpu,getc,getc_cpu,get_block,get_block_cpu,seeks,seeks_cpu,num_files,max_size,min_size,\
    file_chunk_size,num_dirs,seq_create,seq_create_cpu,seq_stat,seq_stat_cpu,seq_del,seq_del_cpu,\
    ran_create,ran_create_cpu,ran_stat,ran_stat_cpu,ran_del,ran_del_cpu,putc_latency,\
    put_block_latency,rewrite_latency,getc_latency,get_block_latency,seeks_latency,\
    seq_create_latency,seq_stat_latency,seq_del_latency,ran_create_latency,ran_stat_latency,\
    ran_del_latency\n";

/// The release whose formats these are.
const VERSION: &str = "2.00a";
/// bonnie++ gives no figure for a shorter phase.
const LEAST_SECONDS: f64 = 0.5;

/// What was asked for. A size or a count of 0 leaves its phases out.
#[derive(Debug, Clone)]
pub struct Setup {
    pub machine: String,
    pub seed: u64,
    pub size_mib: u64,
    pub chunk_bytes: u64,
    pub seeks: u64,
    pub seekers: u64,
    /// In units of 1,024.
    pub kilofiles: u64,
    pub file_max_bytes: u64,
    pub file_min_bytes: u64,
    pub file_chunk_bytes: u64,
    pub directories: u64,
}

impl Setup {
    fn size(&self) -> String {
        match self.size_mib {
            mib if mib.is_multiple_of(1024) => format!("{}G", mib / 1024),
            mib => format!("{mib}M"),
        }
    }
}

/// One phase's three figures, which are empty if it did not run.
#[derive(Default)]
struct Figures {
    rate: String,
    /// The rate in five characters or so.
    short_rate: String,
    cpu: String,
    latency: String,
}

fn figures(setup: &Setup, trial: &Trial, name: &str) -> Figures {
    let Some(phase) = trial.phases.iter().find(|phase| phase.name == name) else {
        return Figures::default();
    };
    let work = Work::sum(phase.workers.iter().map(|worker| &worker.work));
    let latency = longest_call(&work);
    if phase.seconds < LEAST_SECONDS {
        let rate = "+++++".to_owned();
        return Figures { short_rate: rate.clone(), rate, cpu: "+++".into(), latency };
    }
    let (count, is_kib) = match name {
        "seek" => (work.read.calls, false),
        _ if SMALL_PHASES.contains(&name) => (setup.kilofiles * 1024, false),
        _ => (work.read.bytes.max(work.write.bytes) / KIB, true),
    };
    let per_second = count as f64 / phase.seconds;
    let decimals = usize::from(name == "seek" && per_second < 1000.0);
    let rate = format!("{per_second:.decimals$}");
    let short_rate = if is_kib { short_kib(per_second) } else { rate.clone() };
    Figures { rate, short_rate, cpu: format!("{:.0}", cpu_percent(phase)), latency }
}

fn cpu_percent(phase: &PhaseResult) -> f64 {
    let busy = phase.workers.iter().filter_map(|worker| worker.cpu).map(|cpu| cpu.busy_seconds());
    100.0 * busy.sum::<f64>() / phase.seconds
}

fn longest_call(work: &Work) -> String {
    let latencies = [&work.read, &work.write, &work.other].map(|flow| flow.latency.as_ref());
    match latencies.into_iter().flatten().map(|latency| latency.max_ns / 1000).max() {
        None => String::new(),
        Some(us @ ..100_000) => format!("{us}us"),
        Some(us @ ..100_000_000) => format!("{}ms", us / 1000),
        Some(us) => format!("{}s", us / 1_000_000),
    }
}

fn short_kib(kib: f64) -> String {
    let (value, unit) = match kib {
        ..10_000.0 => return format!("{kib:.0}k"),
        ..1_024_000.0 => (kib / 1024.0, 'm'),
        _ => (kib / 1024.0 / 1024.0, 'g'),
    };
    format!("{value:.0$}{unit}", usize::from(value < 99.95))
}

pub fn csv(setup: &Setup, trial: &Trial) -> String {
    let [large, small] =
        [LARGE_PHASES, SMALL_PHASES].map(|names| names.map(|name| figures(setup, trial, name)));
    let shown_if =
        |is_shown: bool, value: u64| if is_shown { value.to_string() } else { String::new() };
    let (has_large, has_small) = (setup.size_mib > 0, setup.kilofiles > 0);
    let machine = printable(&setup.machine).replace(',', " ");
    let mut fields =
        vec!["1.98".into(), VERSION.into(), machine, "1".into(), setup.seed.to_string()];
    fields.push(if has_large { setup.size() } else { String::new() });
    fields.push(shown_if(has_large && setup.chunk_bytes != DEFAULT_CHUNK_BYTES, setup.chunk_bytes));
    fields.extend([setup.seeks, setup.seekers].map(|count| shown_if(has_large, count)));
    fields.extend(large.iter().flat_map(|phase| [phase.rate.clone(), phase.cpu.clone()]));
    let files = [setup.kilofiles, setup.file_max_bytes, setup.file_min_bytes];
    fields.extend(files.map(|value| shown_if(has_small && value > 0, value)));
    let chunk_bytes = setup.file_chunk_bytes;
    fields.push(shown_if(has_small && chunk_bytes != DEFAULT_CHUNK_BYTES, chunk_bytes));
    fields.push(shown_if(has_small && setup.directories > 1, setup.directories));
    fields.extend(small.iter().flat_map(|phase| [phase.rate.clone(), phase.cpu.clone()]));
    fields.extend(large.into_iter().chain(small).map(|phase| phase.latency));
    fields.join(",") + "\n"
}

pub fn table(setup: &Setup, trial: &Trial) -> String {
    let machine: String = printable(&setup.machine).chars().take(12).collect();
    let columns = "  /sec %CP".repeat(6);
    let rows = |label: String, names: [&str; 6]| {
        let phases = names.map(|name| figures(setup, trial, name));
        let rates = phases.each_ref().map(|it| format!(" {:>5} {:>3}", it.short_rate, it.cpu));
        let latencies = phases.each_ref().map(|it| format!(" {:>9}", it.latency));
        format!("{label:>19}{}\n{:<17}{}\n", rates.concat(), "Latency", latencies.concat())
    };
    let mut text = String::new();
    if setup.size_mib > 0 {
        text += &format!(
            "Version {VERSION}       ------Sequential Output------ --Sequential Input- --Random-\n\
             {:20}-Per Chr- --Block-- -Rewrite- -Per Chr- --Block-- --Seeks--\n\
             Name:Size etc      {columns}\n",
            ""
        );
        text += &rows(format!("{machine:<12}{:>7}", setup.size()), LARGE_PHASES);
    }
    if setup.kilofiles > 0 {
        text += &format!(
            "Version {VERSION}       ------Sequential Create------ --------Random Create--------\n\
             {machine:<20}-Create-- --Read--- -Delete-- -Create-- --Read--- -Delete--\n\
             files:max:min      {columns}\n"
        );
        let mut label = setup.kilofiles.to_string();
        if setup.file_max_bytes > 0 {
            label += &format!(":{}:{}", setup.file_max_bytes, setup.file_min_bytes);
        }
        if setup.directories > 1 {
            label += &format!("/{}", setup.directories);
        }
        text += &rows(label, SMALL_PHASES);
    }
    text
}
