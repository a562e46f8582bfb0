//! Handles on the directories of `/proc`.

use super::counters::{Scheduling, Stat};
use super::parse::{reread, value_of};
use rustix::fs::{CWD, Dir, Mode, OFlags, openat, readlinkat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// A directory of `/proc`. That of a task stays the task's even if its id is used again.
#[derive(Debug)]
pub struct ProcDir(OwnedFd);

impl ProcDir {
    /// The root of a `/proc` whose ids are those of our own PID namespace.
    pub fn root() -> io::Result<Self> {
        let own_id = PathBuf::from(std::process::id().to_string());
        let mounted = Self::open_at(CWD, "/proc").ok();
        if let Some(root) = mounted.filter(|root| root.link("self").as_ref() == Some(&own_id)) {
            return Ok(root);
        }
        // A mount that is attached nowhere changes nothing for anyone else.
        let private = fsopen("proc", FsOpenFlags::FSOPEN_CLOEXEC).and_then(|context| {
            fsconfig_create(&context)?;
            fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())
        });
        private.map(Self).map_err(|_| {
            io::Error::other(
                "/proc is missing or belongs to another PID namespace; mount one for this \
                 namespace, as `unshare --mount-proc` does",
            )
        })
    }

    fn open_at(parent: impl AsFd, name: &str) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(openat(parent, name, flags, Mode::empty())?))
    }

    pub fn process(&self, pid: u32) -> io::Result<Self> {
        Self::open_at(self, &pid.to_string())
    }

    /// The counters under `/proc/TID` are the whole process's; these are the one thread's.
    pub fn task(&self, tid: u32) -> io::Result<Self> {
        Self::open_at(self, &format!("{tid}/task/{tid}"))
    }

    pub fn open(&self, name: &str) -> io::Result<File> {
        Ok(openat(self, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        self.open(name).ok()?.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn link(&self, name: &str) -> Option<PathBuf> {
        Some(OsString::from_vec(readlinkat(self, name, Vec::new()).ok()?.into_bytes()).into())
    }

    /// The entries of a subdirectory that are numbers: processes, threads or descriptors.
    pub fn numbered(&self, name: &str) -> Vec<u32> {
        let entries = self.open(name).ok().and_then(|directory| Dir::new(directory).ok());
        let entries = entries.into_iter().flatten().map_while(Result::ok);
        entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()).collect()
    }

    pub fn process_id(&self) -> Option<u32> {
        value_of(&self.read("status")?, b"\nTgid:", 10)?.try_into().ok()
    }

    /// The kernel function that the task sleeps in, or `0`.
    pub fn wait_channel(&self) -> String {
        let name = |text: &[u8]| Some(String::from_utf8_lossy(text).into_owned());
        self.open("wchan").ok().and_then(|file| reread::<128, _>(&file, name)).unwrap_or_default()
    }

    /// The functions that the task is in, innermost first. Only root may read them.
    pub fn kernel_stack(&self) -> io::Result<Vec<String>> {
        let text = io::read_to_string(self.open("stack")?)?;
        let names = text.lines().filter_map(|line| line.split([' ', '+']).nth(1));
        Ok(names.map(str::to_owned).collect())
    }

    /// Some kernels have the file, and only zeros in it.
    pub fn has_scheduler_counters(&self) -> bool {
        let counters = self.open("schedstat").ok().and_then(|file| Scheduling::read(&file));
        counters.is_some_and(|counters| counters.slices > 0)
    }

    pub fn program(&self) -> String {
        iocause_core::text::from_bytes(self.read("comm").unwrap_or_default().trim_ascii_end())
    }
}

impl AsFd for ProcDir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Stat {
    pub fn of(directory: &ProcDir) -> Option<Self> {
        Self::read(&directory.open("stat").ok()?)
    }
}

/// Each task takes several descriptors, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
