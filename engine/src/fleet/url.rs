//! URL questions, which a web route completes on any replica.

use std::{fmt, sync::Arc};

use mrtr_store::StoreError;
use serde::Serialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::POLL;
use crate::{
    json::Hasher,
    log::{
        self,
        format::{Owner, Signal, UrlEvent},
    },
    principal::Principal,
    server::Replica,
    storage::{SharedLog, Update},
};

/// An open URL question that the visitor may complete; see
/// [`Server::url_question`](crate::Server::url_question).
///
/// ```
/// # use mrtr::{Principal, Server, UrlError};
/// async fn on_post(server: &Server, id: &str, visitor: &Principal) -> Result<(), UrlError> {
///     let question = server.url_question(id, Some(visitor)).await?;
///     // Put the secret in your own vault here, and hand the tool only its name.
///     question.complete("vault/ada/github").await
/// }
/// ```
pub struct UrlQuestion {
    replica: Arc<Replica>,
    id: String,
    message: String,
}

/// Why a URL question cannot be completed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UrlError {
    /// There is no such question, or it has expired or been refused.
    #[error("there is no such question, or it has expired")]
    Unknown,
    /// The visitor is not the call's user, or is in another tenant.
    #[error("this question was put to someone else")]
    Forbidden,
    /// It is complete already; the first completion wins.
    #[error("this question has been completed already")]
    AlreadyCompleted,
    /// The value is not JSON, or is over the limit.
    #[error("the value {0}")]
    Value(String),
    /// The store failed. Try again: `AlreadyCompleted` then means that this try went through.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

impl fmt::Debug for UrlQuestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UrlQuestion").field("message", &self.message).finish_non_exhaustive()
    }
}

fn still_open(events: &[UrlEvent]) -> Result<(), UrlError> {
    match events {
        [] => Err(UrlError::Unknown),
        [_] => Ok(()),
        _ => Err(UrlError::AlreadyCompleted),
    }
}

impl UrlQuestion {
    pub(crate) async fn find(replica: Arc<Replica>, id: &str, visitor: Option<&Principal>) -> Result<Self, UrlError> {
        let events = replica.url_log(id).read().await?.events;
        let Some(UrlEvent::Opened { owner, message }) = events.first() else { return Err(UrlError::Unknown) };
        let is_visitor = |owner: &Owner| visitor.is_some_and(|v| (&v.user, &v.tenant) == (&owner.user, &owner.tenant));
        if !owner.as_ref().is_none_or(is_visitor) {
            return Err(UrlError::Forbidden);
        }
        still_open(&events)?;
        Ok(Self { replica, id: id.into(), message: message.clone() })
    }

    /// The question's message, for the page to show. Escape it as you would any text.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Completes the question with a value for the handler; `()` if there is none.
    ///
    /// The value is kept in the store as plain JSON until the call's time to live is over, so pass
    /// a reference to a secret rather than the secret.
    pub async fn complete(self, value: impl Serialize) -> Result<(), UrlError> {
        let value = serde_json::to_string(&value).map_err(|error| UrlError::Value(format!("is not JSON: {error}")))?;
        if let Some(excess) = self.replica.limits.excess(value.len(), 0) {
            return Err(UrlError::Value(excess));
        }
        let log = self.replica.url_log(&self.id);
        let completing =
            log.update(|contents| still_open(&contents.events).map(|()| UrlEvent::Completed(value.clone())));
        if let Update::Declined(error) = completing.await? {
            return Err(error);
        }
        self.replica.hub.send(Signal::Wake(log.key)).await;
        Ok(())
    }
}

impl Replica {
    fn url_log(&self, id: &str) -> SharedLog<'_, UrlEvent> {
        let key = log::key("url", &Hasher::new("url").part(&self.name).part(id).finish());
        SharedLog::new(&*self.store, key, Some(self.timing.ttl))
    }

    /// Makes a question completable, or keeps it so for another time to live.
    pub(crate) async fn open_url(
        &self,
        id: &str,
        owner: Option<&Principal>,
        message: String,
    ) -> Result<(), StoreError> {
        let log = self.url_log(id);
        let opening = log.update(|contents| match contents.len {
            0 => Ok(UrlEvent::Opened { owner: Owner::of(owner), message: message.clone() }),
            len => Err(len),
        });
        if let Update::Declined(len) = opening.await? {
            log.renew(len).await;
        }
        Ok(())
    }

    pub(crate) async fn withdraw_url(&self, id: &str) {
        self.url_log(id).discard().await;
    }

    /// The completion's value, if it comes before `until` and while anyone is there to take it.
    pub(crate) async fn await_completion(
        &self,
        id: &str,
        until: Instant,
        cancel: &CancellationToken,
    ) -> Result<Option<String>, StoreError> {
        let log = self.url_log(id);
        let watch = self.hub.watch(log.key.clone());
        loop {
            if let Some(UrlEvent::Completed(value)) = log.read().await?.events.pop() {
                return Ok(Some(value));
            }
            let left = until.saturating_duration_since(Instant::now());
            let changed = self.closing().run_until_cancelled(cancel.run_until_cancelled(watch.changed(POLL.min(left))));
            if left.is_zero() || changed.await.flatten().is_none() {
                return Ok(None);
            }
        }
    }
}
