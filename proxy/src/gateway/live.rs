//! A connection that has been started, and whether it still works.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use mrtr::LogLevel;
use mrtr_client::{Client, Error};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout, timeout_at},
};

use super::{
    changes::{Changes, Overhearing},
    questions::Desk,
    trouble::{Sparingly, Trouble},
};

/// The least time that the upstream gets for a request of the proxy's own.
const PROMPTLY: Duration = Duration::from_secs(2);

/// Whoever holds it is using it.
pub struct Live {
    pub client: Client,
    pub changes: Changes,
    pub overhearing: Overhearing,
    pub desk: Desk,
    pub is_child: bool,
    /// The least that a legacy upstream has been asked for, or `None` if it has not been asked.
    log_level: Mutex<Option<LogLevel>>,
    has_served: AtomicBool,
    is_broken: AtomicBool,
    is_suspected: AtomicBool,
    warnings: Sparingly,
    place: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Live {
    pub async fn new(
        client: Client,
        overhearing: Overhearing,
        is_child: bool,
        is_again: bool,
        place: OwnedSemaphorePermit,
    ) -> Self {
        let (log_level, has_served, is_broken, is_suspected, warnings) = Default::default();
        let desk = Desk::open(client.clone(), overhearing.audience.clone());
        let (changes, place) =
            (Changes::follow(client.clone(), overhearing.clone(), is_again).await, Mutex::new(Some(place)));
        Self {
            client,
            changes,
            overhearing,
            desk,
            is_child,
            log_level,
            has_served,
            is_broken,
            is_suspected,
            warnings,
            place,
        }
    }

    pub fn is_usable(&self) -> bool {
        !self.is_broken() && self.client.exit().is_none()
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Relaxed)
    }

    pub fn announces_tools(&self) -> bool {
        let flag = self.client.hello().and_then(|hello| hello.get("capabilities")?.get("tools")?.get("listChanged"));
        flag.is_some_and(|flag| flag.text() == "true")
    }

    pub fn has_served(&self) -> bool {
        self.has_served.load(Relaxed)
    }

    pub fn note_reply(&self) {
        self.has_served.store(true, Relaxed);
    }

    /// Later requests get a new connection. Those that are open keep this one until they end.
    pub fn give_up(&self) {
        self.is_broken.store(true, Relaxed);
    }

    pub fn note(&self, error: Error) -> Trouble {
        self.warnings.warn(format!("{}the upstream: {error}", self.overhearing.audience.label));
        // It may no longer speak the version that was agreed on, as after its upgrade.
        match &error {
            Error::Version(_) | Error::Handshake(_) => self.give_up(),
            Error::Http(refusal) if refusal.status() == 400 => self.give_up(),
            _ => {}
        }
        error.into()
    }

    /// Sends a request that costs the upstream little. Any JSON-RPC response will do.
    pub async fn probe(&self) -> Result<(), Trouble> {
        let method = if self.client.version().is_legacy() { "ping" } else { "server/discover" };
        self.client.request(method, json!({})).await.map(drop).map_err(|error| self.note(error))
    }

    /// Follows up a request that has been left without a reply. A child that has not even listed its tools by the time
    /// that request would have run out is hung, and is replaced.
    pub fn suspect(self: &Arc<Self>, until: Instant) {
        if !self.is_child || self.is_suspected.swap(true, Relaxed) {
            return;
        }
        let (live, client) = (Arc::downgrade(self), self.client.clone());
        tokio::spawn(async move {
            let listing = timeout_at(until.max(Instant::now() + PROMPTLY), client.request("tools/list", json!({})));
            let (is_hung, Some(live)) = (listing.await.is_err(), live.upgrade()) else { return };
            live.is_suspected.store(is_hung, Relaxed);
            if is_hung {
                tracing::warn!(
                    "{}the upstream has stopped answering, so another is started",
                    live.overhearing.audience.label
                );
                live.give_up();
            }
        });
    }

    /// A legacy upstream has one level for all its requests, so that is the least that any client has wanted.
    pub async fn lower_log_level(&self, wanted: LogLevel) {
        if !self.client.version().is_legacy() || self.log_level.lock().is_some_and(|level| level <= wanted) {
            return;
        }
        *self.log_level.lock() = Some(wanted);
        _ = timeout(PROMPTLY, self.client.request("logging/setLevel", json!({"level": wanted}))).await;
    }

    pub fn free_place(&self) -> Option<OwnedSemaphorePermit> {
        self.place.lock().take()
    }

    pub async fn end(&self) -> Option<OwnedSemaphorePermit> {
        self.changes.stop();
        self.client.close().await;
        self.free_place()
    }
}
