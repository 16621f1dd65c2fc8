//! An API server that restarts, loses a group, throttles or expires a watch.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Scene, ends};
use crate::support::{
    cluster::Cluster,
    process::{Process, podbell},
    until, until_some,
};

#[test]
fn waits_outlast_a_restart_and_an_unavailable_group() {
    let cluster = Cluster::start();
    let spec = json!({
        "group": "down.example.com", "version": "v1", "groupPriorityMinimum": 20000, "versionPriority": 1,
        "service": {"namespace": "default", "name": "absent"},
    });
    let service = json!({"metadata": {"name": "v1.down.example.com"}, "spec": spec});
    cluster.post("/apis/apiregistration.k8s.io/v1/apiservices", &service);
    let mut scene = Scene::on(&cluster);
    let mixed = "status things.down.example.com/a deploy/b";
    until("the group to be known", || scene.spawn(mixed).wait().code != Some(2));
    scene.expect(mixed, 1, &["the API group down.example.com is unavailable", "Unknown", "NotFound"]);
    scene.expect("wait --for=deleted deploy/b", 0, &[]);
    let doubtful = scene.file("{apiVersion: down.example.com/v1, kind: Thing, metadata: {name: a}}");
    scene.spawn(&format!("wait --for=deleted -f {doubtful}")).wait_for("is unavailable");

    scene.restrict(&["get", "list", "watch"], &["configmaps"]);
    for name in ["replaced", "stays"] {
        scene.create("configmaps", json!({"name": name}));
    }
    let [mut replaced, mut stays, mut current] =
        ["deleted cm/replaced", "deleted cm/stays", "current cm/late"]
            .map(|rest| scene.spawn(&format!("wait --progress 100ms --interval 100ms --for={rest}")));
    replaced.wait_for("nothing has deleted it");
    stays.wait_for("nothing has deleted it");
    current.wait_for("does not exist");
    let Scene { namespace, kubeconfig, .. } = scene;

    cluster.stop_apiserver();
    for wait in [&replaced, &stays, &current] {
        wait.wait_for("cannot reach the API server");
    }
    // Held still, it can learn of the replacement only from a new list.
    replaced.signal(Signal::STOP);
    cluster.resume();
    let scene = Scene { cluster: &cluster, namespace, kubeconfig };
    scene.delete("configmaps/replaced");
    scene.create("configmaps", json!({"name": "replaced"}));
    replaced.signal(Signal::CONT);
    ends(&mut replaced, 0, &[]);
    until("the watch to resume", || stays.stderr().ends_with("nothing has deleted it yet\n"));
    scene.delete("configmaps/stays");
    ends(&mut stays, 0, &[]);
    scene.create("configmaps", json!({"name": "late"}));
    ends(&mut current, 0, &["reads succeed again"]);
}

const LIST: &str = "/api/v1/namespaces/default/pods?fieldSelector=metadata.name%3Da&limit=500 ";

/// A wait for the deletion of `pod/a`, given answers that a real server cannot be made to give on cue.
struct Script {
    server: TcpListener,
    wait: Process,
    _kubeconfig: NamedTempFile,
}

impl Script {
    fn start() -> Self {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let kubeconfig = NamedTempFile::new().unwrap();
        let url = format!("http://{}", server.local_addr().unwrap());
        let config = json!({
            "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": url}}],
        });
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let wait = Process::spawn(
            podbell().args(["wait", "--for=deleted", "pod/a"]).env("KUBECONFIG", kubeconfig.path()),
        );
        let script = Self { server, wait, _kubeconfig: kubeconfig };
        script.discovery(
            "/api ",
            json!([{"resource": "pods", "responseKind": {"kind": "Pod"}, "scope": "Namespaced"}]),
        );
        script
    }

    /// Expects `request` next. With no `head`, it drops the connection.
    #[track_caller]
    fn answer(&self, request: &str, head: &str, body: Value) {
        let (mut stream, _) = until_some(request, || self.server.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let received = lines.collect::<Vec<_>>().remove(0);
        assert!(received.contains(request), "expected {request} in {received}");
        if !head.is_empty() {
            write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}\n").unwrap();
        }
    }

    fn discovery(&self, root: &str, resources: Value) {
        let groups = json!([{"versions": [{"version": "v1", "resources": resources}]}]);
        self.answer(root, "200 OK", json!({"kind": "APIGroupDiscoveryList", "items": groups}));
    }

    fn page(&self, request: &str, uids: &[&str], next: &str) {
        let items: Value = uids.iter().map(|uid| json!({"metadata": {"name": "a", "uid": uid}})).collect();
        let metadata = json!({"resourceVersion": "5", "continue": next});
        self.answer(request, "200 OK", json!({"metadata": metadata, "items": items}));
    }
}

#[test]
fn only_a_whole_list_or_a_delete_makes_an_object_gone() {
    let mut script = Script::start();
    let throttled = Instant::now();
    script.answer(LIST, "429 Too Many Requests\r\nretry-after: 2", json!({}));
    script.page(LIST, &[], "next");
    assert!(throttled.elapsed() >= Duration::from_secs(2));
    script.page("continue=next", &["1"], "");
    let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}}});
    script.answer("resourceVersion=5", "200 OK", bookmark);
    script.answer("resourceVersion=7", "200 OK", json!({"type": "ERROR", "object": {"code": 410}}));
    // A dropped connection, then a server that has not loaded its roles yet.
    script.answer(LIST, "", json!({}));
    script.answer(LIST, "403 Forbidden", json!({}));
    script.answer(LIST, "200 OK", json!({"metadata": {}}));
    script.page(LIST, &["2"], "");
    ends(&mut script.wait, 0, &["all gone"]);
}

#[test]
fn a_type_that_is_uninstalled_between_two_watches_takes_its_objects_with_it() {
    let mut script = Script::start();
    script.page(LIST, &["1"], "");
    script.answer("watch=true", "404 Not Found", json!({}));
    script.discovery("/api ", json!([]));
    script.discovery("/apis ", json!([]));
    ends(&mut script.wait, 0, &["all gone"]);
}
