use super::*;
use crate::model::samples;

fn pod() -> Pod {
    let labels = [("tier".into(), "web".into()), ("size".into(), "999999999".into())].into();
    Pod { labels, requests: [("cpu".into(), 0.5)].into(), owner: None, ..samples::failed() }
}

fn holds(expression: &str) -> Result<bool, String> {
    When::new(expression)
        .unwrap_or_else(|cause| panic!("{expression}: {cause}"))
        .holds(&pod(), "worker-1")
        .map_err(|error| error.to_string())
}

#[test]
fn it_sees_the_pod_and_the_node() {
    for expression in [
        "true",
        "node == 'worker-1' and pod.labels.tier == 'web'\n",
        "pod.requests['cpu'] is defined and 0.1 < pod.requests.cpu < 1",
        "pod.requests.cpu * 1000 == 500 and -pod.requests.cpu < 0",
        "pod.containers[-1].last.reason == 'OOMKilled' and pod.containers.0.ports[0].port == 80",
        "pod.containers | selectattr('last.exitCode', 'eq', 137) | list",
        "(pod.containers | first).name is startingwith('ma') and pod.name[:2] == 'na'",
        "pod.reason is none and pod.labels.app not in ['a'] and pod.labels.size | int > 2 * 1024 ** 2",
        "'web' in pod.labels | items | map('last') and (pod.name ~ '\\u0001\"é') | length == 7 if node else false",
        "pod.containers | map(attribute='restartCount') | max >= 3 and 'cpu' in pod.requests",
        "pod.owner == none and pod.workload != none and pod.name + '/' == 'name/'",
        "'%} {{' not in pod.name and {'a': {'b': 1}}",
    ] {
        assert_eq!(holds(expression), Ok(true), "{expression}");
    }
    assert_eq!(holds("false"), Ok(false));
}

#[test]
fn text_and_lists_can_be_joined_whatever_made_them() {
    for expression in [
        "pod.labels.tier | default('web') + '-x' == 'web-x'",
        "pod.labels.app | default('web') + '-x' == 'web-x'",
        "pod.namespace in ['a'] + [pod.namespace] and 'b' not in ['a'] + pod.ips",
        "(pod.ips + ('a',)) | last == 'a' and pod.ips + pod.ips | list == [pod.ips[0], pod.ips[0]]",
        "(pod.labels.app or 'a') + ('b' if node else 'c') + pod.name | title == 'abName'",
        "pod.name | split('a') | first + pod.name[1:] == 'name'",
        // A missing one is empty.
        "pod.labels.a + pod.labels.b + 'c' == 'c' and pod.reason ~ 1 ~ pod.owner == '1'",
        "pod.labels.a | title + 'c' == 'c' and pod.labels.a | split(',') + ['c'] == ['c']",
        "pod.limits.cpu + pod.limits.memory == 0 and -pod.limits.cpu == 0",
    ] {
        assert_eq!(holds(expression), Ok(true), "{expression}");
    }
}

/// With no missing value and no mixed types, podbell's rules change nothing.
#[test]
fn every_operator_binds_and_works_as_in_minijinja() {
    let (environment, pod) = (minijinja::Environment::new(), pod());
    let variables = context! { pod => Serde(&pod) };
    let numbers = ["7", "-pod.requests.cpu | abs", "pod.name | length", "(2 if pod.ready else 3)"];
    let texts = ["'a'", "pod.name | default('b')", "pod.name[1:] | upper", "pod.ips | join(d='-')"];
    let lists = ["['a']", "pod.ips", "pod.ips | map('upper')", "pod.ips[::-1]"];
    let arithmetic = "+ - * / // % ** < <= > >= == != and or";
    for (values, operators) in [(numbers, arithmetic), (texts, "+ ~ in == < and or"), (lists, "+ == and or")]
    {
        let pairs = operators.split(' ').flat_map(|one| operators.split(' ').map(move |two| (one, two)));
        for ((one, two), at) in pairs.flat_map(|pair| (0..4).map(move |at| (pair, at))) {
            let [a, b, c] = [at, at + 1, at + 2].map(|at| values[at % 4]);
            let expression = format!("({}{a} {one} {b} {two} {c}) | string", ["", "not "][at / 3]);
            let expected = environment.compile_expression(&expression).unwrap().eval(&variables).unwrap();
            let expression = format!("{expression} == {}", serde_json::json!(expected));
            assert_eq!(holds(&expression), Ok(true), "{expression}");
        }
    }
}

#[test]
fn a_missing_value_is_false_and_spoils_no_other_condition() {
    for expression in [
        "pod.requests['nvidia.com/gpu'] is defined",
        "pod.labels.app",
        "pod.owner is defined",
        "pod.owner is not none",
        "pod.labels.app == 'a'",
        "pod.owner.kind == 'Job'",
        "pod.containers[7].last.reason in ['Error']",
        "pod.limits.memory > 1",
        "pod.limits.memory < 1000",
        "pod.limits.memory <= pod.limits.cpu",
        "1000 >= pod.limits.memory",
        "pod.reason < 'Z'",
        "none < 1",
        "pod.reason == pod.labels.app",
        "[1] | select('gt', pod.limits.cpu) | list",
        "pod.limits.cpu * 1000 > 500",
        "1 + pod.limits.cpu > 1",
        "pod.labels.app | int > 0",
        "pod.labels.app | int < 5",
        "pod.limits.cpu | round < 1",
        "pod.limits.cpu == pod.limits.memory",
        "(pod.limits.cpu) < 1",
        "pod.limits.cpu is lt 1",
        "pod.containers | selectattr('ports.5', 'lt', 1) | list",
        "pod.name is startingwith(pod.labels.app)",
        "pod.labels.app | float > 0",
        "pod.labels.app | length > 0",
        "pod.reason | length > 0",
        "pod.labels.app | lower == 'a'",
        "pod.labels.app | split(',') | first == 'a'",
        "pod.labels.app is startingwith('a')",
        "'a' in pod.labels.app",
        "'a' in pod.reason",
        "pod.labels.app in 'abc'",
        "pod.labels.app[:2] == 'ab'",
    ] {
        assert_eq!(holds(expression), Ok(false), "{expression}");
        assert_eq!(holds(&format!("{expression} or pod.labels.tier")), Ok(true), "{expression}");
    }
    assert_eq!(holds("pod.labels.app != 'a' and pod.limits.cpu | default(1) < 2"), Ok(true));
}

#[test]
fn a_pod_can_make_it_fail_but_not_run_long() {
    assert!(holds("pod.labels.tier | int > 1").unwrap_err().starts_with("invalid operation"));
    for expression in ["pod.labels.size | default(0) > 5", "pod.ips | select('ge', 5) | list"] {
        assert!(holds(expression).unwrap_err().contains("text is compared with a number"), "{expression}");
    }
    assert!(holds("range(pod.labels.size | int) | list").unwrap_err().contains("too many"));
    assert!(holds("[pod] * 3000 == [pod] * 3000").unwrap_err().contains("is no number"));
    for expression in [
        "pod.name | indent(pod.labels.size | int, true)",
        "range(100000) | map('string') | map('upper') | sort | join",
    ] {
        assert_eq!(
            holds(expression),
            Err("it takes too many steps or too much memory".into()),
            "{expression}"
        );
    }
}

#[test]
fn what_can_never_work_is_refused_with_a_remedy() {
    for (expression, expected) in [
        ("", "does not compile"),
        ("pod.ready &&", "does not compile"),
        ("pod.name = 'a'", "does not compile"),
        ("true %}{% if true", "does not compile"),
        ("{{ pod.ready }}", "leave out the braces"),
        ("pods", "`pods` is undefined"),
        ("pod.phase == Running", "put text in quotes"),
        ("pod.labels.my-key", "pod.labels['app.kubernetes.io/name']"),
        ("pod.labels.example.com", "text has no field `com`"),
        ("false and pod.lables.app", "no field `lables`; did you mean `labels`?"),
        ("pod['metadata'].name", "no field `metadata`; use one of annotations,"),
        ("pod.workload.nmae", "did you mean `name`?"),
        ("pod.containers.name", "a list has no field"),
        ("pod.containers[0].last.resaon", "did you mean `reason`?"),
        ("pod.containers | selectattr('restarts') | list", "did you mean `restartCount`?"),
        ("pod.containers | map(attribute='imgae') | list", "did you mean `image`?"),
        ("(pod.containers | first).imgae", "did you mean `image`?"),
        ("pod.containers[:1][0]['nme']", "did you mean `name`?"),
        ("pod.containers | selectattr('port', 'eq', 80) | list", "did you mean `ports`?"),
        ("pod.containers | selectattr('reason', 'eqq', 'a') | list", "`eqq` is no test"),
        ("pod.ips | map('lowerr') | list", "`lowerr` is no filter"),
        (
            "pod.labels.priority > 5",
            "text is compared with a number; turn a label into a number with `| int`",
        ),
        ("pod.requests.memory > '1Gi'", "in cores or bytes"),
        ("'2' > 5", "text is compared with a number"),
        ("(pod.labels.a or 'b') + '-x' > 5", "text is compared with a number"),
        ("pod.name in [1] + [2]", "text is compared with a number"),
        ("range(*[1])", "write each one out"),
        ("pod.labels.a == true", "text is compared with true or false"),
        ("pod.containers[0].exitCode in ['137']", "a number is compared with text"),
        ("pod.ready\u{a0}and true", r#"at "\u{a0}and true""#),
        ("node.labels.zone", "text has no field `labels`"),
        ("pod.name.startswith('a')", "no methods"),
        ("false and pod.name | lowr", "`lowr` is no filter"),
        ("pod.name is not defnied", "`defnied` is no test"),
        (&format!("1{}", " + 1".repeat(100_000)), "are chained"),
    ] {
        let error = When::new(expression).unwrap_err().to_string();
        assert!(error.contains(expected), "{expression:.80}: {error}");
    }
}
