//! A modern request that answers a question in place. Its round began in an earlier request, perhaps on another
//! replica, so the round's notifications and the request's cancellation go over the bus.

use std::{future::pending, sync::Arc};

use tokio::sync::mpsc;

use crate::{
    driver::{Driver, Environment},
    fleet::{hub::Notification, registry::Registration},
    log::format::Signal,
    request::Request,
};

/// A client that falls this far behind loses notifications.
const MOST_UNSENT: usize = 256;

pub struct Follower {
    env: Arc<Environment>,
    key: Arc<str>,
    unsent: mpsc::Receiver<Notification>,
    /// Whether its answer is the one that counts. A duplicate that leaves stops nothing.
    pub has_answered: bool,
    /// While this is set, the request can be dropped only because its client has gone.
    pub is_waiting: bool,
    _registration: Registration<mpsc::Sender<Notification>>,
}

impl Follower {
    /// Made before the answer is written, so that it misses nothing.
    pub fn of(driver: &Driver) -> Box<Self> {
        let ((sender, unsent), env, key) = (mpsc::channel(MOST_UNSENT), driver.env.clone(), driver.key.clone());
        let _registration = env.hub.followers.register(key.to_string(), sender);
        Box::new(Self { env, key, unsent, has_answered: false, is_waiting: false, _registration })
    }

    pub async fn forward<Never>(&mut self, to: &Request) -> Never {
        while let Some((method, params)) = self.unsent.recv().await {
            to.relay(&method, params).await;
        }
        pending().await
    }

    pub async fn flush(&mut self, to: &Request) {
        while let Ok((method, params)) = self.unsent.try_recv() {
            to.relay(&method, params).await;
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if self.has_answered && self.is_waiting && tokio::runtime::Handle::try_current().is_ok() {
            let (hub, key) = (self.env.hub.clone(), self.key.to_string());
            self.env.admission.spawn(async move { hub.send(Signal::Cancel(key)).await });
        }
    }
}
