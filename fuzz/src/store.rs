//! A store's windows: read, summed up, judged and shown.

use crate::assert_printable;
use iocause_core::evidence::{Facts, Tracer};
use iocause_monitor::Summary;
use iocause_monitor::history::{Entry, Watch};
use iocause_monitor::store::{MAGIC, ShardReader};
use iocause_report::Report;
use std::sync::Arc;

/// A whole shard; or else windows as JSON, since no fuzzer would get them through the checksums.
pub fn store(bytes: &[u8]) {
    let mut summary = Summary::default();
    if !bytes.starts_with(MAGIC) {
        let watch = Arc::new(Watch {
            started_unix_ns: 0,
            tracer: Tracer::Waits,
            facts: (Facts::all() - Facts::EVERY_CALL - Facts::PREDICTED_TRAFFIC).bits(),
            scope: None,
            missing: Vec::new(),
            environment: Default::default(),
        });
        for window in serde_json::Deserializer::from_slice(bytes).into_iter().map_while(Result::ok)
        {
            summary.add(Entry { watch: watch.clone(), window: Arc::new(window) });
        }
    } else if let Ok(Some(shard)) = ShardReader::open(bytes) {
        let _ = shard.read(&(0..u64::MAX), &mut |entry| summary.add(entry));
    }
    if let Some(overview) = summary.finish() {
        assert_printable(&overview.text(&Default::default()));
        assert!(!overview.html(&Default::default()).contains("<script"));
    }
}
