//! `--demo`: the system's `dd` overwrites a cold file in pieces that are no multiple of a page.

use anyhow::{Context, bail};
use iocause_core::text::show_name;
use iocause_core::units::MIB;
use iocause_sys::launch::Launch;
use iocause_sys::page_cache;
use iocause_sys::scratch::Scratch;
use iocause_watch::Target;
use std::io::{self, Read};
use std::path::Path;

const FILE_BYTES: u64 = 16 * MIB;

pub struct Demo {
    scratch: Scratch,
}

impl Demo {
    pub const SUBJECT: &str = "dd if=/dev/zero of=cold.dat bs=1000 count=16777 conv=notrunc,fsync";

    pub fn prepare(directory: &Path) -> anyhow::Result<Self> {
        let scratch = Scratch::create(directory, 2 * FILE_BYTES)?;
        let mut file = scratch.create_file("cold.dat").context("cannot make the demo's file")?;
        let mut data =
            io::BufReader::with_capacity(MIB as usize, io::repeat(0xa5).take(FILE_BYTES));
        io::copy(&mut data, &mut file).context("cannot fill the demo's file")?;
        let still_cached =
            page_cache::evict(&file).context("cannot drop the demo's file from the cache")?;
        if still_cached.is_some_and(|bytes| bytes > FILE_BYTES / 2) {
            bail!(
                "{} is in memory, so no file there is ever cold; choose a disk with --dir",
                show_name(directory)
            );
        }
        Ok(Self { scratch })
    }

    pub fn target(&self) -> Target {
        let words: Vec<&str> = Self::SUBJECT.split(' ').chain(["status=none"]).collect();
        Target::Command(Launch::new(words).current_dir(self.scratch.pinned_path()))
    }
}
