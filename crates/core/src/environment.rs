//! Everything about a machine that a result depends on.

use crate::units::show_bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// `None` is a fact that the machine would not give.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    /// Of iocause.
    pub version: String,
    /// The command line that repeats the result.
    pub command: String,
    pub started_unix_seconds: Option<u64>,
    pub kernel: Option<String>,
    pub architecture: Option<String>,
    pub cpu: Option<String>,
    /// Those that iocause may use.
    pub cpu_count: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub page_bytes: Option<u64>,
    /// The kernel's `vm.dirty_*` settings.
    pub writeback: BTreeMap<String, String>,
    #[serde(flatten)]
    pub storage: Storage,
}

/// What lies under a directory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Storage {
    pub directory: Option<String>,
    pub filesystem: Option<String>,
    pub mount_options: Option<String>,
    pub block_bytes: Option<u64>,
    /// `None` for a filesystem in memory or across a network.
    pub device: Option<Device>,
    /// The costs of the lab's disk, where that is what the device is.
    pub emulated_disk: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// Such as `nvme0n1p2`.
    pub name: String,
    pub model: Option<String>,
    /// The block layer's settings, by their names in sysfs.
    pub queue: BTreeMap<String, String>,
}

/// A fact that is not the same in all of several results.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// Such as `kernel` or `device.queue.scheduler`.
    pub field: String,
    /// One for each result, in order.
    pub values: Vec<Option<String>>,
}

impl Storage {
    pub fn is_in_memory(&self) -> bool {
        matches!(self.filesystem.as_deref(), Some("tmpfs" | "ramfs" | "devtmpfs"))
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.filesystem.as_deref().unwrap_or("an unknown filesystem"))?;
        if let Some(bytes) = self.block_bytes {
            write!(out, " with {} blocks", show_bytes(bytes))?;
        }
        match (&self.emulated_disk, &self.device) {
            (Some(costs), _) => write!(out, " on an emulated disk ({costs})"),
            (None, Some(device)) => write!(out, " on {}", device.name),
            (None, None) => Ok(()),
        }
    }
}

impl Difference {
    /// The fields that do not have the same value in all of `facts`.
    pub fn among(facts: &[BTreeMap<String, String>]) -> Vec<Self> {
        let fields: BTreeSet<&String> = facts.iter().flat_map(BTreeMap::keys).collect();
        fields
            .into_iter()
            .map(|field| Self {
                field: field.clone(),
                values: facts.iter().map(|facts| facts.get(field).cloned()).collect(),
            })
            .filter(|Self { values, .. }| values.iter().any(|value| *value != values[0]))
            .collect()
    }
}

/// The facts that differ, leaving out those that say only when and how a run was started.
pub fn differences<'a>(environments: impl IntoIterator<Item = &'a Environment>) -> Vec<Difference> {
    let mut differences =
        Difference::among(&environments.into_iter().map(facts).collect::<Vec<_>>());
    differences.retain(|Difference { field, .. }| {
        !matches!(field.as_str(), "command" | "started_unix_seconds" | "directory")
    });
    differences
}

fn facts(environment: &Environment) -> BTreeMap<String, String> {
    let mut facts = BTreeMap::new();
    let mut pending = vec![(String::new(), serde_json::to_value(environment).unwrap_or_default())];
    while let Some((field, value)) = pending.pop() {
        match value {
            Value::Null => {}
            Value::Object(members) => pending.extend(members.into_iter().map(|(name, member)| {
                (if field.is_empty() { name } else { format!("{field}.{name}") }, member)
            })),
            Value::String(text) => drop(facts.insert(field, text)),
            other => drop(facts.insert(field, other.to_string())),
        }
    }
    facts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn differences_name_nested_and_missing_facts_but_not_the_command() {
        let first = Environment { command: "a".into(), cpu_count: Some(2), ..Default::default() };
        let mut second = Environment { command: "b".into(), ..first.clone() };
        assert_eq!(differences([&first, &second]), []);

        second.writeback.insert("dirty_ratio".into(), "20".into());
        let field = "writeback.dirty_ratio".to_owned();
        let expected = Difference { field, values: vec![None, Some("20".into())] };
        assert_eq!(differences([&first, &second]), [expected]);
    }
}
