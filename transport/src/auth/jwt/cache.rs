//! Keeps an issuer's keys, and decides when to fetch them again and who waits for that.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{keys::KeySet, source::KeySource};
use crate::auth::TokenError;

/// Keys of this age still serve, while new ones are fetched in the background.
const REFRESH_AFTER: Duration = Duration::from_secs(5 * 60);
/// Keys of this age serve only if the issuer is down, so that an idle server does not honour a withdrawn key.
const STALE_AFTER: Duration = Duration::from_secs(10 * 60);
/// Keys of this age never serve.
const EXPIRE_AFTER: Duration = Duration::from_secs(60 * 60);
/// The least time from the end of one fetch to the start of the next. Without it, anyone could force fetch after fetch
/// by sending tokens that name unknown keys.
const PAUSE: Duration = Duration::from_secs(5);
/// How long after a failed fetch the issuer counts as down, so that holders of known keys do not wait for it.
const DOWN_FOR: Duration = Duration::from_secs(60);

pub(super) struct KeyCache {
    source: KeySource,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fetched: Option<Fetched>,
    last_attempt: Option<Attempt>,
    /// The latest fetch cancels this when it ends, however it ends.
    fetch_ended: Option<CancellationToken>,
}

struct Fetched {
    keys: Arc<KeySet>,
    at: Instant,
}

struct Attempt {
    ended: Instant,
    failure: Option<String>,
}

impl KeyCache {
    pub fn new(source: KeySource) -> Arc<Self> {
        Arc::new(Self { source, state: Mutex::default() })
    }

    /// The issuer's keys, if the one that a token names is among them.
    pub async fn having(self: &Arc<Self>, id: Option<&str>) -> Result<Arc<KeySet>, TokenError> {
        let fetch_ended = {
            let mut state = self.state.lock();
            match state.having(id) {
                Some((keys, age)) if age < REFRESH_AFTER => return Ok(keys),
                Some((keys, age)) if age < STALE_AFTER || state.issuer_is_down() => {
                    self.refresh(&mut state);
                    return Ok(keys);
                }
                _ => self.refresh(&mut state),
            }
        };
        if let Some(fetch_ended) = fetch_ended {
            fetch_ended.cancelled().await;
        }
        let state = self.state.lock();
        state.having(id).map(|(keys, _)| keys).ok_or_else(|| state.why_no_key())
    }

    /// Starts a fetch, unless one is running or has just ended. If a fetch is then running, returns the token that is
    /// cancelled when it ends.
    fn refresh(self: &Arc<Self>, state: &mut State) -> Option<CancellationToken> {
        if let Some(running) = state.fetch_ended.as_ref().filter(|ended| !ended.is_cancelled()) {
            return Some(running.clone());
        }
        if state.last_attempt.as_ref().is_some_and(|attempt| attempt.ended.elapsed() < PAUSE) {
            return None;
        }
        let ended = state.fetch_ended.insert(CancellationToken::new()).clone();
        let (cache, ending) = (self.clone(), ended.clone().drop_guard());
        // The fetch has a task of its own, so that a client that hangs up cannot abort it while others wait for it.
        tokio::spawn(async move {
            let outcome = cache.source.fetch().await;
            if let Err(failure) = &outcome {
                tracing::warn!(failure, "the issuer's keys cannot be fetched");
            }
            let mut state = cache.state.lock();
            state.record(outcome);
            drop(ending);
        });
        Some(ended)
    }
}

impl State {
    /// The keys and their age, if they have not expired and include the key with this id.
    fn having(&self, id: Option<&str>) -> Option<(Arc<KeySet>, Duration)> {
        let Fetched { keys, at } = self.fetched.as_ref()?;
        let age = at.elapsed();
        (age < EXPIRE_AFTER && keys.has(id)).then(|| (keys.clone(), age))
    }

    fn issuer_is_down(&self) -> bool {
        self.last_attempt.as_ref().is_some_and(|last| last.failure.is_some() && last.ended.elapsed() < DOWN_FOR)
    }

    /// A token is called invalid only if the last fetch succeeded. While the issuer is down, the token may be signed by
    /// a new key that we have not seen.
    fn why_no_key(&self) -> TokenError {
        let failure = self.last_attempt.as_ref().and_then(|attempt| attempt.failure.as_ref());
        match (failure, &self.fetched) {
            (Some(failure), _) => TokenError::unavailable(format!("the issuer's keys cannot be fetched: {failure}")),
            (None, Some(fetched)) if !fetched.keys.is_empty() => TokenError::invalid(
                "The token's key is not one of the issuer's: its kid names none of a kind that can verify a token",
            ),
            (None, _) => TokenError::unavailable("the issuer has given no key that can verify a token"),
        }
    }

    /// Even an empty set replaces the one before, since the issuer may have withdrawn its only key.
    fn record(&mut self, outcome: Result<KeySet, String>) {
        let now = Instant::now();
        self.last_attempt = Some(Attempt { ended: now, failure: outcome.as_ref().err().cloned() });
        if let Ok(keys) = outcome {
            self.fetched = Some(Fetched { keys: Arc::new(keys), at: now });
        }
    }
}
