//! Tells from a cgroup's path what manages it, and so where its limits are set.

use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum Manager {
    Kubernetes,
    Docker {
        container: String,
    },
    Systemd {
        unit: String,
    },
    /// Someone wrote to the cgroup's files, or there is no cgroup.
    Unknown,
}

impl Manager {
    pub fn of(cgroup: Option<&str>) -> Self {
        const SHORT_ID_LEN: usize = 12;
        let parts: Vec<&str> = cgroup.unwrap_or_default().split('/').collect();
        if parts.iter().any(|part| part.starts_with("kubepods")) {
            return Self::Kubernetes;
        }
        let container = parts.windows(2).find_map(|pair| match pair {
            ["docker", id] => Some(*id),
            _ => pair[1].strip_prefix("docker-")?.strip_suffix(".scope"),
        });
        if let Some(id) = container {
            return Self::Docker { container: id.chars().take(SHORT_ID_LEN).collect() };
        }
        let is_unit =
            |part: &&&str| [".service", ".scope", ".slice"].iter().any(|it| part.ends_with(it));
        parts
            .last()
            .filter(is_unit)
            .map_or(Self::Unknown, |unit| Self::Systemd { unit: (*unit).to_owned() })
    }
}
