//! A step's tries, which all have its key.

use std::time::Duration;

use tokio::time::sleep;

use super::Round;
use crate::error::{Error, Failure, FailureKind, Result};

/// How often a step is tried, and how far apart; see
/// [`Context::step_with_retries`](crate::Context::step_with_retries).
///
/// ```
/// # use std::time::Duration;
/// let patient = mrtr::Retries::tries(6).backoff(Duration::from_secs(1), Duration::from_secs(8));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Retries {
    tries: u32,
    first: Duration,
    longest: Duration,
}

impl Retries {
    /// At most this many tries, the first included, which is always made. The pauses between them start at 200 ms, and
    /// double up to 10 seconds.
    pub const fn tries(tries: u32) -> Self {
        Self { tries, first: Duration::from_millis(200), longest: Duration::from_secs(10) }
    }

    /// Sets the first pause, and the longest that doubling it may reach.
    pub const fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first, longest, ..self }
    }

    /// The pause after so many tries, or `None` if no try is left.
    pub(crate) fn pause_after(self, tries: u32) -> Option<Duration> {
        let doubled = self.first.saturating_mul(2_u32.saturating_pow(tries.saturating_sub(1)));
        (tries < self.tries).then(|| doubled.min(self.longest.max(self.first)))
    }
}

impl Round {
    /// Tries an effect until it succeeds or plainly fails, no try is left, or the round is told to stop.
    pub async fn keep_trying<T, F>(&self, name: &str, retries: Retries, mut effect: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut tries, mut may_have_run) = (0, false);
        loop {
            let error = match effect().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            (tries, may_have_run) = (tries + 1, may_have_run || error.is_outcome_unknown());
            let is_plain = matches!(error.kind(), Some(FailureKind::Plain | FailureKind::JsonRpc));
            if let Some(pause) = retries.pause_after(tries).filter(|_| !is_plain) {
                tracing::warn!(call = self.id.as_str(), step = name, tries, ?error, "a step will be tried again");
                let pause = self.job.env.crash_hook.get().map_or(pause, |hook| hook.pause_before_retry(pause));
                if self.stop.run_until_cancelled(sleep(pause)).await.is_some() {
                    continue;
                }
            }
            return Err(if may_have_run { self.after_unknown_try(error) } else { error });
        }
    }

    /// The error of a step of which an earlier try may have taken effect. No later failure shows that it did not.
    pub(super) fn after_unknown_try(&self, error: Error) -> Error {
        Failure { kind: FailureKind::OutcomeUnknown, ..self.expose(error) }.into_error()
    }
}
