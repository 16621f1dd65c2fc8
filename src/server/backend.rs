//! What the routes answer from.

use std::sync::Arc;

use crate::{
    host::Proc,
    index::PodIndex,
    metrics::Metrics,
    notifier::{Listeners, Readiness, Resyncs},
};

#[derive(Clone)]
pub(crate) struct Backend {
    pub index: Arc<PodIndex>,
    pub listeners: Arc<Listeners>,
    pub readiness: Arc<Readiness>,
    pub resyncs: Resyncs,
    pub metrics: Arc<Metrics>,
    pub proc: Option<Arc<Proc>>,
}
