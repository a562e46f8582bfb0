//! A file descriptor of another process.

use iocause_sys::procfs::{DescriptorInfo, ProcDir};
use std::fs::File;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Descriptor {
    pub pid: u32,
    pub fd: i32,
}

impl Descriptor {
    pub fn link(self) -> String {
        format!("fd/{}", self.fd)
    }

    pub fn info(self, task: &ProcDir) -> Option<(File, DescriptorInfo)> {
        let file = task.open(&format!("fdinfo/{}", self.fd)).ok()?;
        DescriptorInfo::read(&file).map(|info| (file, info))
    }
}
