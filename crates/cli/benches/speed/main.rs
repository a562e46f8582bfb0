//! Every benchmark of iocause: `cargo bench --bench speed -- [NAME…]`. Most need root.

mod experiments;
mod explain;
mod fix;
mod fix_modes;
mod library;
mod monitor;
mod mpi;
mod observing;
mod pair;
mod peers;
mod scaling;
mod tracers;
mod traces;
mod waits;

/// A benchmark prints its own figures.
const BENCHMARKS: &[(&str, fn())] = &[
    ("fix-overwrite", fix::overwrite),
    ("fix-filesystems", fix::overwrite_on_other_filesystems),
    ("fix-disk", fix::overwrite_on_emulated_disk),
    ("fix-programs", fix::programs),
    ("fix-network", fix::network),
    ("fix-learn", fix_modes::learn),
    ("fix-walks", fix_modes::walks),
    ("fix-defer", fix_modes::deferred_flushes),
    ("fix-warm", fix_modes::harmless_when_warm),
    ("fix-healthy", fix::harmless_when_healthy),
    ("fix-random", fix::harmless_when_random),
    ("explain-calls", explain::calls),
    ("explain-start", explain::start_up_and_memory),
    ("explain-io", explain::io_bound),
    ("experiments-false-alarms", experiments::false_alarms),
    ("experiments-classics", experiments::classics),
    ("waits-overhead", waits::overhead),
    ("waits-collecting", waits::collecting),
    ("monitor-cost", monitor::cost),
    ("monitor-history", monitor::history),
    ("monitor-soak", monitor::soak),
    ("ptrace", tracers::ptrace),
    ("sampler", tracers::sampler),
    ("library-overwrite", library::overwrite),
    ("library-rewrite", library::rewrite),
    ("library-hit", library::hit),
    ("library-builtins", library::builtins),
    ("peers-fio-cached", peers::cached),
    ("peers-fio-direct", peers::direct),
    ("peers-fio-start-up", peers::start_up),
    ("peers-postmark", peers::postmark),
    ("peers-bonnie", peers::bonnie),
    ("mpi-ranks", mpi::ranks_against_workers),
    ("mpi-merge", mpi::merging),
    ("scaling", scaling::run),
    ("observing", observing::run),
    ("trace-strace", traces::strace_logs),
    ("trace-recording", traces::recording),
    ("trace-proof", traces::proof_gain),
];

fn main() {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted =
        |name: &str| wanted.is_empty() || wanted.iter().any(|word| name.starts_with(word));
    if !BENCHMARKS.iter().any(|(name, _)| is_wanted(name)) {
        let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
        eprintln!("No benchmark has such a name. They are: {}", names.join(", "));
        std::process::exit(2);
    }
    for (name, run) in BENCHMARKS.iter().filter(|(name, _)| is_wanted(name)) {
        println!("\n== {name}");
        run();
    }
}
