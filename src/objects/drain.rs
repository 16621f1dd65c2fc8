//! Telling a node that is being emptied from one whose agent is merely restarting.

use k8s_openapi::api::core::v1::Node;
use kube::core::ApiResource;

use super::{
    api::{Api, Query, ResourceType},
    error::ReadError,
};
use crate::util::backoff::Backoff;

/// What Kubernetes, Cluster Autoscaler, Karpenter (new and old) and GKE put on a node that is to go.
const REMOVAL_TAINTS: [&str; 7] = [
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/shutdown",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "cloud.google.com/impending-node-termination",
];

/// The sign that the node is draining, if there is one. `retrying` hears of each transient failure.
pub(crate) async fn check(
    api: &Api,
    node: &str,
    retrying: &dyn Fn(&ReadError),
) -> Result<Option<String>, ReadError> {
    let query = Query::new(&ResourceType { api: ApiResource::erase::<Node>(&()), namespaced: false }, None);
    let mut backoff = Backoff::default();
    loop {
        match api.get(&query, node).await {
            Ok(node) => return Ok(sign(&node)),
            Err(ReadError::NoObject) => return Ok(Some("is deleted already, or its name is wrong".into())),
            Err(failure) => {
                let pause = failure.pause(&mut backoff)?;
                retrying(&failure);
                tokio::time::sleep(pause).await;
            }
        }
    }
}

fn sign(node: &Node) -> Option<String> {
    if node.metadata.deletion_timestamp.is_some() {
        return Some("is being deleted".into());
    }
    // A kubelet that stops its pods ahead of a shutdown neither cordons nor taints its node.
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let says_shutdown = |message: &String| message.contains("node is shutting down");
    if conditions.any(|c| c.type_ == "Ready" && c.status != "True" && c.message.iter().any(says_shutdown)) {
        return Some("is shutting down".into());
    }
    let spec = node.spec.as_ref()?;
    if spec.unschedulable == Some(true) {
        return Some("is cordoned".into());
    }
    let mut keys = spec.taints.iter().flatten().map(|taint| taint.key.as_str());
    keys.find(|key| REMOVAL_TAINTS.contains(key)).map(|key| format!("has the taint {key}"))
}
