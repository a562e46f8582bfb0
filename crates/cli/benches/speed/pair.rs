//! Measures things side by side, so that a drift in the machine's speed cancels out.

use iocause_core::stats;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

pub fn iocause(dir: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_iocause"));
    command.current_dir(dir);
    command
}

/// The seconds that a command takes from start to exit. It must succeed.
pub fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    iocause_testkit::succeed(command.stdin(Stdio::null()).stdout(Stdio::null()));
    start.elapsed().as_secs_f64()
}

/// As [`seconds`], with the most memory that the command held.
#[expect(clippy::zombie_processes, reason = "wait4 reaps it, and gives its peak memory")]
pub fn seconds_and_peak_bytes(command: &mut Command) -> (f64, f64) {
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn().expect("a program");
    // SAFETY: all zeros is a valid `rusage`, and the call writes one status and one `rusage`.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0, "{command:?} failed");
    (start.elapsed().as_secs_f64(), usage.ru_maxrss as f64 * 1024.0)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// A name, and a function that sets one run up and returns its figure.
pub type Side<'a> = (&'a str, &'a mut dyn FnMut() -> f64);

/// Runs every side once in each round, rotating their order. Prints each side's median figure, and
/// the median and range of its ratio to the first side in the same round, and the geometric mean of
/// those ratios with its 95% interval.
pub fn compare(title: &str, unit: &str, rounds: usize, sides: &mut [Side<'_>]) {
    let mut figures: Vec<Vec<f64>> = vec![Vec::new(); sides.len()];
    for round in 0..rounds {
        for turn in 0..sides.len() {
            let side = (round + turn) % sides.len();
            figures[side].push((sides[side].1)());
        }
    }
    println!("{title} ({rounds} rounds)");
    for ((name, _), own) in sides.iter().zip(&figures) {
        let ratios: Vec<f64> =
            own.iter().zip(&figures[0]).map(|(own, first)| own / first).collect();
        let low = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        let high = ratios.iter().copied().fold(0.0, f64::max);
        let (figure, ratio) = (median(own.clone()), median(ratios));
        let mean = stats::paired_ratio(own, &figures[0]).and_then(|it| {
            Some(format!("; mean {:.3}, 95% {:.2} to {:.2}", it.mean, it.low?, it.high?))
        });
        println!(
            "  {name:<32} {figure:>12.4} {unit:<4} {ratio:>7.3} times ({low:.2} to {high:.2}){}",
            mean.unwrap_or_default()
        );
    }
}
