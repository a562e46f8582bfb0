//! Tells from a cgroup's path which container and which systemd unit it belongs to.
//!
//! Every runtime puts its container's id in the path, so no runtime has to be asked.

use serde::{Deserialize, Serialize};

/// As `docker ps` shows ids.
const SHORT_ID_LEN: usize = 12;
/// Without a runtime's name beside it, only a whole id is taken for one.
const WHOLE_ID_LEN: usize = 64;

/// What comes before the id in the name of a scope or a directory.
const PREFIXES: [(&str, &str); 5] = [
    ("docker-", "docker"),
    ("cri-containerd-", "containerd"),
    ("nerdctl-", "containerd"),
    ("crio-", "cri-o"),
    ("libpod-", "podman"),
];

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Container {
    /// In hexadecimal, or the name of an LXC or systemd-nspawn container.
    pub id: String,
    /// `docker`, `containerd`, `cri-o`, `podman`, `lxc` or `machined`, where the path says.
    pub runtime: Option<String>,
    /// The UID of its Kubernetes pod.
    pub pod: Option<String>,
}

impl Container {
    /// The innermost one, where containers are nested.
    pub fn of(cgroup: &str) -> Option<Self> {
        let parts: Vec<&str> = cgroup.split('/').collect();
        let above = |at: usize| at.checked_sub(1).map_or("", |at| parts[at]);
        let (id, runtime) = (0..parts.len()).rev().find_map(|at| named_by(above(at), parts[at]))?;
        Some(Self { id, runtime: runtime.map(str::to_owned), pod: pod_of(cgroup) })
    }

    pub fn short_id(&self) -> &str {
        if is_id(&self.id) { &self.id[..SHORT_ID_LEN] } else { &self.id }
    }
}

fn is_id(text: &str) -> bool {
    text.len() >= SHORT_ID_LEN && text.bytes().all(|it| it.is_ascii_hexdigit())
}

/// The id and the runtime in one part of a path.
fn named_by(above: &str, part: &str) -> Option<(String, Option<&'static str>)> {
    // A runtime that expects systemd, on a host that does not use it, writes `slice:runtime:id`.
    let name = part.split_once(".slice:").map_or(part.to_owned(), |(_, it)| it.replace(':', "-"));
    let name = name.trim_end_matches(".scope");
    let prefixed = PREFIXES.iter().find_map(|(prefix, runtime)| {
        Some((name.strip_prefix(prefix).filter(|id| is_id(id))?.to_owned(), Some(*runtime)))
    });
    prefixed.or_else(|| match above {
        "docker" if is_id(name) => Some((name.to_owned(), Some("docker"))),
        _ if is_id(name) && name.len() == WHOLE_ID_LEN => Some((name.to_owned(), None)),
        "lxc" if !name.is_empty() => Some((name.to_owned(), Some("lxc"))),
        "machine.slice" => {
            let unit =
                name.strip_prefix("systemd-nspawn@").and_then(|it| it.strip_suffix(".service"));
            Some((unit.or(name.strip_prefix("machine-"))?.replace(r"\x2d", "-"), Some("machined")))
                .filter(|(name, _)| !name.starts_with("qemu-") && !name.ends_with(".slice"))
        }
        _ => Some((name.strip_prefix("lxc.payload.")?.to_owned(), Some("lxc"))),
    })
}

/// The UID of the Kubernetes pod that a cgroup is, or lies in.
pub fn pod_of(cgroup: &str) -> Option<String> {
    let mut parts = cgroup.split('/').skip_while(|part| !part.contains("kubepods"));
    let uid = parts.find_map(|part| {
        part.strip_prefix("pod").or(part.rsplit_once("-pod").map(|(_, uid)| uid))
    })?;
    Some(uid.split('.').next()?.replace('_', "-"))
}

/// The innermost service or scope on a path.
pub fn unit_of(cgroup: &str) -> Option<&str> {
    cgroup.rsplit('/').find(|part| part.ends_with(".service") || part.ends_with(".scope"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_paths_give_the_id_the_runtime_and_the_pod() {
        let id = "3f4e".repeat(16);
        let slice = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12_ab.slice";
        for (path, runtime, pod) in [
            ("/docker/ID", Some("docker"), None),
            ("/system.slice/docker-ID.scope/init.scope", Some("docker"), None),
            ("/machine.slice/libpod-ID.scope/container", Some("podman"), None),
            ("/libpod_parent/libpod-ID", Some("podman"), None),
            ("/default/ID", None, None),
            ("/kubepods/burstable/pod12-ab/ID", None, Some("12-ab")),
            ("/kubepods/pod12-ab/crio-ID", Some("cri-o"), Some("12-ab")),
            (&format!("{slice}/cri-containerd-ID.scope"), Some("containerd"), Some("12-ab")),
            (&format!("{slice}/crio-ID.scope/container"), Some("cri-o"), Some("12-ab")),
            (
                "/a.service/kubepods-pod12_ab.slice:cri-containerd:ID",
                Some("containerd"),
                Some("12-ab"),
            ),
            ("/docker/0123456789abcdef/kubepods/pod12-ab/ID", None, Some("12-ab")),
        ] {
            let found = Container::of(&path.replace("ID", &id)).expect(path);
            assert_eq!(found.id, id, "{path}");
            assert_eq!((found.runtime.as_deref(), found.pod.as_deref()), (runtime, pod), "{path}");
            assert_eq!(found.short_id(), "3f4e3f4e3f4e");
        }
    }

    #[test]
    fn some_have_names_and_a_runtimes_own_processes_are_in_none() {
        let name = |path| Container::of(path).map(|it| it.short_id().to_owned());
        assert_eq!(name("/lxc.payload.db/system.slice").unwrap(), "db");
        assert_eq!(name(r"/machine.slice/machine-my\x2ddb.scope/payload").unwrap(), "my-db");
        let monitor = format!("/machine.slice/libpod-conmon-{}.scope", "a".repeat(64));
        for path in ["", "/", "/docker", "/system.slice/docker.service", "/abcdef012345", &monitor]
        {
            assert_eq!(name(path), None, "{path}");
        }
        assert_eq!(unit_of("/user.slice/user@0.service/app.slice/a.scope/x"), Some("a.scope"));
    }
}
