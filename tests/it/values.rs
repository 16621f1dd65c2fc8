//! `podbell values`. deploy/test/config.sh gives its output to Helm.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::process::{Ended, podbell, run};

fn values(files: &[(&str, &[u8])]) -> Ended {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("example")).unwrap();
    files.iter().for_each(|(name, content)| fs::write(dir.path().join(name), content).unwrap());
    run(podbell().arg("values").arg(dir.path()))
}

/// As YAML, which is how Helm reads it.
fn joined(files: &[(&str, &[u8])]) -> Value {
    let Ended { code, stdout, stderr } = values(files);
    assert_eq!(code, Some(0), "{stderr}");
    serde_yaml::from_str(&stdout).unwrap()
}

#[test]
fn the_configuration_is_as_podbell_reads_it() {
    let config = "x-a: &a {name: lost, sticky: True, concurrency: 2, match: {labels: {backup: True}}}
listeners: [{name: 1, <<: *a, exec: {onCreated: [chmod, 0644, yes, TRUE, 1.10, 5]}}]";
    let listener = json!({
        "name": "1", "sticky": true, "concurrency": 2, "match": {"labels": {"backup": "True"}},
        "exec": {"onCreated": ["chmod", "0644", "yes", "TRUE", "1.10", "5"]},
    });
    let expected = json!({"config": {"listeners": [listener]}, "files": {}});
    assert_eq!(joined(&[("podbell.yaml", config.as_bytes())]), expected);
}

#[test]
fn files_become_utf_8_with_lf_and_values_are_as_helm_reads_them() {
    let utf16: Vec<u8> = "\u{FEFF}#!/bin/sh\r\né\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let odd = " a\u{7F} \u{85} \u{2028} \u{FEFF}\u{FFFF}🙂\t\n\n";
    let files: [(&str, &[u8]); 6] = [
        ("podbell.yaml", b"{log: {level: warn}, listeners: []}"),
        (
            "values.yaml",
            b"{hostNetwork: yes, mode: 0644, resources: , config: {log: {level: info, format: json}}}",
        ),
        ("hook.sh", &utf16),
        ("odd", odd.as_bytes()),
        (".hook.sh.swp", b"\xFF"),
        ("example/pod.yaml", b""),
    ];
    let expected = json!({
        "config": {"listeners": [], "log": {"level": "warn", "format": "json"}},
        "files": {"hook.sh": "#!/bin/sh\né\n", "odd": odd},
        "hostNetwork": true, "mode": 420, "resources": null,
    });
    assert_eq!(joined(&files), expected);
}

#[test]
fn a_file_without_listeners_is_warned_of_and_removes_the_charts_default() {
    let files: [(&str, &[u8]); 1] = [("podbell.yaml", b"shutdownTimeout: 5s")];
    assert_eq!(joined(&files)["config"], json!({"listeners": null, "shutdownTimeout": "5s"}));
    assert!(values(&files).stderr.contains("WARN the configuration has no `listeners`"));
}

#[test]
fn every_failure_prints_a_key_that_the_chart_refuses() {
    let beside = |name, content| values(&[("podbell.yaml", b"listeners: []"), (name, content)]);
    for (Ended { code, stdout, stderr }, cause) in [
        (values(&[]), "podbell.yaml: cannot read it"),
        (values(&[("podbell.yaml", b"")]), "the file is empty"),
        (values(&[("podbell.yaml", b"listeners: [{name: a, log: , match: {when: pod.nme}}]")]), "line 1"),
        (beside("latin1", b"caf\xE9"), "latin1: line 1 is not UTF-8"),
        (beside("values.yaml", b"a: [b"), "not valid YAML"),
        (beside("values.yaml", b"- a"), "values.yaml: it must be a map"),
        (run(podbell().arg("values")), "give one directory"),
        (run(podbell().args(["values", "a", "b"])), "give one directory"),
        (run(podbell().args(["values", "--config", "a"])), "give one directory"),
    ] {
        assert!(code == Some(2) && stderr.contains(cause), "{cause}: {stderr}");
        assert_eq!(stdout, "podbell values failed: the chart refuses this key\n");
    }
}

#[test]
fn every_recipe_is_joined() {
    let recipes = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/recipes")).unwrap();
    let recipes = recipes.map(|entry| entry.unwrap().path()).filter(|dir| dir.join("podbell.yaml").exists());
    let ended: Vec<Ended> = recipes.map(|dir| run(podbell().arg("values").arg(dir))).collect();
    assert!(ended.len() > 1);
    ended.iter().for_each(|Ended { code, stderr, .. }| assert_eq!((*code, stderr.as_str()), (Some(0), "")));
}
