//! What an upstream says apart from any request, and the subscriptions that make it say so.
//!
//! Each replica subscribes for the streams that it holds itself. So a client that moves to another replica takes its
//! subscriptions along, and none outlasts its last listener.

use std::{collections::BTreeSet, future::pending, sync::Arc, time::Duration};

use futures::FutureExt;
use mrtr::RawJson;
use mrtr_client::{Client, Error, Listener, Notification};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::{MissedTickBehavior, interval, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Trouble, audience::Audience, catalog::Catalog};

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// After a refusal to listen, so many looks pass before the next try.
const LOOKS_AFTER_REFUSAL: u32 = 30;
const PATIENCE: Duration = Duration::from_secs(5);

const LISTS: [(&str, &str); 3] =
    [("tools", "toolsListChanged"), ("prompts", "promptsListChanged"), ("resources", "resourcesListChanged")];

/// Sorts one connection's notifications.
#[derive(Clone)]
pub struct Overhearing {
    pub audience: Arc<Audience>,
    pub catalog: Arc<Catalog>,
    /// Whether a log message could be about another principal's request, and so goes only to standard error.
    pub keeps_logs: bool,
}

impl Overhearing {
    /// Whether it has been dealt with, being no part of any one request.
    pub fn takes(&self, notification: &Notification) -> bool {
        match notification.method() {
            "notifications/progress" => return false,
            // It names a request or a question of the upstream's, which means nothing to a client.
            "notifications/cancelled" | "notifications/subscriptions/acknowledged" => {}
            method if method.ends_with("/list_changed") || method == "notifications/resources/updated" => {
                self.announce(method, notification.params());
            }
            _ if self.keeps_logs => tracing::info!("{}upstream: {}", self.audience.label, notification.message()),
            _ => return false,
        }
        true
    }

    fn hear(&self, notification: &Notification) {
        if !self.takes(notification) && notification.method() != "notifications/progress" {
            self.audience.tell(notification.method(), notification.params());
        }
    }

    fn announce(&self, method: &str, params: Option<RawJson>) {
        if method == "notifications/tools/list_changed" {
            self.catalog.outdate();
        }
        self.audience.tell(method, params);
    }
}

type Wish = (Vec<String>, oneshot::Sender<Result<(), Error>>);

/// The task that listens on one connection.
pub struct Changes {
    wishes: mpsc::Sender<Wish>,
    following: AbortOnDropHandle<()>,
}

impl Changes {
    /// It is listening when this returns, if the upstream lets it. `has_missed_some` is for an upstream's later starts.
    pub async fn follow(client: Client, overhearing: Overhearing, has_missed_some: bool) -> Self {
        let capabilities = client.hello().and_then(|hello| hello.get("capabilities")?.read().ok()).unwrap_or_default();
        let (listener, held, looks_to_skip) = Default::default();
        let mut follower =
            Follower { client, overhearing, capabilities, listener, held, has_missed_some, looks_to_skip };
        follower.look().await;
        let (wishes, wished) = mpsc::channel(64);
        Self { wishes, following: AbortOnDropHandle::new(tokio::spawn(follower.run(wished))) }
    }

    /// Returns once the upstream has agreed.
    pub async fn subscribe(&self, resources: &[String]) -> Result<(), Trouble> {
        let (done, outcome) = oneshot::channel();
        if resources.is_empty() || self.wishes.send((resources.into(), done)).await.is_err() {
            return Ok(());
        }
        Ok(outcome.await.unwrap_or(Ok(()))?)
    }

    pub fn stop(&self) {
        self.following.abort();
    }
}

struct Follower {
    client: Client,
    overhearing: Overhearing,
    capabilities: Value,
    listener: Option<Listener>,
    /// The resources that the upstream has been asked about.
    held: BTreeSet<String>,
    has_missed_some: bool,
    looks_to_skip: u32,
}

impl Follower {
    async fn run(mut self, mut wishes: mpsc::Receiver<Wish>) {
        let mut looks = interval(BETWEEN_LOOKS);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.client.exit().is_none() {
            let next = async {
                match &mut self.listener {
                    Some(listener) => listener.next().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                heard = next => match heard {
                    Some(notification) => self.overhearing.hear(&notification),
                    None => (self.listener, self.held, self.has_missed_some) = (None, BTreeSet::new(), true),
                },
                Some((resources, done)) = wishes.recv() => {
                    let wanted = self.held.iter().cloned().chain(resources).collect();
                    _ = done.send(self.hold(wanted).await.and(self.check_for_subscriptions()));
                }
                _ = looks.tick() => self.look().await,
            }
        }
    }

    /// Brings the upstream's subscriptions into line with the listeners'.
    async fn look(&mut self) {
        if let Some(left) = self.looks_to_skip.checked_sub(1) {
            self.looks_to_skip = left;
        } else if let Err(error) = self.hold(self.overhearing.audience.resources()).await {
            tracing::debug!(%error, "the upstream's changes cannot be followed");
            self.looks_to_skip =
                if matches!(error, Error::Unreachable(_) | Error::Closed) { 0 } else { LOOKS_AFTER_REFUSAL };
        }
    }

    async fn hold(&mut self, wanted: BTreeSet<String>) -> Result<(), Error> {
        let outcome = match self.client.version().is_legacy() {
            true => self.hold_in_session(wanted).await,
            false => self.hold_in_stream(wanted).await,
        };
        if self.listener.is_some() && std::mem::take(&mut self.has_missed_some) {
            self.announce_everything();
        }
        outcome
    }

    async fn hold_in_session(&mut self, wanted: BTreeSet<String>) -> Result<(), Error> {
        if self.listener.is_none() {
            self.listener = Some(in_time(self.client.listen(json!({}))).await?);
        }
        let mut refusal = None;
        for uri in self.held.symmetric_difference(&wanted).cloned().collect::<Vec<_>>() {
            let method = if wanted.contains(&uri) { "resources/subscribe" } else { "resources/unsubscribe" };
            let reply = in_time(self.client.request(method, json!({"uri": uri}))).await?;
            match reply.error() {
                _ if !wanted.contains(&uri) => _ = self.held.remove(&uri),
                Some(error) => refusal = Some(Error::Refused(error.clone())),
                None => _ = self.held.insert(uri),
            }
        }
        refusal.map_or(Ok(()), Err)
    }

    async fn hold_in_stream(&mut self, mut wanted: BTreeSet<String>) -> Result<(), Error> {
        wanted.retain(|_| self.has_subscriptions());
        let mut filter: serde_json::Map<_, _> =
            self.changing_lists().map(|(_, wish)| (wish.into(), true.into())).collect();
        filter.extend((!wanted.is_empty()).then(|| ("resourceSubscriptions".into(), json!(wanted))));
        if self.listener.is_some() && wanted == self.held {
            return Ok(());
        }
        // The new stream is open before the old is closed, so that nothing falls between the two.
        let listener = if filter.is_empty() { None } else { Some(in_time(self.client.listen(filter.into())).await?) };
        if let Some(mut old) = std::mem::replace(&mut self.listener, listener) {
            while let Some(notification) = old.next().now_or_never().flatten() {
                self.overhearing.hear(&notification);
            }
        }
        self.held = wanted;
        Ok(())
    }

    /// A legacy upstream says so itself if it has none.
    fn check_for_subscriptions(&self) -> Result<(), Error> {
        let refusal =
            || Error::Refused(json!({"code": -32601, "message": "The upstream server has no subscriptions."}).into());
        (self.client.version().is_legacy() || self.has_subscriptions()).then_some(()).ok_or_else(refusal)
    }

    fn has_subscriptions(&self) -> bool {
        self.capabilities["resources"]["subscribe"] == true
    }

    fn changing_lists(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        LISTS.into_iter().filter(|(list, _)| self.capabilities[list]["listChanged"] == true)
    }

    fn announce_everything(&self) {
        for (list, _) in self.changing_lists() {
            self.overhearing.announce(&format!("notifications/{list}/list_changed"), None);
        }
        for uri in &self.held {
            self.overhearing.announce("notifications/resources/updated", Some(json!({"uri": uri}).into()));
        }
    }
}

async fn in_time<T>(waiting: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(PATIENCE, waiting).await.unwrap_or(Err(Error::TimedOut))
}
