//! A list of calls that anyone can add to and read from its newest end, at a cost that does not grow with it.
//!
//! A log cannot be trimmed, so the entries are kept on sheets: short logs that each expire by themselves. The roster's
//! index names the sheets. An entry is written before the thing that it points to, so a reader must check the call's
//! log.

mod index;

use std::{sync::Arc, time::Duration};

use mrtr_store::StoreError;
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use self::index::{Index, Indexes, Named};
use super::registry::Registry;
use crate::{
    json::{Digest, Hasher},
    log::{
        self,
        format::{self, Epoch, Pointer, RosterEvent},
    },
    storage::{Append, Logs, PATIENCE, parse, retry},
    timing::milliseconds,
};

const SHEET_ENTRIES: usize = 128;

/// Sheets with the same time to live expire oldest first, so a reader could stop at the first missing one. But a
/// failover can lose a sheet from the middle, so the reader stops only after this many in a row.
const MISSING_IN_A_ROW: usize = 3;

/// A server's rosters.
pub struct Rosters {
    server: String,
    logs: Arc<dyn Logs>,
    /// The writers of one roster on this replica take turns, since all but one would conflict.
    turns: Registry<Arc<Turn>>,
    indexes: Indexes,
}

/// The entries that wait to be written. Whoever holds the lock writes all of them together.
#[derive(Default)]
struct Turn {
    unwritten: parking_lot::Mutex<Vec<(Pointer, Duration)>>,
    lock: Mutex<()>,
}

pub struct Roster<'a> {
    rosters: &'a Rosters,
    name: Digest,
}

/// The sheets of a roster, newest first.
pub struct Sheets<'a> {
    roster: Roster<'a>,
    index: Arc<Index>,
    /// How many of the index's sheets, from the oldest, are still to be read.
    unread: usize,
    /// Unread sheets whose time to live is no longer than this are known to have expired.
    expired_ttl: Duration,
    pub epoch: Option<Epoch>,
}

pub struct Sheet {
    pub id: u64,
    /// Oldest first.
    pub entries: Vec<Pointer>,
}

impl Rosters {
    pub fn new(server: String, logs: Arc<dyn Logs>) -> Self {
        Self { server, logs, turns: Registry::default(), indexes: Indexes::default() }
    }

    fn named(&self, name: &Value) -> Roster<'_> {
        Roster { rosters: self, name: Hasher::new("roster").part(&self.server).json(name).finish() }
    }

    /// The reviews of one group.
    pub fn inbox(&self, tenant: Option<&str>, group: &str) -> Roster<'_> {
        self.named(&serde_json::json!(["inbox", tenant, group]))
    }

    /// The calls of an unattended tool that are about to have a round due or running.
    pub fn unattended(&self, tool: &str) -> Roster<'_> {
        self.named(&serde_json::json!(["unattended", tool]))
    }
}

impl<'a> Roster<'a> {
    fn key(&self) -> String {
        log::key("roster", &self.name)
    }

    fn sheet_key(&self, sheet: u64) -> String {
        log::key("sheet", &Hasher::keyed("sheet", &self.name).part(sheet.to_le_bytes()).finish())
    }

    async fn read_index(&self, by: Instant) -> Result<(Arc<Index>, Option<Epoch>), StoreError> {
        self.rosters.indexes.read(&*self.rosters.logs, &self.key(), by).await
    }

    async fn read_sheet(&self, sheet: u64, by: Instant) -> Result<(Vec<RosterEvent>, u64), StoreError> {
        let key = self.sheet_key(sheet);
        let contents = parse(&retry(by, || self.rosters.logs.read(&key, 0)).await?.entries)?;
        Ok((contents.events, contents.len))
    }

    async fn append(
        &self,
        key: &str,
        len: u64,
        events: &[RosterEvent],
        ttl: Duration,
        by: Instant,
    ) -> Result<bool, StoreError> {
        let entries: Vec<_> = events.iter().map(|event| format::encode(0, event)).collect();
        Ok(retry(by, || self.rosters.logs.append(None, key, len, &entries, ttl)).await? == Append::Written)
    }

    /// Adds an entry that lasts at least `ttl`. Rarely, it is added twice.
    pub async fn enter(&self, entry: Pointer, ttl: Duration, by: Instant) -> Result<(), StoreError> {
        let (turn, _queued) = self.rosters.turns.share(self.key());
        turn.unwritten.lock().push((entry, ttl));
        // Taking turns only avoids conflicts, so a writer that has waited too long goes ahead without its turn.
        let _turn = timeout(PATIENCE / 2, turn.lock.lock()).await;
        loop {
            let (waiting, ttls): (Vec<_>, Vec<_>) = turn.unwritten.lock().iter().copied().unzip();
            if !waiting.contains(&entry) {
                return Ok(());
            }
            if Instant::now() + PATIENCE / 8 > by {
                return Err(StoreError::refused("too many writers at a roster at once"));
            }
            // They go on one sheet, which must last as long as each of them needs.
            let written = self.write(&waiting, ttls.into_iter().fold(ttl, Duration::max), by).await?;
            turn.unwritten.lock().retain(|(entry, _)| !written.contains(entry));
        }
    }

    /// Makes one try at writing the entries. Returns those that are now on the newest sheet, or none after a conflict.
    async fn write(&self, entries: &[Pointer], ttl: Duration, by: Instant) -> Result<Vec<Pointer>, StoreError> {
        let (index, _) = self.read_index(by).await?;
        // Replicas can have different times to live, as during a deploy, and none may cut another's entries short.
        let (len, longest) = (index.len, index.longest_ttl.max(ttl) + PATIENCE);
        let newest = index.sheets.last().copied().filter(|newest| milliseconds(newest.ttl) >= milliseconds(ttl));
        let (on_it, newest_len) = match newest {
            Some(newest) => self.read_sheet(newest.id, by).await?,
            None => Default::default(),
        };
        // A try whose reply was lost conflicts with the next, and is found here.
        let (found, new): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| on_it.contains(&RosterEvent::Entered(**entry)));
        if !found.is_empty() {
            return Ok(found);
        }
        let with_room = newest.filter(|_| (1..SHEET_ENTRIES as u64).contains(&newest_len));
        let room = SHEET_ENTRIES - with_room.map_or(0, |_| newest_len as usize);
        let new: Vec<Pointer> = new.into_iter().take(room).collect();
        let events: Vec<_> = new.iter().copied().map(RosterEvent::Entered).collect();
        // No sheet is named before it exists, and the index outlasts each of them.
        let is_written = match with_room {
            Some(sheet) => {
                self.append(&self.key(), len, &[], longest, by).await?
                    && self.append(&self.sheet_key(sheet.id), newest_len, &events, sheet.ttl, by).await?
            }
            None => {
                let id = format::new_attempt();
                let naming = [RosterEvent::Sheet { id, ttl_ms: milliseconds(ttl) }];
                self.append(&self.sheet_key(id), 0, &events, ttl, by).await?
                    && self.append(&self.key(), len, &naming, longest, by).await?
            }
        };
        Ok(if is_written { new } else { Vec::new() })
    }

    pub async fn sheets(self, by: Instant) -> Result<Sheets<'a>, StoreError> {
        let (index, epoch) = self.read_index(by).await?;
        Ok(Sheets { roster: self, unread: index.sheets.len(), index, expired_ttl: Duration::ZERO, epoch })
    }
}

impl Sheets<'_> {
    /// Skips the sheets that are newer than `sheet`. If the index no longer names it, skips all of them.
    pub fn skip_to(&mut self, sheet: u64) {
        self.unread = self.index.sheets.iter().rposition(|named| named.id == sheet).map_or(0, |at| at + 1);
    }

    pub async fn next(&mut self, by: Instant) -> Result<Option<Sheet>, StoreError> {
        let mut missing = Vec::new();
        while let Some(at) = self.index.sheets[..self.unread].iter().rposition(|named| named.ttl > self.expired_ttl) {
            let Named { id, ttl } = self.index.sheets[at];
            self.unread = at;
            let (events, _) = self.roster.read_sheet(id, by).await?;
            let entry = |event| if let RosterEvent::Entered(pointer) = event { Some(pointer) } else { None };
            if !events.is_empty() {
                return Ok(Some(Sheet { id, entries: events.into_iter().filter_map(entry).collect() }));
            }
            missing.push(ttl);
            if missing.len() == MISSING_IN_A_ROW {
                self.expired_ttl = missing.drain(..).min().unwrap_or_default();
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use mrtr_store::MemoryStore;

    use super::*;
    use crate::storage::{StoredLogs, deadline};

    #[tokio::test(start_paused = true)]
    async fn an_entry_lasts_its_own_time_when_another_writer_has_the_turn() {
        let rosters = Rosters::new("s".into(), Arc::new(StoredLogs::new(Arc::new(MemoryStore::new()), false)));
        let (roster, pointer) = (rosters.inbox(None, "g"), |number| Pointer { address: [1; 16], number });
        let (turn, _queued) = rosters.turns.share(roster.key());
        let held = turn.lock.lock().await;
        let (brief, lasting, ()) = futures::join!(
            roster.enter(pointer(1), Duration::from_secs(60), deadline()),
            roster.enter(pointer(2), Duration::from_secs(600), deadline()),
            async { drop(held) },
        );
        brief.and(lasting).unwrap();

        tokio::time::advance(Duration::from_secs(300)).await;
        let sheet = roster.sheets(deadline()).await.unwrap().next(deadline()).await.unwrap();
        assert!(sheet.is_some_and(|sheet| sheet.entries.contains(&pointer(2))));
    }
}
