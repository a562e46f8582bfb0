//! Reads a store, even while it is written.

use super::directory::{Directory, ShardFile, StoreError, shard_name};
use super::shard::{Head, ShardError, ShardReader};
use crate::history::{Entry, History, StallSearch};
use crate::moment::SECOND_NS;
use iocause_core::text::show_name;
use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::Path;

/// No window begins later than this after its shard does.
pub(super) const MAX_SHARD_NS: u64 = 600 * SECOND_NS;

pub struct StoreReader(Directory);

impl StoreReader {
    /// Fails unless there is a window to read, or one is about to be written.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let mut reader = Self(Directory::open(path)?);
        if reader.extent().is_some() {
            return Ok(reader);
        }
        let failure = reader.0.shards().into_iter().find_map(|shard| {
            let read = reader
                .shard(&shard)
                .and_then(|it| it.map_or(Ok(()), |it| it.read(&(0..u64::MAX), &mut drop)));
            let path = path.join(shard_name(shard.start_unix_ns));
            read.err().map(|error| StoreError::Unreadable { path, error })
        });
        Err(failure.unwrap_or_else(|| StoreError::Empty(path.to_owned())))
    }

    fn shard(&self, shard: &ShardFile) -> Result<Option<ShardReader<BufReader<File>>>, ShardError> {
        match self.0.read(shard.start_unix_ns) {
            // The writer has just found it too old.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => ShardReader::open(BufReader::with_capacity(64 << 10, file?)),
        }
    }

    fn heads(&self, shard: &ShardFile) -> Vec<Head> {
        self.shard(shard).ok().flatten().map(ShardReader::heads).unwrap_or_default()
    }

    /// Those that can hold a window which ends after `unix_ns`.
    fn shards_from(&self, unix_ns: u64) -> Vec<ShardFile> {
        let mut shards = self.0.shards();
        let is_over = |it: &ShardFile| it.start_unix_ns.saturating_add(MAX_SHARD_NS) < unix_ns;
        // The last window of a shard can be long, as when the machine was suspended.
        shards.split_off(shards.partition_point(is_over).saturating_sub(1))
    }
}

impl History for StoreReader {
    fn extent(&mut self) -> Option<Range<u64>> {
        let shards = self.0.shards();
        let start = shards.iter().find_map(|shard| Some(self.heads(shard).first()?.span.start))?;
        let end = shards.iter().rev().find_map(|shard| Some(self.heads(shard).last()?.span.end))?;
        Some(start..end.max(start))
    }

    fn read(&mut self, span: Range<u64>, visit: &mut dyn FnMut(Entry)) -> Vec<String> {
        let shards = self.shards_from(span.start);
        let mut unread = Vec::new();
        for (place, shard) in
            shards.iter().enumerate().take_while(|(_, it)| it.start_unix_ns < span.end)
        {
            let is_needed =
                shards.get(place + 1).is_none_or(|next| next.start_unix_ns > span.start);
            // Where the clock was set back, a shard can reach past the start of the next.
            if !is_needed && self.heads(shard).iter().all(|head| head.span.end <= span.start) {
                continue;
            }
            let read =
                self.shard(shard).and_then(|it| it.map_or(Ok(()), |it| it.read(&span, visit)));
            if let Err(error) = read {
                let name = show_name(self.0.path.join(shard_name(shard.start_unix_ns)));
                unread.push(format!("Not all of {name} can be read: {error}."));
            }
        }
        unread
    }

    fn find_stall(&mut self, search: StallSearch) -> Option<u64> {
        let nearest = |shard: &ShardFile| {
            search.nearest(self.heads(shard).iter().filter_map(|it| it.stall_unix_ns))
        };
        match search {
            StallSearch::After(unix_ns) => self.shards_from(unix_ns).iter().find_map(nearest),
            StallSearch::Before(unix_ns) => self
                .0
                .shards()
                .iter()
                .rev()
                .filter(|it| it.start_unix_ns < unix_ns)
                .find_map(nearest),
        }
    }
}
