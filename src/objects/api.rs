//! Reading objects of any kind from the API server, with a deadline on every request.

use std::time::Duration;

use http::header::ACCEPT;
use kube::{
    client::Body,
    core::{ApiResource, DynamicObject, ListMeta, Resource as _, request},
};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tokio::time::{Instant, timeout};

use super::{
    error::ReadError,
    object::{quote, text},
};
use crate::{
    k8s::{
        ApiClient, ApiError, ApiRequest, Cluster, Collection, ConnectError,
        framing::{self, LineSplitter, MAX_OBJECT_BYTES},
    },
    util::duration,
};

const DEADLINE: Duration = Duration::from_secs(30);
/// Watches are short, because over HTTP/1.1 only a missed end shows that the connection is dead.
const WATCH_LENGTH: Duration = Duration::from_secs(60);
/// An API server that has just started refuses everyone until it has loaded its roles.
const WARM_UP: Duration = Duration::from_secs(15);
/// kubectl's page size.
const PAGE: u32 = 500;
/// Above a full page of the largest objects that etcd stores.
const MAX_RESPONSE_BYTES: usize = 1 << 30;

/// One connection to the API server.
pub(crate) struct Api {
    cluster: Cluster,
    client: ApiClient,
    last_unreachable: Mutex<Option<Instant>>,
}

#[derive(Clone)]
pub(super) struct ResourceType {
    pub(super) api: ApiResource,
    pub(super) namespaced: bool,
}

/// A request, unless a name or a selector makes none.
type Built = Result<ApiRequest, request::Error>;

/// Which objects to read.
pub(super) struct Query {
    pub(super) collection: Collection,
    /// For messages, such as `pods in the namespace shop`.
    description: String,
}

impl Api {
    /// It sends nothing yet. Only the command's own timeout bounds the credential plugin.
    pub(crate) async fn connect(cluster: Cluster) -> Result<Self, ConnectError> {
        Ok(Self { client: ApiClient::connect(&cluster).await?, cluster, last_unreachable: Mutex::default() })
    }

    /// The namespace of a target that names none.
    pub(crate) fn default_namespace(&self) -> String {
        Some(self.cluster.default_namespace()).filter(|name| !name.is_empty()).unwrap_or("default".into())
    }

    /// A second connection to the same server.
    pub(super) async fn another(&self) -> Result<Self, ReadError> {
        let api =
            Self::connect(self.cluster.clone()).await.map_err(|error| ReadError::Fatal(error.to_string()))?;
        // Until one request has found that the server speaks HTTP/2, each would dial by itself.
        // Whatever fails here fails again for those, and is reported then.
        let _ = api.get_path("/version", "application/json").await;
        Ok(api)
    }

    /// Whether the server may have only just started, so that its "no" cannot be trusted yet.
    pub(super) fn is_warming_up(&self) -> bool {
        self.last_unreachable.lock().is_some_and(|then| then.elapsed() < WARM_UP)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, query: &Query, name: &str) -> Result<T, ReadError> {
        decode(&self.fetch(query.collection.get(name), &query.permission("get")).await?)
    }

    /// Reads a path that is no object's.
    pub(super) async fn get_path(&self, path: &str, accept: &str) -> Result<Vec<u8>, ReadError> {
        let request = http::Request::get(path).header(ACCEPT, accept).body(Vec::new());
        self.fetch(request.map_err(request::Error::BuildRequest), &format!("get {path}")).await
    }

    /// Hands every object to `each`, and gives the list's version. After a failure, what it was handed
    /// is not the whole list. Each page has a deadline; the command's timeout bounds their number.
    pub(super) async fn list(
        &self,
        query: &Query,
        mut each: impl FnMut(&Value),
    ) -> Result<String, ReadError> {
        let mut next = None;
        loop {
            let page = self.page(query, PAGE, next, &mut each).await?;
            next = page.continue_;
            if next.is_none() {
                return Ok(page.resource_version.unwrap_or_default());
            }
        }
    }

    /// The `continue_` of the result is `None` on the last page.
    pub(super) async fn page(
        &self,
        query: &Query,
        limit: u32,
        from: Option<String>,
        mut each: impl FnMut(&Value),
    ) -> Result<ListMeta, ReadError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: ListMeta,
            // Required, though it may be null: an answer without it must not pass for an empty list.
            #[serde(borrow, deserialize_with = "Option::deserialize")]
            items: Option<Vec<&'a RawValue>>,
        }
        let body = self.fetch(query.collection.list(Some(limit), from), &query.permission("list")).await?;
        let Page { mut metadata, items } = decode(&body)?;
        for item in items.unwrap_or_default() {
            each(&decode(item.get().as_bytes())?);
        }
        metadata.continue_.take_if(|token| token.is_empty());
        Ok(metadata)
    }

    /// Hands each event's type and object to `each`, until that returns false or the watch ends.
    /// Gives the version to resume from, or `None` if only a new list will do.
    pub(super) async fn watch(
        &self,
        query: &Query,
        mut version: String,
        mut each: impl FnMut(&str, &Value) -> bool,
    ) -> Result<Option<String>, ReadError> {
        let request = query.collection.watch(&version, WATCH_LENGTH.as_secs() as u32);
        let permission = query.permission("watch");
        let classify = |error| self.classify(error, &permission);
        let events = async {
            let mut body = self.open(request, &permission).await?;
            let mut lines = LineSplitter::new(MAX_OBJECT_BYTES);
            while let Some(chunk) = framing::next_chunk(&mut body).await.map_err(classify)? {
                lines.push(chunk);
                while let Some(line) = lines.next_line().map_err(|error| classify(error.into()))? {
                    let event: Value = decode(line)?;
                    let (kind, object) = (text(&event["type"]), &event["object"]);
                    if kind == "ERROR" {
                        return Ok(None);
                    }
                    version = text(&object["metadata"]["resourceVersion"]).to_owned();
                    if kind != "BOOKMARK" && !each(kind, object) {
                        return Ok(Some(version));
                    }
                }
            }
            Ok(Some(version).filter(|version| !version.is_empty()))
        };
        timeout(WATCH_LENGTH + DEADLINE, events).await.unwrap_or_else(|_| Err(self.silent()))
    }

    /// A whole response. `permission` is what the request needs, in words.
    async fn fetch(&self, request: Built, permission: &str) -> Result<Vec<u8>, ReadError> {
        let whole = async {
            let body = self.open(request, permission).await?;
            framing::read_all(body, MAX_RESPONSE_BYTES)
                .await
                .map_err(|error| self.classify(error, permission))
        };
        timeout(DEADLINE, whole).await.unwrap_or_else(|_| Err(self.silent()))
    }

    async fn open(&self, request: Built, permission: &str) -> Result<Body, ReadError> {
        let request =
            request.map_err(|error| ReadError::Usage(format!("cannot ask to {permission}: {error}")))?;
        let response = self.client.send(request).await.map_err(|error| self.classify(error, permission))?;
        Ok(response.into_body())
    }

    /// Decides whether another try can help, and says what to do if not.
    fn classify(&self, error: ApiError, permission: &str) -> ReadError {
        let ApiError::Refused { code, message, names_object, retry_after } = error else {
            return match error {
                ApiError::Connection(cause) => self.unreachable(&cause),
                other => ReadError::transient(format!("cannot {permission}: {other}")),
            };
        };
        let said = quote(&message);
        let cause = format!("cannot {permission}: {said}");
        match code {
            401 | 403 if self.is_warming_up() => ReadError::transient(cause),
            401 => ReadError::Fatal(format!(
                "the API server does not accept the credentials ({said}); renew them, or pass --kubeconfig"
            )),
            403 => ReadError::Forbidden(format!(
                "missing the permission to {permission}; grant it with a role and a binding\n\
                 the API server said: {said}"
            )),
            404 if names_object => ReadError::NoObject,
            404 => ReadError::NoType,
            400 | 422 => ReadError::Usage(format!("{cause}; check the selectors")),
            408 | 410 | 429 | 500.. => ReadError::Transient { cause, wait: retry_after.unwrap_or_default() },
            _ => ReadError::Fatal(cause),
        }
    }

    fn silent(&self) -> ReadError {
        self.unreachable(&format!("no answer in {}", duration::show(DEADLINE)))
    }

    fn unreachable(&self, cause: &str) -> ReadError {
        *self.last_unreachable.lock() = Some(Instant::now());
        ReadError::transient(format!("cannot reach the API server: {cause}"))
    }
}

impl Query {
    /// All objects of a type. A type that has no namespaces ignores `namespace`.
    pub(super) fn new(resource: &ResourceType, namespace: Option<&str>) -> Self {
        let namespace = namespace.filter(|_| resource.namespaced);
        let (plural, group) = (&resource.api.plural, &resource.api.group);
        let dot = if group.is_empty() { "" } else { "." };
        let description = match namespace {
            Some(namespace) => format!("{plural}{dot}{group} in the namespace {namespace}"),
            None => format!("{plural}{dot}{group} cluster-wide"),
        };
        let path = DynamicObject::url_path(&resource.api, namespace);
        Self { collection: Collection { path, ..Collection::default() }, description }
    }

    fn permission(&self, verb: &str) -> String {
        format!("{verb} {}", self.description)
    }
}

/// serde's own message can quote the input.
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, ReadError> {
    serde_json::from_slice(bytes).map_err(|_| ReadError::transient("the API server's answer does not decode"))
}
