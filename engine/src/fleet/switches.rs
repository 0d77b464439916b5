//! Tools that are turned on and off for the whole fleet.

use std::{collections::BTreeSet, sync::Weak, time::Duration};

use bytes::Bytes;
use mrtr_store::StoreError;
use parking_lot::RwLock;
use tokio::time::Instant;

use super::{POLL, hub::Watch};
use crate::{
    json::Hasher,
    log::{
        self,
        format::{Change, Signal, SwitchEvent},
    },
    server::Replica,
    storage::{SharedLog, parse, retry},
};

/// How long `tools/list` tries the store before it uses the cache.
const BRIEFLY: Duration = Duration::from_millis(500);

pub struct Switches {
    pub key: String,
    cache: RwLock<Cache>,
}

#[derive(Clone, Default)]
struct Cache {
    on: BTreeSet<String>,
    len: u64,
    last: Option<Bytes>,
}

impl Switches {
    pub fn new(server: &str) -> Self {
        Self { key: log::key("switches", &Hasher::new("switches").part(server).finish()), cache: RwLock::default() }
    }

    pub fn is_on(&self, tool: &str) -> bool {
        self.cache.read().on.contains(tool)
    }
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

impl Replica {
    pub(crate) async fn switch(&self, tool: &str, on: bool) -> Result<(), StoreError> {
        let log = SharedLog::new(&*self.store, self.switches.key.clone(), None);
        let setting = log.update(|contents| {
            let mut now = BTreeSet::new();
            apply(&mut now, &contents.events);
            if now.contains(tool) == on { Err(()) } else { Ok(SwitchEvent::Set { tool: tool.into(), on }) }
        });
        setting.await?;
        self.hub.send(Signal::Wake(self.switches.key.clone())).await;
        self.refresh_switches(crate::storage::deadline()).await
    }

    /// Each replica tells its own listeners, once its cache agrees with what they will list.
    pub(crate) async fn refresh_switches(&self, deadline: Instant) -> Result<(), StoreError> {
        let read = |from| retry(deadline, move || self.store.read(&self.switches.key, from));
        loop {
            let before = self.switches.cache.read().clone();
            let mut cache = before.clone();
            // The last entry is read again to see that this is still the same log.
            let mut entries = read(cache.len.saturating_sub(1)).await?;
            if cache.last.is_some() && entries.first() == cache.last.as_ref() {
                entries.remove(0);
            } else if cache.last.is_some() {
                (cache, entries) = (Cache::default(), read(0).await?);
            }
            apply(&mut cache.on, &parse(&entries)?.events);
            (cache.len, cache.last) = (cache.len + entries.len() as u64, entries.pop().or(cache.last));

            let mut current = self.switches.cache.write();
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

    pub(crate) async fn refresh_switches_briefly(&self) {
        self.refresh_switches(Instant::now() + BRIEFLY).await.ok();
    }

    pub(crate) async fn follow_switches(replica: Weak<Self>, watch: Watch) {
        loop {
            watch.changed(POLL).await;
            let Some(replica) = replica.upgrade() else { return };
            if replica.has_switches() {
                replica.refresh_switches(crate::storage::deadline()).await.ok();
            }
        }
    }
}
