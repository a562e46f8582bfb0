//! `iocause monitor`: keeps the machine's history, and serves it as metrics.

use super::machine::{ScopeArgs, parse_positive_duration};
use crate::exit::{BAD_INPUT, CommandResult, FAILURE, Failure, SUCCESS};
use crate::output::{print_note, print_stderr};
use anyhow::Context;
use iocause_core::text::{printable, show_name};
use iocause_core::units::{GIB, KIB, parse_size_in};
use iocause_monitor::metrics::{Metrics, parse_address};
use iocause_monitor::store::{Limits, StoreError, StoreWriter};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("purpose").required(true).multiple(true),
    after_help = "\
Examples:
  sudo iocause monitor --store /var/lib/iocause --listen 9746
  sudo iocause top --store /var/lib/iocause --at 03:00"
)]
pub struct Args {
    /// Keep the history in this directory, which is made if need be
    #[arg(long, value_name = "DIR", group = "purpose")]
    store: Option<PathBuf>,
    /// Stop after this long, and not only on a signal
    #[arg(long = "for", value_name = "TIME", value_parser = parse_positive_duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Remove history that is older than this
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = parse_positive_duration)]
    keep: Duration,
    /// Remove the oldest history to stay within this size
    #[arg(long, value_name = "SIZE", default_value = "256m", value_parser = parse_max_size)]
    max_size: u64,
    /// Serve OpenMetrics at /metrics, to anyone who can reach it. A port alone means loopback
    #[arg(long, value_name = "ADDRESS:PORT", group = "purpose", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Also serve the waits on each file, with its path as a label
    #[arg(long, requires = "listen")]
    path_labels: bool,
}

fn parse_max_size(text: &str) -> Result<u64, String> {
    parse_size_in(text, 16 * KIB..=1024 * GIB)
}

pub fn run(args: Args) -> CommandResult {
    let bind =
        |address| TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"));
    let listener = args.listen.map(bind).transpose()?;
    let collector = args.scope.start(args.duration)?;
    let (watch, limits) =
        (collector.watch.clone(), Limits { keep: args.keep, max_bytes: args.max_size });
    let store = args
        .store
        .as_deref()
        .map(|path| StoreWriter::start(path, limits, watch.clone(), print_note));
    let mut store = store.transpose().map_err(|error| Failure {
        status: if matches!(error, StoreError::Busy(_)) { FAILURE } else { BAD_INPUT },
        error: error.into(),
    })?;

    let scope = printable(watch.scope.as_deref().unwrap_or("the whole machine"));
    let mut words = format!("Watching {scope} with the {} tracer.", watch.tracer.name());
    words.extend(args.store.iter().map(|path| format!(" History goes to {}.", show_name(path))));
    if let Some(listener) = &listener {
        words += &format!(" Metrics are at http://{}/metrics", listener.local_addr()?);
    }
    let health = store.as_ref().map(StoreWriter::health);
    let metrics = listener.map(|it| Metrics::serve(it, watch.clone(), health, args.path_labels));
    let mut metrics = metrics.transpose()?;
    print_stderr(&(words + "\n"));
    watch.missing.iter().for_each(|missing| print_note(missing));

    let collected = collector.into_iter().try_for_each(|entry| {
        let entry = entry?;
        store.iter_mut().for_each(|store| store.append(&entry.window));
        metrics.iter_mut().for_each(|metrics| metrics.add(entry.clone()));
        std::io::Result::Ok(())
    });
    let saved = store.map_or(Ok(()), StoreWriter::finish);
    collected.context("the watch failed")?;
    saved.context("the latest history is not in the store")?;
    Ok(SUCCESS)
}
