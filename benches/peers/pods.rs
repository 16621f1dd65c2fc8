//! Pods of about 11 kB, as a Deployment's look once they run.

use std::{ops::Range, thread};

use serde_json::{Value, json};

use crate::support::node::Node;

pub fn create(node: &Node, name: &str) {
    let container = |name: &str, port: u16| {
        let env: Vec<Value> = (0..16)
            .map(
                |n| json!({"name": format!("SERVICE_SETTING_{n}"), "value": format!("value-of-setting-{n}")}),
            )
            .collect();
        let probe = |path: &str| json!({"httpGet": {"path": path, "port": port}, "initialDelaySeconds": 5});
        json!({
            "name": name, "image": format!("images.example/shop/{name}:1.42.0"), "env": env,
            "args": ["--config", "/etc/app/config.yaml"],
            "ports": [{"name": name, "containerPort": port}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
        })
    };
    let pod = json!({
        "metadata": {
            "labels": {"app.kubernetes.io/name": "shop", "app.kubernetes.io/component": "web", "pod-template-hash": "7d4b9c8f6d", "tier": "front"},
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9090", "checksum/config": "5f".repeat(32)},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shop-7d4b9c8f6d", "uid": "5f0c", "controller": true}],
        },
        "spec": {
            "serviceAccountName": "shop",
            "containers": [container("web", 8080), container("metrics", 9090)],
            "volumes": [{"name": "config", "configMap": {"name": "shop"}}],
        },
    });
    node.create_with(name, pod);
}

/// Fills the node with the running pods `pod-N`.
pub fn fill(node: &Node, numbers: Range<usize>) {
    in_parallel(numbers, |n| {
        let time = "2026-01-01T00:00:00Z";
        let conditions =
            ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
                .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": time}));
        let statuses = ["web", "metrics"].map(|name| json!({
            "name": name, "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": time}},
            "image": format!("images.example/shop/{name}:1.42.0"), "imageID": format!("images.example/shop/{name}@sha256:{}", "ab".repeat(32)),
            "containerID": format!("containerd://{n:060x}{:04x}", name.len()),
        }));
        let ip = format!("10.244.{}.{}", n / 250, 1 + n % 250);
        create(node, &format!("pod-{n}"));
        node.set_status(&format!("pod-{n}"), json!({
            "phase": "Running", "hostIP": "10.0.0.1", "podIP": ip, "podIPs": [{"ip": ip}], "startTime": time,
            "conditions": conditions, "containerStatuses": statuses,
        }));
    });
}

pub fn in_parallel(numbers: Range<usize>, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 4;
    thread::scope(|scope| {
        for offset in 0..THREADS {
            let (numbers, work) = (numbers.clone(), &work);
            scope.spawn(move || numbers.skip(offset).step_by(THREADS).for_each(work));
        }
    });
}
