//! governor's limiter on tokio's clock, which tests can pause.

use std::time::Duration;

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use tokio::time::Instant;

pub(super) struct Limiter(Option<RateLimiter<NotKeyed, InMemoryState, Since, NoOpMiddleware<Duration>>>);

struct Since(Instant);

impl Clock for Since {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}

impl Limiter {
    pub(super) fn new(quota: Option<Quota>) -> Self {
        Self(quota.map(|quota| RateLimiter::direct_with_clock(quota, Since(Instant::now()))))
    }

    /// Takes a token, or says when there will be one.
    pub(super) fn take(&self) -> Result<(), Instant> {
        let Some(limiter) = &self.0 else { return Ok(()) };
        limiter.check().map_err(|denied| Instant::now() + denied.wait_time_from(limiter.clock().now()))
    }
}
