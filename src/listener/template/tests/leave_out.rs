use std::cell::Cell;

use super::*;
use crate::model::{Event, EventKind, Pod, Reason};

const TEAMS: &str = "{% for p in pods %}{{ p.labels.team }};{% endfor %}";

/// From its name and its labels' values, such as `a team=x tier=1`.
fn pod(words: &str) -> Arc<Pod> {
    let name = words.split(' ').next().unwrap().to_owned();
    let labels = words.split(' ').filter_map(|word| word.split_once('='));
    let labels = labels.map(|(key, value)| (key.into(), value.into())).collect();
    Arc::new(Pod { uid: name.clone(), name, labels, ..Pod::default() })
}

/// Deletes of `deleted`, then a create for each of `pods`.
fn notification(pods: &[&str], deleted: &[&str]) -> Notification {
    let pods: Arc<[_]> = pods.iter().copied().map(pod).collect();
    let deletes = deleted.iter().map(|words| (EventKind::Deleted, pod(words)));
    let events = deletes.chain(pods.iter().map(|pod| (EventKind::Created, pod.clone())));
    let events = events.map(|(kind, pod)| Event { kind, reason: Reason::Changed, pod }).collect();
    Notification { pods, events, ..sample() }
}

/// The output, then the names that were left out.
fn render(source: &str, pods: &[&str], deleted: &[&str]) -> Result<String, String> {
    let (template, notification) =
        (Template::new(source.into(), false).unwrap(), notification(pods, deleted));
    let rendered = template.render_leaving_out(&notification, &CancellationToken::new(), || Ok(Vec::new()));
    let (output, left_out) = rendered.map_err(|error| error.to_string())?;
    let names: String = left_out.iter().map(|left_out| format!(" -{}", left_out.pod.name)).collect();
    Ok(String::from_utf8(output).unwrap() + &names)
}

#[test]
fn only_the_pods_that_fail_are_left_out_however_they_are_read() {
    for (source, expected) in [
        (TEAMS, "x;y;z; -b"),
        ("{{ pods | map(attribute='labels.team') | map('string') | join }} {{ pods | length }}", "xyz 3 -b"),
        ("{% for p in pods | reverse if p.labels.team > 'x' %}{{ p.name }}{% endfor %}", "dc -b"),
        ("{% for p in pods %}{{ p.labels.team if not loop.first }}{% endfor %}", "yz -b"),
        ("{% for e in events %}{{ e.pod.labels.team }}{% endfor %} {{ pods | length }}", "xyz 3 -b"),
        (
            "{% macro m(p) %}{{ p.labels.team }}{{ p.labels.n | int }}{% endmacro %}\
          {% for p in pods %}{{ m(p) }}{% endfor %}",
            "x1z4 -b -c",
        ),
        // Alone, all but `a` fail in the second half; together, none does.
        (&format!("{TEAMS}{{{{ (pods | selectattr('name', 'eq', 'a') | first).name }}}}"), "x;y;z;a -b"),
    ] {
        let pods = ["a team=x n=1", "b n=2", "c team=y n=three", "d team=z n=4"];
        assert_eq!(render(source, &pods, &[]).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn a_delete_that_fails_is_left_out_without_its_pods_new_record() {
    let source = format!("{{% for e in events %}}{{{{ e.pod.labels.team }}}}{{% endfor %}} {TEAMS}");
    assert_eq!(render(&source, &["a team=x"], &["a", "b team=y"]).unwrap(), "yx x; -a");
    assert_eq!(render(&source, &[], &["a"]).unwrap(), "  -a");
}

#[test]
fn it_fails_if_every_pod_does_or_none_alone_or_a_limit_is_hit() {
    let pairs = "{% for a in pods %}{% for b in pods if a != b %}{{ b.labels.team }}{% endfor %}{% endfor %}";
    let large = "{% for p in pods %}{{ p.labels.team * p.labels.n | int }}{% endfor %}";
    for (source, pods, cause) in [
        (TEAMS, &["a", "b"][..], "undefined"),
        ("{{ pods[0].name }}", &[], "undefined"),
        (pairs, &["a team=x", "b"], "undefined"),
        (large, &["a team=x n=1", "b team=x n=9999999999"], "do less"),
        (large, &["a n=1", "b team=x n=9999999999", "c team=x n=1"], "do less"),
    ] {
        let outcome = render(source, pods, &["gone team=x n=1"]);
        assert!(outcome.as_ref().is_err_and(|error| error.contains(cause)), "{source}: {outcome:?}");
    }
}

#[test]
fn many_pods_that_fail_cost_one_more_render() {
    let pods: Vec<String> = (0..1100).map(|n| format!("p{n}{}", [" team=x", ""][n % 2])).collect();
    let notification = notification(&pods.iter().map(String::as_str).collect::<Vec<_>>(), &[]);
    let (template, renders) = (Template::new(TEAMS.into(), false).unwrap(), Cell::new(0));
    let open = || {
        renders.set(renders.get() + 1);
        Ok(io::sink())
    };
    let (_, left_out) = template.render_leaving_out(&notification, &CancellationToken::new(), open).unwrap();
    assert_eq!((left_out.len(), renders.get()), (550, 2));
}
