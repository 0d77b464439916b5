//! The pages of URL questions, which a web route completes on any replica.

use std::{fmt, sync::Arc, time::Duration};

use futures::future::join_all;
use mrtr_store::{Store, StoreError};
use serde::Serialize;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{
    POLL,
    hub::Hub,
    watchers::{Finding, Watchers},
};
use crate::{
    admission::Admission,
    json::Hasher,
    limits::{Limits, clean_reason},
    log::{
        self,
        format::{Answered, Owner, PAGE_TTL, Signal, UrlEvent},
    },
    principal::Principal,
    storage::{AGAIN_AFTER, BRIEFLY, SharedLog, Update},
    timing::milliseconds,
};

/// A page is open while its log holds only `Opened`. Closing removes the log.
pub struct Pages {
    pub server: String,
    pub store: Arc<dyn Store>,
    pub hub: Arc<Hub>,
    pub admission: Arc<Admission>,
    /// The time to live of a page that does not record its own.
    pub ttl: Duration,
    /// The longest time to live that the server or any of its tools gives a page.
    pub longest_ttl: Duration,
    pub limits: Limits,
    pub watchers: Watchers<(), Answered>,
}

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
    pages: Arc<Pages>,
    id: String,
    message: String,
    ttl: Duration,
}

/// Why a URL question cannot be completed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UrlError {
    /// There is no such question, or it is no longer open: it has expired, changed or been
    /// refused, or its call has ended.
    #[error("there is no such question, or it is no longer open")]
    Unknown,
    /// The visitor is not the call's user, or is in another tenant.
    #[error("this question was put to someone else")]
    Forbidden,
    /// It has been completed or refused already; the first of those wins.
    #[error("this question has been completed already")]
    AlreadyCompleted,
    /// The value is not JSON, or it or the reason is over its limit.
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
        if let Some(excess) = self.pages.limits.excess(value.len(), 0) {
            return Err(UrlError::Value(excess));
        }
        self.close_with(|| UrlEvent::Completed(value.clone())).await
    }

    /// Refuses the question, as when the person denies access at an OAuth provider. The model reads the reason,
    /// quoted, which can have up to 2,000 characters. Under [`Outcome`](crate::Outcome), it is `Rejected`.
    pub async fn refuse(self, reason: &str) -> Result<(), UrlError> {
        let reason = clean_reason(reason).map_err(UrlError::Value)?;
        self.close_with(|| UrlEvent::Refused(reason.clone())).await
    }

    async fn close_with(self, event: impl Fn() -> UrlEvent) -> Result<(), UrlError> {
        let log = self.pages.log_kept_for(&self.id, self.ttl);
        if let Update::Declined(error) = log.update(|contents| still_open(&contents.events).map(|()| event())).await? {
            return Err(error);
        }
        self.pages.hub.send(Signal::Wake(log.key)).await;
        Ok(())
    }
}

impl Pages {
    fn log(&self, id: &str) -> SharedLog<'_, UrlEvent> {
        self.log_kept_for(id, self.ttl)
    }

    fn log_kept_for(&self, id: &str, ttl: Duration) -> SharedLog<'_, UrlEvent> {
        let key = log::key("url", &Hasher::new("url").part(&self.server).part(id).finish());
        SharedLog::new(&*self.store, key, Some(ttl))
    }

    pub async fn find(self: &Arc<Self>, id: &str, visitor: Option<&Principal>) -> Result<UrlQuestion, UrlError> {
        let contents = self.log(id).read().await?;
        let own_ttl = contents.note(PAGE_TTL).and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes);
        let (events, ttl) = (contents.events, own_ttl.map_or(self.ttl, Duration::from_millis));
        let Some(UrlEvent::Opened { owner, message }) = events.first() else { return Err(UrlError::Unknown) };
        let is_visitor = |owner: &Owner| visitor.is_some_and(|v| (&v.user, &v.tenant) == (&owner.user, &owner.tenant));
        if !owner.as_ref().is_none_or(is_visitor) {
            return Err(UrlError::Forbidden);
        }
        still_open(&events)?;
        Ok(UrlQuestion { pages: self.clone(), id: id.into(), message: message.clone(), ttl })
    }

    /// Opens a page, or keeps it open for another time to live.
    pub async fn open(
        &self,
        id: &str,
        owner: Option<&Principal>,
        message: &str,
        ttl: Duration,
    ) -> Result<(), StoreError> {
        let log = self.log_kept_for(id, ttl);
        let note = (ttl != self.ttl).then(|| (PAGE_TTL, milliseconds(ttl).to_le_bytes().into()));
        let opening = log.update_noting(note, |contents| match contents.len {
            0 => Ok(UrlEvent::Opened { owner: Owner::of(owner), message: message.into() }),
            len => Err(len),
        });
        if let Update::Declined(len) = opening.await? {
            log.renew(len).await;
        }
        Ok(())
    }

    /// Closes pages in a background task, which retries a failing store for as long as a page can last.
    pub fn close(self: &Arc<Self>, ids: Vec<String>) -> JoinHandle<Option<()>> {
        let (pages, until) = (self.clone(), Instant::now() + self.longest_ttl);
        self.admission.spawn(async move {
            for id in ids {
                while pages.log(&id).remove().await.is_err() && Instant::now() < until {
                    sleep(AGAIN_AFTER).await;
                }
            }
        })
    }

    /// Starts to [`close`](Self::close) pages, and waits only briefly, so that a slow store does not hold up a reply.
    pub async fn close_briefly(self: &Arc<Self>, ids: Vec<String>) {
        timeout(BRIEFLY, self.close(ids)).await.ok();
    }

    /// The completions and refusals of these pages, by id. A later look will find what a failing store hides from this
    /// one.
    pub async fn completions(&self, ids: &[&String]) -> Vec<(String, Answered)> {
        let read: Vec<_> = ids.iter().map(|id| self.completion(id)).collect();
        ids.iter().zip(join_all(read).await).filter_map(|(id, answer)| Some(((*id).clone(), answer?))).collect()
    }

    /// Waits until every page is completed or `enough` resolves, and returns the completions that have come by then.
    pub async fn await_completions(
        self: &Arc<Self>,
        ids: Vec<String>,
        enough: impl Future<Output = ()>,
    ) -> Vec<(String, Answered)> {
        let watched: Vec<_> = ids.iter().map(|id| self.watch(id)).collect();
        tokio::select! {
            biased;
            _ = join_all(watched.clone()) => {}
            () = enough => {}
        }
        ids.into_iter().zip(watched).filter_map(|(id, it)| Some((id, it.peek()?.clone().ok()?))).collect()
    }

    async fn completion(&self, id: &str) -> Option<Answered> {
        match self.log(id).read().await.ok()?.events.pop()? {
            UrlEvent::Completed(value) => Some(Answered::Accepted(value)),
            UrlEvent::Refused(reason) => Some(Answered::PageRefused(reason)),
            UrlEvent::Opened { .. } => None,
        }
    }

    /// Waits for the page's completion or refusal. Requests that wait for one page share a watcher.
    fn watch(self: &Arc<Self>, id: &str) -> Finding<Answered> {
        let (pages, page) = (self.clone(), id.to_owned());
        self.watchers.join(id, (), async move {
            let watch = pages.hub.watch(pages.log(&page).key);
            loop {
                match pages.completion(&page).await {
                    Some(value) => return value,
                    None => watch.changed(POLL).await,
                }
            }
        })
    }
}
