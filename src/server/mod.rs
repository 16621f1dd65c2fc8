//! The TCP port and the Unix socket: binding them, and keeping their connections within bounds.

mod filter;
mod routes;
mod watch;

use std::{
    collections::VecDeque,
    convert::Infallible,
    fs::{self, Permissions},
    future::pending,
    io,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener},
    sync::OwnedSemaphorePermit,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::agent::Shared;
use routes::Routes;

/// Connections that hold no watch or resync. One more closes the oldest, so idle clients cannot
/// keep a probe out; together with the other limits this stays below 1,024 open files.
const MOST_BRIEF: usize = 256;
/// For a request to arrive and its answer to be read.
const BRIEF: Duration = Duration::from_secs(10);
/// The largest request head, and the most that waits to be written.
const BUFFER: usize = 16 * 1024;

pub(crate) struct Servers {
    tcp: Option<TcpListener>,
    socket: Option<Socket>,
}

/// A bound socket, whose file goes when it does.
struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

/// One connection's right to stay open.
#[derive(Default)]
struct Lease {
    close: CancellationToken,
    held: AtomicBool,
}

/// Keeps a connection past `BRIEF`, on a permit that limits how many may be.
struct Hold {
    lease: Arc<Lease>,
    _permit: OwnedSemaphorePermit,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Servers {
    pub(crate) fn bind(http: Option<SocketAddr>, socket: Option<&Path>) -> Result<Self, String> {
        let tcp = http.map(|address| {
            bind_tcp(address).map_err(|error| {
                format!("cannot listen on {address}: {error}; free the port, or change server.http")
            })
        });
        let socket = socket.map(|path| {
            Socket::bind(path).map_err(|error| {
                format!("cannot listen on {}: {error}; correct that, or change server.socket", path.display())
            })
        });
        Ok(Self { tcp: tcp.transpose()?, socket: socket.transpose()? })
    }

    pub(crate) async fn serve(self, shared: &Arc<Shared>) -> Infallible {
        let tcp = async {
            let Some(listener) = &self.tcp else { return pending().await };
            accept(Routes::public(shared), || async {
                Ok(Box::new(listener.accept().await?.0) as Box<dyn Stream>)
            })
            .await
        };
        let socket = async {
            let Some(Socket { listener, .. }) = &self.socket else { return pending().await };
            accept(Routes::local(shared), || async {
                Ok(Box::new(listener.accept().await?.0) as Box<dyn Stream>)
            })
            .await
        };
        tokio::select! {
            never = tcp => never,
            never = socket => never,
        }
    }
}

fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address).or_else(|error| match address {
        // A node may have no IPv6.
        SocketAddr::V6(any) if any.ip().is_unspecified() && error.kind() != io::ErrorKind::AddrInUse => {
            std::net::TcpListener::bind((Ipv4Addr::UNSPECIFIED, any.port()))
        }
        _ => Err(error),
    })?;
    listener.set_nonblocking(true)?;
    info!(address = listener.local_addr()?.to_string(), "serving probes and metrics");
    TcpListener::from_std(listener)
}

impl Socket {
    fn bind(path: &Path) -> io::Result<Self> {
        if let Ok(old) = fs::symlink_metadata(path) {
            if !old.file_type().is_socket() {
                return Err(io::Error::other("a file that is no socket is in the way"));
            }
            match std::os::unix::net::UnixStream::connect(path) {
                Ok(_) => return Err(io::Error::other("another process is serving on it")),
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(path)?,
                Err(error) => return Err(error),
            }
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let socket = Self { listener: UnixListener::bind(path)?, path: path.to_owned() };
        fs::set_permissions(path, Permissions::from_mode(0o660))?;
        info!(socket = path.display().to_string(), "serving the node-local API");
        Ok(socket)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // The next start replaces a file that is left.
        let _ = fs::remove_file(&self.path);
    }
}

async fn accept<F: Future<Output = io::Result<Box<dyn Stream>>>>(
    routes: Arc<Routes>,
    next: impl Fn() -> F,
) -> Infallible {
    let all = CancellationToken::new();
    let _close_all = all.clone().drop_guard();
    let mut leases: VecDeque<Arc<Lease>> = VecDeque::new();
    let mut failing = false;
    loop {
        let stream = match next().await {
            Ok(stream) => stream,
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    warn!(
                        cause = error.to_string(),
                        "cannot accept connections; check the limit on open files"
                    );
                }
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        failing = false;
        leases.retain(|lease| !lease.close.is_cancelled());
        let brief = || leases.iter().filter(|lease| !lease.held.load(Ordering::Relaxed));
        if brief().count() >= MOST_BRIEF {
            brief().take(1).for_each(|oldest| oldest.close.cancel());
        }
        let lease = Arc::new(Lease { close: all.child_token(), ..Lease::default() });
        leases.push_back(lease.clone());
        tokio::spawn(converse(stream, routes.clone(), lease));
        // Lets the connections that have a request be answered before a flood pushes them out.
        tokio::task::yield_now().await;
    }
}

/// Serves one request.
async fn converse(stream: Box<dyn Stream>, routes: Arc<Routes>, lease: Arc<Lease>) {
    let _closed = lease.close.clone().drop_guard();
    let service = service_fn(|request| async { Ok::<_, Infallible>(routes.answer(request, &lease).await) });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(stream), service);
    let overstay = async {
        // A connection that was held gets a whole further turn, for its answer to be read.
        let mut was_held = true;
        while was_held {
            was_held = lease.held.load(Ordering::Relaxed);
            sleep(BRIEF).await;
            was_held |= lease.held.load(Ordering::Relaxed);
        }
    };
    tokio::select! {
        // A client's faults are the client's to report.
        _ = connection => {}
        () = overstay => {}
        () = lease.close.cancelled() => {}
    }
}

impl Hold {
    fn new(lease: &Arc<Lease>, permit: OwnedSemaphorePermit) -> Self {
        lease.held.store(true, Ordering::Relaxed);
        Self { lease: lease.clone(), _permit: permit }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.lease.held.store(false, Ordering::Relaxed);
    }
}
