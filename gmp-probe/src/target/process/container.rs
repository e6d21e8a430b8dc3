//! Which container a process is in, from its cgroup and the runtime's files on the host.

use super::{
    Process,
    proc_dir::{ProcDir, open_regular},
};
use crate::{event::Container, sanitise::sanitise};
use gmp_probe_common::ids::Pid;
use procfs::ProcessCGroups;
use serde_json::Value;
use std::{
    io::{BufReader, Read},
    path::Path,
};

const ID_DIGITS: usize = 64;
const INIT: Pid = Pid(1);
/// To a sidecar, pid 1 is the target, which may keep anything under a description's name.
const MAX_DESCRIPTION_BYTES: u64 = 4 << 20;

/// Where containerd, CRI-O and Docker describe the container whose id stands for `{}`.
const DESCRIPTIONS: [&str; 4] = [
    "/run/containerd/io.containerd.runtime.v2.task/k8s.io/{}/config.json",
    "/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/{}/config.json",
    "/run/containers/storage/overlay-containers/{}/userdata/config.json",
    "/var/lib/docker/containers/{}/config.v2.json",
];
const NAME_KEYS: [&str; 3] = [
    "/annotations/io.kubernetes.cri.container-name",
    "/annotations/io.kubernetes.container.name",
    "/Name",
];
const NAMESPACE_KEYS: [&str; 2] = [
    "/annotations/io.kubernetes.cri.sandbox-namespace",
    "/annotations/io.kubernetes.pod.namespace",
];
const POD_KEYS: [&str; 2] =
    ["/annotations/io.kubernetes.cri.sandbox-name", "/annotations/io.kubernetes.pod.name"];

fn described(id: &str, description: &Value) -> Container {
    let first = |keys: &[&str]| {
        let text = keys.iter().find_map(|key| description.pointer(key)?.as_str())?;
        Some(sanitise(text.trim_start_matches('/')))
    };
    let (name, pod, namespace) = (first(&NAME_KEYS), first(&POD_KEYS), first(&NAMESPACE_KEYS));
    Container { id: id.to_owned(), name, pod, namespace }
}

impl Process {
    pub fn container(&self) -> Option<Container> {
        let ProcessCGroups(groups) = self.dir.parse("cgroup").ok()?;
        let id = groups.iter().find_map(|group| container_id(&group.pathname))?;
        // A DaemonSet's pod has the host's files only through the root of the host's pid 1.
        let mut viewers = [ProcDir::own(), ProcDir::open(INIT)].into_iter().flatten();
        let description = viewers.find_map(|viewer| description(id, &viewer));
        Some(described(id, &description.unwrap_or_default()))
    }
}

fn description(id: &str, viewer: &ProcDir) -> Option<Value> {
    DESCRIPTIONS.iter().find_map(|path| {
        let file = viewer.handle_in_root(Path::new(&path.replace("{}", id))).and_then(open_regular);
        serde_json::from_reader(BufReader::new(file.ok()?.take(MAX_DESCRIPTION_BYTES))).ok()
    })
}

/// Every common runtime names the cgroup after the id. The last is the innermost container's.
fn container_id(cgroup: &str) -> Option<&str> {
    cgroup.rsplit(|c: char| !c.is_ascii_hexdigit()).find(|digits| digits.len() == ID_DIGITS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_id_is_found_in_each_runtimes_cgroup() {
        let id = "0123456789abcdef".repeat(4);
        for cgroup in [
            format!("/docker/{id}"),
            format!("/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-{id}.scope"),
            format!("/machine.slice/libpod-{id}.scope/container"),
            format!("/docker/{}/kubepods/crio-{id}", "f".repeat(ID_DIGITS)),
        ] {
            assert_eq!(container_id(&cgroup), Some(id.as_str()), "{cgroup}");
        }
        assert_eq!(container_id("/system.slice/caddy.service"), None);
    }

    #[test]
    fn the_namespace_comes_from_containerd_or_cri_o() {
        for key in ["io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"] {
            let container = described("0123", &json!({ "annotations": { key: "shop" } }));
            assert_eq!(container.namespace.as_deref(), Some("shop"), "{key}");
        }
    }

    #[test]
    fn the_best_known_name_is_shown() {
        let shown = |description| described("0123456789abcdef", &description).to_string();
        let annotations = json!({
            "io.kubernetes.cri.container-name": "app",
            "io.kubernetes.cri.sandbox-name": "checkout-7d9",
        });
        assert_eq!(shown(json!({ "annotations": annotations })), "checkout-7d9/app");
        assert_eq!(shown(json!({ "Name": "/web" })), "web");
        assert_eq!(shown(Value::Null), "0123456789ab");
    }
}
