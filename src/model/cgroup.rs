//! How the kubelet names a pod's cgroup.

use super::{ContainerState, Pod};

/// Where a node keeps its pods' cgroups: the path of the kubepods directory from the hierarchy's root.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout(String);

/// What was found of a pod's cgroup.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    Absent,
    /// It exists, and is known to hold no process.
    Empty,
    Present,
    /// The tree cannot be read, or cannot be trusted.
    Unknown,
}

/// The levels below kubepods, by QoS class. Guaranteed pods have none.
const QOS_LEVELS: [(&str, Option<&str>); 3] =
    [("Guaranteed", None), ("Burstable", Some("burstable")), ("BestEffort", Some("besteffort"))];

impl Pod {
    /// Whether the kubelet is done with it. The pod garbage collector also writes `Failed`, while containers may run.
    pub(crate) fn is_terminal(&self) -> bool {
        self.finished()
            && !self.cut().containers.any_running
            && self.containers.iter().all(|container| container.state != ContainerState::Running)
    }

    /// Whether a cgroup that is absent now will stay so.
    pub(crate) fn is_past_its_start(&self) -> bool {
        self.has_started() || self.is_terminal()
    }
}

impl Layout {
    /// `None` unless `path` ends in a kubepods directory.
    pub(crate) fn new(path: &str) -> Option<Self> {
        let (parent, name) = path.rsplit_once('/')?;
        // systemd repeats a slice's parent in its name.
        let outer = parent.rsplit('/').next()?.strip_suffix(".slice");
        let slice = outer.map_or("kubepods.slice".into(), |outer| format!("{outer}-kubepods.slice"));
        (name == "kubepods" || name == slice).then(|| Self(path.to_owned()))
    }

    pub(crate) fn kubepods(&self) -> &str {
        &self.0
    }

    /// `None` if the pod has no QoS class.
    pub(crate) fn path(&self, pod: &Pod) -> Option<String> {
        let (_, level) = QOS_LEVELS.iter().find(|(class, _)| pod.qos_class.as_deref() == Some(class))?;
        Some(self.path_at(*level, &pod.kubelet_uid))
    }

    /// Its path in every class, since the kubelet works the class out for itself.
    pub(crate) fn possible_paths(&self, pod: &Pod) -> [String; 3] {
        QOS_LEVELS.map(|(_, level)| self.path_at(level, &pod.kubelet_uid))
    }

    fn path_at(&self, level: Option<&str>, kubelet_uid: &str) -> String {
        let (mut path, pod) = (self.0.clone(), format!("pod{kubelet_uid}"));
        for name in level.into_iter().chain([pod.as_str()]) {
            let child = match path.rsplit('/').next().and_then(|parent| parent.strip_suffix(".slice")) {
                Some(parent) => format!("/{parent}-{}.slice", name.replace('-', "_")),
                None => format!("/{name}"),
            };
            path += &child;
        }
        path
    }
}

/// What may be kubelet UIDs in a path, or in the lines of /proc/PID/cgroup, from the outermost inwards. Then
/// what may be container IDs, which are all that a path shows to a reader in the same pod.
pub(crate) fn identifiers(text: &str) -> Vec<String> {
    let components = || text.split(['/', ':', '\n']).map(str::trim);
    let uids = components().filter_map(|component| match component.strip_suffix(".slice") {
        Some(slice) => Some(slice.rsplit('-').next()?.strip_prefix("pod")?.replace('_', "-")),
        None => component.strip_prefix("pod").map(str::to_owned),
    });
    let ids = components().filter_map(|component| component.trim_end_matches(".scope").rsplit('-').next());
    let ids = ids.filter(|id| id.len() >= 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    uids.chain(ids.map(str::to_owned)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pods_path_follows_the_layout_and_leads_back_to_it() {
        let kind = "/kubelet.slice/kubelet-kubepods.slice";
        for (kubepods, class, rest) in [
            ("/kubepods", "Burstable", "/burstable/poda-b"),
            ("/kubepods", "Guaranteed", "/poda-b"),
            ("/kubelet/kubepods", "BestEffort", "/besteffort/poda-b"),
            ("/kubepods.slice", "Burstable", "/kubepods-burstable.slice/kubepods-burstable-poda_b.slice"),
            ("/kubepods.slice", "Guaranteed", "/kubepods-poda_b.slice"),
            (
                kind,
                "BestEffort",
                "/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-poda_b.slice",
            ),
        ] {
            let pod = Pod { kubelet_uid: "a-b".into(), qos_class: Some(class.into()), ..Pod::default() };
            let path = Layout::new(kubepods).unwrap().path(&pod).unwrap();
            assert_eq!(path, format!("{kubepods}{rest}"));
            assert_eq!(identifiers(&path), ["a-b"]);
        }
        let others =
            ["/system.slice", "/kubelet-kubepods.slice", "/docker.slice/kubepods.slice", "/mykubepods"];
        assert_eq!(others.map(Layout::new), [const { None }; 4]);
    }

    #[test]
    fn every_runtimes_path_names_its_pod_and_its_container() {
        let id = "60b9".repeat(16);
        for form in [
            "/kubepods/burstable/poda-b/ID",
            "/sys/fs/cgroup/kubepods.slice/kubepods-poda_b.slice/cri-containerd-ID.scope/",
            "/kubepods.slice/kubepods-poda_b.slice/crio-ID.scope/container",
            "/kubepods.slice/kubepods-poda_b.slice/crio-conmon-ID.scope",
            "0::/../../kubepods-besteffort-poda_b.slice/cri-containerd-ID.scope\n",
            "5:cpu,cpuacct:/\r\n4:pids:/kubepods/poda-b/ID\r\n0::/\r\n",
            "0::/system.slice/containerd.service/kubepods-burstable-poda_b.slice:cri-containerd:ID",
        ] {
            assert_eq!(identifiers(&form.replace("ID", &id)), ["a-b", &id], "{form}");
        }
        assert_eq!(identifiers(&format!("0::/../cri-containerd-{id}.scope")), [id]);
        assert_eq!(identifiers("0::/\n1:pids:/system.slice/sshd.service"), [""; 0]);
    }
}
