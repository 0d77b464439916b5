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
    /// The subscriptions that the bus has changed. It grows only under the filter's lock.
    signals: AtomicU64,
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

    fn set_subscription(&self, uri: &str, subscribed: bool) {
        let mut filter = self.filter.lock();
        self.signals.fetch_add(1, Ordering::Relaxed);
        subscribe(&mut filter, uri.into(), subscribed);
    }
}

/// Adds a URI to a filter, or takes it out.
pub fn subscribe(filter: &mut Filter, uri: String, subscribed: bool) {
    match subscribed {
        true => filter.insert(Change::Resource(uri)),
        false => filter.remove(&Change::Resource(uri)),
    };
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

    /// Reads or changes what it wants.
    pub fn with_filter<T>(&self, work: impl FnOnce(&mut Filter) -> T) -> T {
        work(&mut self.listener.filter.lock())
    }

    /// For before the store is read, to be given to [`catch_up`](Self::catch_up).
    pub fn signals(&self) -> u64 {
        self.listener.signals.load(Ordering::Relaxed)
    }

    /// Takes the filter from the store. What it had not heard of, it may have missed changes to.
    ///
    /// It does nothing, and says so, if the bus has changed a subscription since `signals`: the filter
    /// may have been read before that change, and would undo it.
    pub fn catch_up(&self, stored: &Filter, signals: u64) -> bool {
        let known = match &mut *self.listener.filter.lock() {
            _ if self.signals() != signals => return false,
            filter => std::mem::replace(filter, stored.clone()),
        };
        stored.difference(&known).for_each(|change| self.listener.offer(change));
        true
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
}

impl Listeners {
    pub(super) fn new(admission: Arc<Admission>) -> Self {
        Self { admission, all: Registry::default() }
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
        let listener = Arc::new(Listener {
            connection,
            filter: filter.into(),
            signals: AtomicU64::new(0),
            waiting: Mutex::default(),
            ready: Notify::new(),
        });
        let registration = self.all.register(audience, listener.clone());
        Ok(Listening {
            listener,
            closing: self.admission.closing().clone(),
            _registration: registration,
            _stream: stream,
        })
    }

    pub(super) fn offer(&self, change: &Change, audience: Option<&str>) {
        self.all.visit(audience, |listener| listener.offer(change));
    }

    pub(super) fn offer_everything(&self) {
        self.all.visit(None, |listener| listener.offer_everything());
    }

    /// Changes what the streams of a connection, on this replica, are subscribed to.
    pub(super) fn set_subscription(&self, connection: &str, uri: &str, subscribed: bool) {
        self.all.visit(None, |listener| {
            if listener.connection.as_deref() == Some(connection) {
                listener.set_subscription(uri, subscribed);
            }
        });
    }
}
