//! Plumbing that knows nothing of pods.

pub(crate) mod atomic;
pub(crate) mod backoff;
pub(crate) mod duration;
pub(crate) mod file;
pub(crate) mod jinja;
pub(crate) mod scalar;
pub(crate) mod text;
pub(crate) mod transport;
pub(crate) mod workers;
pub(crate) mod yaml;

/// Runs `work` on another thread, so that a slow disk or template delays only its own caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(&mut tokio::task::spawn_blocking(work)).await
}

/// The result of a task that nothing aborts. Its panic is the caller's.
pub(crate) async fn joined<T>(task: &mut tokio::task::JoinHandle<T>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The same few cases on every run. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override both.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
