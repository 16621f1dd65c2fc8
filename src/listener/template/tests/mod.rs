mod escape;
mod leave_out;

use super::*;
use crate::model::Pod;

fn render(source: &str) -> Result<String, String> {
    let output =
        Template::new(source.into(), true).and_then(|it| it.render(&sample(), &CancellationToken::new()));
    output.map_err(|error| error.to_string())
}

#[test]
fn sees_every_field_of_the_notification() {
    let notification = sample();
    let fields: Vec<String> =
        NAMES.iter().map(|name| format!(r#""{name}": {{{{ {name} | tojson }}}}"#)).collect();
    let rendered = Template::new(format!("{{ {} }}", fields.join(",")), false)
        .unwrap()
        .render(&notification, &CancellationToken::new())
        .unwrap();
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&rendered).unwrap(),
        serde_json::json!(notification)
    );
    assert_eq!(
        render("{{ event.type }} {{ pods | length }} {{ pods[-1].phase }}\n").unwrap(),
        "created 1 Running\n"
    );
}

#[test]
fn port_gives_none_for_whatever_a_tenant_writes() {
    let port = |argument: &str| render(&format!("{{{{ port(event.pod, {argument}) | tojson }}}}")).unwrap();
    assert_eq!([port("'http'"), port("'9100'"), port("443")], ["80", "9100", "443"]);
    for bad in ["'grpc'", "''", "'-1'", "70000", "0", "true", "[1]", "none", "event.pod.annotations.absent"] {
        assert_eq!(port(bad), "null", "{bad}");
    }
}

#[test]
fn hostport_brackets_ipv6() {
    assert_eq!(
        render("{{ hostport('10.0.0.1', 80) }} {{ hostport('fd00::1', '80') }}").unwrap(),
        "10.0.0.1:80 [fd00::1]:80"
    );
    assert!(render("{{ hostport('10.0.0.1', none) }}").unwrap_err().contains("port number"));
}

#[test]
fn names_that_cannot_exist_are_refused_and_doubtful_ones_are_not() {
    for (source, cause) in [
        ("{{ pdos }}", "did you mean `pods`"),
        ("{{ event.type }}", "perEvent"),
        ("{{ pods | jsno }}", "jsno"),
        ("\n{% if %}", "line 2"),
    ] {
        let error = Template::new(source.into(), false).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let doubtful = Template::new("{{ pods[0].labels.app }}".into(), false).unwrap();
    assert!(
        doubtful.render(&sample(), &CancellationToken::new()).unwrap_err().to_string().contains("is defined")
    );
}

#[test]
fn every_way_to_read_pods_is_noticed() {
    for (source, reads) in [
        ("{{ pods[:10] }}", true),
        ("{% set pods = pods | list %}{{ pods }}", true),
        ("{% with pods = pods %}{{ pods }}{% endwith %}", true),
        ("{% for pods in pods %}{{ pods.name }}{% endfor %}", true),
        ("{% if resync %}{% set pods = [] %}{% endif %}{{ pods }}", true),
        ("{% filter replace('a', pods | length | string) %}a{% endfilter %}", true),
        ("{{ debug() }}", true),
        ("pods {{ 'pods' }}{# pods #}", false),
    ] {
        assert_eq!(Template::new(source.into(), true).unwrap().reads_pods(), reads, "{source}");
    }
}

#[test]
fn checkpoints_change_no_output() {
    for (source, output) in [
        ("{% for i in [1, 2] -%}\n {{ i }}{% else %}none{% endfor %}", "12"),
        ("é{% for i in [1, 2] +%}\n{{ i }}{% endfor %}", "é\n1\n2"),
        ("{%for i in [[1],2] recursive%}{{ loop(i) if i is sequence else i }}{%endfor%}", "12"),
        ("{% macro m(a='%}') -%} {{ a }}{% endmacro %}{{ m() }}", "%}"),
        ("{% set a, (b, c) = 1, (2, 3) -%} {{ a }}{{ b }}{{ c }}", "123"),
        ("{% set a | indent(width=1) %}x\ny{% endset %}{{ a }}", "x\n y"),
        ("{% set a = pods[0].labels.absent %}{{ a is defined }}", "false"),
        ("{% set n = namespace(a=1) %}{% set n.a = n.a + 1 %}{{ n.a }}", "2"),
        (
            "{% set a = [1, 2] | reverse %}{{ a | join(',') }} {{ a | list | tojson(indent=1) }}",
            "2,1 [\n 2,\n 1\n]",
        ),
        (
            "{% for i in range(9) if i is odd %}{% if i > 3 %}{% break %}{% endif %}{{ i ~ i }}{% endfor %}",
            "1133",
        ),
        ("{% set a = 1 %}{% block b %}{% set c = a ~ 2 %}{{ c }}{% endblock %}{{ self.b() }}", "1212"),
        ("{% raw %}{% for a in b %}{% endraw %}", "{% for a in b %}"),
    ] {
        assert_eq!(render(source).as_deref(), Ok(output), "{source}");
    }
}

#[test]
fn what_would_overflow_the_stack_is_refused() {
    let deep = |start: &str, step: &str, end: &str| format!("\n{start}{}{end}", step.repeat(100_000));
    for source in [
        deep("{{ 1", " + 1", " }}"),
        deep("{{ node", " ~ 1", " }}"),
        deep("{{ ", "-", "1 }}"),
        deep("{{ ", "not ", "1 }}"),
        deep("{{ 1", " and 1", " }}"),
        deep("{{ 1", " if 1 else 1", " }}"),
        deep("{{ node", ".a", " }}"),
        deep("{{ node", "[0]", " }}"),
        deep("{{ node", "()", " }}"),
        deep("{{ node", "|trim", " }}"),
        deep("{{ node", " is odd", " }}"),
        deep("{{ ", "[", " }}"),
        deep("{% set ", "(", " %}"),
        deep("{% if 1 %}", "{% elif 1 %}", "{% endif %}"),
        deep("", "{% if 1 %}", ""),
        format!("\n{{{{ {}node{} }}}}", "(".repeat(60), format!("{})", "+1".repeat(100)).repeat(60)),
        deep("{% set a = 1 %}", "{% set a = [a] %}", ""),
        "\n{% set n = namespace(a=1) %}{% for i in range(100000) %}{% set n.a = [i, n.a] %}{% endfor %}"
            .into(),
        "\n{% set n = namespace() %}{% set n.a = n %}{{ n ~ '' }}".into(),
        "\n{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".into(),
    ] {
        let error = Template::new(source.clone(), false).unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("checkpoint"), "{}: {error}", &source[..40]);
    }
}

#[test]
fn long_templates_that_are_not_deep_work() {
    let entries: String = (0..5000).map(|n| format!("'k{n}': [node | upper, {n} + 1], ")).collect();
    assert_eq!(render(&format!("{{{{ {{{entries}}} | length }}}}")).unwrap(), "5000");
    assert_eq!(render(&"{% if 0 %}{% elif 1 %}a{% endif %}".repeat(5000)).unwrap().len(), 5000);
    let deepest = format!(
        "{{% if 0 %}}{}{{% else %}}{{{{ sequence{} }}}}{{% endif %}}",
        "{% elif 0 %}".repeat(250),
        " + 1".repeat(250)
    );
    assert_eq!(render(&deepest).unwrap(), "251");
    assert_eq!(render("{% for i in range(64) %}{{ 'x' * 2 ** 20 }}{% endfor %}").unwrap().len(), 64 << 20);
}

#[test]
fn what_would_take_gigabytes_is_refused() {
    for source in [
        "{% for i in range(100000) %}{{ s }}{% endfor %}",
        "{% set a %}{% for i in range(100000) %}{{ s }}{% endfor %}{% endset %}",
        "{% set n = namespace(s=s) %}{% for i in range(40) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{{ s * 100000 }}",
        "{% set a %}{{ [s] * 100000 }}{% endset %}",
        "{{ ([s] * 100000) | join }}",
        "{{ ([s] * 100000) | tojson }}",
        "{{ ([s] * 100000) | string }}",
        "{{ ([s] * 100000) | pprint }}",
        "{{ [1] | tojson(indent=10 ** 10) }}",
        "{{ range(10 ** 10) | list }}",
        "{{ 'a\nb' | indent(10 ** 10) }}",
        "{{ '%9999999999s' | format(s) }}",
        "{{ s | replace('x', s) }}",
        "{{ [1] | batch(10 ** 9, 1) }}",
        "{{ ([s] * 100000) | join(',') }}",
    ] {
        let error =
            Template::new(format!("{{% set s = 'x' * 80000 %}}{source}"), false).unwrap_err().to_string();
        assert!(error.contains("make it do less"), "{source}: {error}");
    }
}

fn view_of(pods: usize) -> Notification {
    let sample = sample();
    Notification { pods: vec![sample.pods[0].clone(); pods].into(), ..sample }
}

#[test]
fn output_ends_at_its_limit_whatever_the_view() {
    let template = Template::new("{% for p in pods %}{{ 'x' * 2 ** 20 }}{% endfor %}".into(), false).unwrap();
    let error =
        template.write(&view_of(65), &CancellationToken::new(), &mut io::sink()).unwrap_err().to_string();
    assert!(error.contains("over the limit of 64 MiB"), "{error}");
}

#[test]
fn an_abandoned_render_stops_even_where_it_prints_nothing() {
    /// Abandons the render at its first output.
    struct Abandon(CancellationToken);
    impl io::Write for Abandon {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.cancel();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    for source in [
        "{% set r = range(pods | length) %}!{% for a in r %}{% for b in r %}{% for c in r %}{% endfor %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{% if n > 1 %}{{ m(n - 1) ~ m(n - 1) }}{% endif %}{% endmacro %}!{{ m(pods | length) }}",
    ] {
        let (template, abandoned) = (Template::new(source.into(), false).unwrap(), CancellationToken::new());
        let error = template
            .write(&view_of(60), &abandoned, &mut Abandon(abandoned.clone()))
            .unwrap_err()
            .to_string();
        assert!(error.contains("abandoned"), "{error}");
    }
}

/// The path for a pod whose annotation, `a` in `source`, is `value`.
fn path(source: &str, value: &str) -> Result<String, String> {
    let mut notification = sample();
    notification.events[0].pod =
        Arc::new(Pod { annotations: [("a".into(), value.into())].into(), ..Pod::default() });
    PathTemplate::new(&source.replace('A', "event.pod.annotations.a"))
        .and_then(|path| path.render(&notification, &CancellationToken::new()))
        .map_err(|error| error.to_string())
}

#[test]
fn a_value_in_a_path_is_one_segment_however_it_is_printed() {
    for value in [
        "{{ A }}",
        "{{ A | safe }}",
        "{{ A | urlencode }}",
        "{{ A | urlencode | replace('%2F', '/') | safe }}",
        "{% set v %}{{ A }}{% endset %}{{ v }}",
        "{% filter trim %} {{ A }} {% endfilter %}",
        "{% macro m(v) %}{{ v }}{% endmacro %}{{ m(A) }}",
        "{% macro m() %}{{ caller() }}{% endmacro %}{% call m() %}{{ A }}{% endcall %}",
        "{% block b %}{{ A }}{% endblock %}",
        "{% for c in A %}{{ c }}{% endfor %}",
        "{% if A %}{{ A }}{% endif %}",
    ] {
        for (before, after) in
            [("/pods/", ""), ("/pods/", "/x"), ("/pods/", "/"), ("/pods/", "?a=/"), ("/", "")]
        {
            let source = format!("{before}{value}{after}");
            for (text, encoded) in [
                ("../x?y#z", "..%2Fx%3Fy%23z"),
                ("%2e%2E", "%252e%252E"),
                ("@h\\;é\n~", "%40h%5C%3B%C3%A9%0A~"),
            ] {
                assert_eq!(path(&source, text), Ok(format!("{before}{encoded}{after}")), "{source}");
            }
            for text in ["..", ".", ""] {
                assert!(path(&source, text).unwrap_err().contains("segment"), "{source} with {text:?}");
            }
        }
    }
}

#[test]
fn a_path_keeps_the_shape_that_its_template_gives_it() {
    for (source, value, expected) in [
        ("pods/{{ A }}\n", "a", Some("/pods/a")),
        ("{{ A }}/x", "a", Some("/a/x")),
        ("{{ A }}/x", "", None),
        ("{{ A }}", "", None),
        ("{% set v = A %}{{ v }}/x", "", None),
        ("{% if A %}/a{% else %}/b{% endif %}", "", Some("/b")),
        ("/{{ A }}{{ A }}", ".", None),
        ("/.{{ A }}", ".", None),
        ("/%2e{{ A }}", ".", None),
        ("/pod-{{ A }}", "", Some("/pod-")),
        ("/{{ A }}/?v={{ A }}&w=//", "a&b=c", Some("/a%26b%3Dc/?v=a%26b%3Dc&w=//")),
        ("?v={{ A }}", "", Some("?v=")),
        ("/%{{ A }}", "2F", None),
        ("/{{ A }}", &"x".repeat(9000), None),
    ] {
        assert_eq!(path(source, value).ok().as_deref(), expected, "{source}");
    }
}
