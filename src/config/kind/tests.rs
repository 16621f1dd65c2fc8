use std::path::Path;

use crate::config::{Config, Sources};

/// The error for a webhook with `keys` on line 5.
fn refusal(keys: &str) -> String {
    let text = format!("listeners:\n- name: a\n  webhook:\n    url: http://h\n    {keys}\n");
    Config::parse(&text, Path::new(""), &mut Sources::default()).unwrap_err().to_string()
}

#[test]
fn a_bad_webhook_key_is_refused_with_its_line() {
    for (keys, expected) in [
        ("onCreated: {path: '/{{ event.pod.uid'}", "onCreated.path: the template fails"),
        ("onCreated: {path: '/{{ evnt.pod.uid }}'}", "did you mean `event`?"),
        ("onCreated: {path: ''}", "onCreated.path: is empty"),
        ("onCreated: {path: }", "onCreated.path: expected text"),
        ("onDeleted: {path: '/{{ node }}#a'}", "onDeleted.path: the path holds a character"),
        ("onDeleted: {path: '/a b/{{ event.pod.labels.a }}'}", "onDeleted.path: the path holds a character"),
        ("onDeleted: {path: 'https://other/a'}", "it is appended to url"),
        ("onDeleted: {path: '/a/../b'}", "it is appended to url"),
        ("onDeleted: {pth: /a}", "did you mean `path`?"),
        ("onDeleted: [./remove.sh]", "onDeleted: expected a map"),
        ("onDeleted: {method: }", "onDeleted.method: expected text"),
        ("onDeleted: {method: DELETE.}", "onDeleted.method: is not an HTTP method"),
        ("onDeleted: {method: 'A B'}", "onDeleted.method: is not an HTTP method"),
        ("onDeleted: {template: a, templateFile: b}", "onDeleted.templateFile: template is set too"),
        ("onDeleted: {acceptStatus: [404, 4040]}", "onDeleted.acceptStatus[1]: 4040 is not a final status"),
        ("acceptStatus: [100]", "acceptStatus[0]: 100 is not a final status"),
        ("acceptStatus: 404", "acceptStatus: expected a list"),
        ("acceptStatus: [4xx]", "acceptStatus[0]: expected a whole number"),
        ("perEvent: false\n    onCreated: {}", "perEvent: onCreated and onDeleted make a webhook per event"),
        ("proxy: ftp://p", "proxy: is not the URL of an http, https or socks5 proxy"),
    ] {
        let error = refusal(keys);
        assert!(
            error.starts_with("line 5: listeners[0].webhook.") && error.contains(expected),
            "{keys}: {error}"
        );
    }
}

#[test]
fn a_bad_proxy_is_refused_and_not_quoted() {
    for url in [
        "ftp://u:SECRET@p",
        "http://u:SECRET@p:99999",
        "http://u:SECRET@",
        "http://u:SECRET",
        "http://u:1/SECRET@p",
        "http://u:1#SECRET@p",
        "http://u:1?SECRET@p",
    ] {
        let error = refusal(&format!("proxy: '{url}'"));
        assert!(
            error.starts_with("line 5: listeners[0].webhook.proxy") && !error.contains("SECRET"),
            "{url}: {error}"
        );
    }
}
