//! Reads `/proc`. Files that are read often stay open, since opening costs several times a read.

use rustix::fs::{CWD, Dir, Mode, OFlags, openat, readlinkat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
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

/// Each task takes several descriptors, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Parses the first `LEN` bytes of what an open `/proc` file says now.
pub fn reread<const LEN: usize, T>(
    file: &File,
    parse: impl FnOnce(&[u8]) -> Option<T>,
) -> Option<T> {
    let mut bytes = [0; LEN];
    let len = file.read_at(&mut bytes, 0).ok()?;
    parse(&bytes[..len])
}

fn number(word: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(std::str::from_utf8(word).ok()?, radix).ok()
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub fn numbers(text: &[u8]) -> impl Iterator<Item = u64> {
    words(text).filter_map(|word| number(word, 10))
}

/// The number after `label`.
pub fn value_of(text: &[u8], label: &[u8], radix: u32) -> Option<u64> {
    number(words(&text[memchr::memmem::find(text, label)? + label.len()..]).next()?, radix)
}

/// A task's `schedstat`. It is exact for a task that is off the CPU, and up to a tick old otherwise.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Scheduling {
    pub cpu_ns: u64,
    pub queued_ns: u64,
    /// How often the task has been put on a CPU.
    pub slices: u64,
}

impl Scheduling {
    pub fn read(file: &File) -> Option<Self> {
        reread::<64, _>(file, |text| {
            let mut next = numbers(text);
            Some(Self { cpu_ns: next.next()?, queued_ns: next.next()?, slices: next.next()? })
        })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            cpu_ns: self.cpu_ns.saturating_sub(earlier.cpu_ns),
            queued_ns: self.queued_ns.saturating_sub(earlier.queued_ns),
            slices: self.slices.saturating_sub(earlier.slices),
        }
    }
}

/// Calls of the read or the write family, on descriptors of any kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Transfers {
    pub calls: u64,
    pub bytes: u64,
}

impl Transfers {
    fn since(self, earlier: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(earlier.calls),
            bytes: self.bytes.saturating_sub(earlier.bytes),
        }
    }
}

/// A task's `io`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct IoCounters {
    pub reads: Transfers,
    pub writes: Transfers,
    /// What the task itself asked a device for: data, code and metadata alike.
    pub device_read_bytes: u64,
    /// The kernel calls this `write_bytes`, but it counts whole folios made dirty, and can be
    /// hundreds of times what a device is given. It is never reported as device writes.
    pub dirtied_bytes: u64,
}

impl IoCounters {
    pub fn read(file: &File) -> Option<Self> {
        reread::<256, _>(file, |text| {
            let mut values = words(text).skip(1).step_by(2);
            let mut next = || number(values.next()?, 10);
            let (read_bytes, write_bytes) = (next()?, next()?);
            Some(Self {
                reads: Transfers { calls: next()?, bytes: read_bytes },
                writes: Transfers { calls: next()?, bytes: write_bytes },
                device_read_bytes: next()?,
                dirtied_bytes: next()?,
            })
        })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            reads: self.reads.since(earlier.reads),
            writes: self.writes.since(earlier.writes),
            device_read_bytes: self.device_read_bytes.saturating_sub(earlier.device_read_bytes),
            dirtied_bytes: self.dirtied_bytes.saturating_sub(earlier.dirtied_bytes),
        }
    }
}

/// A task's or a process's `stat`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stat {
    pub state: u8,
    pub parent: u32,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub threads: u64,
}

impl Stat {
    pub fn read(file: &File) -> Option<Self> {
        reread::<1024, _>(file, Self::parse)
    }

    pub fn of(directory: &ProcDir) -> Option<Self> {
        Self::read(&directory.open("stat").ok()?)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        // The name comes before these fields, in brackets, and may hold any byte.
        let fields: Vec<&[u8]> =
            words(&text[memchr::memrchr(b')', text)? + 1..]).take(18).collect();
        let field = |index: usize| number(fields.get(index)?, 10);
        Some(Self {
            state: *fields.first()?.first()?,
            parent: field(1)?.try_into().ok()?,
            minor_faults: field(7)?,
            major_faults: field(9)?,
            user_ticks: field(11)?,
            system_ticks: field(12)?,
            threads: field(17)?,
        })
    }

    pub fn is_dead(self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }
}

/// A descriptor's `fdinfo`. An open one tells of whatever has the descriptor's number when it is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DescriptorInfo {
    pub position: u64,
    pub flag_bits: i32,
    /// The mount and the inode number, which kernels before 5.14 do not give.
    pub identity: Option<(u64, u64)>,
    pub has_lease: bool,
}

impl DescriptorInfo {
    pub fn read(file: &File) -> Option<Self> {
        reread::<256, _>(file, |text| {
            let mut fields = words(text);
            let mut next = |label: &[u8], radix| {
                fields.next().filter(|word| *word == label).and(number(fields.next()?, radix))
            };
            Some(Self {
                position: next(b"pos:", 10).unwrap_or(0),
                flag_bits: next(b"flags:", 8)? as i32,
                identity: next(b"mnt_id:", 10).zip(next(b"ino:", 10)),
                has_lease: fields.any(|word| word == b"LEASE"),
            })
        })
    }
}

/// What a task's `syscall` file says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskState {
    Running,
    /// Asleep outside any call, which means in a page fault.
    InFault,
    InCall(SystemCall),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SystemCall {
    pub number: libc::c_long,
    pub args: [u64; 6],
}

impl TaskState {
    pub fn read(file: &File) -> Option<Self> {
        reread::<256, _>(file, Self::parse)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = words(text);
        let call_number = match fields.next()? {
            b"running" => return Some(Self::Running),
            b"-1" => return Some(Self::InFault),
            digits => number(digits, 10)?.try_into().ok()?,
        };
        let mut args = [0; 6];
        for arg in &mut args {
            *arg = number(fields.next()?.strip_prefix(b"0x")?, 16)?;
        }
        Some(Self::InCall(SystemCall { number: call_number, args }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use std::os::fd::AsRawFd;

    #[test]
    fn a_name_cannot_shift_the_fields_of_stat() {
        let stat =
            Stat::parse(b"7 (a) R 1 \xff\n) S 3 7 7 0 -1 0 11 0 12 0 13 14 0 0 20 0 2 0").unwrap();
        assert_eq!((stat.state, stat.parent, stat.major_faults, stat.threads), (b'S', 3, 12, 2));
        assert_eq!(Stat::parse(b"7 (cut) S 3"), None);
    }

    #[test]
    fn counters_and_cursors_follow_this_thread() {
        let tid = rustix::thread::gettid().as_raw_pid().cast_unsigned();
        let task = ProcDir::root().unwrap().task(tid).unwrap();
        let mut file = tempfile::tempfile().unwrap();
        let io = task.open("io").unwrap();
        let info = task.open(&format!("fdinfo/{}", file.as_raw_fd())).unwrap();
        let before = IoCounters::read(&io).unwrap();
        (0..3).for_each(|_| file.write_all(b"12345").unwrap());
        let moved = IoCounters::read(&io).unwrap().since(before);
        assert_eq!(moved.writes, Transfers { calls: 3, bytes: 15 });
        assert_eq!(DescriptorInfo::read(&info).unwrap().position, 15);
        assert_eq!(task.process_id(), Some(std::process::id()));
    }
}
