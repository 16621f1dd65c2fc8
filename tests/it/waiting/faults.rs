//! An API server that restarts, loses a group, throttles or expires a watch.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Scene, ends};
use crate::support::{
    cluster::Cluster,
    process::{Process, podbell},
    until, until_some,
};

#[test]
fn waits_outlast_a_restart_and_an_unavailable_group() {
    let mut cluster = Cluster::start();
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

/// Answers that a real server cannot be made to give on cue.
#[test]
fn only_a_whole_list_or_a_delete_makes_an_object_gone() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let config = json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", server.local_addr().unwrap())}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let mut wait = Process::spawn(
        podbell().args(["wait", "--for=deleted", "pod/a", "--kubeconfig"]).arg(kubeconfig.path()),
    );

    let answer = |request: &str, head: &str, body: Value| {
        let (mut stream, _) = until_some(request, || server.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let received = lines.collect::<Vec<_>>().remove(0);
        assert!(received.contains(request), "expected {request} in {received}");
        if !head.is_empty() {
            write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}\n").unwrap();
        }
    };
    let pods = json!({"resource": "pods", "responseKind": {"kind": "Pod"}, "scope": "Namespaced"});
    let groups = json!([{"versions": [{"version": "v1", "resources": [pods]}]}]);
    let list = "/api/v1/namespaces/default/pods?fieldSelector=metadata.name%3Da&limit=500 ";
    let page = |items: Value, next: &str| json!({"metadata": {"resourceVersion": "5", "continue": next}, "items": items});

    answer("/api ", "200 OK", json!({"kind": "APIGroupDiscoveryList", "items": groups}));
    let throttled = Instant::now();
    answer(list, "429 Too Many Requests\r\nretry-after: 2", json!({}));
    answer(list, "200 OK", page(json!([]), "next"));
    assert!(throttled.elapsed() >= Duration::from_secs(2));
    answer("continue=next", "200 OK", page(json!([{"metadata": {"name": "a", "uid": "1"}}]), ""));
    let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}}});
    answer("resourceVersion=5", "200 OK", bookmark);
    answer("resourceVersion=7", "200 OK", json!({"type": "ERROR", "object": {"code": 410}}));
    // A dropped connection, then a server that has not loaded its roles yet.
    answer(list, "", json!({}));
    answer(list, "403 Forbidden", json!({}));
    answer(list, "200 OK", json!({"metadata": {}}));
    answer(list, "200 OK", page(json!([{"metadata": {"name": "a", "uid": "2"}}]), ""));
    ends(&mut wait, 0, &["all gone"]);
}
