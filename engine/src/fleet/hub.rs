//! A replica's one subscription to the bus, and who hears what comes over it.

use std::{sync::Arc, time::Duration};

use mrtr_store::{Bus, Subscription};
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    listener::Listeners,
    registry::{Registration, Registry},
};
use crate::{
    admission::Admission,
    json::{Hasher, RawJson},
    log::{
        self,
        format::{self, Attempt, Change, Signal},
    },
    storage::{PATIENCE, retry},
};

const RESUBSCRIBE: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));
/// The bus is best-effort, so it may hold up a request only this long.
const PUBLISH_WITHIN: Duration = Duration::from_secs(2);

/// A notification that is larger than this stays on its replica, since Postgres limits a message's size.
const LONGEST_RELAYED: usize = 4 << 10;

/// A method and its parameters.
pub type Notification = (String, RawJson);

pub struct Hub {
    bus: Arc<dyn Bus>,
    channel: String,
    /// This replica's id on the bus. Its own signals are delivered directly, and skipped when they come back over the
    /// bus.
    origin: Attempt,
    watches: Registry<Arc<Notify>>,
    cancellations: Registry<CancellationToken>,
    pub listeners: Listeners,
    /// By their calls' keys, the requests that have answered running rounds.
    pub followers: Registry<mpsc::Sender<Notification>>,
}

/// Hears when a log has, or may have, changed.
#[derive(Debug)]
pub struct Watch {
    changed: Arc<Notify>,
    _registration: Registration<Arc<Notify>>,
}

impl Watch {
    /// Returns at once if there was a change since it last returned, and after `poll` at the latest.
    pub async fn changed(&self, poll: Duration) {
        timeout(poll, self.signalled()).await.ok();
    }

    /// Like [`changed`](Self::changed), with no limit.
    pub async fn signalled(&self) {
        self.changed.notified().await;
    }
}

impl Hub {
    pub fn new(bus: Arc<dyn Bus>, server: &str, admission: Arc<Admission>) -> Arc<Self> {
        Arc::new(Self {
            bus,
            channel: log::key("signals", &Hasher::new("signals").part(server).finish()),
            origin: format::new_attempt(),
            watches: Registry::default(),
            cancellations: Registry::default(),
            listeners: Listeners::new(admission),
            followers: Registry::default(),
        })
    }

    pub fn watch(&self, key: String) -> Watch {
        let changed = Arc::new(Notify::new());
        Watch { _registration: self.watches.register(key, changed.clone()), changed }
    }

    /// Cancels `token` if a `Signal::Cancel` with this key comes while the registration lives.
    pub fn cancel_on_signal(&self, key: String, token: CancellationToken) -> Registration<CancellationToken> {
        self.cancellations.register(key, token)
    }

    pub async fn announce(&self, change: Change, audience: Option<String>) {
        self.send(Signal::Changed { change, audience }).await;
    }

    /// Sends a signal to this replica and every other.
    pub async fn send(&self, signal: Signal) {
        self.deliver(&signal);
        let message = format::encode(self.origin, &signal);
        retry(Instant::now() + PUBLISH_WITHIN, || self.bus.publish(&self.channel, message.clone())).await.ok();
    }

    /// Sends a running round's notification to the request that follows it, which is usually on this replica.
    pub async fn relay(&self, key: String, method: &str, params: &RawJson) {
        let is_here = self.followers.find(&key, |_| Some(())).is_some();
        let signal = Signal::Relayed { key, method: method.into(), params: params.text().into() };
        if is_here || params.text().len() > LONGEST_RELAYED { self.deliver(&signal) } else { self.send(signal).await }
    }

    /// Delivers a signal on this replica alone.
    pub fn deliver(&self, signal: &Signal) {
        match signal {
            Signal::Wake(key) => self.watches.visit(Some(key), |watch| watch.notify_one()),
            Signal::Cancel(key) => self.cancellations.visit(Some(key), CancellationToken::cancel),
            Signal::Changed { change, audience } => self.listeners.offer(change, audience.as_deref()),
            Signal::Subscription { connection, uri, subscribed } => {
                self.listeners.set_subscription(connection, uri, *subscribed);
            }
            Signal::Relayed { key, method, params } => self.followers.visit(Some(key), |follower| {
                _ = params.parse().map(|params| follower.try_send((method.clone(), params)).is_ok());
            }),
        }
    }

    pub async fn subscribe(&self) -> Option<Subscription> {
        let subscription = timeout(PATIENCE, self.bus.subscribe(&self.channel)).await.ok()?;
        subscription.inspect_err(|error| tracing::warn!(%error, "cannot subscribe to the bus")).ok()
    }

    /// Delivers other replicas' signals for ever. After a gap it subscribes again, and only then
    /// tells everyone to look, so that nothing falls between the two.
    pub async fn follow(self: Arc<Self>, mut subscription: Option<Subscription>) {
        let mut pause = RESUBSCRIBE.0;
        loop {
            if let Some(mut messages) = subscription {
                let since = Instant::now();
                while let Some(message) = messages.next().await {
                    if let Ok((origin, Some(signal))) = format::decode(&message)
                        && origin != self.origin
                    {
                        self.deliver(&signal);
                    }
                }
                tracing::warn!("the bus has a gap; subscribing again");
                if since.elapsed() > RESUBSCRIBE.1 {
                    pause = RESUBSCRIBE.0;
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(RESUBSCRIBE.1);
            subscription = self.subscribe().await;
            if subscription.is_some() {
                self.watches.visit(None, |watch| watch.notify_one());
                self.listeners.offer_everything();
            }
        }
    }
}
