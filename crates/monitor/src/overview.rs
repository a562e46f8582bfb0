//! The result of `top`: who waited for storage in a stretch of time, and why.

use iocause_core::evidence::Tracer;
use iocause_core::wait::WaitReason;
use iocause_diagnose::Finding;
use iocause_diagnose::diagnosis::{DeviceRow, NotChecked, WaitAccount, WaitRow};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub tracer: Tracer,
    /// The devices and cgroups that were watched, in words. `None` for the whole machine.
    pub scope: Option<String>,
    pub started_unix_seconds: f64,
    pub seconds: f64,
    /// Less than `seconds` where the history has gaps. Every rate and share is of this time.
    pub watched_seconds: f64,
    pub lost_events: u64,
    /// What could not be seen, in sentences.
    pub missing: Vec<String>,
    /// Causes that this tracer can neither find nor rule out.
    pub not_checked: Vec<NotChecked>,
    /// Those that blame another process come first, and then the costliest.
    pub findings: Vec<Episode>,
    #[serde(flatten)]
    pub account: WaitAccount,
    /// The one that was waited for longest comes first.
    pub devices: Vec<DeviceRow>,
    /// The one that waited longest comes first.
    pub processes: Vec<ProcessRow>,
}

/// A finding about one program, with when it held. Its sentences and figures are those of the
/// period in which it cost most.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    #[serde(flatten)]
    pub finding: Finding,
    /// Of the processes that waited.
    pub cgroup: Option<String>,
    pub container: Option<String>,
    /// What they waited for longest, on the finding's first file.
    pub reason: Option<WaitReason>,
    /// The worst period, of which `time_share` is a share.
    pub period_started_unix_seconds: f64,
    pub period_seconds: f64,
    /// The start of the first period in which it was found, and the end of the last.
    pub first_unix_seconds: f64,
    pub last_unix_seconds: f64,
    /// The elapsed time that it took, in all periods together.
    pub cost_seconds: f64,
}

/// A row with no `pid` sums up processes that were too many to list, or that could not be told.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProcessRow {
    pub pid: Option<u32>,
    pub process: String,
    pub cgroup: Option<String>,
    pub container: Option<String>,
    /// Summed over its threads.
    pub waited_seconds: f64,
    /// Longest first.
    pub waits: Vec<WaitRow>,
    /// Costliest first.
    pub files: Vec<FileUse>,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileUse {
    /// `None` for waits and traffic that have no file, such as the filesystem's own.
    pub path: Option<String>,
    pub waited_seconds: f64,
    #[serde(flatten)]
    pub traffic: Traffic,
}

/// What reached the devices. `None` is a figure that was not measured.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub device_read_requests: Option<u64>,
    pub device_read_bytes: Option<u64>,
    pub device_write_requests: Option<u64>,
    pub device_write_bytes: Option<u64>,
    /// It comes from the process's own counters, and not from requests.
    pub is_estimate: bool,
}

impl Traffic {
    pub fn bytes(&self) -> u64 {
        self.device_read_bytes.unwrap_or(0).saturating_add(self.device_write_bytes.unwrap_or(0))
    }
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        let add = |sum: &mut Option<u64>, more: Option<u64>| {
            *sum = more.map(|more| sum.unwrap_or(0).saturating_add(more)).or(*sum);
        };
        add(&mut self.device_read_requests, other.device_read_requests);
        add(&mut self.device_read_bytes, other.device_read_bytes);
        add(&mut self.device_write_requests, other.device_write_requests);
        add(&mut self.device_write_bytes, other.device_write_bytes);
        self.is_estimate = self.is_estimate || other.is_estimate;
    }
}
