//! Reads a result that a command saved.

use anyhow::{anyhow, ensure};
use iocause_core::units::{MIB, show_bytes};
use iocause_traces::recording;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

const MAX_RESULT_BYTES: u64 = 512 * MIB;

/// The bytes of a saved result. `-` is standard input.
pub fn read_result(path: &Path) -> anyhow::Result<Vec<u8>> {
    let too_large = || anyhow!("it is larger than {}", show_bytes(MAX_RESULT_BYTES));
    let file = match path == "-" {
        true => io::stdin().as_fd().try_clone_to_owned()?.into(),
        false => File::open(path)?,
    };
    ensure!(file.metadata()?.len() <= MAX_RESULT_BYTES, too_large());
    let mut json = Vec::new();
    file.take(MAX_RESULT_BYTES + 1).read_to_end(&mut json)?;
    ensure!(json.len() as u64 <= MAX_RESULT_BYTES, too_large());
    ensure!(
        !json.starts_with(recording::MAGIC),
        "it is a recording and not a result; give it to `iocause explain --trace`, or export it \
         with `iocause report --perfetto`"
    );
    Ok(json)
}
