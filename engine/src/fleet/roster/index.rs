//! A roster's own log, which names its sheets. It grows for as long as the roster is in use, so a replica remembers
//! a long one, and reads only its end.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use mrtr_store::StoreError;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use tokio::time::Instant;

use crate::{
    log::format::{Epoch, RosterEvent},
    storage::{Logs, parse, retry},
};

/// A replica remembers up to `REMEMBERED` indexes, and only those with at least `LONG` entries.
const REMEMBERED: usize = 1000;
const LONG: u64 = 4;

/// A sheet as its index names it.
#[derive(Clone, Copy)]
pub struct Named {
    pub id: u64,
    pub ttl: Duration,
}

#[derive(Clone, Default)]
pub struct Index {
    /// Oldest first.
    pub sheets: Vec<Named>,
    pub longest_ttl: Duration,
    pub len: u64,
    last_entry: Option<Bytes>,
}

impl Index {
    fn extend(&mut self, entries: &[Bytes]) -> Result<(), StoreError> {
        for event in parse(entries)?.events {
            if let RosterEvent::Sheet { id, ttl_ms } = event {
                let ttl = Duration::from_millis(ttl_ms);
                self.sheets.push(Named { id, ttl });
                self.longest_ttl = self.longest_ttl.max(ttl);
            }
        }
        self.len += entries.len() as u64;
        self.last_entry = entries.last().cloned();
        Ok(())
    }
}

#[derive(Default)]
pub struct Indexes(Mutex<Option<Cache<String, Arc<Index>>>>);

impl Indexes {
    pub async fn read(
        &self,
        logs: &dyn Logs,
        key: &str,
        by: Instant,
    ) -> Result<(Arc<Index>, Option<Epoch>), StoreError> {
        let mut index = self.0.lock().as_ref().and_then(|known| known.get(key).cloned()).unwrap_or_default();
        let from = index.len.saturating_sub(1);
        let mut tail = retry(by, || logs.read(key, from)).await?;
        // The last known entry is read again. Each entry has a random id, so a mismatch shows that the log has expired
        // or lost its end.
        if index.last_entry.is_some() && tail.entries.first() != index.last_entry.as_ref() {
            self.0.lock().as_mut().map(|known| known.remove(key));
            (index, tail) = (Arc::default(), retry(by, || logs.read(key, 0)).await?);
        }
        let new = &tail.entries[usize::from(index.last_entry.is_some())..];
        if !new.is_empty() {
            Arc::make_mut(&mut index).extend(new)?;
            if index.len >= LONG {
                self.0.lock().get_or_insert_with(|| Cache::new(REMEMBERED)).insert(key.into(), index.clone());
            }
        }
        Ok((index, tail.epoch))
    }
}
