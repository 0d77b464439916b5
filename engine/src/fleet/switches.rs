//! Tools that are turned on and off for the whole fleet.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use mrtr_store::{Store, StoreError};
use tokio::time::Instant;

use super::{
    POLL,
    followed::{Fold, Followed},
    hub::Hub,
};
use crate::{
    log::format::{Change, Signal, SwitchEvent},
    storage::deadline,
};

/// How long `tools/list` tries the store before it uses the cache.
const LIST_WAITS: Duration = Duration::from_millis(500);

pub struct Switches {
    log: Followed<SwitchedOn>,
    /// Until a tool has a switch, the store is not read for any.
    in_use: AtomicBool,
}

#[derive(Clone, Default, PartialEq)]
struct SwitchedOn(BTreeSet<String>);

impl Fold for SwitchedOn {
    type Event = SwitchEvent;

    fn apply(&mut self, SwitchEvent::Set { tool, on }: &SwitchEvent) {
        _ = if *on { self.0.insert(tool.clone()) } else { self.0.remove(tool) };
    }
}

impl Switches {
    pub fn new(server: &str, store: Arc<dyn Store>, hub: Arc<Hub>) -> Arc<Self> {
        Arc::new(Self { log: Followed::new("switches", server, store, hub), in_use: AtomicBool::new(false) })
    }

    pub fn put_in_use(&self) {
        self.in_use.store(true, Ordering::SeqCst);
    }

    pub fn is_on(&self, tool: &str) -> bool {
        self.log.cached().0.contains(tool)
    }

    pub async fn set(&self, tool: &str, on: bool) -> Result<(), StoreError> {
        let set = |now: &SwitchedOn| (now.0.contains(tool) != on).then(|| SwitchEvent::Set { tool: tool.into(), on });
        self.log.update(|now| set(now).ok_or(())).await?;
        self.refresh(deadline()).await
    }

    /// Brings the cache up to date. Each replica then tells its own listeners of a change, so that none of them lists
    /// the tools from an outdated cache.
    pub async fn refresh(&self, deadline: Instant) -> Result<(), StoreError> {
        if self.in_use.load(Ordering::SeqCst)
            && self.log.refresh(deadline).await?.is_some_and(|before| before != *self.log.cached())
        {
            self.log.hub.deliver(&Signal::Changed { change: Change::Tools, audience: None });
        }
        Ok(())
    }

    pub async fn refresh_briefly(&self) {
        self.refresh(Instant::now() + LIST_WAITS).await.ok();
    }

    /// Keeps the cache current for ever. It hears of every switch that is set after this call.
    pub fn follow(self: Arc<Self>) -> impl Future<Output = ()> {
        let watch = self.log.hub.watch(self.log.key.clone());
        async move {
            loop {
                watch.changed(POLL).await;
                self.refresh(deadline()).await.ok();
            }
        }
    }
}
