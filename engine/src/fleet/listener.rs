//! Streams that wait for announcements of change.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use super::registry::Registration;
use crate::{
    error::Failure,
    json::Hasher,
    log::{
        self,
        format::{Change, Signal},
    },
    principal::Principal,
    request::Request,
    server::Replica,
};

/// The changes that a listener wants.
pub type Filter = BTreeSet<Change>;

/// A change that is already waiting is not queued again, so a slow listener holds no more than its
/// filter, and whoever announces never waits for it.
#[derive(Debug)]
pub struct Listener {
    connection: Option<Arc<str>>,
    filter: Mutex<Filter>,
    waiting: Mutex<BTreeSet<Change>>,
    ready: Notify,
}

impl Listener {
    pub fn offer(&self, change: &Change) {
        if self.filter.lock().contains(change) {
            self.waiting.lock().insert(change.clone());
            self.ready.notify_one();
        }
    }

    pub fn offer_everything(&self) {
        let everything = self.filter.lock().clone();
        self.waiting.lock().extend(everything);
        self.ready.notify_one();
    }

    pub fn set_subscription(&self, connection: &str, uri: &str, subscribed: bool) {
        if self.connection.as_deref() == Some(connection) {
            let (mut filter, change) = (self.filter.lock(), Change::Resource(uri.into()));
            if subscribed {
                filter.insert(change)
            } else {
                filter.remove(&change)
            };
        }
    }
}

#[derive(Debug)]
#[doc(hidden)]
pub struct Listening {
    listener: Arc<Listener>,
    closing: CancellationToken,
    _registration: Registration<Arc<Listener>>,
    _stream: TaskTrackerToken,
}

impl Listening {
    /// `None` once the replica is shutting down. Cancel-safe.
    pub async fn next(&self) -> Option<Change> {
        loop {
            if let Some(change) = self.listener.waiting.lock().pop_first() {
                return Some(change);
            }
            self.closing.run_until_cancelled(self.listener.ready.notified()).await?;
        }
    }

    pub fn assume_changes(&self) {
        self.listener.offer_everything();
    }

    /// Takes the filter from the store. What it had not heard of, it may have missed changes to.
    pub fn catch_up(&self, filter: &Filter) {
        let known = std::mem::replace(&mut *self.listener.filter.lock(), filter.clone());
        filter.difference(&known).for_each(|change| self.listener.offer(change));
    }
}

fn audience(principal: Option<&Principal>, connection: Option<&str>) -> Option<String> {
    let digest = match principal {
        Some(p) => Hasher::new("principal").json(&serde_json::json!([p.user, p.client, p.tenant])).finish(),
        None => Hasher::new("connection").part(connection?).finish(),
    };
    Some(log::printable(&digest))
}

pub fn audience_of(request: &Request) -> Option<String> {
    audience(request.principal.as_ref(), request.connection.as_deref())
}

impl Replica {
    /// `connection` is a legacy session or a stdio connection.
    pub fn listen(
        &self,
        principal: Option<&Principal>,
        connection: Option<Arc<str>>,
        filter: Filter,
    ) -> Result<Listening, Failure> {
        let stream = self.admit_stream()?;
        let audience = audience(principal, connection.as_deref()).unwrap_or_default();
        let listener =
            Arc::new(Listener { connection, filter: filter.into(), waiting: Mutex::default(), ready: Notify::new() });
        let registration = self.hub.listeners.register(audience, listener.clone());
        Ok(Listening { listener, closing: self.closing().clone(), _registration: registration, _stream: stream })
    }

    /// A count that grows with each announcement, by which a new listener can tell if it missed one.
    pub fn changes_so_far(&self) -> u64 {
        self.hub.changes.load(std::sync::atomic::Ordering::SeqCst)
    }

    /// Changes what a connection that this replica holds is subscribed to.
    pub fn set_local_subscription(&self, connection: &str, uri: String, subscribed: bool) {
        self.hub.deliver(&Signal::Subscription { connection: connection.into(), uri, subscribed });
    }
}
