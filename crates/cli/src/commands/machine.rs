//! What `top` and `monitor` share: the flags that say what to watch, and the watch itself.

use crate::exit::{BAD_INPUT, Failure, OrExit};
use anyhow::Context;
use iocause_core::environment::Environment;
use iocause_core::secrets::masked;
use iocause_core::text::{from_os, printable};
use iocause_core::units::parse_duration;
use iocause_monitor::history::{Entry, Watch};
use iocause_monitor::moment::now_unix_ns;
use iocause_sys::{block_devices, environment, interrupt};
use iocause_watch::machine::{Machine, Scope, Subtree, device_named};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct ScopeArgs {
    /// Watch only this disk, such as nvme0n1 or /dev/mapper/data. It can be given again
    #[arg(long, value_name = "DEV")]
    device: Vec<String>,
    /// Watch only the processes in this cgroup and below it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
}

/// For `--for` and `--keep`.
pub fn parse_positive_duration(text: &str) -> Result<Duration, String> {
    match parse_duration(text).map_err(|error| error.to_string())? {
        Duration::ZERO => Err("give a time that is longer than 0".to_owned()),
        duration => Ok(duration),
    }
}

impl ScopeArgs {
    /// Starts to watch, until a signal comes or `duration` has passed.
    pub fn start(&self, duration: Option<Duration>) -> Result<Collector, Failure> {
        let device = |name: &String| {
            device_named(name.trim()).with_context(|| format!("--device {}", printable(name)))
        };
        let devices = self
            .device
            .iter()
            .map(device)
            .collect::<anyhow::Result<Vec<_>>>()
            .or_exit(BAD_INPUT)?;
        let cgroup = self.cgroup.as_deref().map(Subtree::at).transpose().or_exit(BAD_INPUT)?;
        let mut words: Vec<String> =
            devices.iter().filter_map(|id| block_devices::name_of(*id)).collect();
        words.extend(self.cgroup.iter().map(|path| format!("cgroup {}", from_os(path))));

        interrupt::install();
        let machine = Machine::start(&Scope { devices, cgroup, with_neighbours: false });
        let machine = machine.context("cannot watch the machine")?;
        let environment = environment::capture_machine();
        let watch = Watch {
            started_unix_ns: now_unix_ns(),
            tracer: machine.evidence().tracer,
            facts: machine.evidence().facts.bits(),
            scope: Some(words.join(", ")).filter(|words| !words.is_empty()),
            missing: machine.missing().to_vec(),
            environment: Environment { command: masked(&environment.command), ..environment },
        };
        Ok(Collector {
            machine,
            watch: Arc::new(watch),
            start: Instant::now(),
            duration,
            is_over: false,
        })
    }
}

/// Yields a window each second.
pub struct Collector {
    machine: Machine,
    pub watch: Arc<Watch>,
    start: Instant,
    duration: Option<Duration>,
    is_over: bool,
}

impl Iterator for Collector {
    type Item = io::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_over {
            return None;
        }
        let left = self.duration.map(|duration| duration.saturating_sub(self.start.elapsed()));
        // The last window takes in what would be a sliver after it.
        let last = left.filter(|left| *left < WINDOW * 3 / 2);
        let window = self.machine.next_window(last.unwrap_or(WINDOW));
        self.is_over = last.is_some() || window.is_err() || interrupt::is_requested();
        Some(window.map(|window| Entry { watch: self.watch.clone(), window: Arc::new(window) }))
    }
}
