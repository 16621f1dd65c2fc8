//! The `file` listener: the view as a file, replaced atomically.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{
    Argv, Listener, ListenerError, Template, hook,
    payload::Payload,
    replace::{self, Replacement},
};
use crate::{
    model::Notification,
    util::{duration, workers::Workers},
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
}

impl FileSettings {
    pub(super) fn describe(&self, notification: &Notification) -> Result<String, String> {
        let mut content = Vec::new();
        self.render(notification, &CancellationToken::new(), &mut content)?;
        let content = String::from_utf8_lossy(&content);
        let then = self.on_change.as_ref().map(|argv| format!("then runs {argv}\n")).unwrap_or_default();
        Ok(format!("writes {}:\n{}\n{then}", self.path.display(), content.trim_end_matches('\n')))
    }

    fn render(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
        output: &mut dyn Write,
    ) -> Result<(), String> {
        match &self.template {
            Some(template) => template.render_to(notification, abandoned, output),
            None => Payload::pods(notification.pods.clone())
                .try_for_each(|chunk| output.write_all(&chunk))
                .map_err(|error| error.to_string()),
        }
    }

    /// Returns whether the file changed. It blocks on the template and on the disk.
    fn update(&self, notification: &Notification, abandoned: &CancellationToken) -> Result<bool, String> {
        let unwritable = |error: io::Error| {
            format!(
                "cannot write {}: {error}; its directory must be writable, and mounted rather than the file itself",
                self.path.display()
            )
        };
        if notification.resync {
            replace::remove_leftovers(&self.path);
        }
        let mut replacement = Replacement::new(&self.path).map_err(unwritable)?;
        let rendered = self.render(notification, abandoned, &mut replacement);
        replacement.check().map_err(unwritable).and(rendered)?;
        replacement.finish(abandoned).map_err(unwritable)
    }
}

impl FileListener {
    pub(super) fn new(settings: FileSettings, timeout: Duration) -> Self {
        Self { settings: Arc::new(settings), timeout, hook_pending: false }
    }
}

impl Listener for FileListener {
    async fn notify(&mut self, notification: &Notification) -> Result<(), ListenerError> {
        let (settings, copy) = (self.settings.clone(), notification.clone());
        // Set first, in case the write lands just as this call is cut short.
        let was_pending = std::mem::replace(&mut self.hook_pending, true);
        let update = self.settings.worker.run(move |abandoned| settings.update(&copy, abandoned));
        let changed = tokio::time::timeout(self.timeout, update).await.map_err(|_| {
            format!("timed out after {}; the template or the disk is slow", duration::show(self.timeout))
        })??;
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
