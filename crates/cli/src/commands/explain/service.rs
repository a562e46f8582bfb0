//! `--cgroup`, `--unit` and `--container`: three ways to name a cgroup.

use crate::exit::{BAD_INPUT, Failure, OrExit};
use iocause_core::text::shell_command;
use iocause_watch::machine::{Container, Subtree};
use std::ffi::OsStr;
use std::path::Path;

pub struct Service {
    pub subtree: Subtree,
    /// What a report calls it.
    pub words: String,
    /// What follows `iocause explain` to name it again.
    pub arguments: String,
}

impl Service {
    pub fn find(
        cgroup: Option<&Path>,
        unit: Option<&str>,
        container: Option<&str>,
    ) -> Result<Option<Self>, Failure> {
        let (flag, given, subtree) = match (cgroup, unit, container) {
            (Some(path), ..) => ("--cgroup", path.as_os_str(), Subtree::at(path)),
            (_, Some(name), _) => ("--unit", OsStr::new(name), Subtree::of_unit(name)),
            (.., Some(id)) => ("--container", OsStr::new(id), Subtree::of_container(id)),
            _ => return Ok(None),
        };
        let subtree = subtree.or_exit(BAD_INPUT)?;
        let words = match Container::of(&subtree.path).filter(|_| container.is_some()) {
            Some(container) => format!("container {}", container.short_id()),
            None if unit.is_some() => {
                subtree.path.rsplit('/').next().unwrap_or_default().to_owned()
            }
            None => format!("cgroup {}", subtree.path),
        };
        Ok(Some(Self { subtree, words, arguments: shell_command([OsStr::new(flag), given]) }))
    }
}
