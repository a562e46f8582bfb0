//! Tells from a cgroup's path what manages it, and so how its limits are changed.

use crate::remedy::Step;
use iocause_core::event::Direction;
use iocause_core::surroundings::{DeviceId, LimitUnit, Neighbour};
use iocause_core::text::{shell_command, shell_word};
use iocause_core::units::{show_bytes, show_count};
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(crate) enum CgroupManager {
    Kubernetes {
        pod_uid: Option<String>,
    },
    Docker {
        container: String,
    },
    Systemd {
        unit: String,
    },
    /// Someone wrote to the cgroup's files, or there is no cgroup.
    Unknown,
}

impl CgroupManager {
    pub fn of(cgroup: Option<&str>) -> Self {
        const SHORT_ID_LEN: usize = 12;
        let parts: Vec<&str> = cgroup.unwrap_or_default().split('/').collect();
        if parts.iter().any(|part| part.starts_with("kubepods")) {
            let uid = parts.iter().find_map(|part| {
                part.strip_prefix("pod").or(part.rsplit_once("-pod").map(|(_, uid)| uid))
            });
            let pod_uid = uid.map(|uid| uid.trim_end_matches(".slice").replace('_', "-"));
            return Self::Kubernetes { pod_uid };
        }
        let container = parts.windows(2).find_map(|pair| match pair {
            ["docker", id] => Some(*id),
            _ => pair[1].strip_prefix("docker-")?.strip_suffix(".scope"),
        });
        let is_id =
            |id: &&str| id.len() >= SHORT_ID_LEN && id.bytes().all(|it| it.is_ascii_hexdigit());
        if let Some(id) = container.filter(is_id) {
            return Self::Docker { container: id[..SHORT_ID_LEN].to_owned() };
        }
        // Below anything but a slice, a unit belongs to another systemd than the machine's.
        let is_unit = |part: &str| {
            !part.starts_with('-')
                && [".service", ".scope", ".slice"].iter().any(|it| part.ends_with(it))
        };
        match parts.split_last() {
            Some((unit, above))
                if is_unit(unit)
                    && above.iter().all(|it| it.is_empty() || it.ends_with(".slice")) =>
            {
                Self::Systemd { unit: (*unit).to_owned() }
            }
            _ => Self::Unknown,
        }
    }

    /// Replaces the limit that `file` sets with `cap`.
    pub fn raise_io_limit(&self, file: &str, cap: &IoCap<'_>) -> Option<Step> {
        let (raise, is_v2) =
            (format!("Raise the limit, say to {}", cap.rate()), file.ends_with("/io.max"));
        let write = (is_v2 || file.ends_with(&format!("/{}", cap.v1_file())))
            .then(|| write_command(&cap.line(is_v2), file));
        Some(match self {
            // On cgroup v1, systemd sets no limit on requests.
            Self::Systemd { unit } if is_v2 || cap.unit == LimitUnit::Bytes => Step::run(
                raise,
                shell_command(["systemctl", "set-property", unit, &cap.property()]),
            ),
            Self::Docker { .. } => Step::run(
                format!(
                    "{raise}. docker update cannot, so give the next docker run {}. Until the \
                     container restarts, run this on the host",
                    cap.docker_option()
                ),
                write?,
            ),
            Self::Kubernetes { .. } => Step::run(
                format!(
                    "{raise}. A pod has no field for it: look at the runtime's blockio class or at \
                     an agent on the node. Until the pod restarts, run this on the node"
                ),
                write?,
            ),
            Self::Systemd { .. } | Self::Unknown => Step::run(raise, write?),
        })
    }

    /// Replaces the limit that `file` sets.
    pub fn raise_memory_limit(&self, file: &str, mebibytes: u64) -> Option<Step> {
        let raise = format!(
            "Raise the memory limit, say to {mebibytes} MiB, so that the data in use stays cached"
        );
        let property = match file.rsplit('/').next()? {
            "memory.high" => "MemoryHigh",
            "memory.max" | "memory.limit_in_bytes" => "MemoryMax",
            _ => return None,
        };
        let size = format!("{mebibytes}M");
        Some(match self {
            Self::Systemd { unit } => {
                let setting = format!("{property}={size}");
                Step::run(raise, shell_command(["systemctl", "set-property", unit, &setting]))
            }
            // Docker refuses a limit above the one on memory and swap together.
            Self::Docker { container } if property == "MemoryMax" => Step::run(
                raise,
                format!("docker update --memory {size} --memory-swap {size} {container}"),
            ),
            Self::Kubernetes { pod_uid } => {
                let words = format!(
                    "{raise}: kubectl set resources KIND/NAME -c CONTAINER \
                     --limits=memory={mebibytes}Mi, which replaces the pods"
                );
                let Some(uid) = pod_uid else { return Some(Step::say(words)) };
                let columns = "NS:.metadata.namespace,POD:.metadata.name,UID:.metadata.uid";
                Step::run(
                    format!("{words}. To find the pod"),
                    format!(
                        "kubectl get pods -A -o custom-columns={columns} | grep -e {}",
                        shell_word(uid)
                    ),
                )
            }
            Self::Docker { .. } | Self::Unknown => Step::run(raise, write_command(&size, file)),
        })
    }

    /// Puts `cap` on another process.
    pub fn cap_neighbour(&self, neighbour: &Neighbour, cap: &IoCap<'_>) -> Step {
        let limit = format!(
            "Unless the slow program shares it, cap the other process's cgroup, say at {}",
            cap.rate()
        );
        let Some(cgroup) = own_cgroup(neighbour) else {
            return Step::run(
                "Run the other process at another time or on another device, or start it with a cap".to_owned(),
                format!("systemd-run --scope -p {} COMMAND", shell_word(cap.property())),
            );
        };
        let v1 = format!("on cgroup v1 the file is {}", cap.v1_file());
        let words = match self {
            Self::Systemd { unit } => {
                let command = ["systemctl", "set-property", "--runtime", unit, &cap.property()];
                return Step::run(limit, shell_command(command));
            }
            Self::Docker { .. } => format!(
                "{limit}. docker update cannot, so give its next docker run {}. For now, run this \
                 on the host ({v1})",
                cap.docker_option()
            ),
            Self::Kubernetes { .. } => format!(
                "{limit}. A pod has no field for that, so keep the two on different nodes or \
                 volumes. For now, run this on the node ({v1})"
            ),
            Self::Unknown => format!("{limit} ({v1})"),
        };
        Step::run(words, write_command(&cap.line(true), &format!("/sys/fs/cgroup{cgroup}/io.max")))
    }

    /// Has another process give way, and still use what is left over.
    pub fn demote_neighbour(&self, neighbour: &Neighbour) -> Option<Step> {
        const BY_WEIGHT: &str =
            "Or lower its weight, which has an effect only under the BFQ scheduler or iocost";
        Some(match self {
            Self::Systemd { unit } if own_cgroup(neighbour).is_some() => Step::run(
                BY_WEIGHT,
                shell_command(["systemctl", "set-property", "--runtime", unit, "IOWeight=10"]),
            ),
            Self::Docker { container } => {
                Step::run(BY_WEIGHT, format!("docker update --blkio-weight 10 {container}"))
            }
            _ => Step::run(
                "Or lower its priority, which has an effect only under the BFQ or mq-deadline \
                 scheduler, and none on write-back",
                format!("ionice -c 3 -p {}", neighbour.pid?),
            ),
        })
    }
}

/// The root takes no limit, and a limit on a login would also hold back all else that runs in it.
fn own_cgroup(neighbour: &Neighbour) -> Option<&str> {
    let cgroup = neighbour.cgroup.as_deref()?;
    let is_shared = cgroup.starts_with("/user.slice") || ["/", "/init.scope"].contains(&cgroup);
    (cgroup.starts_with('/') && !is_shared && !cgroup.contains("/..")).then_some(cgroup)
}

fn write_command(line: &str, file: &str) -> String {
    format!("echo {} > {}", shell_word(line), shell_word(file))
}

/// A limit on one device, which each manager spells in its own way.
pub(crate) struct IoCap<'a> {
    pub device: &'a str,
    pub device_id: DeviceId,
    pub direction: Direction,
    pub unit: LimitUnit,
    pub per_second: u64,
}

impl IoCap<'_> {
    fn rate(&self) -> String {
        match self.unit {
            LimitUnit::Bytes => format!("{}/s", show_bytes(self.per_second)),
            LimitUnit::Requests => format!("{} IOPS", show_count(self.per_second)),
        }
    }

    fn side_and_unit(&self) -> (&'static str, &'static str) {
        let side = if self.direction == Direction::Read { "read" } else { "write" };
        (side, if self.unit == LimitUnit::Bytes { "bps" } else { "iops" })
    }

    fn v1_file(&self) -> String {
        let (side, unit) = self.side_and_unit();
        format!("blkio.throttle.{side}_{unit}_device")
    }

    /// What is written to the cgroup's file.
    fn line(&self, is_v2: bool) -> String {
        let (DeviceId(id), (side, unit)) = (self.device_id, self.side_and_unit());
        let major = (id >> 8 & 0xfff) | (id >> 32 & 0xffff_f000);
        let minor = (id & 0xff) | (id >> 12 & 0xffff_ff00);
        let key = if is_v2 { format!("{}{unit}=", &side[..1]) } else { String::new() };
        format!("{major}:{minor} {key}{}", self.per_second)
    }

    fn property(&self) -> String {
        let side = if self.direction == Direction::Read { "Read" } else { "Write" };
        let unit = if self.unit == LimitUnit::Bytes { "Bandwidth" } else { "IOPS" };
        format!("IO{side}{unit}Max=/dev/{} {}", self.device, self.per_second)
    }

    fn docker_option(&self) -> String {
        let (side, unit) = self.side_and_unit();
        let value = shell_word(format!("/dev/{}:{}", self.device, self.per_second));
        format!("--device-{side}-{unit} {value}")
    }
}
