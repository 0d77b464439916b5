//! Tools that are turned on and off for the whole fleet.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use mrtr_store::{Store, StoreError};
use parking_lot::RwLock;
use tokio::time::Instant;

use super::{POLL, hub::Hub};
use crate::{
    json::Hasher,
    log::{
        self,
        format::{Change, Signal, SwitchEvent},
    },
    storage::{Contents, SharedLog, deadline, read_entries, retry},
};

/// How long `tools/list` tries the store before it uses the cache.
const LIST_WAITS: Duration = Duration::from_millis(500);

pub struct Switches {
    store: Arc<dyn Store>,
    hub: Arc<Hub>,
    key: String,
    /// Until a tool has a switch, the store is not read for any.
    in_use: AtomicBool,
    cache: RwLock<Cache>,
}

#[derive(Clone, Default)]
struct Cache {
    on: BTreeSet<String>,
    len: u64,
    last: Option<Bytes>,
}

fn apply<'a>(on: &mut BTreeSet<String>, events: impl IntoIterator<Item = &'a SwitchEvent>) {
    for SwitchEvent::Set { tool, on: now } in events {
        if *now {
            on.insert(tool.clone())
        } else {
            on.remove(tool)
        };
    }
}

impl Switches {
    pub fn new(server: &str, store: Arc<dyn Store>, hub: Arc<Hub>) -> Arc<Self> {
        let key = log::key("switches", &Hasher::new("switches").part(server).finish());
        Arc::new(Self { store, hub, key, in_use: AtomicBool::new(false), cache: RwLock::default() })
    }

    pub fn put_in_use(&self) {
        self.in_use.store(true, Ordering::SeqCst);
    }

    pub fn is_on(&self, tool: &str) -> bool {
        self.cache.read().on.contains(tool)
    }

    pub async fn set(&self, tool: &str, on: bool) -> Result<(), StoreError> {
        let log = SharedLog::new(&*self.store, self.key.clone(), None);
        let setting = log.update(|contents| {
            let mut now = BTreeSet::new();
            apply(&mut now, &contents.events);
            if now.contains(tool) == on { Err(()) } else { Ok(SwitchEvent::Set { tool: tool.into(), on }) }
        });
        setting.await?;
        self.hub.send(Signal::Wake(self.key.clone())).await;
        self.refresh(deadline()).await
    }

    /// Brings the cache up to date. Each replica then tells its own listeners of a change, so that none of them lists
    /// the tools from an outdated cache.
    pub async fn refresh(&self, deadline: Instant) -> Result<(), StoreError> {
        if !self.in_use.load(Ordering::SeqCst) {
            return Ok(());
        }
        let read = |from| retry(deadline, move || read_entries(&*self.store, &self.key, from));
        loop {
            let before = self.cache.read().clone();
            let mut cache = before.clone();
            // The last entry is read again to see that this is still the same log.
            let mut entries = read(cache.len.saturating_sub(1)).await?;
            if cache.last.is_some() && entries.first() == cache.last.as_ref() {
                entries.remove(0);
            } else if cache.last.is_some() {
                (cache, entries) = (Cache::default(), read(0).await?);
            }
            apply(&mut cache.on, &Contents::of(&entries)?.events);
            (cache.len, cache.last) = (cache.len + entries.len() as u64, entries.pop().or(cache.last));

            let mut current = self.cache.write();
            if current.last == before.last {
                let changed = std::mem::replace(&mut *current, cache).on != current.on;
                drop(current);
                if changed {
                    self.hub.deliver(&Signal::Changed { change: Change::Tools, audience: None });
                }
                return Ok(());
            }
        }
    }

    pub async fn refresh_briefly(&self) {
        self.refresh(Instant::now() + LIST_WAITS).await.ok();
    }

    /// Keeps the cache current for ever. It hears of every switch that is set after this call.
    pub fn follow(self: Arc<Self>) -> impl Future<Output = ()> {
        let watch = self.hub.watch(self.key.clone());
        async move {
            loop {
                watch.changed(POLL).await;
                self.refresh(deadline()).await.ok();
            }
        }
    }
}
