use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::*;
use crate::model::{EventKind, Pod, samples};

/// A pod in which every key of a map and every free string is `text`.
fn pod(text: &str) -> Pod {
    fn fill(value: &mut Json, text: &str) {
        match value {
            Json::String(own) => *own = text.into(),
            Json::Array(items) => items.iter_mut().for_each(|item| fill(item, text)),
            Json::Object(fields) => fields.values_mut().for_each(|field| fill(field, text)),
            _ => {}
        }
    }
    let [.., (_, failed)] = samples::all();
    let mut pod = json!(Pod { claims: vec![String::new()], reason: Some(String::new()), ..failed });
    fill(&mut pod, text);
    (pod["containers"][0]["kind"], pod["containers"][0]["state"]) = (json!("app"), json!("running"));
    (pod["labels"], pod["annotations"]) = (json!({text: text}), json!({text: text}));
    serde_json::from_value(pod).unwrap()
}

/// In `source`, `p` is the pod, `X` is its name, and the macro `m` prints its argument.
fn compile(source: &str) -> Template {
    let start = "{% set p = event.pod %}{% set X = p.name %}{% macro m(v) %}{{ v }}{% endmacro %}";
    Template::new(format!("{start}{source}"), true).unwrap()
}

fn render(template: &Template, text: &str) -> Result<String, String> {
    template
        .render(&samples::notification(EventKind::Created, pod(text)), &CancellationToken::new())
        .map_err(|error| error.to_string())
}

fn any_text() -> impl Strategy<Value = String> {
    let character = prop_oneof![
        4 => prop::sample::select("\"\\\n\r\t\0\x1b\x7f\u{85}\u{2028}\u{2029} nu0a%s,'<é".chars().collect::<Vec<_>>()),
        // Stand-ins, and what hides them.
        1 => prop::sample::select("\u{10000A}\u{100022}\u{104022}\u{10405C}\u{107FFF}\u{108022}\u{10FFFF}".chars().collect::<Vec<_>>()),
        1 => any::<char>(),
    ];
    prop::collection::vec(character, 0..12).prop_map(String::from_iter)
}

/// Each prints just the text that it is given, which is `X`.
const SAME: [&str; 17] = [
    "{{ X }}",
    "{{ m(m(X)) }}",
    "{{ '' ~ m(X) ~ '' }}",
    "{{ m('') ~ X }}",
    "{{ m('') + X }}",
    "{{ m(X)[0:] }}",
    "{{ '%s' | format(m(X)) }}",
    "{{ m('%s') | format(X) }}",
    "{{ [X] | map('string') | join('\n') }}",
    "{{ [m(''), X] | join }}",
    "{{ m('@') | replace('@', X) }}",
    "{{ p.absent | default(X) }}",
    "{{ pods[0].labels | first }}",
    "{% for key, value in events[0].pod.annotations | items %}{{ value }}{% endfor %}",
    "{% set a %}{{ X }}{% endset %}{% set b = a %}{{ b }}",
    "{% filter string %}{{ X }}{% endfilter %}",
    "{% macro c() %}{{ caller(event.pod.name) }}{% endmacro %}{% call(v) c() %}{{ v }}{% endcall %}",
];

/// Each is put after `|`, and gives text.
const FILTERS: [&str; 28] = [
    "upper",
    "lower",
    "title",
    "capitalize",
    "trim",
    "trim('n\\\\\"')",
    "reverse",
    "indent(2, true)",
    "replace('n', '')",
    "replace('\\\\', '')",
    "replace('a', '\"')",
    "replace('', X)",
    "replace('a', m(X))",
    "string",
    "pprint",
    "escape",
    "urlencode",
    "first | default",
    "last | default",
    "list | string",
    "list | sort | join",
    "list | join(X)",
    "list | map('upper') | join(m(X))",
    "split('n') | join",
    "lines | join(' ')",
    "batch(2) | map('join', X) | join",
    "default(X, true)",
    "length | string",
];

/// Each makes an expression of the expression `@`.
const STEPS: [&str; 13] = [
    "m(@)",
    "(@ ~ X)",
    "(X + @)",
    "(@ * 2)",
    "@[1:]",
    "@[:-1]",
    "@[::-2]",
    "(@ | tojson)[1:-1]",
    "('%.3s|%5s' | format(@, X))",
    "([@, X] | string)",
    "({@: X} | pprint)",
    "({@: X} | urlencode)",
    "hostport(@, 1)",
];

const STARTS: [&str; 6] =
    ["X", "m(X)", "(p | string)", "m(p.labels)", "(p.ips | join)", "m(p.containers[0].last.reason)"];

/// The one string that `output` must be, on one line.
fn only_string(output: &str) -> Result<String, TestCaseError> {
    let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    prop_assert!(!output.contains(breaks), "{output:?}");
    serde_json::from_str(output).map_err(|error| TestCaseError::fail(format!("{output:?}: {error}")))
}

#[test]
fn any_text_arrives_whole_in_quotes_and_through_tojson() {
    let forms = [
        "\"@\"",
        "{% macro q(X) %}\"@\"{% endmacro %}{{ q(X) }}",
        "{% macro t(X) %}@{% endmacro %}{{ t(X) | tojson }}",
        "{% set t %}@{% endset %}{{ t | tojson }}",
        "{% set t %}@{% endset %}\"{{ (t | tojson)[1:-1] }}\"",
        "{% filter tojson %}@{% endfilter %}",
    ];
    let sources = SAME.iter().flat_map(|same| forms.map(|form| form.replace('@', same)));
    let templates: Vec<_> = sources.map(|source| (compile(&source), source)).collect();
    let whole = compile("{{ [p, pods[0], events[0].pod] | tojson(indent=1) }}");
    let nested = compile("{% set t %}[\"\\\\\", {{ m(X) | tojson }}]\n{% endset %}{{ t | tojson }}");
    let encoded = compile("{{ m(X) | urlencode }}");
    proptest!(crate::util::seeded(32), |(text in any_text())| {
        for (template, source) in &templates {
            prop_assert_eq!(&only_string(&render(template, &text).unwrap())?, &text, "{}", source);
        }
        let parse = |json: &str| serde_json::from_str::<Json>(json).unwrap();
        prop_assert_eq!(parse(&render(&whole, &text).unwrap()), json!(vec![pod(&text); 3]));
        prop_assert_eq!(parse(&only_string(&render(&nested, &text).unwrap())?), json!(["\\", text]));
        let encoded = render(&encoded, &text).unwrap();
        prop_assert_eq!(percent_encoding::percent_decode_str(&encoded).decode_utf8().unwrap(), text);
    });
}

#[test]
fn no_chain_of_operations_closes_a_string_or_adds_a_line() {
    let steps: Vec<String> =
        FILTERS.iter().map(|filter| format!("(@ | {filter})")).chain(STEPS.map(String::from)).collect();
    let steps = prop::collection::vec(prop::sample::select(steps), 1..4);
    let start = prop::sample::select(&STARTS[..]);
    proptest!(crate::util::seeded(600), |(text in any_text(), start in start, steps in steps)| {
        let value = steps.iter().fold(start.to_owned(), |value, step| step.replace('@', &value));
        let output = |form: &str| render(&compile(&form.replace('@', &value)), &text).unwrap();
        only_string(&output("\"{{ @ }}\""))?;
        only_string(&output("{% set v = @ %}{% filter upper %}\"{{ v }}\"{% endfilter %}"))?;
        only_string(&output("{{ @ | tojson }}"))?;
    });
}

#[test]
fn values_are_escaped_and_the_templates_own_text_is_not() {
    for (source, expected) in [
        ("\"\\\t{{ X }}\n", "\"\\\ta\\\"\\nb\n"),
        ("{{ X | safe }}", "a\"\nb"),
        ("{{ m(X | safe) ~ X }}", "a\"\nba\\\"\\nb"),
        ("{{ '\\n' }}{{ '\\n' | safe }}", "\\n\n"),
        (
            "{{ '\x7f\u{85}\u{2028}\0é' }} {{ '\u{2029}<' | tojson }}",
            r#"\u007f\u0085\u2028\u0000é "\u2029\u003c""#,
        ),
        // Filters and comparisons see the pod's real text.
        (
            "{{ X | lines | last }} {{ X | length }} {{ '\"' in X }} {{ X | replace('\\n', ' ') }}",
            "b 4 true a\\\" b",
        ),
        ("{{ [1, X] | join('\\n') }}", "1\na\\\"\\nb"),
        ("{{ [1, 2] | join(d='\n') }} {{ [[1, 2]] | map('join', '\\t') | first }}", "1\n2 1\t2"),
        ("\"{{ [p, p] | join('\", \"', attribute='name') }}\"", r#""a\"\nb", "a\"\nb""#),
        ("{{ [1, X] | join('\\n') | safe }}", "1\na\"\nb"),
        (
            "{{ [1, 2] | join('\\n') }}{{ [1, 2] | join(X[2]) }}{{ [1, 2] | join('\\n' ~ X[2]) }}",
            "1\n21\\n21\\n\\n2",
        ),
        ("{{ [1, X] | join('\\n') | tojson }}", r#""1\na\"\nb""#),
        ("{% filter indent(1) %}-\n{{ X }}\n-{% endfilter %}", "-\n a\\\"\\nb\n -"),
        ("{% filter title %}\"\n{{ X }}{% endfilter %}", "\"\nA\\\"\\nb"),
        ("{% filter e %}<\n{{ X }}{% endfilter %}{{ X | escape }}", "&lt;\na&quot;\\nba&quot;\\nb"),
        ("{{ '[%s]' | format(X | tojson) }} {{ '[' ~ X | tojson }}", r#"["a\"\nb"] ["a\"\nb""#),
        ("{% set v %}\"{{ X }}\",{% endset %}{{ v[:-1] | safe }}", r#""a\"\nb""#),
        ("{{ {'k': m(X), 'n': none, 'r': true} | urlencode }}", "k=a%22%0Ab&r=true"),
        ("{{ true }} {{ m(p.ready) }} {{ true | string }} {{ [true, 1] | join }}", "true false true true1"),
        (
            "{{ X[0] ~ p.ready }} {{ true ~ m(1) }} {{ '%d%% %5s' | format(true, true) }}",
            "afalse true1 1%  true",
        ),
        ("{{ [true, {'a': [p.ready]}] }} {{ [true] ~ X[0] }}", "[true, {'a': [false]}] [true]a"),
        ("{{ [p, p] | join(attribute='ready') }} {{ '%s' | format([true]) }}", "falsefalse [true]"),
        (
            "{{ [p] | groupby('ready') | join(attribute='grouper') }} {{ [[true]] | map('string') | first }}",
            "false [true]",
        ),
        ("{{ X if false }}{{ '%d' | format(true) }} {{ 1.5 }}", "1 1.5"),
    ] {
        assert_eq!(render(&compile(source), "a\"\nb").as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn a_pod_cannot_write_a_stand_in() {
    let text: String = ('\u{FFFFF}'..='\u{108100}').collect();
    assert_eq!(render(&compile("{{ X }}"), &text).as_ref(), Ok(&text));
    assert_eq!(render(&compile(&text), "").as_ref(), Ok(&text));
    let cut = compile("{{ X[::2] | safe }}{{ X[1::2] | safe }}{{ X | reverse | safe }}");
    assert!(!render(&cut, &text).unwrap().contains(|c: char| c.is_ascii()));
}

#[test]
fn autoescape_is_refused() {
    for mode in ["true", "false", "'html'", "'json'"] {
        let source = format!("\n{{%- autoescape {mode} %}}{{{{ node }}}}{{% endautoescape %}}");
        let error = Template::new(source, false).unwrap_err().to_string();
        assert!(error.contains("line 2") && error.contains("`safe`"), "{error}");
    }
}

#[test]
fn a_path_is_only_percent_encoded() {
    let source = "{% macro m(v) %}{{ v }}{% endmacro %}/{{ m(event.pod.name) }}/{{ [1, true] | join('\\n') }}/{{ true }}";
    let notification = samples::notification(EventKind::Created, pod("\"\\\n\u{10000A}"));
    let path = PathTemplate::new(source).unwrap().render(&notification, &CancellationToken::new());
    assert_eq!(path.unwrap(), "/%22%5C%0A%F4%80%80%8A/1%0Atrue/true");
}
