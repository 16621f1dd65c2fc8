use std::fs;

use tempfile::TempDir;

use super::*;
use Reading::*;

const SYSTEMD: &str = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice";
const KIND: &str = "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-poda_b.slice";

fn mount(directories: &[&str]) -> TempDir {
    let mount = TempDir::new().unwrap();
    directories.iter().for_each(|path| fs::create_dir_all(mount.path().join(path)).unwrap());
    mount
}

fn pod(kubelet_uid: &str) -> Arc<Pod> {
    Pod { kubelet_uid: kubelet_uid.into(), qos_class: Some("Burstable".into()), ..Pod::default() }.into()
}

fn open(mount: &Path) -> CgroupTree {
    CgroupTree::open(mount, true)
}

fn kubepods(tree: &CgroupTree) -> String {
    tree.layout().unwrap().kubepods().to_owned()
}

fn read(tree: &CgroupTree, running: &[&str]) -> (Reading, Option<String>) {
    let running: Vec<_> = running.iter().map(|uid| pod(uid)).collect();
    let Readings { readings, trouble } = tree.read_now(&[pod("a-b")], &running);
    (readings[0], trouble.map(|trouble| trouble.to_string()))
}

#[test]
fn a_cgroup_is_read_in_every_layout_on_v1_and_v2() {
    let v1 = ("pids/", "pids.current", "3\n", "0\n");
    let v2 = ("", "cgroup.events", "populated 1\nfrozen 0\n", "populated 0\nfrozen 0\n");
    let paths = [
        "kubepods/burstable/poda-b",
        "kubepods/poda-b",
        SYSTEMD,
        "kubepods.slice/kubepods-poda_b.slice",
        KIND,
    ];
    for ((hierarchy, file, busy, idle), path) in
        [v1, v2].into_iter().flat_map(|v| paths.map(|path| (v, path)))
    {
        let mount =
            mount(&[&format!("{hierarchy}{path}/crio-60b9.scope"), "memory/kubepods", "system.slice"]);
        let (tree, dir) = (open(mount.path()), mount.path().join(hierarchy).join(path));
        if path.contains("burstable") {
            assert_eq!(tree.layout().unwrap().path(&pod("a-b")), Some(format!("/{path}")));
        }
        assert_eq!(read(&tree, &[]), (Present, None), "{path}");
        for (content, expected) in [(busy, Present), (idle, Empty), ("", Present), ("populated x", Present)] {
            fs::write(dir.join(file), content).unwrap();
            assert_eq!(read(&tree, &[]), (expected, None), "{path}: {content}");
        }
        fs::remove_dir_all(dir).unwrap();
        assert_eq!(read(&tree, &[]), (Absent, None), "{path}");
    }
}

#[test]
fn a_mount_that_is_not_the_nodes_tree_has_nothing_to_read() {
    for directories in
        [&[][..], &["system.slice"], &["cgroup/kubepods"], &["pids", "cpu/kubepods"], &["burstable/poda"]]
    {
        let error = open(mount(directories).path()).exists().unwrap_err().to_string();
        assert!(error.contains("has no kubepods directory"), "{error}");
    }
    assert!(
        open(&mount(&[]).path().join("absent")).exists().unwrap_err().to_string().contains("No such file")
    );
}

#[test]
fn before_any_pod_is_known_the_busiest_kubepods_directory_is_chosen() {
    let chosen = |mount: &TempDir| kubepods(&open(mount.path()));
    assert_eq!(chosen(&mount(&["kubepods/burstable", SYSTEMD, KIND])), "/kubepods.slice");
    let stale = mount(&["kubepods/burstable", SYSTEMD]);
    fs::write(stale.path().join("kubepods/cgroup.events"), "populated 1").unwrap();
    assert_eq!(chosen(&stale), "/kubepods");
    let nested = mount(&["pids/kubelet/kubepods"]);
    fs::write(nested.path().join("pids/cgroup.procs"), "").unwrap();
    assert_eq!(chosen(&nested), "/kubelet/kubepods");
}

#[test]
fn no_trouble_with_the_tree_reads_as_absent() {
    let mount = mount(&["kubepods/besteffort/podliving"]);
    let (tree, kubepods) = (open(mount.path()), mount.path().join("kubepods"));
    let unknown = |running: &[&str], cause: &str| {
        let (reading, trouble) = read(&tree, running);
        assert!(reading == Unknown && trouble.as_ref().unwrap().contains(cause), "{reading:?} {trouble:?}");
    };
    assert_eq!(read(&tree, &["elsewhere", "living"]), (Absent, None));
    unknown(&["elsewhere"], "none of the node's running pods");
    fs::write(kubepods.join("burstable"), "").unwrap();
    unknown(&[], "Not a directory");
    fs::remove_dir_all(&kubepods).unwrap();
    unknown(&[], "No such file");
    unknown(&["living"], "No such file");
}

#[test]
fn the_directory_that_holds_the_running_pods_is_chosen_and_chosen_again() {
    let docker_desktop = "kubepods/kubepods/burstable/poda-b";
    for (path, expected) in [(docker_desktop, "/kubepods/kubepods"), (SYSTEMD, "/kubepods.slice")] {
        let mount = mount(&["kubepods/burstable/podx", "kubepods/burstable/pody", "kubepods/poda-b", path]);
        // What a change of driver leaves of a pod that runs on.
        let stale = mount.path().join("kubepods/poda-b");
        fs::write(stale.join("cgroup.events"), "populated 0").unwrap();
        let tree = open(mount.path());
        assert_eq!(kubepods(&tree), "/kubepods");
        assert_eq!((read(&tree, &["a-b"]), kubepods(&tree)), ((Present, None), expected.into()));

        fs::remove_dir_all(mount.path().join(path)).unwrap();
        assert_eq!((read(&tree, &["x"]), kubepods(&tree)), ((Empty, None), "/kubepods".into()));
    }
}

#[test]
fn a_pod_is_not_absent_because_a_directory_with_fewer_of_the_running_pods_lacks_it() {
    let mount = mount(&["kubepods/podx"]);
    let tree = open(mount.path());
    assert_eq!(read(&tree, &["x"]), (Absent, None));
    for name in ["x", "y", "a_b"] {
        fs::create_dir_all(mount.path().join(format!("kubepods.slice/kubepods-pod{name}.slice"))).unwrap();
    }
    assert_eq!(read(&tree, &["x", "y"]), (Present, None));
}

#[test]
fn a_tree_is_unusable_until_it_shows_a_pod_and_never_after() {
    for is_named in [true, false] {
        let mount = mount(&["kubepods/podother"]);
        let tree = CgroupTree::open(mount.path(), is_named);
        let state = |running: &[Arc<Pod>]| {
            tree.survey_now(running, &[pod("pending")]);
            (tree.is_usable().is_ok(), tree.layout().is_some())
        };
        assert_eq!(state(&[]), (is_named, is_named));
        assert_eq!(state(&[pod("a")]), (false, is_named));
        fs::create_dir(mount.path().join("kubepods/podpending")).unwrap();
        assert_eq!(state(&[pod("a")]), (true, true));
        fs::remove_dir_all(mount.path().join("kubepods")).unwrap();
        assert_eq!(state(&[pod("a")]), (true, true));
    }
}
