//! Finds the pods that make a file's render fail, so that one pod cannot stop the file for all.

use std::{
    collections::{HashMap, HashSet},
    io,
    ops::Range,
    sync::Arc,
};

use minijinja::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;

use super::{Template, explain};
use crate::{
    model::{Event, Notification, Pod},
    util::jinja::limits,
};

/// A record that the template failed on. It was taken out of `pods` and `events`.
#[derive(Debug)]
pub(crate) struct LeftOut {
    pub pod: Arc<Pod>,
    pub cause: String,
}

/// The records that fail alone, by where in the template they do.
type Suspects = HashMap<Option<Range<usize>>, Vec<LeftOut>>;

impl Template {
    /// Renders without the pods that it fails on, and blocks until it is done or `abandoned`. `restart` discards
    /// what `output` has got. The owner of `output` must keep the cause of its errors.
    ///
    /// Each pod is tried alone only once, and each further render gets past one more place in the template.
    /// So the cost does not grow with the number of pods that fail.
    pub(in crate::listener) fn render_leaving_out<W: io::Write>(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        output: &mut W,
        restart: impl Fn(&mut W),
    ) -> Result<Vec<LeftOut>, String> {
        let explain = |error: Error| explain(&error, &self.source.text);
        let Err(mut error) = self.write(notification, abandoned, output) else { return Ok(Vec::new()) };
        if is_final(&error, abandoned) {
            return Err(explain(error));
        }
        let mut suspects = self.suspects(notification, abandoned).map_err(explain)?;
        let (mut rest, mut left_out) = (notification.clone(), Vec::new());
        // A pod that fails alone at another place may only miss the other pods there.
        while let Some(culprits) = suspects.remove(&error.range()) {
            let records: HashSet<_> = culprits.iter().map(|culprit| Arc::as_ptr(&culprit.pod)).collect();
            let stays = |pod: &Arc<Pod>| !records.contains(&Arc::as_ptr(pod));
            rest.pods = rest.pods.iter().filter(|pod| stays(pod)).cloned().collect();
            rest.events.retain(|event| stays(&event.pod));
            left_out.extend(culprits);
            if rest.pods.is_empty() && !notification.pods.is_empty() {
                break;
            }
            restart(output);
            error = match self.write(&rest, abandoned, output) {
                Ok(()) => return Ok(left_out),
                Err(error) if is_final(&error, abandoned) => return Err(explain(error)),
                Err(error) => error,
            };
        }
        Err(explain(error))
    }

    /// It goes by record, not by UID: the old record in a delete must not cost a pod its place in `pods`.
    fn suspects(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
    ) -> Result<Suspects, Error> {
        let mut events: HashMap<_, Vec<Event>> = HashMap::new();
        for event in &notification.events {
            events.entry(Arc::as_ptr(&event.pod)).or_default().push(event.clone());
        }
        let in_view = notification.pods.iter().map(|pod| (pod, true));
        let records = in_view.chain(notification.events.iter().map(|event| (&event.pod, false)));
        let (mut alone, mut tried, mut suspects) = (notification.clone(), HashSet::new(), Suspects::new());
        for (pod, in_view) in records.filter(|(pod, _)| tried.insert(Arc::as_ptr(pod))) {
            // Twice, so that it is both the first and the last of a loop, and neither.
            alone.pods = if in_view { [pod.clone(), pod.clone()].into() } else { [].into() };
            alone.events = events.remove(&Arc::as_ptr(pod)).unwrap_or_default();
            alone.events.extend_from_within(..);
            match self.write(&alone, abandoned, &mut io::sink()) {
                Ok(()) if abandoned.is_cancelled() => break,
                Ok(()) => {}
                Err(error) if is_final(&error, abandoned) => return Err(error),
                Err(error) => {
                    let suspect = LeftOut { pod: pod.clone(), cause: explain(&error, &self.source.text) };
                    suspects.entry(error.range()).or_default().push(suspect);
                }
            }
        }
        Ok(suspects)
    }
}

/// Whether no pod is to blame.
fn is_final(error: &Error, abandoned: &CancellationToken) -> bool {
    abandoned.is_cancelled() || limits::exceeded(error) || error.kind() == ErrorKind::WriteFailure
}
