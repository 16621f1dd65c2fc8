//! A loopback HTTP server that a test scripts: a webhook's receiver, or a front for the API server.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer},
};
use serde_json::Value;

use super::{
    cluster::{ADMIN, Cluster},
    crypto, http, until_some,
};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// With lower-case names.
    pub headers: HashMap<String, String>,
    pub body: String,
    pub at: Instant,
}

/// Writes the whole answer to a request; the connection closes afterwards.
pub trait Script: Fn(&Request, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static {}
impl<T: Fn(&Request, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static> Script for T {}

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Server {
    pub fn start(script: impl Script) -> Self {
        Self::listen(None, script)
    }

    pub fn agreeing() -> Self {
        Self::start(|_, out| reply(out, "200 OK", ""))
    }

    /// Serves HTTPS, and returns the certificate to trust.
    pub fn with_tls(script: impl Script) -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        (Self::with_certificate(made.cert.der().clone(), key.into(), script), made.cert.pem())
    }

    pub fn with_certificate(
        certificate: CertificateDer<'static>,
        key: PrivateKeyDer<'static>,
        script: impl Script,
    ) -> Self {
        let builder =
            ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().unwrap();
        let config = builder.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap();
        Self::listen(Some(config.into()), script)
    }

    fn listen(tls: Option<Arc<ServerConfig>>, script: impl Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let server = Self { url, requests: Arc::default() };
        let (requests, script) = (server.requests.clone(), Arc::new(script));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, script, tls) = (requests.clone(), script.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => {
                        let mut stream = StreamOwned::new(ServerConnection::new(tls).unwrap(), stream);
                        answer(&mut stream, &requests, &*script)?;
                        // It ends a body that has no length.
                        stream.conn.send_close_notify();
                        stream.flush()
                    }
                    None => answer(stream, &requests, &*script),
                });
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn wait(&self, count: usize) -> Vec<Request> {
        until_some(&format!("{count} requests"), || {
            Some(self.requests()).filter(|requests| requests.len() >= count)
        })
    }
}

/// `status` may go on with header lines.
pub fn reply(out: &mut dyn Write, status: &str, body: &str) -> io::Result<()> {
    out.write_all(
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .as_bytes(),
    )
}

/// Keeps the connection open and silent for longer than any test runs.
pub fn hang() -> io::Result<()> {
    thread::sleep(Duration::from_secs(3600));
    Ok(())
}

/// Passes a request on to the real API server, and each line of its answer through `edit`.
pub fn forward(
    cluster: &Cluster,
    request: &Request,
    out: &mut dyn Write,
    edit: impl Fn(String) -> String,
) -> io::Result<()> {
    let upstream =
        http().get(cluster.url() + &request.path).header("authorization", format!("Bearer {ADMIN}"));
    let accept = request.headers.get("accept").map_or("*/*", String::as_str);
    let response = upstream.header("accept", accept).call().map_err(io::Error::other)?;
    let (status, kind) = (response.status(), response.headers()["content-type"].to_str().unwrap());
    write!(out, "HTTP/1.1 {status}\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n")?;
    BufReader::new(response.into_body().into_reader())
        .lines()
        .try_for_each(|line| out.write_all((edit(line?) + "\n").as_bytes()))
}

/// The lines of a request's head. It reads nothing past them.
pub fn read_head(stream: &mut impl Read) -> io::Result<Vec<String>> {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_exact(&mut byte)?;
        head.push(byte[0]);
    }
    Ok(String::from_utf8_lossy(&head).trim_end().lines().map(str::to_owned).collect())
}

fn answer(stream: impl Read + Write, requests: &Mutex<Vec<Request>>, script: &impl Script) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head = read_head(&mut stream)?;
    let pairs = head[1..].iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let words: Vec<&str> = head[0].split(' ').collect();
    let request = Request {
        method: words[0].into(),
        path: words[1].into(),
        headers,
        body: String::from_utf8(body).unwrap(),
        at: Instant::now(),
    };
    requests.lock().unwrap().push(request.clone());
    script(&request, stream.get_mut())?;
    stream.get_mut().flush()
}
