//! Finds the pods that make a file's render fail, so that one pod cannot stop the file for all.

use std::{
    collections::{HashMap, HashSet},
    io,
    ops::Range,
    sync::Arc,
};

use tokio_util::sync::CancellationToken;

use super::{Template, TemplateError};
use crate::{
    model::{Event, Notification, Pod},
    util::jinja,
};

/// A record that the template failed on. It was taken out of `pods` and `events`.
#[derive(Debug)]
pub(crate) struct LeftOut {
    pub pod: Arc<Pod>,
    pub cause: String,
}

/// Where in the template it fails.
type Place = Option<Range<usize>>;

impl Template {
    /// Renders without the pods that it fails on, and blocks until it is done or `abandoned`. Each attempt gets
    /// a new output from `open`.
    ///
    /// Each pod is tried alone only once, and each further render gets past one more place in the template.
    /// So the cost does not grow with the number of pods that fail.
    pub(in crate::listener) fn render_leaving_out<W: io::Write>(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        open: impl Fn() -> io::Result<W>,
    ) -> Result<(W, Vec<LeftOut>), TemplateError> {
        let (mut rest, mut left_out, mut suspects) = (notification.clone(), Vec::new(), None);
        loop {
            let mut output = open()?;
            let Err(error) = self.write(&rest, abandoned, &mut output) else { return Ok((output, left_out)) };
            let Some(place) = place(&error) else { return Err(error) };
            let suspects = match &mut suspects {
                Some(suspects) => suspects,
                None => suspects.insert(self.suspects(notification, abandoned)?),
            };
            // A pod that fails alone at another place may only miss the other pods there.
            let Some(culprits) = suspects.remove(&place) else { return Err(error) };
            let records: HashSet<_> = culprits.iter().map(|culprit| Arc::as_ptr(&culprit.pod)).collect();
            let stays = |pod: &Arc<Pod>| !records.contains(&Arc::as_ptr(pod));
            rest.pods = rest.pods.iter().filter(|pod| stays(pod)).cloned().collect();
            rest.events.retain(|event| stays(&event.pod));
            left_out.extend(culprits);
            if rest.pods.is_empty() && !notification.pods.is_empty() {
                return Err(error);
            }
        }
    }

    /// The records that fail alone. It does not go by UID: the old record in a delete must not cost a pod its
    /// place in `pods`.
    fn suspects(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
    ) -> Result<HashMap<Place, Vec<LeftOut>>, TemplateError> {
        let mut events: HashMap<_, Vec<Event>> = HashMap::new();
        for event in &notification.events {
            events.entry(Arc::as_ptr(&event.pod)).or_default().push(event.clone());
        }
        let in_view = notification.pods.iter().map(|pod| (pod, true));
        let records = in_view.chain(notification.events.iter().map(|event| (&event.pod, false)));
        let (mut alone, mut tried) = (notification.clone(), HashSet::new());
        let mut suspects: HashMap<_, Vec<_>> = HashMap::new();
        for (pod, in_view) in
            records.filter(|(pod, _)| tried.insert(Arc::as_ptr(pod)) && !abandoned.is_cancelled())
        {
            // Twice, so that it is both the first and the last of a loop, and neither.
            alone.pods = if in_view { [pod.clone(), pod.clone()].into() } else { [].into() };
            alone.events = events.remove(&Arc::as_ptr(pod)).unwrap_or_default();
            alone.events.extend_from_within(..);
            let Err(error) = self.write(&alone, abandoned, &mut io::sink()) else { continue };
            let Some(place) = place(&error) else { return Err(error) };
            suspects.entry(place).or_default().push(LeftOut { pod: pod.clone(), cause: error.to_string() });
        }
        Ok(suspects)
    }
}

/// `None` if no pod is to blame.
fn place(error: &TemplateError) -> Option<Place> {
    match error {
        TemplateError::Failed(error) if !jinja::is_limit(error) => Some(error.range()),
        _ => None,
    }
}
