//! Kubeconfigs and proxy settings. No output may hold the word SECRET.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Case,
    Outcome::{Fails, Succeeds, TimesOut},
    compare,
};
use crate::support::{
    certificate::{ADMINISTRATOR, ClientCertificate, DAMAGED, P256},
    cluster::{ADMIN, Cluster},
    proxy::Proxy,
    server::{Server, forward, reply},
};

/// It succeeds only for someone who may read pods.
const READ: &str = "wait --for=delete pod/absent --timeout=60s";
const V1: &str = "client.authentication.k8s.io/v1";

/// The test cluster with `cluster`'s keys laid over it, where null removes one.
fn config(cluster: Value, user: Value) -> Value {
    let mut keys =
        json!({"server": Cluster::shared().url(), "certificate-authority": Cluster::shared().ca_file()});
    keys.as_object_mut().unwrap().extend(cluster.as_object().unwrap().clone());
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": keys}],
        "users": [{"name": "u", "user": user}],
    })
}

fn with_token(token: &str) -> Value {
    config(json!({}), json!({"token": token}))
}

fn user(name: &str, keys: Value) -> Case {
    Case::new(name, READ).kubeconfig(config(json!({}), keys).to_string())
}

fn cluster(name: &str, keys: Value) -> Case {
    Case::new(name, READ).kubeconfig(config(keys, json!({"token": ADMIN})).to_string())
}

impl Case {
    fn refused(self, words: &str) -> Self {
        self.both(Fails).says(words)
    }

    fn only_podbell(self, documented: &str) -> Self {
        self.differs(Fails, Succeeds, documented)
    }
}

#[test]
fn files_lists_and_contexts() {
    let (good, stale) = (with_token(ADMIN).to_string(), with_token("SECRET").to_string());
    let list = |name, list, first: &str| {
        Case::new(name, READ).env("KUBECONFIG", list).file("a", first).file("b", &good)
    };
    let flags = |name, flags| Case::new(name, &format!("{READ} {flags}"));
    let edited = |key: &str, value| {
        let mut config = with_token(ADMIN);
        config[key] = value;
        config.to_string()
    };
    let file = |name, content: String| Case::new(name, READ).kubeconfig(content);
    let utf16: Vec<u8> = format!("\u{FEFF}{good}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let only_user = json!({"users": [{"name": "u", "user": {"tokenFile": "token"}}]}).to_string();
    let context = json!({"name": "c", "context": {"cluster": "k", "user": "u", "namespace": ""}});
    compare([
        list("missing and empty entries", "absent::a:b:", ""),
        list("an empty current-context", "a:b", "current-context: \"\"\nclusters: null\nkind: \"\""),
        list("the first entry of a name wins", "b:a", &stale),
        list("even if it is stale", "a:b", &stale).refused("does not accept"),
        list("the first current-context wins", "a:b", "current-context: other").refused("context: other"),
        list("a path is from its own file", "b2:sub/a:b", "")
            .file("sub/a", only_user)
            .file("sub/token", ADMIN),
        list("a broken file", "b:a", "users: [{token: SECRET").refused("the kubeconfig a: line 1"),
        list("a directory", "b:.", "").refused("the kubeconfig .: Is a directory"),
        flags("the flag over the list", "--kubeconfig b")
            .env("KUBECONFIG", "a")
            .file("a", &stale)
            .file("b", &good),
        flags("a missing file in the flag", "--kubeconfig absent")
            .kubeconfig(&good)
            .refused("does not exist"),
        flags("--context", "--context c").kubeconfig(edited("current-context", json!("other"))),
        flags("an empty --context", "--context=").kubeconfig(&good),
        flags("an unknown --context", "--context other").kubeconfig(&good).refused("context: other"),
        file("an empty KUBECONFIG", good.clone()).env("KUBECONFIG", ""),
        file("an empty namespace", edited("contexts", json!([context]))),
        file("a name twice", edited("contexts", json!([context, context])))
            .only_podbell("Two entries with one name"),
        file("a wrong type", config(json!({"insecure-skip-tls-verify": "SECRET"}), json!({})).to_string())
            .refused("line 1 is not YAML, has a value of the wrong type"),
        file(
            "an unused context with no cluster",
            edited("contexts", json!([context, {"name": "d", "context": {}}])),
        )
        .differs(Succeeds, Fails, "A context with no `cluster`")
        .says("lacks or repeats a key"),
        file("a key twice", good.replacen('{', "{\"kind\": \"Config\", \"kind\": \"Config\",", 1))
            .differs(Succeeds, Fails, "a key twice")
            .says("repeats a key"),
        file("two documents", format!("kind: Config\n---\n{good}"))
            .env("KUBERNETES_MASTER", &Cluster::shared().url().replace("https", "http"))
            .only_podbell("Several YAML documents"),
        Case::new("UTF-16", READ).kubeconfig(&utf16),
        Case::new("UTF-16 that is cut short", READ)
            .kubeconfig(&utf16[..21])
            .refused("save the file as UTF-8"),
    ]);
}

#[test]
fn servers_and_their_certificates() {
    let (url, ca) = (Cluster::shared().url(), fs::read_to_string(Cluster::shared().ca_file()).unwrap());
    let encoded = BASE64_STANDARD.encode(&ca);
    let data = |name, data: &str| {
        cluster(name, json!({"certificate-authority": null, "certificate-authority-data": data}))
    };
    let bundle = format!("{DAMAGED}{ca}");
    compare([
        cluster("a trailing slash", json!({"server": format!("{url}/")})),
        cluster(
            "empty keys",
            json!({"certificate-authority-data": "", "tls-server-name": "", "proxy-url": ""}),
        ),
        cluster("no scheme", json!({"server": url.trim_start_matches("https://")}))
            .refused("server is not"),
        // kubectl would try port 8080.
        cluster("no server", json!({"server": ""}))
            .env("KUBERNETES_MASTER", &url.replace("https", "http"))
            .refused("cluster url"),
        cluster("a port out of range", json!({"server": "https://127.0.0.1:99999"})).refused("server is not"),
        cluster("a line break", json!({"server": format!("{url}\n")})).refused("cluster url"),
        cluster("tls-server-name", json!({"tls-server-name": "kubernetes.default"})),
        cluster("a bad tls-server-name", json!({"tls-server-name": "a:1"})).refused("tls-server-name is no"),
        data("wrapped base64", &format!("{}\r\n{}\n", &encoded[..76], &encoded[76..])),
        data("PEM for base64", &ca).refused("it is not base64"),
        data("no certificate", "AAAA").refused("holds no certificate"),
        cluster("a bundle with rubbish", json!({"certificate-authority": "ca"}))
            .file(".kube/ca", bundle.replace('\n', "\r\n")),
        cluster("no such CA", json!({"certificate-authority": "ca"}))
            .refused("certificate-authority cannot be read"),
        cluster("the system's CAs", json!({"certificate-authority": ""}))
            .file("ca", &ca)
            .env("SSL_CERT_FILE", "ca"),
        cluster("no verification", json!({"certificate-authority": null, "insecure-skip-tls-verify": true})),
        cluster("no verification and a CA", json!({"insecure-skip-tls-verify": true}))
            .refused("remove insecure-skip-tls-verify"),
        cluster(
            "no verification and a CA's data",
            json!({"insecure-skip-tls-verify": true, "certificate-authority": null, "certificate-authority-data": encoded}),
        )
        .refused("remove insecure-skip-tls-verify"),
        cluster("a file and data", json!({"certificate-authority-data": encoded}))
            .only_podbell("A key and its `-data`"),
    ]);
}

#[test]
fn tokens_and_impersonation() {
    let (reader, nobody) = (Cluster::shared().user(), Cluster::shared().user());
    Cluster::shared().allow(&reader, &["get", "list", "watch"], &["pods"]);
    let flag = |name, flag: &str, keys| {
        Case::new(name, &format!("{READ} {flag}")).kubeconfig(config(json!({}), keys).to_string())
    };
    let in_file = |name, token: &str, content: &str| {
        user(name, json!({"token": token, "tokenFile": "t"})).file(".kube/t", content)
    };
    let oidc = |token: &str| json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}});
    compare([
        in_file("the file over the token", "SECRET", &format!("{ADMIN}\r\n")),
        in_file("even if it is stale", ADMIN, "SECRET").refused("does not accept"),
        in_file("the token if the file is empty", ADMIN, "\n"),
        user("or missing", json!({"token": ADMIN, "tokenFile": "absent"})),
        in_file("an empty token", "", ADMIN),
        in_file("an empty file alone", "", "").refused("it is empty"),
        in_file("two lines", "", "SECRET\nSECRET").refused("token holds a line break"),
        user("a token for a path", json!({"tokenFile": "SECRET"})).refused("token, cannot be read"),
        user("a line break", json!({"token": "SECRET\n"})).refused("token holds a line break"),
        user("one in an id-token", oidc("SECRET\n")).refused("token holds a line break"),
        user(
            "a provider's bare output",
            json!({"auth-provider": {"name": "gcp", "config": {"cmd-path": "echo", "cmd-args": "SECRET"}}}),
        )
        .refused("lacks token-key"),
        user(
            "a token over the provider",
            json!({"token": ADMIN, "auth-provider": {"name": "oidc", "config": {"id-token": "SECRET", "idp-issuer-url": Cluster::shared().url(), "client-id": "a"}}}),
        ),
        user("an unknown provider", json!({"auth-provider": {"name": "azure"}}))
            .refused("azure auth plugin is not supported"),
        user("a token and a password", json!({"token": ADMIN, "password": "SECRET"}))
            .only_podbell("`token` beside `password`"),
        user(
            "empty keys",
            json!({"token": ADMIN, "username": "", "as": "", "as-uid": "", "client-certificate": ""}),
        ),
        user("as", json!({"token": ADMIN, "as": nobody.name})).refused(&nobody.name),
        user("as-groups", json!({"token": ADMIN, "as": nobody.name, "as-groups": ["system:masters"]})),
        user("a name that is not ASCII", json!({"token": ADMIN, "as": "zoë", "as-groups": ["é"]}))
            .refused("zoë"),
        user(
            "as-user-extra that is not",
            json!({"token": ADMIN, "as": reader.name, "as-user-extra": {"a": ["é"]}}),
        )
        .differs(Succeeds, Fails, "`as-user-extra` that is not ASCII"),
        user("as-groups alone", json!({"token": ADMIN, "as-groups": ["a"]})).refused("need a user"),
        user("a line break in as", json!({"token": ADMIN, "as": "a\n"})).refused("control character"),
        flag("--as over as", &format!("--as {}", reader.name), json!({"token": ADMIN, "as": nobody.name})),
        flag("--as with as-groups", "--as a", json!({"token": ADMIN, "as-groups": ["system:masters"]})),
        flag("--as with no right to", "--as admin", json!({"token": reader.token}))
            .refused("cannot impersonate"),
        flag("an empty --as", "--as=", json!({"token": ADMIN})).differs(Succeeds, Fails, "An empty `--as`"),
    ]);
}

#[test]
fn a_plain_http_server_gets_no_credentials() {
    let front = Server::start(|request, out| match request.headers.get("impersonate-user") {
        Some(_) => forward(Cluster::shared(), request, out, |line| line),
        None => reply(out, "401 Unauthorized", ""),
    });
    let plain = |name: &str, flags: &str, user: &Value| {
        let config = config(json!({"server": front.url, "insecure-skip-tls-verify": true}), user.clone());
        Case::new(name, &format!("{READ} {flags}")).kubeconfig(config.to_string()).file(".kube/t", "SECRET")
    };
    let gcp = json!({"cmd-path": "false", "token-key": "{.token}", "expiry-key": "{.expiry}"});
    let users = [
        json!({"token": "SECRET"}),
        json!({"tokenFile": "t"}),
        json!({"username": "a", "password": "SECRET"}),
        json!({"exec": {"apiVersion": V1, "command": "false", "interactiveMode": "Never"}}),
        json!({"auth-provider": {"name": "oidc", "config": {"id-token": "SECRET"}}}),
        json!({"auth-provider": {"name": "gcp", "config": gcp}}),
    ];
    let refused = plain("a 401", "", &users[0]).refused("an http:// server is sent no credentials");
    compare(users.iter().map(|user| plain(&user.to_string(), "--as a", user)).chain([refused]));
    assert!(front.requests().iter().all(|sent| !sent.headers.contains_key("authorization")));
}

#[test]
fn client_certificates() {
    let files = |name, certificate: &str, key: &str| {
        user(name, json!({"client-certificate": "c", "client-key": "k"}))
            .file(".kube/c", certificate)
            .file(".kube/k", key)
    };
    let pair = |name, made: &ClientCertificate| files(name, &made.certificate, &made.key);
    let with_key = |keygen| ClientCertificate::v3(keygen, ADMINISTRATOR);
    let (v1, v3) = (ClientCertificate::v1("openssl genrsa -out key 2048", ADMINISTRATOR), with_key(P256));
    let [certificate, key] = [&v1.certificate, &v1.key].map(|pem| BASE64_STANDARD.encode(pem));
    let both = format!("{}{}", v3.key, v3.certificate);
    compare([
        user("X.509 v1 as data", json!({"client-certificate-data": certificate, "client-key-data": key})),
        pair("a key after its EC PARAMETERS", &v3),
        files("one file for both", &both, &both),
        pair("P-384", &with_key("openssl ecparam -genkey -name secp384r1 -out key")),
        pair("P-521", &with_key("openssl ecparam -genkey -name secp521r1 -out key"))
            .differs(Succeeds, Fails, "P-521")
            .says(P256.trim_end_matches("key")),
        files("another's key", &v1.certificate, &v3.key).refused("holds no certificate for client-key"),
        files("an encrypted key", &v3.certificate, &v1.key.replace("PRIVATE", "ENCRYPTED PRIVATE"))
            .refused("openssl pkey"),
        files("no PEM", "SECRET", &v3.key).refused("client-certificate holds no certificate"),
        user("no key", json!({"client-certificate-data": certificate})).refused("client-key is missing"),
        user("a key for a path", json!({"client-certificate-data": certificate, "client-key": "SECRET"}))
            .refused("client-key cannot be read"),
        user("a key alone is ignored", json!({"token": ADMIN, "client-key": "absent"})),
    ]);
}

#[test]
fn credential_plugins() {
    let exec = |keys: Value| {
        let mut exec = json!({"apiVersion": V1, "command": "./plugin", "interactiveMode": "IfAvailable"});
        exec.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        json!({"exec": exec})
    };
    let print = |status: Value| {
        format!("cat <<'END'\n{}\nEND", json!({"apiVersion": V1, "kind": "ExecCredential", "status": status}))
    };
    let plugin = |name, keys, script: &str| {
        user(name, exec(keys)).file(".kube/plugin", format!("#!/bin/sh -e\n{script}\n"))
    };
    let prints = |name, status| plugin(name, json!({}), &print(status));
    let good = print(json!({"token": ADMIN}));
    let is_told = |words: &str| format!("echo \"$KUBERNETES_EXEC_INFO\" | grep -qF '{words}'\n");
    let made = ClientCertificate::v3(P256, ADMINISTRATOR);
    let pair = json!({"clientCertificateData": made.certificate, "clientKeyData": made.key});
    let v1 = ClientCertificate::v1(P256, ADMINISTRATOR);
    let mut with_both = exec(json!({"command": "false"}));
    with_both["token"] = json!(ADMIN);
    let told =
        [r#""interactive":false"#, &Cluster::shared().url(), r#""certificate-authority-data":"LS0t"#, V1];
    compare([
        plugin("it runs once", json!({}), &format!("mkdir ran\n{good}")),
        plugin("what it is told", json!({"provideClusterInfo": true}), &(told.map(is_told).concat() + &good)),
        plugin(
            "arguments and variables",
            json!({"args": ["a b"], "env": [{"name": "HOME", "value": "c"}]}),
            &format!("[ \"$1$HOME\" = 'a bc' ]\n{good}"),
        ),
        plugin("it gets no input", json!({}), &format!("[ -z \"$(cat)\" ]\n{good}")).stdin("text"),
        plugin(
            "YAML",
            json!({}),
            &format!("printf 'apiVersion: {V1}\\nkind: ExecCredential\\nstatus: {{token: {ADMIN}}}'"),
        ),
        plugin("it runs once for a certificate", json!({}), &format!("mkdir ran\n{}", print(pair))),
        prints("X.509 v1", json!({"clientCertificateData": v1.certificate, "clientKeyData": v1.key})),
        prints("an expired token", json!({"token": ADMIN, "expirationTimestamp": "2020-01-01T00:00:00Z"})),
        user("a token over the plugin", with_both),
        prints("a bad time", json!({"token": ADMIN, "expirationTimestamp": "SECRET"}))
            .refused("expirationTimestamp"),
        prints("a line break", json!({"token": "SECRET\n"})).refused("status.token that holds a line break"),
        prints("no key", json!({"clientCertificateData": made.certificate})).refused("status.clientKeyData"),
        prints("a rejected token", json!({"token": "SECRET"})).refused("does not accept"),
        plugin("a bare token", json!({}), "echo SECRET").refused("printed no ExecCredential"),
        plugin("a failure", json!({"args": ["SECRET"]}), "echo SECRET; echo expired >&2; exit 3")
            .refused("3): expired"),
        plugin("no terminal", json!({"interactiveMode": "Always"}), &good)
            .only_podbell("`Always` and no terminal"),
        plugin("no name", json!({"env": [{"value": "SECRET"}]}), &good)
            .only_podbell("an `env` item with no name"),
        user("no command", exec(json!({"command": ""}))).refused("exec.command"),
        user("not installed", exec(json!({"command": "absent --key SECRET", "installHint": "get it"})))
            .refused("get it"),
        plugin("no mode", json!({"interactiveMode": null}), &good).only_podbell("no `interactiveMode`"),
        plugin("another version", json!({"apiVersion": format!("{V1}beta1")}), &good)
            .only_podbell("another `apiVersion`"),
    ]);
}

/// Each case has one way that works, so that success shows which way was taken.
#[test]
fn proxies() {
    let api = Cluster::shared();
    let (tunnel, refuser) = (Proxy::tunnel_to(api), Server::start(|_, out| reply(out, "403 Forbidden", "")));
    let (open, shut) = (format!("http://user:p%40ss@127.0.0.1:{}", tunnel.port), refuser.url.as_str());
    let at = |host: &str, port| json!({"server": format!("https://{host}:{port}"), "tls-server-name": "kubernetes"});
    // 0.0.0.0 reaches this machine, but is not loopback.
    let direct = |name| cluster(name, at("0.0.0.0", api.port));
    let wrong_port: u16 = shut.rsplit(':').next().unwrap().parse().unwrap();
    let proxied = |name| cluster(name, at("0.0.0.0", wrong_port));
    let by_key = |name, url: &str| {
        cluster(name, json!({"server": format!("https://127.0.0.1:{wrong_port}"), "proxy-url": url}))
    };
    let mut ipv6 = at("[::1]", wrong_port);
    ipv6["proxy-url"] = json!(open);
    let forwarder = Server::start(move |request, out| match request.path.strip_prefix("http://") {
        Some(url) if request.headers["proxy-authorization"] == "Basic dXNlcjpwQHNz" => {
            let mut request = request.clone();
            request.path = url[url.find('/').unwrap()..].to_owned();
            forward(api, &request, out, |line| line)
        }
        _ => reply(out, "403 Forbidden", ""),
    });
    compare([
        cluster("loopback", json!({})).env("HTTPS_PROXY", shut),
        cluster("localhost", at("localhost", api.port)).env("HTTPS_PROXY", "not a URL"),
        direct("other variables").env("HTTP_PROXY", shut).env("ALL_PROXY", shut),
        direct("a trailing comma").env("HTTPS_PROXY", shut).env("NO_PROXY", "a b, 0.0.0.0,"),
        direct("a network").env("HTTPS_PROXY", shut).env("NO_PROXY", "").env("no_proxy", "0.0.0.0/8"),
        direct("a port").env("HTTPS_PROXY", shut).env("NO_PROXY", &format!("0.0.0.0:{}", api.port)),
        direct("a star").env("https_proxy", shut).env("NO_PROXY", "a,*"),
        proxied("upper case first").env("HTTPS_PROXY", &open).env("https_proxy", shut),
        proxied("then lower case").env("HTTPS_PROXY", "").env("https_proxy", &open),
        proxied("one list only").env("HTTPS_PROXY", &open).env("NO_PROXY", "0.0.0.0:1").env("no_proxy", "*"),
        proxied("no scheme").env("HTTPS_PROXY", &open["http://".len()..]),
        proxied("an @ in the password").env("HTTPS_PROXY", &open.replace("%40", "@")),
        cluster("only names below a dot", at("corp.test", 443))
            .env("HTTPS_PROXY", &open)
            .env("NO_PROXY", ".corp.test"),
        cluster("plain HTTP", json!({"server": format!("http://0.0.0.0:{wrong_port}")}))
            .env("HTTP_PROXY", &forwarder.url.replace("//", "//user:p%40ss@"))
            .env("HTTPS_PROXY", shut),
        by_key("proxy-url over the variables", &open).env("HTTPS_PROXY", shut).env("NO_PROXY", "*"),
        by_key("proxy-url with no scheme", &open["http://".len()..])
            .only_podbell("A `proxy-url` with no scheme"),
        Case::new("IPv6", &READ.replace("60s", "10s"))
            .kubeconfig(config(ipv6, json!({"token": ADMIN})).to_string())
            .differs(Succeeds, TimesOut, "its IPv6 address, with a proxy")
            .says("Invalid Server Name"),
        by_key("a bad proxy-url", "ftp://u:SECRET@127.0.0.1").refused("proxy-url is not"),
        direct("a bad variable")
            .env("https_proxy", "%SECRET")
            .differs(Succeeds, Fails, "A proxy variable that is no URL")
            .says("https_proxy is not"),
    ]);
}
