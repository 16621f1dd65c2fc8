use super::*;
use crate::listener::{Argv, Kind, exec::ExecSettings};

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("/etc/podbell"), &mut Sources::default()).map_err(|fault| fault.to_string())
}

fn warnings(text: &str) -> Vec<String> {
    parse(text).unwrap().warnings.iter().map(|warning| warning.cause.to_string()).collect()
}

const PLAIN: &str = "\
stateDir: state
listeners:
  - name: a
    match: {labels: {app: web}, hasIP: true}
    timeout: 5s
    log: {}
  - name: b
    match: {labels: {app: web}, hasIP: true}
    timeout: 6s
    log: {}
";

#[test]
fn an_empty_file_is_refused() {
    for text in ["", " \r\n", "# nothing\n", "---\n", "---\n# nothing\n...\n", "null"] {
        assert!(parse(text).unwrap_err().starts_with("the file is empty; add"), "{text}");
    }
}

#[test]
fn the_state_is_a_directory_or_off_and_a_word_that_could_be_either_is_refused() {
    let state = |value: &str| parse(&format!("stateDir: {value}")).map(|config| config.state);
    assert_eq!(["false", "False", "'false'"].map(state), [const { Ok(StateSetting::Off) }; 3]);
    assert_eq!(state("./off"), Ok(StateSetting::At("/etc/podbell/off".into())));
    for word in ["true", "no", "Off", "none"] {
        assert!(state(word).unwrap_err().starts_with(&format!("line 1: stateDir: {word:?} is ambiguous")));
    }
}

#[test]
fn a_file_without_listeners_gives_the_documented_defaults_and_a_warning() {
    for text in ["{}", "x-anchor: 1", "listeners:\nserver:\nresync:\nlog:\n"] {
        let config = parse(text).unwrap();
        assert!(config.warnings.contains(&Warning::no_listeners()));
        assert_eq!((config.resync_timeout.as_secs(), config.relist_every.as_secs()), (60, 1800));
        assert_eq!((config.http, config.socket, config.state), (None, None, StateSetting::Default));
        assert_eq!(
            config.listeners,
            parse("listeners: [{name: log, log: {}, timeout: 30s, rateLimit: {interval: 500ms, burst: 1}}]")
                .unwrap()
                .listeners
        );
    }
    let none = parse("listeners: []").unwrap();
    assert_eq!((none.warnings, none.listeners), (vec![], vec![]));
}

#[test]
fn every_spelling_reads_the_same() {
    let merged = "\
x-base: &base {match: {labels: app=web, hasIP: True}, timeout: 1s}
x-logging: &logging {<<: *base, log: }
stateDir: state
listeners:
  - &a {<<: *logging, name: a, timeout: 5s}
  - <<: [{timeout: 6s}, *a]
    name: b
";
    let expected = parse(PLAIN).unwrap();
    assert_eq!(expected.state, StateSetting::At("/etc/podbell/state".into()));
    let spellings = [
        PLAIN.replace('\n', "\r\n"),
        PLAIN.replace("log: {}", "log:"),
        format!("%YAML 1.1\n---\n{PLAIN}...\n"),
        format!("---\n# a comment\n---\n{PLAIN}---\n"),
        merged.to_owned(),
    ];
    for text in spellings {
        assert_eq!(parse(&text).as_ref(), Ok(&expected), "{text}");
    }
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("podbell.yaml");
    let marked = format!("\u{FEFF}{PLAIN}");
    for bytes in [marked.clone().into_bytes(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(Loaded::new(Some(&path)).unwrap().config.listeners, expected.listeners);
    }
}

#[test]
fn text_stays_as_it_is_typed_wherever_it_comes_from() {
    let direct = "listeners:
- {name: a, match: {labels: {WORD: WORD}, annotations: WORD, reasons: [WORD]}, exec: {command: [WORD, WORD]}}
- {name: b, file: {path: WORD, template: WORD}}
- {name: c, webhook: {url: 'http://h', headers: {WORD: WORD}, onCreated: {path: WORD}}}";
    let indirect = "x-a: [&w WORD, &pair {*w : *w}, &run {command: [*w, *w]}, &both {<<: *run}]
listeners:
- {name: a, match: {labels: {<<: *pair}, annotations: *w, reasons: [*w]}, exec: {<<: [*both]}}
- {name: b, file: {path: *w, template: *w}}
- {name: c, webhook: {url: 'http://h', headers: *pair, onCreated: {path: *w}}}";
    let huge = "1234567890123456789012345678901234567890";
    for word in
        ["True", "TRUE", "False", "true", "yes", "5", "1.10", "0x1F", "0o17", "1e3", "0644", "1_000", huge]
    {
        let quoted = parse(&direct.replace("WORD", &format!("'{word}'"))).unwrap();
        let argv = Argv::new(vec![word.into(); 2]).unwrap();
        assert_eq!(quoted.listeners[0].kind, Kind::Exec(ExecSettings::PerNotification(argv)));
        assert!(
            quoted.listeners[0]
                .settings
                .policy
                .view
                .matching
                .labels
                .matches(&[(word.into(), word.into())].into())
        );
        for text in [direct, indirect] {
            assert_eq!(parse(&text.replace("WORD", word)).as_ref(), Ok(&quoted), "{word}");
        }
    }
}

/// In place of each space, and beside it.
#[test]
fn a_pasted_space_is_named_wherever_it_is() {
    let text = "stateDir: state\nlisteners:\n  - name: a\n    match:\n      labels: {app: web, b: c}\n      hasIP: true\n    exec:\n      command: [rm, -f, 'a b']\n";
    let expected = parse(text).unwrap();
    for c in
        "\u{A0}\u{AD}\u{1B}\u{2002}\u{2009}\u{200B}\u{200D}\u{200E}\u{202F}\u{2060}\u{3000}\u{FEFF}".chars()
    {
        for (at, _) in text.match_indices([' ', '\n']) {
            for rest in [&text[at..], &text[at + 1..]] {
                let pasted = format!("{}{c}{rest}", &text[..at]);
                let said = match parse(&pasted) {
                    // YAML skips a byte-order mark at the start of a line.
                    Ok(config) if config == expected => continue,
                    Ok(_) => warnings(&pasted).concat(),
                    Err(error) => error,
                };
                let line = format!("line {}", pasted[..=at - 1].matches('\n').count() + 1);
                assert!(
                    said.contains(&format!("U+{:04X}", u32::from(c))) && said.contains(&line),
                    "{pasted:?}: {said}"
                );
            }
        }
    }
}

#[test]
fn a_look_alike_is_named_and_prose_is_left_alone() {
    for (old, new, expected) in [
        ("name: a", "name: “a”", "line 3 has a typographic quote, U+201C"),
        ("- name: b", "– name: b", "line 7 has a typographic dash"),
        ("timeout: 6s", "timeout：6s", "line 9 has a look-alike of an ASCII character"),
        ("name: b", "n\u{430}me: b", "line 7 has a non-Latin letter, U+0430"),
    ] {
        let error = parse(&PLAIN.replace(old, new)).unwrap_err();
        assert!(error.contains(expected), "{new}: {error}");
    }
    let command =
        |words: &str| warnings(&PLAIN.replacen("log: {}", &format!("exec: {{command: [{words}]}}"), 1));
    assert!(command("rm, –f")[0].starts_with("line 6: listeners[0].exec.command[1]: has a typographic dash"));
    assert!(command("echo, ‘a’")[0].contains("has a typographic quote"));
    assert_eq!(command("echo, it’s “done” – привет"), [""; 0]);
    let error = parse(&format!("# a\u{A0}b\n  # c\u{A0}d\n{PLAIN}x: 1 # e\u{A0}f")).unwrap_err();
    assert!(!error.contains("U+"), "{error}");
}

#[test]
fn a_fault_names_its_line_its_key_and_a_remedy() {
    let cases = [
        ("stateDir", "statedir", "line 1: unknown key `statedir`; did you mean `stateDir`?"),
        (
            "hasIP: true}\n    timeout: 6s",
            "hasIp: true}",
            "line 8: listeners[1].match: unknown key `hasIp`; did you mean `hasIP`?",
        ),
        (
            "timeout: 6s",
            "<<:\n      timout: 6s",
            "line 10: listeners[1]: unknown key `timout`; did you mean `timeout`?",
        ),
        ("5s", "5", "line 5: listeners[0].timeout: the duration 5 has no unit; write it like 5s"),
        ("5s", "0s", "line 5: listeners[0].timeout: must be at least 1ms"),
        ("timeout: 6s", "rateLimit: {burst: 0}", "line 9: listeners[1].rateLimit.burst: must be from 1"),
        (
            "timeout: 6s",
            "rateLimit: {burst: -1}",
            "line 9: listeners[1].rateLimit.burst: expected a whole number",
        ),
        ("{app: web}", "'app in web'", "line 4: listeners[0].match.labels: bad selector at \"app in web\""),
        ("{app: web}", "{app: a b}", "line 4: listeners[0].match.labels: bad selector"),
        ("{app: web}", "!app ", "put quotes around the text"),
        ("hasIP: true", "hasIP: yes", "line 4: listeners[0].match.hasIP: expected true or false"),
        ("hasIP: true", "namespaces: []", "line 4: listeners[0].match.namespaces: the list is empty"),
        ("hasIP: true", "namespaces: [kube-*]", "\"kube-*\" cannot be a namespace"),
        ("hasIP: true", "namespaces: ", "line 4: listeners[0].match.namespaces: the list is empty"),
        (
            "hasIP: true",
            "hasIP: ",
            "line 4: listeners[0].match.hasIP: expected true or false with no quotes, found nothing",
        ),
        ("{app: web}", "", "line 4: listeners[0].match.labels: expected a selector"),
        ("timeout: 6s", "concurrency: 2", "line 9: listeners[1].concurrency: needs a per-event listener"),
        ("timeout: 6s", "giveUpAfter: 1h", "line 9: listeners[1].giveUpAfter: needs a per-event listener"),
        (
            "log: {}",
            "once: true\n    exec: {command: [a]}",
            "line 6: listeners[0].once: needs a per-event listener",
        ),
        (
            "log: {}",
            "once: true\n    webhook: {url: 'http://h'}",
            "line 6: listeners[0].once: needs a per-event",
        ),
        (
            "log: {}",
            "concurrency: 0\n    exec: {onDeleted: [a]}",
            "line 6: listeners[0].concurrency: must be from 1 to 64",
        ),
        (
            "log: {}",
            "concurrency: 65\n    exec: {onDeleted: [a]}",
            "line 6: listeners[0].concurrency: must be from 1 to 64",
        ),
        (
            "log: {}",
            "giveUpAfter: 0s\n    exec: {onDeleted: [a]}",
            "line 6: listeners[0].giveUpAfter: must be at least 1ms",
        ),
        ("name: b", "name: a", "line 7: listeners[1].name: the name `a` is repeated"),
        ("name: b", "name: ../b", "line 7: listeners[1].name: \"../b\" is not a DNS label"),
        ("name: b", "sticky: true", "line 7: listeners[1]: the key `name` is missing"),
        (
            "timeout: 6s",
            "track: [ip]",
            "line 9: listeners[1].track[0]: unknown value `ip`; did you mean `ips`?",
        ),
        (
            "timeout: 6s",
            "track: [ips]\n    sticky: true",
            "line 9: listeners[1].track: a sticky listener tracks nothing",
        ),
        ("timeout: 6s", "exec: {command: [a]}", "line 9: listeners[1].exec: log is set too"),
        ("    log: {}\n", "", "line 3: listeners[0]: has no kind"),
        ("log: {}", "file:", "line 6: listeners[0].file: the key `path` is missing"),
        ("log: {}", "file: {path: a}", "line 10: listeners[1].file.path: is also written by listeners[0]"),
        (
            "log: {}",
            "file: {path: a, template: '{{ x'}",
            "line 6: listeners[0].file.template: the template fails",
        ),
        (
            "log: {}",
            "file: {path: a, templateFile: absent}",
            "line 6: listeners[0].file.templateFile: /etc/podbell/absent: cannot read it",
        ),
        ("log: {}", "exec: {}", "line 6: listeners[0].exec: there is nothing to run"),
        ("log: {}", "exec: {command: rm -rf x}", "line 6: listeners[0].exec.command: expected a list"),
        ("log: {}", "exec: {command: [a], onDeleted: [b]}", "use two listeners"),
        ("log: {}", "webhook: {url: 'http://h:99999'}", "line 6: listeners[0].webhook.url: is not a URL"),
        (
            "log: {}",
            "webhook: {url: 'http://h', bearerTokenFile: /run/secrets/kubernetes.io/serviceaccount/token}",
            "never sends it",
        ),
        ("stateDir: state", "server: {http: 9470}", "line 1: server.http: \"9470\" is not an address"),
        ("stateDir: state", "stateDir: a\nstateDir: b", "line 2: the key is repeated"),
        ("stateDir: state", "stateDir: a\n---", "several YAML documents"),
        ("    timeout: 5s", "\ttimeout: 5s", "indent with spaces"),
        ("stateDir: ", "stateDir:\u{A0}", "line 1 has a no-break space"),
        ("stateDir: ", "```yaml\nstateDir: ", "remove the Markdown fence"),
        (
            "{app: web}",
            "{app: null}",
            "line 4: listeners[0].match.labels.app: expected text (in quotes if it is null",
        ),
        ("hasIP: true", "hasIP: 'true'", "line 4: listeners[0].match.hasIP: expected true or false"),
        (
            "timeout: 6s",
            "rateLimit: {burst: 010}",
            "line 9: listeners[1].rateLimit.burst: expected a whole number",
        ),
        ("timeout: 6s", "<<: 1", "line 9: the merge key << needs a map"),
        ("5s", "{{ .Values.timeout }}", "line 5: a key is not text"),
        (
            "stateDir: state",
            "log: {level: wran}",
            "line 1: log.level: unknown value `wran`; did you mean `warn`?",
        ),
    ];
    for (old, new, expected) in cases {
        let error = parse(&PLAIN.replace(old, new)).unwrap_err();
        assert!(error.contains(expected), "{new}: {error}");
    }
}

#[test]
fn a_fault_quotes_no_secret() {
    let webhooks = [
        "{url: 'ftp://h/SECRET'}",
        "{url: 'https://u:SECRET@h/'}",
        "{url:https://h/SECRET}",
        "https://h/SECRET",
        "{url: 'http://h', headers: {X-Key=SECRET}}",
        "{url: 'http://h', headers: {Authorization: Bearer a,SECRET}}",
        "{url: 'http://h', Authorization Bearer SECRET}",
        "{url: http://h/a,SECRET}",
        "{url: 'http://h', headers: 'Authorization: SECRET'}",
        "{url: 'http://h', headers: {Authorization SECRET: x}}",
        "{url: 'http://h', headers: {Authorization SECRET}}",
        "{url: 'http://h', headers: {a: \"SECRET\\nb\"}}",
    ];
    for webhook in webhooks {
        let error = parse(&format!("listeners: [{{name: a, webhook: {webhook}}}]")).unwrap_err();
        assert!(error.contains("line 1") && !error.contains("SECRET"), "{error}");
    }
}

#[test]
fn the_limits_hold() {
    let listeners = |count| {
        format!(
            "listeners:\n{}",
            (0..count).map(|n| format!("- {{name: l{n}, log: }}\n")).collect::<String>()
        )
    };
    assert_eq!(parse(&listeners(64)).unwrap().listeners.len(), 64);
    assert!(parse(&listeners(65)).unwrap_err().contains("limit of 64"));
    assert!(Loaded::new(Some(Path::new("/dev/zero"))).err().unwrap().to_string().contains("limit of 1 MiB"));
}

#[test]
fn an_empty_key_is_accepted_with_a_warning() {
    let view = "{labels: {app: web}, hasIP: true}";
    for (old, new, expected) in [
        (view, "", "line 4: listeners[0].match: is empty, so every pod matches"),
        (view, "{}", "line 4: listeners[0].match: is empty, so every pod matches"),
        ("{app: web}", "''", "line 4: listeners[0].match.labels: is empty, so it excludes no pod"),
        ("{app: web}", "{}", "line 4: listeners[0].match.labels: is empty"),
        ("hasIP: true", "annotations: ' '", "line 4: listeners[0].match.annotations: is empty"),
        ("hasIP: true", "excludeNamespaces: ", "line 4: listeners[0].match.excludeNamespaces: is empty"),
        ("timeout: 6s", "sticky:", "line 9: listeners[1].sticky: is empty, so it has no effect"),
        ("log: {}", "exec: {onCreated: [a], onDeleted: }", "line 6: listeners[0].exec.onDeleted: is empty"),
        (
            "log: {}",
            "webhook: {url: 'http://h', template: ''}",
            "line 6: listeners[0].webhook.template: is empty",
        ),
        ("stateDir: state", "stateDir:", "line 1: stateDir: is empty"),
    ] {
        let warnings = warnings(&PLAIN.replacen(old, new, 1));
        assert!(matches!(&warnings[..], [warning] if warning.starts_with(expected)), "{new}: {warnings:?}");
    }
    for (old, new) in [
        ("log: {}", "log:"),
        ("{app: web}", "{labels: ''}"),
        ("hasIP: true", "excludeNamespaces: []"),
        ("log: {}", "webhook: {url: 'http://h', onDeleted: }"),
    ] {
        assert_eq!(warnings(&PLAIN.replace(old, new)), [""; 0], "{new}");
    }
    let many: String = (0..64).map(|n| format!("- {{name: l{n}, match: , log: }}\n")).collect();
    assert_eq!(warnings(&format!("listeners:\n{many}"))[10..], ["54 more keys have warnings"]);
}
