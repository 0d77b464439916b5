//! How a legacy client's answer or cancellation, arriving at any replica, reaches the one that
//! holds the request's stream.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use mrtr_engine::__private::{
    serving::{Replica, Request, Response},
    sharing::{Cancellable, POLL, SharedLog, Update, Watch, key_of},
};
use mrtr_store::StoreError;
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use super::{
    format::{MailEvent, RIGHTS},
    session::unavailable,
};
use crate::{bridge::Rights, rejection::Rejection};

/// Receives the answers and the cancellation for one request of one session. Nothing is stored until the request asks a
/// question.
pub struct Mailbox {
    replica: Arc<Replica>,
    /// Names the request within its session, and starts the id of each of its questions.
    address: String,
    key: String,
    cancels: Vec<CancellationToken>,
    watch: Watch,
    has_asked: AtomicBool,
    _cancellations: Vec<Cancellable>,
}

fn address(request: &RequestId) -> String {
    key_of("request", &[serde_json::json!(request).to_string().as_bytes()]).replace("request:", "")
}

/// The store's key for a mailbox. It is derived from the session's key, so that no other session's message can reach
/// the mailbox.
fn key(session: &str, address: &str) -> String {
    key_of("mail", &[session.as_bytes(), address.as_bytes()])
}

/// The last question's id, and what has come since.
fn latest(events: &[MailEvent]) -> Option<(&str, &[MailEvent])> {
    events.iter().enumerate().rev().find_map(|(index, event)| match event {
        MailEvent::Asked { id } => Some((id.as_str(), &events[index + 1..])),
        _ => None,
    })
}

impl Mailbox {
    /// The request is cancelled when the client says so or deletes its session, on whichever replica.
    pub fn new(replica: Arc<Replica>, session: &str, request: &Request) -> Self {
        let address = address(&request.id);
        let (key, cancels) =
            (key(session, &address), Vec::from_iter(request.called_off.iter().chain([&request.cancel]).cloned()));
        let register = |cancel: &CancellationToken| {
            [key.clone(), session.into()].map(|key| replica.cancellable(key, cancel.clone()))
        };
        let _cancellations = cancels.iter().flat_map(register).collect();
        let (watch, has_asked) = (replica.watch(key.clone()), AtomicBool::new(false));
        Self { replica, address, key, cancels, watch, has_asked, _cancellations }
    }

    fn cancel(&self) {
        self.cancels.iter().for_each(CancellationToken::cancel);
    }

    /// Makes room for an answer, and returns the id to ask under, which is unique in the fleet.
    pub async fn expect(&self, ttl: Duration) -> Result<String, StoreError> {
        self.has_asked.store(true, Ordering::Relaxed);
        let id = format!("{}.{}", self.address, uuid::Uuid::new_v4().simple());
        let log = mail_log_for(&self.replica, self.key.clone(), ttl);
        let asking = log.update(|contents| match contents.events.last() {
            Some(MailEvent::Cancelled) => Err(()),
            _ => Ok(MailEvent::Asked { id: id.clone() }),
        });
        if let Update::Declined(()) = asking.await? {
            self.cancel();
        }
        Ok(id)
    }

    /// Waits for the answer, and returns it with the scopes and groups of the request that brought it. A cancellation
    /// cancels the request instead, and then this never returns.
    pub async fn response(&self, id: &str) -> (Response, Option<Rights>) {
        loop {
            self.watch.changed(POLL).await;
            // A store that is down only delays the answer; the question's timeout bounds that.
            let Ok(contents) = Box::pin(mail_log(&self.replica, self.key.clone()).read()).await else { continue };
            let Some((_, since)) = latest(&contents.events).filter(|(asked, _)| *asked == id) else {
                return (Response::Error("the server's store lost the question".into()), None);
            };
            match since.first() {
                Some(MailEvent::Answered { response, .. }) => {
                    let result = |json: String| Response::Result(serde_json::from_str(&json).unwrap_or_default());
                    let rights = contents.note(RIGHTS).and_then(|json| serde_json::from_slice(json).ok());
                    return (response.clone().map_or_else(Response::Error, result), Some(rights.unwrap_or_default()));
                }
                Some(_) => self.cancel(),
                None => {}
            }
        }
    }
}

/// Frees what `expect` stored. A late answer then finds no question, and is ignored.
impl Drop for Mailbox {
    fn drop(&mut self) {
        if *self.has_asked.get_mut()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (replica, key) = (self.replica.clone(), std::mem::take(&mut self.key));
            runtime.spawn(async move { mail_log(&replica, key).discard().await });
        }
    }
}

/// A mailbox's log, kept for a lease longer than its question's `ttl`, so that the replica that holds the stream times
/// the question out before the log expires.
fn mail_log_for(replica: &Replica, key: String, ttl: Duration) -> SharedLog<'_, MailEvent> {
    replica.shared_log(key, ttl + replica.settings().lease)
}

/// A mailbox's log, kept for the server's usual time to live. That is enough for any question, since the replica that
/// holds the stream collects what is posted at once.
fn mail_log(replica: &Replica, key: String) -> SharedLog<'_, MailEvent> {
    mail_log_for(replica, key, replica.settings().ttl)
}

/// Stores an answer before it is acknowledged, so that a gap in the bus only delays it. The
/// first wins, and one to no open question is ignored.
pub async fn post_response(
    replica: &Replica,
    session: &str,
    id: &RequestId,
    response: Result<String, String>,
    rights: Rights,
) -> Result<(), Rejection> {
    let id = id.to_string();
    let Some((address, _)) = id.split_once('.') else { return Ok(()) };
    let size = response.as_ref().unwrap_or_else(|message| message).len();
    let log = mail_log(replica, key(session, address));
    let note = Some((RIGHTS, serde_json::json!(rights).to_string().into()));
    let posting = log.update_noting(note, |contents| match latest(&contents.events) {
        Some((asked, [])) if asked == id => {
            let excess = replica.excess(size, contents.bytes).map(|excess| Err(format!("its answer {excess}")));
            Ok(MailEvent::Answered { id: id.clone(), response: excess.unwrap_or_else(|| response.clone()) })
        }
        _ => Err(()),
    });
    if let Update::Appended = posting.await.map_err(unavailable)? {
        replica.wake(log.key).await;
    }
    Ok(())
}

/// Cancels a request on whichever replica runs it. If the request has asked a question, the cancellation is also
/// stored, so that no later answer can overtake it.
pub async fn post_cancellation(replica: &Replica, session: &str, request: &RequestId) -> Result<(), Rejection> {
    let log = mail_log(replica, key(session, &address(request)));
    let posting = log.update(|contents| match contents.events.last() {
        None | Some(MailEvent::Cancelled) => Err(()),
        Some(_) => Ok(MailEvent::Cancelled),
    });
    let posted = posting.await;
    replica.cancel(log.key).await;
    posted.map(drop).map_err(unavailable)
}
