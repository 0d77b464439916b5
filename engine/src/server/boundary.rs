//! All that a transport may ask of a replica, beside serving requests through an [`Offer`](super::Offer).
//!
//! Sessions and mailboxes are the transport's own. The engine lends it small logs in the store and signals between
//! replicas, and knows nothing of what they hold.

use std::{sync::Arc, time::Duration};

use bincode::{Decode, Encode};
use tokio_util::sync::CancellationToken;

use super::Replica;
use crate::{
    error::Failure,
    fleet::{
        hub::Watch,
        listener::{Filter, Listening, roots_key},
        registry::Registration,
    },
    json::{Hasher, RawJson},
    limits::Limits,
    log::{self, format::Signal},
    principal::Principal,
    storage::SharedLog,
};

/// The limits and the times that a transport keeps to.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct TransportSettings {
    pub request_bytes: usize,
    pub request_values: usize,
    pub handshake_bytes: usize,
    pub session_bytes: usize,
    pub subscriptions: usize,
    pub ttl: Duration,
    pub lease: Duration,
    pub session_ttl: Duration,
    pub shutdown_deadline: Duration,
}

/// While this lives, its token is cancelled by [`Replica::cancel`].
#[derive(Debug)]
pub struct Cancellable {
    _registration: Registration<CancellationToken>,
}

/// The store's key for the thing of this kind that these parts name. It is a digest, so they can be secret.
pub fn key_of(kind: &str, parts: &[&[u8]]) -> String {
    log::key(kind, &parts.iter().fold(&mut Hasher::new(kind), |hasher, part| hasher.part(part)).finish())
}

/// # Settings
impl Replica {
    pub fn name(&self) -> &str {
        &self.env.name
    }

    /// The `_meta` that names the server in a modern result.
    pub fn signature(&self) -> &RawJson {
        &self.signature
    }

    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    pub fn settings(&self) -> TransportSettings {
        let Limits { request_bytes, request_values, handshake_bytes, session_bytes, subscriptions, .. } =
            self.env.limits;
        let timing = &self.env.timing;
        TransportSettings {
            request_bytes,
            request_values,
            handshake_bytes,
            session_bytes,
            subscriptions,
            ttl: timing.ttl,
            lease: timing.lease,
            session_ttl: timing.session_ttl,
            shutdown_deadline: timing.shutdown_deadline,
        }
    }

    /// Why a value of `bytes` is too large to add to a log of `log_bytes`, worded to follow the value's name.
    pub fn excess(&self, bytes: usize, log_bytes: usize) -> Option<String> {
        self.env.limits.excess(bytes, log_bytes)
    }
}

/// # Stopping
impl Replica {
    /// Cancelled when streams and open questions are to end. A transport that can get no more answers cancels it.
    pub fn closing(&self) -> &CancellationToken {
        self.env.admission.closing()
    }

    /// Drops whatever is still running.
    pub fn halt(&self) {
        self.env.admission.halt();
    }

    pub fn halted(&self) -> &CancellationToken {
        self.env.admission.halted()
    }
}

/// # Logs and signals
impl Replica {
    pub fn shared_log<E: Encode + Decode<()>>(&self, key: String, ttl: Duration) -> SharedLog<'_, E> {
        SharedLog::new(&*self.env.store.inner, key, Some(ttl))
    }

    pub fn watch(&self, key: String) -> Watch {
        self.env.hub.watch(key)
    }

    /// Tells whoever watches the key, on any replica, to look again.
    pub async fn wake(&self, key: String) {
        self.env.hub.send(Signal::Wake(key)).await;
    }

    pub fn cancellable(&self, key: String, token: CancellationToken) -> Cancellable {
        Cancellable { _registration: self.env.hub.cancel_on_signal(key, token) }
    }

    /// Cancels whatever is cancellable under this key, on every replica.
    pub async fn cancel(&self, key: String) {
        self.env.hub.send(Signal::Cancel(key)).await;
    }

    pub fn cancel_here(&self, key: String) {
        self.env.hub.deliver(&Signal::Cancel(key));
    }

    /// Listens for announcements of change. `connection` is a legacy session or a stdio connection.
    pub fn listen(
        &self,
        principal: Option<&Principal>,
        connection: Option<Arc<str>>,
        filter: Filter,
    ) -> Result<Listening, Failure> {
        self.env.hub.listeners.listen(principal, connection, filter)
    }

    /// Tells a proxy's connections, on every replica, that a client's roots have changed.
    pub async fn announce_roots(&self, caller: Option<&Principal>) {
        if let Some(caller) = caller.filter(|_| self.env.is_proxy) {
            self.wake(roots_key(caller)).await;
        }
    }

    /// Changes what a connection's listeners hear, on every replica.
    pub async fn set_subscription(&self, connection: String, uri: String, subscribed: bool) {
        self.env.hub.send(Signal::Subscription { connection, uri, subscribed }).await;
    }
}
