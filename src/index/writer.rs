//! Applies the informer's events to the index.

use std::{mem, sync::Arc};

use tracing::{info, warn};

use super::PodIndex;
use crate::{informer::WatchEvent, reconcile::Observed};

pub(crate) struct Writer {
    index: Arc<PodIndex>,
    node: String,
    /// The items of the list under way.
    list: Vec<Observed>,
}

impl Writer {
    pub(crate) fn new(index: Arc<PodIndex>, node: String) -> Self {
        Self { index, node, list: Vec::new() }
    }

    pub(crate) fn apply(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::ListStarted => self.list.clear(),
            WatchEvent::ListItem(observed) => self.list.push(self.index.share(observed)),
            WatchEvent::ListDone { routine } => self.commit_list(routine),
            WatchEvent::Updated(observed) => self.index.update(observed),
            WatchEvent::Deleted(observed) => self.index.delete(observed),
            WatchEvent::Failed(cause) => {
                self.list = Vec::new();
                *self.index.last_failure.lock() = Some(cause);
            }
        }
    }

    fn commit_list(&mut self, routine: bool) {
        let (first, pods) = (!self.index.is_listed(), self.list.len());
        let differences = self.index.replace(mem::take(&mut self.list));
        if first && pods == 0 {
            warn!(node = self.node, "the node has no pods; check that its name is right");
        } else if first {
            info!(pods, "listed the node's pods");
        } else if !routine {
            info!(pods, differences, "listed the node's pods again after a gap in the watch");
        } else if differences > 0 {
            info!(pods, differences, "the safety relist found differences");
        }
    }
}
