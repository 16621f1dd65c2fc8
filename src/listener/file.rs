//! The `file` listener: the view as a file, replaced atomically.

use std::{
    collections::HashSet,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    Argv, Description, LeftOut, Listener, ListenerError, Template, hook, payload::Payload,
    replace::Replacement,
};
use crate::{
    model::Notification,
    util::{atomic, duration, workers::Workers},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FileSettings {
    pub path: PathBuf,
    pub template: Option<Template>,
    pub on_change: Option<Argv>,
    /// Renders and writes.
    pub worker: Workers,
}

pub(super) struct FileListener {
    settings: Arc<FileSettings>,
    timeout: Duration,
    /// The file may have changed since `onChange` last succeeded.
    hook_pending: bool,
    /// The UIDs that the last render left out, with the causes, which have been logged.
    left_out: HashSet<(String, String)>,
}

impl FileSettings {
    pub(super) fn describe(&self, notification: &Notification) -> Result<Description, String> {
        let mut content = Vec::new();
        let left_out = self.render(notification, &CancellationToken::new(), &mut content, Vec::clear)?;
        let content = String::from_utf8_lossy(&content);
        let then = self.on_change.as_ref().map(|argv| format!("then runs {argv}\n")).unwrap_or_default();
        let text = format!("writes {}:\n{}\n{then}", self.path.display(), content.trim_end_matches('\n'));
        Ok(Description { text, left_out })
    }

    fn render<W: Write>(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        output: &mut W,
        restart: impl Fn(&mut W),
    ) -> Result<Vec<LeftOut>, String> {
        match &self.template {
            Some(template) => template.render_leaving_out(notification, abandoned, output, restart),
            None => Payload::pods(notification.pods.clone())
                .try_for_each(|chunk| output.write_all(&chunk))
                .map(|()| Vec::new())
                .map_err(|error| error.to_string()),
        }
    }

    /// Returns whether the file changed, and what it lacks. It blocks on the template and on the disk.
    fn update(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
    ) -> Result<(bool, Vec<LeftOut>), String> {
        let unwritable = |error: io::Error| {
            format!(
                "cannot write {}: {error}; its directory must be writable, and mounted rather than the file itself",
                self.path.display()
            )
        };
        if notification.resync {
            atomic::remove_drafts(&self.path);
        }
        let mut replacement = Replacement::new(&self.path).map_err(unwritable)?;
        let rendered = self.render(notification, abandoned, &mut replacement, Replacement::restart);
        let left_out = replacement.check().map_err(unwritable).and(rendered)?;
        Ok((replacement.finish(abandoned).map_err(unwritable)?, left_out))
    }
}

impl FileListener {
    pub(super) fn new(settings: FileSettings, timeout: Duration) -> Self {
        Self { settings: Arc::new(settings), timeout, hook_pending: false, left_out: HashSet::new() }
    }

    /// Names each pod once, for as long as it fails in the same way.
    fn report(&mut self, listener: &str, left_out: &[LeftOut]) {
        let logged = std::mem::take(&mut self.left_out);
        for LeftOut { pod, cause } in left_out {
            let key = (pod.uid.clone(), cause.clone());
            if self.left_out.insert(key.clone()) && !logged.contains(&key) {
                warn!(listener, pod = pod.title(), uid = pod.uid, cause, "a pod is left out of the file");
            }
        }
    }
}

impl Listener for FileListener {
    async fn notify(&mut self, notification: &Notification) -> Result<(), ListenerError> {
        let (settings, copy) = (self.settings.clone(), notification.clone());
        // Set first, in case the write lands just as this call is cut short.
        let was_pending = std::mem::replace(&mut self.hook_pending, true);
        let update = self.settings.worker.run(move |abandoned| settings.update(&copy, abandoned));
        let (changed, left_out) = tokio::time::timeout(self.timeout, update).await.map_err(|_| {
            format!("timed out after {}; the template or the disk is slow", duration::show(self.timeout))
        })??;
        self.report(&notification.listener, &left_out);
        if changed {
            info!(
                listener = notification.listener,
                path = self.settings.path.display().to_string(),
                pods = notification.pods.len(),
                "file written"
            );
        }
        if let Some(argv) =
            self.settings.on_change.as_ref().filter(|_| changed || was_pending || notification.resync)
        {
            hook::run(argv, notification, None, self.timeout).await?;
        }
        self.hook_pending = false;
        Ok(())
    }
}
