//! What one run of kubectl cannot show: credentials over time, a terminal, and what is sent.

use std::{
    fs::{self, File},
    process::Command,
};

use rustix::process::{Pid, test_kill_process};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

use crate::support::{
    agent::LOG,
    certificate::{ADMINISTRATOR, ClientCertificate, DAMAGED, P256, shell},
    cluster::{ADMIN, Cluster, User},
    node::Node,
    process::{BINARY, Process, isolated, podbell, run},
    proxy::Proxy,
    server::{Server, forward, reply},
    until,
};

/// Its plugin adds a line to `runs`, and prints the file that has the number of that run. For null, it hangs.
fn with_plugin(server: &str, statuses: &[Value]) -> Node<'static> {
    let mut node = Node::new();
    for (index, status) in statuses.iter().enumerate().filter(|(_, status)| !status.is_null()) {
        node.write(&(index + 1).to_string(), &json!({"status": status}).to_string());
    }
    let script = r#"echo "$KUBERNETES_EXEC_INFO $([ -t 0 ] && echo terminal)" >>runs; cat "$(grep -c . runs)" && exit
           echo $$ >hanging; exec sleep 100"#;
    let user = json!({"exec": {"command": "sh", "args": ["-c", script]}});
    node.kubeconfig = node.cluster.custom_kubeconfig(json!({"server": server}), user, &node.namespace);
    node
}

fn command(node: &Node, line: &str) -> Command {
    let mut command = podbell();
    command.args(line.split(' ')).env("KUBECONFIG", &node.kubeconfig).current_dir(&node.dir);
    command
}

fn runs(node: &Node) -> usize {
    node.read("runs").lines().count()
}

/// The user that a new service account is, with a token that is good for as long as the account exists.
fn service_account(node: &Node) -> User {
    let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", node.namespace);
    node.cluster.post(&accounts, &json!({"metadata": {"name": "agent"}}));
    let issued = node.cluster.post(&format!("{accounts}/agent/token"), &json!({"spec": {}}));
    let name = format!("system:serviceaccount:{}:agent", node.namespace);
    User { name, token: issued["status"]["token"].as_str().unwrap().to_owned() }
}

#[test]
fn an_account_that_may_only_impersonate_reads_pods_as_another_user() {
    let mut node = Node::new();
    let (account, reader) = (service_account(&node), node.cluster.user());
    node.cluster.allow(&account, &["impersonate"], &["users"]);
    node.cluster.allow(&reader, &["get", "list", "watch"], &["pods"]);
    let proxy = Proxy::to(node.cluster);
    let token = json!({"token": account.token});
    node.kubeconfig = node.cluster.custom_kubeconfig(json!({"server": proxy.url()}), token, &node.namespace);
    node.create("a");

    for line in ["wait --for=deleted pod/absent", "status pod/a"] {
        let refused = run(&mut command(&node, line));
        assert!(refused.code == Some(1) && refused.stderr.contains(&account.name), "{}", refused.stderr);
        assert_eq!(run(&mut command(&node, &format!("{line} --as {}", reader.name))).code, Some(0));
    }

    let mut as_reader = isolated("sh");
    as_reader.args(["-c", &format!(r#"exec "$0" "$@" --as {}"#, reader.name), BINARY]);
    let agent = node.spawn_as(as_reader, LOG);
    agent.wait_ready();
    proxy.cut();
    agent.wait_log("lost the API server");
    proxy.reconnect();
    node.create("b");
    assert_eq!(agent.wait_events(2), ["created resync a", "created added b"]);
}

#[cfg(target_os = "linux")]
#[test]
fn in_a_pod_the_service_account_comes_before_the_home_directory() {
    let node = Node::new();
    let (account, reader) = (service_account(&node), node.cluster.user());
    node.cluster.allow(&account, &["impersonate"], &["users"]);
    node.cluster.allow(&reader, &["get"], &["pods"]);
    node.create("a");
    let mounted = "secrets/kubernetes.io/serviceaccount";
    shell(
        node.dir.path(),
        &format!("mkdir -p {mounted} .kube; cp {} .kube/config", node.kubeconfig.display()),
    );
    node.write(&format!("{mounted}/token"), &account.token);
    node.write(&format!("{mounted}/namespace"), &node.namespace);
    fs::copy(node.cluster.ca_file(), node.path(&format!("{mounted}/ca.crt"))).unwrap();
    let status = |flags: &str| {
        let script = format!("mount --bind . /var/run && exec {BINARY} status pod/a {flags}");
        let mut pod = isolated("unshare");
        pod.args(["--user", "--map-root-user", "--mount", "sh", "-c", &script]).current_dir(&node.dir);
        pod.env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", node.cluster.port.to_string());
        run(pod.env("HOME", node.dir.path()))
    };
    assert!(status("").stderr.contains(&account.name));
    for flags in [&format!("--as {}", reader.name), "--context test"] {
        let ended = status(flags);
        assert!(
            ended.code == Some(0) && ended.stdout.contains(&node.namespace),
            "{}{}",
            ended.stdout,
            ended.stderr
        );
    }
}

#[test]
fn as_sends_one_header() {
    let front = Server::start(|request, out| forward(Cluster::shared(), request, out, |line| line));
    let node = Node::new().via(&front.url);
    let agent = Process::spawn(&mut command(&node, &format!("run --node {} --as system:node:a", node.name)));
    agent.wait_for("startup resync complete");
    for request in front.wait(2) {
        let sent: Vec<_> =
            request.headers.iter().filter(|(name, _)| name.starts_with("impersonate")).collect();
        assert_eq!(sent, [(&"impersonate-user".to_owned(), &"system:node:a".to_owned())]);
    }
}

#[test]
fn every_command_says_why_a_plain_http_server_refuses_it() {
    const WHY: &str = "an http:// server is sent no credentials";
    let anonymous = json!({"kind": "Status", "message": "User \"system:anonymous\" cannot list pods"});
    for (status, body) in [("401 Unauthorized", String::new()), ("403 Forbidden", anonymous.to_string())] {
        let front = Server::start(move |_, out| reply(out, status, &body));
        let node = Node::new().via(&front.url);
        node.spawn(LOG).process.wait_for(WHY);
        for line in ["status pod/a", "wait --for=deleted pod/a"] {
            let ended = run(&mut command(&node, line));
            assert!(ended.code == Some(1) && ended.stderr.contains(WHY), "{}", ended.stderr);
        }
        assert!(front.requests().iter().all(|sent| !sent.headers.contains_key("authorization")));
    }
}

#[test]
fn a_plugin_runs_again_after_a_401_in_the_middle_of_a_wait() {
    let (front, ca) = Server::with_tls(|request, out| match request.headers["authorization"].as_str() {
        "Bearer first" if request.path.contains("watch=true") => reply(out, "401 Unauthorized", ""),
        _ => forward(Cluster::shared(), request, out, |line| line),
    });
    let node = with_plugin(&front.url, &[json!({"token": "first"}), json!({"token": "second"})]);
    node.write("ca", &ca);
    let config = fs::read_to_string(&node.kubeconfig).unwrap();
    let paths = [node.cluster.ca_file(), node.path("ca")].map(|path| path.display().to_string());
    fs::write(&node.kubeconfig, config.replace(&paths[0], &paths[1])).unwrap();
    node.create("a");
    let mut wait = Process::spawn(&mut command(&node, "wait --for=deleted pod/a"));
    until("the new token", || {
        front.requests().iter().any(|sent| sent.headers["authorization"] == "Bearer second")
    });
    node.delete("a");
    assert_eq!((wait.wait().code, runs(&node)), (Some(0), 2));
}

/// The first gets a 401, as an expired one does. Only a new connection can present the second.
#[test]
fn a_rejected_certificate_is_replaced_with_its_connection() {
    let foreign = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap();
    let good = ClientCertificate::v3(P256, ADMINISTRATOR);
    let [first, second] =
        [(foreign.cert.pem(), foreign.signing_key.serialize_pem()), (good.certificate, good.key)]
            .map(|(certificate, key)| json!({"clientCertificateData": certificate, "clientKeyData": key}));
    let node = with_plugin(&Cluster::shared().url(), &[first, second]);
    let agent = node.start(LOG);
    assert_eq!((agent.logs("rejects podbell").len(), runs(&node)), (0, 2));
}

/// The first is accepted, but its user may do nothing.
#[test]
fn an_expired_certificate_is_replaced_with_its_connection() {
    let [mut first, second] = ["/CN=nobody", ADMINISTRATOR].map(|subject| {
        let made = ClientCertificate::v3(P256, subject);
        json!({"clientCertificateData": made.certificate, "clientKeyData": made.key})
    });
    first["expirationTimestamp"] = json!("2020-01-01T00:00:00Z");
    let node = with_plugin(&Cluster::shared().url(), &[first.clone(), first, second]);
    let agent = node.start(LOG);
    assert_eq!((agent.logs("forbids podbell").len(), runs(&node)), (1, 3));
}

#[test]
fn a_plugin_that_hangs_is_killed_and_the_agent_connects_once_it_works() {
    let expired = json!({"token": "expired", "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let node = with_plugin(&Cluster::shared().url(), &[expired, Value::Null, json!({"token": ADMIN})]);
    let agent = node.spawn(LOG);
    let hanging = Pid::from_raw(node.lines("hanging", 1)[0].parse().unwrap()).unwrap();
    until("the plugin to be killed", || test_kill_process(hanging).is_err());
    agent.wait_ready();
    assert_eq!(runs(&node), 3);
}

#[test]
fn a_plugin_runs_again_when_its_token_expires() {
    let expired = json!({"token": "expired", "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let fresh = json!({"token": ADMIN, "expirationTimestamp": "2120-01-01T00:00:00Z"});
    let node = with_plugin(&Cluster::shared().url(), &[expired, fresh]);
    let ended = run(&mut command(&node, "wait --for=deleted pod/absent"));
    assert_eq!((ended.code, runs(&node)), (Some(0), 2), "{}", ended.stderr);
}

#[test]
fn a_plugins_credential_outlives_a_connection() {
    let proxy = Proxy::to(Cluster::shared());
    let node = with_plugin(&proxy.url(), &[json!({"token": ADMIN})]);
    let agent = node.start(LOG);
    proxy.cut();
    agent.wait_log("lost the API server");
    proxy.reconnect();
    node.create("a");
    assert_eq!((agent.wait_events(1).len(), runs(&node)), (1, 1));
}

#[cfg(target_os = "linux")]
#[test]
fn a_plugin_gets_the_terminal_unless_it_never_wants_one() {
    let node = with_plugin(&Cluster::shared().url(), &[json!({"token": ADMIN}), json!({"token": ADMIN})]);
    let config = fs::read_to_string(&node.kubeconfig).unwrap();
    for mode in ["IfAvailable", "Never"] {
        let with_mode = config.replace(r#""command""#, &format!(r#""interactiveMode":"{mode}","command""#));
        fs::write(&node.kubeconfig, with_mode).unwrap();
        let terminal = File::open("/dev/ptmx").unwrap();
        assert_eq!(run(command(&node, "wait --for=deleted pod/absent").stdin(terminal)).code, Some(0));
    }
    let told = node.lines("runs", 2);
    assert!(told[0].ends_with(r#"{"interactive":true}} terminal"#), "{told:?}");
    assert!(told[1].ends_with(r#"{"interactive":false}} "#), "{told:?}");
}

#[test]
fn a_file_or_a_plugin_with_no_end_is_refused() {
    let mut node = Node::new();
    for (user, words) in [
        (json!({"tokenFile": "/dev/zero"}), "it is over 16 MiB"),
        (json!({"exec": {"command": "yes"}}), "the credential plugin yes failed"),
    ] {
        node.kubeconfig =
            node.cluster.custom_kubeconfig(json!({"server": node.cluster.url()}), user, "default");
        let ended = run(&mut command(&node, "status pod/a"));
        assert!(ended.code == Some(2) && ended.stderr.contains(words), "{}", ended.stderr);
    }
}

/// Gives `node` a kubeconfig whose `cluster` trusts the file `ca`.
fn trust(node: &mut Node, ca: &str, cluster: Value, user: Value) {
    node.write("ca", ca);
    node.kubeconfig = node.cluster.custom_kubeconfig(cluster, user, &node.namespace);
    let paths = [node.cluster.ca_file(), node.path("ca")].map(|path| path.display().to_string());
    let config = fs::read_to_string(&node.kubeconfig).unwrap();
    fs::write(&node.kubeconfig, config.replace(&paths[0], &paths[1])).unwrap();
}

#[test]
fn the_last_token_serves_while_its_file_is_empty() {
    let mut node = Node::new();
    node.write("token", "first");
    let path = node.path("token");
    let user = json!({"tokenFile": path});
    let (front, ca) = Server::with_tls(move |request, out| {
        fs::write(&path, if request.headers["authorization"] == "Bearer first" { "second" } else { "" })?;
        reply(out, "500 Internal Server Error", "")
    });
    trust(&mut node, &ca, json!({"server": front.url}), user);
    let _agent = node.spawn(LOG);
    let sent: Vec<_> = front.wait(3).iter().map(|sent| sent.headers["authorization"].clone()).collect();
    assert_eq!(sent[..3], ["Bearer first", "Bearer second", "Bearer second"]);
}

#[test]
fn tls_server_name_alone_decides_what_the_certificate_is_checked_for() {
    let mut node = Node::new();
    for (certified, name, is_accepted) in [
        ("api.test", "api.test", true),
        ("127.0.0.9", "127.0.0.9", true),
        ("127.0.0.1", "api.test", false),
        ("127.0.0.1", "127.0.0.9", false),
    ] {
        let made = rcgen::generate_simple_self_signed([certified.to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let front =
            Server::with_certificate(made.cert.der().clone(), key, |_, out| reply(out, "418 Reached", ""));
        let tunnel = Proxy::tunnel_to_port(front.url.rsplit(':').next().unwrap().parse().unwrap());
        for proxy in [String::new(), format!("http://user:p%40ss@127.0.0.1:{}", tunnel.port)] {
            let cluster = json!({"server": front.url, "tls-server-name": name, "proxy-url": proxy});
            trust(&mut node, &made.cert.pem(), cluster, json!({}));
            let said = run(&mut command(&node, "status pod/a")).stderr;
            let expected =
                if is_accepted { "teapot".into() } else { format!("not valid for name \"{name}\"") };
            assert!(said.contains(&expected), "{certified} as {name} through {proxy:?}: {said}");
        }
        assert!(tunnel.connections() > 0 && front.requests().is_empty() != is_accepted);
    }
}

#[test]
fn a_damaged_certificate_in_a_webhooks_ca_file_is_skipped() {
    let (node, (receiver, ca)) = (Node::new(), Server::with_tls(|_, out| reply(out, "200 OK", "")));
    node.write("ca", &format!("{DAMAGED}{ca}"));
    let _agent =
        node.spawn(&format!("listeners: [{{name: a, webhook: {{url: '{}', caFile: ca}}}}]", receiver.url));
    receiver.wait(1);
}

#[test]
fn a_webhook_whose_certificate_is_a_ca_is_refused_with_a_command_that_fixes_it() {
    let node = Node::new();
    let spawn = || {
        let certificate = CertificateDer::from_pem_file(node.path("CERT")).unwrap();
        let key = PrivateKeyDer::from_pem_file(node.path("KEY")).unwrap();
        let receiver = Server::with_certificate(certificate, key, |_, out| reply(out, "200 OK", ""));
        let config = format!("listeners: [{{name: a, webhook: {{url: '{}', caFile: CERT}}}}]", receiver.url);
        (node.spawn(&config), receiver)
    };
    shell(
        node.dir.path(),
        "openssl ecparam -genkey -name prime256v1 -out KEY
         openssl req -x509 -key KEY -subj /CN=a -addext subjectAltName=IP:127.0.0.1 -out CERT",
    );
    let (agent, receiver) = spawn();
    let cause = agent.wait_log("delivery failed")["cause"].as_str().unwrap().to_owned();
    assert!(cause.contains("marked as a CA") && receiver.requests().is_empty(), "{cause}");
    drop(agent);

    shell(node.dir.path(), &cause.split('`').nth(1).unwrap().replace("DNS:HOST", "IP:127.0.0.1"));
    let (_agent, receiver) = spawn();
    receiver.wait(1);
}
