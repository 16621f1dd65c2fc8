//! The `log` listener: one line per event.

use tracing::info;

use super::{Listener, ListenerError};
use crate::{
    logging,
    model::{Event, Notification},
};

/// Few enough that the lines of 64 listeners fit in the log's queue together.
const LINES_AT_ONCE: usize = 64;

pub(super) struct LogListener;

impl Listener for LogListener {
    /// The sink's timeout is the deadline of every wait here.
    async fn notify(&mut self, notification: &Notification) -> Result<(), ListenerError> {
        for events in notification.events.chunks(LINES_AT_ONCE) {
            // Without this, each retry would queue the same lines behind a blocked one.
            logging::flushed().await;
            let dropped = logging::DROPPED.get();
            events.iter().for_each(|event| log(notification, event));
            logging::flushed().await;
            if logging::DROPPED.get() > dropped {
                return Err("standard error did not take every line; check what reads it".into());
            }
        }
        Ok(())
    }
}

fn log(notification: &Notification, Event { kind, reason, pod }: &Event) {
    info!(
        target: logging::EVENTS,
        listener = notification.listener,
        "type" = %kind,
        %reason,
        namespace = pod.namespace,
        name = pod.name,
        uid = pod.uid,
        ips = pod.ips.join(","),
        sequence = notification.sequence,
        pod = pod.title(),
        event = %kind,
        "pod {kind}"
    );
}
