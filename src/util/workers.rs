//! Blocking work with a bounded number of threads.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::blocking;

/// Limits how many threads one kind of work can hold. A thread outlives its caller's timeout, so
/// without a limit each retry on a stuck disk would add another. Clones share the limit.
#[derive(Clone, Debug)]
pub(crate) struct Workers(Arc<Semaphore>);

impl Workers {
    pub(crate) fn new(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads)))
    }

    /// Waits for a free thread with no deadline: the caller sets one. The token that `work` gets is
    /// cancelled when the caller stops waiting.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
    ) -> T {
        let permit = self.0.clone().acquire_owned().await.expect("the semaphore is never closed");
        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        blocking(move || {
            let _permit = permit;
            work(&abandoned)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use tokio::{sync::oneshot, time::timeout};

    use super::*;

    #[tokio::test]
    async fn abandoned_work_is_told_and_keeps_its_thread_until_it_ends() {
        let workers = Workers::new(1);
        let ((release, released), (start, started)) = (mpsc::channel::<()>(), oneshot::channel());
        let stuck = workers.run(move |abandoned| {
            start.send(abandoned.clone()).unwrap();
            released.recv().unwrap();
        });
        let abandoned = tokio::select! {
            () = stuck => unreachable!(),
            token = started => token.unwrap(),
        };
        assert!(abandoned.is_cancelled());
        assert!(timeout(Duration::from_millis(100), workers.clone().run(|_| ())).await.is_err());
        release.send(()).unwrap();
        assert!(!workers.run(CancellationToken::is_cancelled).await);
    }
}
