//! The processes of an overview as rows: grouped, filtered and sorted.

use iocause_core::wait::WaitReason;
use iocause_diagnose::diagnosis::WaitRow;
use iocause_monitor::overview::{FileUse, Overview, ProcessRow, Traffic};
use std::collections::BTreeMap;

const NO_FILE: &str = "(no file)";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::Display)]
pub(crate) enum Grouping {
    #[default]
    Process,
    /// Or the cgroup, for a process in no container.
    Container,
    Directory,
    File,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Order {
    #[default]
    Waited,
    Read,
    Written,
    Name,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Choice {
    pub grouping: Grouping,
    pub order: Order,
    /// A part of a process's name, id, cgroup or container, or of a path, in either case.
    pub filter: String,
}

/// Tells a row from all others, and finds it again in the next overview.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub name: String,
    pub pid: Option<u32>,
}

pub(crate) struct Row<'a> {
    pub key: Key,
    pub waited_seconds: f64,
    pub traffic: Traffic,
    /// Longest first.
    pub waits: Vec<(&'a ProcessRow, &'a WaitRow)>,
    /// Most traffic first.
    pub files: Vec<(&'a ProcessRow, &'a FileUse)>,
}

impl Grouping {
    pub fn next(self) -> Self {
        match self {
            Self::Process => Self::Container,
            Self::Container => Self::Directory,
            Self::Directory => Self::File,
            Self::File => Self::Process,
        }
    }

    /// Whether a row stands for processes, and not for files.
    pub fn is_of_processes(self) -> bool {
        matches!(self, Self::Process | Self::Container)
    }

    fn key(self, process: &ProcessRow, path: Option<&str>) -> Key {
        let name = match (self, path) {
            (Self::Process, _) => return Key { name: process.process.clone(), pid: process.pid },
            (Self::Container, _) => {
                process.container.as_deref().or(process.cgroup.as_deref()).unwrap_or("(unknown)")
            }
            (_, None) => NO_FILE,
            (Self::Directory, Some(path)) => path.rfind('/').map_or(path, |at| &path[..=at]),
            (Self::File, Some(path)) => path,
        };
        Key { name: name.to_owned(), pid: None }
    }
}

impl Order {
    pub fn next(self) -> Self {
        match self {
            Self::Waited => Self::Read,
            Self::Read => Self::Written,
            Self::Written => Self::Name,
            Self::Name => Self::Waited,
        }
    }
}

impl Choice {
    pub fn rows<'a>(&self, overview: &'a Overview) -> Vec<Row<'a>> {
        let filter = self.filter.trim().to_lowercase();
        let matches = |text: Option<&str>| {
            filter.is_empty() || text.is_some_and(|text| text.to_lowercase().contains(&filter))
        };
        let mut rows = BTreeMap::<Key, Row>::new();
        for process in &overview.processes {
            let pid = process.pid.map(|pid| pid.to_string());
            let is_wanted = matches(Some(&process.process))
                || [&pid, &process.cgroup, &process.container]
                    .iter()
                    .any(|it| matches(it.as_deref()));
            let key = |path: &Option<String>| {
                let path = path.as_deref();
                (is_wanted || matches(path)).then(|| self.grouping.key(process, path))
            };
            for (key, wait) in process.waits.iter().filter_map(|it| Some((key(&it.path)?, it))) {
                let row = rows.entry(key).or_insert_with_key(Row::new);
                row.waited_seconds += wait.seconds;
                row.waits.push((process, wait));
            }
            for (key, file) in process.files.iter().filter_map(|it| Some((key(&it.path)?, it))) {
                let row = rows.entry(key).or_insert_with_key(Row::new);
                row.traffic += file.traffic;
                row.files.push((process, file));
            }
        }
        let mut rows: Vec<Row> = rows.into_values().collect();
        for row in &mut rows {
            row.waits.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
            row.files.sort_by_key(|(_, file)| std::cmp::Reverse(file.traffic.bytes()));
        }
        let size = |row: &Row| match self.order {
            Order::Waited => (row.waited_seconds, row.traffic.bytes()),
            Order::Read => (0.0, row.traffic.device_read_bytes.unwrap_or(0)),
            Order::Written => (0.0, row.traffic.device_write_bytes.unwrap_or(0)),
            Order::Name => (0.0, 0),
        };
        rows.sort_by(|a, b| size(b).0.total_cmp(&size(a).0).then(size(b).1.cmp(&size(a).1)));
        rows
    }
}

impl<'a> Row<'a> {
    fn new(key: &Key) -> Self {
        let (waits, files) = (Vec::new(), Vec::new());
        Self { key: key.clone(), waited_seconds: 0.0, traffic: Traffic::default(), waits, files }
    }

    /// What it waited for longest, over all its files.
    pub fn reason(&self) -> Option<WaitReason> {
        let mut sums = BTreeMap::<WaitReason, f64>::new();
        self.waits
            .iter()
            .for_each(|(_, wait)| *sums.entry(wait.reason).or_default() += wait.seconds);
        sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(reason, _)| reason)
    }

    /// The process and the file with most of that wait, or else with most of the traffic.
    pub fn leader(&self) -> Option<(&'a ProcessRow, Option<&'a str>)> {
        let reason = self.reason();
        let wait = self.waits.iter().find(|(_, wait)| Some(wait.reason) == reason);
        let busiest = || self.files.first().map(|(process, file)| (*process, file.path.as_deref()));
        wait.map(|(process, wait)| (*process, wait.path.as_deref())).or_else(busiest)
    }
}
