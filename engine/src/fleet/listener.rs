//! Streams that wait for announcements of change.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::registry::{Registration, Registry};
use crate::{
    admission::{Admission, StreamPlace},
    error::Failure,
    json::Hasher,
    log::{self, format::Change},
    principal::Principal,
};

/// The changes that a listener wants.
pub type Filter = BTreeSet<Change>;

/// A change that is already waiting is not queued again, so a slow listener holds no more than its
/// filter, and whoever announces never waits for it.
#[derive(Debug)]
struct Listener {
    connection: Option<Arc<str>>,
    filter: Mutex<Filter>,
    waiting: Mutex<BTreeSet<Change>>,
    ready: Notify,
}

impl Listener {
    fn offer(&self, change: &Change) {
        if self.filter.lock().contains(change) {
            self.waiting.lock().insert(change.clone());
            self.ready.notify_one();
        }
    }

    fn offer_everything(&self) {
        let everything = self.filter.lock().clone();
        self.waiting.lock().extend(everything);
        self.ready.notify_one();
    }

    fn set_subscription(&self, connection: &str, uri: &str, subscribed: bool) {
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
    _stream: StreamPlace,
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

/// Whose streams these are: a principal's or, with none, a legacy session's or stdio connection's.
pub fn audience(principal: Option<&Principal>, connection: Option<&str>) -> Option<String> {
    let digest = match principal {
        Some(p) => Hasher::new("principal").json(&serde_json::json!([p.user, p.client, p.tenant])).finish(),
        None => Hasher::new("connection").part(connection?).finish(),
    };
    Some(log::printable(&digest))
}

/// A replica's listeners, by audience.
#[expect(missing_debug_implementations)]
#[doc(hidden)]
pub struct Listeners {
    admission: Arc<Admission>,
    all: Registry<Arc<Listener>>,
    announcements: AtomicU64,
}

impl Listeners {
    pub(super) fn new(admission: Arc<Admission>) -> Self {
        Self { admission, all: Registry::default(), announcements: AtomicU64::new(0) }
    }

    /// `connection` is a legacy session or a stdio connection.
    pub fn listen(
        &self,
        principal: Option<&Principal>,
        connection: Option<Arc<str>>,
        filter: Filter,
    ) -> Result<Listening, Failure> {
        let stream = self.admission.stream()?;
        let audience = audience(principal, connection.as_deref()).unwrap_or_default();
        let listener =
            Arc::new(Listener { connection, filter: filter.into(), waiting: Mutex::default(), ready: Notify::new() });
        let registration = self.all.register(audience, listener.clone());
        Ok(Listening {
            listener,
            closing: self.admission.closing().clone(),
            _registration: registration,
            _stream: stream,
        })
    }

    /// A count that grows with each announcement, by which a new listener can tell if it missed one.
    pub fn announcements(&self) -> u64 {
        self.announcements.load(Ordering::SeqCst)
    }

    pub(super) fn offer(&self, change: &Change, audience: Option<&str>) {
        self.announcements.fetch_add(1, Ordering::SeqCst);
        self.all.visit(audience, |listener| listener.offer(change));
    }

    pub(super) fn offer_everything(&self) {
        self.all.visit(None, |listener| listener.offer_everything());
    }

    /// Changes what the streams of a connection, on this replica, are subscribed to.
    pub fn set_subscription(&self, connection: &str, uri: &str, subscribed: bool) {
        self.all.visit(None, |listener| listener.set_subscription(connection, uri, subscribed));
    }
}
