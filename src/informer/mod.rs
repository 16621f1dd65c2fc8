//! One list and one watch of the node's pods, kept going for ever.

mod outage;
mod resources;
pub(crate) mod stream;
mod truncation;
mod wire;

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::Version;
use kube::{client::Body, core::request};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::debug;

use crate::{
    k8s::{
        ApiClient, ApiError, ApiRequest, Cluster, Collection, ConnectError,
        framing::{self, LineSplitter, MAX_OBJECT_BYTES},
        within,
    },
    metrics::Metrics,
    reconcile::Observed,
    util::{
        backoff::{self, Backoff},
        duration,
    },
};
use outage::Outage;
use stream::{Item, ListDecoder, WatchLine};
use truncation::TruncationLog;

/// How long an answer may keep us waiting; with one first pause, it is replaced within 30 s.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(25);
/// Without HTTP/2's pings, only a watch that is due to end shows that its connection lives.
const WATCH_WITHOUT_PINGS: Duration = Duration::from_secs(20);
const SHORTEST_WATCH: Duration = Duration::from_secs(300);
/// A watch that lasted this long was healthy, so its end starts the backoff afresh.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
/// A restart of the API server expires every watch at once, and a list is the costly request.
const RELIST_SPREAD: Duration = Duration::from_secs(10);
/// When a safety list fails, the watch goes on for this long before the next try.
const RELIST_RETRY: Duration = Duration::from_secs(60);
/// Ends a list that trickles in for ever. The API server's own default is 60 s.
const LIST_TIMEOUT: Duration = Duration::from_secs(300);

/// What the informer learns, in order.
pub(crate) enum WatchEvent {
    /// A list begins. Whatever an unfinished one gave is void.
    ListStarted,
    /// One item of the list, which counts only once the list is done.
    ListItem(Observed),
    /// The list was whole, so a pod that it lacks is gone. `routine` marks the safety relist.
    ListDone {
        routine: bool,
    },
    Updated(Observed),
    Deleted(Observed),
    /// A request failed, with this cause and remedy. It ends any list.
    Failed(String),
}

type Emit<'a> = &'a mut (dyn FnMut(WatchEvent) + Send);

pub(crate) struct Informer {
    cluster: Cluster,
    pods: Collection,
    relist_every: Duration,
    metrics: Arc<Metrics>,
    /// Dropped on failure, so that the next try has a new connection and rotated credentials.
    client: Option<ApiClient>,
    /// Whether the last answer came over HTTP/2.
    pings: bool,
    backoff: Backoff,
    outage: Outage,
    truncations: TruncationLog,
}

/// Where the watch resumes.
struct ResumePoint {
    version: String,
    relist_at: Instant,
}

impl Informer {
    pub(crate) async fn new(
        node: &str,
        cluster: Cluster,
        relist_every: Duration,
        metrics: Arc<Metrics>,
    ) -> Result<Self, ConnectError> {
        let client = Some(ApiClient::connect_within(&cluster, RESPONSE_TIMEOUT).await?);
        let pods = Collection {
            path: "/api/v1/pods".into(),
            field_selector: Some(format!("spec.nodeName={node}")),
            ..Collection::default()
        };
        let (backoff, outage, truncations) = Default::default();
        Ok(Self { cluster, pods, relist_every, metrics, client, pings: false, backoff, outage, truncations })
    }

    pub(crate) async fn run(mut self, mut emit: impl FnMut(WatchEvent) + Send) -> Infallible {
        let emit: Emit<'_> = &mut emit;
        let mut position: Option<ResumePoint> = None;
        loop {
            match &mut position {
                Some(at) if Instant::now() < at.relist_at => {
                    let started = Instant::now();
                    let outcome = self.watch(at, emit).await;
                    self.metrics.watch_restarted(restart_reason(&outcome));
                    if outcome.is_ok() || started.elapsed() >= HEALTHY_AFTER {
                        self.backoff = Backoff::default();
                    }
                    if let Err(error) = outcome {
                        position = position.filter(|_| can_resume(&error));
                        self.pause("watch", &error, emit).await;
                    }
                }
                _ => match within(LIST_TIMEOUT, self.list(position.is_some(), emit)).await {
                    Ok(listed) => position = Some(listed),
                    Err(error) => {
                        self.pause("list", &error, emit).await;
                        if let Some(at) = &mut position {
                            at.relist_at = Instant::now() + self.relist_every.min(RELIST_RETRY);
                        }
                    }
                },
            }
        }
    }

    /// Even a routine end waits a little, because a restart sends the whole fleet here at once.
    async fn pause(&mut self, verb: &str, error: &ApiError, emit: Emit<'_>) {
        self.metrics.watch_healthy.set(0);
        let mut pause = match error {
            ApiError::Refused { code: 410, .. } => backoff::between(Duration::ZERO, RELIST_SPREAD),
            _ => self.backoff.pause(),
        };
        if let ApiError::Refused { retry_after: Some(asked), .. } = error {
            pause = pause.max(backoff::between(*asked, asked.mul_f64(1.25)));
        }
        // A healthy server ends watches too, as it restarts or compacts its history.
        if matches!(error, ApiError::WatchEnded | ApiError::Refused { code: 410, .. }) {
            debug!(cause = error.to_string(), retry_in = duration::show(pause), "the watch ended");
        } else {
            emit(WatchEvent::Failed(self.outage.failed(verb, error, pause)));
        }
        if error.needs_new_client() {
            self.client = None;
        }
        sleep(pause).await;
    }

    async fn list(&mut self, routine: bool, emit: Emit<'_>) -> Result<ResumePoint, ApiError> {
        let mut body = self.send("list", self.pods.list(None, None)).await?;
        let mut decoder = ListDecoder::default();
        emit(WatchEvent::ListStarted);
        self.truncations.list_started();
        let mut each = |item: Item| emit(WatchEvent::ListItem(self.inspect(item.observed)));
        while let Some(bytes) = within(RESPONSE_TIMEOUT, framing::next_chunk(&mut body)).await? {
            decoder.feed(&bytes, &mut each)?;
        }
        let version = decoder.finish()?;
        if version.is_empty() {
            return Err(ApiError::Undecodable("the list has no resourceVersion".into()));
        }

        emit(WatchEvent::ListDone { routine });
        self.truncations.list_done();
        let relist_in = backoff::between(self.relist_every.mul_f64(0.75), self.relist_every.mul_f64(1.25));
        Ok(ResumePoint { version, relist_at: Instant::now() + relist_in })
    }

    /// Follows one watch until it is due for renewal, or a safety list is.
    async fn watch(&mut self, at: &mut ResumePoint, emit: Emit<'_>) -> Result<(), ApiError> {
        let span = if self.pings {
            backoff::between(SHORTEST_WATCH, 2 * SHORTEST_WATCH)
        } else {
            WATCH_WITHOUT_PINGS
        };
        let started = Instant::now();
        let mut body = self.send("watch", self.pods.watch(&at.version, span.as_secs() as u32)).await?;
        self.outage.over();
        self.metrics.watch_healthy.set(1);

        let idle_timeout = span + (RESPONSE_TIMEOUT - WATCH_WITHOUT_PINGS);
        let mut relist = std::pin::pin!(sleep_until(at.relist_at));
        // Moving one timer is cheaper than a new one for each chunk.
        let mut idle = std::pin::pin!(sleep(idle_timeout));
        let mut lines = LineSplitter::new(MAX_OBJECT_BYTES);
        loop {
            let bytes = tokio::select! {
                biased;
                () = &mut relist => return Ok(()),
                bytes = framing::next_chunk(&mut body) => bytes?,
                () = &mut idle => return Err(ApiError::timed_out(idle_timeout)),
            };
            idle.as_mut().reset(Instant::now() + idle_timeout);
            let Some(bytes) = bytes else {
                return (started.elapsed() >= span.mul_f64(0.8)).then_some(()).ok_or(ApiError::WatchEnded);
            };
            lines.push(bytes);
            while let Some(line) = lines.next_line()? {
                self.apply(line, at, emit)?;
            }
        }
    }

    fn apply(&mut self, line: &[u8], at: &mut ResumePoint, emit: Emit<'_>) -> Result<(), ApiError> {
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        let version = match stream::line(line)? {
            WatchLine::Updated(item) => {
                emit(WatchEvent::Updated(self.inspect(item.observed)));
                item.version
            }
            WatchLine::Deleted(item) => {
                let observed = self.inspect(item.observed);
                self.truncations.deleted(&observed.key);
                emit(WatchEvent::Deleted(observed));
                item.version
            }
            WatchLine::Bookmark(version) => version,
            WatchLine::Error(error) => return Err(error),
        };
        // A watch with no version would start from now, and miss deletes.
        if !version.is_empty() {
            at.version = version;
        }
        self.backoff = Backoff::default();
        Ok(())
    }

    /// Counts or logs what is wrong with a pod.
    fn inspect(&mut self, observed: Observed) -> Observed {
        if observed.pod.is_none() {
            self.metrics.undecodable.inc();
        }
        self.truncations.seen(&observed);
        observed
    }

    async fn send(
        &mut self,
        verb: &'static str,
        request: Result<ApiRequest, request::Error>,
    ) -> Result<Body, ApiError> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let client = match &self.client {
            Some(client) => client,
            None => self.client.insert(ApiClient::connect_within(&self.cluster, RESPONSE_TIMEOUT).await?),
        };
        let outcome = within(RESPONSE_TIMEOUT, client.send(request)).await;
        let code = outcome.as_ref().map_or_else(ApiError::code, |response| Some(response.status().as_u16()));
        self.metrics.api_request(verb, code);
        let response = outcome?;
        self.pings = response.version() == Version::HTTP_2;
        Ok(response.into_body())
    }
}

/// Whether a watch can go on where it was. Otherwise only a list can tell what was missed.
fn can_resume(error: &ApiError) -> bool {
    use ApiError::{Connection, Refused, WatchEnded};
    matches!(error, WatchEnded | Connection(_) | Refused { code: 401 | 403 | 429 | 502 | 503, .. })
}

/// The `reason` label of the restart metric.
fn restart_reason(outcome: &Result<(), ApiError>) -> &'static str {
    match outcome {
        Ok(()) => "renewed",
        Err(ApiError::WatchEnded) => "ended",
        Err(ApiError::Refused { code: 410, .. }) => "expired",
        Err(_) => "error",
    }
}
