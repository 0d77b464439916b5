//! What the checks use to reach a store. A failure of the store is a panic.

use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::{LONG, PATIENCE, SHORT};
use crate::{Bytes, Card, Found, Record, Search, Store, Version, Write, WriteOutcome};

/// One record under test.
pub struct Probe<'a> {
    store: &'a dyn Store,
    pub key: String,
}

impl<'a> Probe<'a> {
    /// Removes whatever an earlier run left under `key`.
    pub async fn at(store: &'a dyn Store, key: String) -> Self {
        let probe = Self { store, key };
        probe.remove().await;
        probe
    }

    /// A record that can have a card. `group` is taken modulo 16.
    pub async fn new(store: &'a dyn Store, group: usize, name: &str) -> Self {
        Self::at(store, format!("{:x}:conformance:{name}", group % 16)).await
    }

    /// A record that can only have a log.
    pub async fn without_group(store: &'a dyn Store, name: &str) -> Self {
        Self::at(store, format!("conformance:{name}")).await
    }

    /// Records in all of the groups in turn.
    pub async fn many(store: &'a dyn Store, name: &str, count: usize) -> Vec<Self> {
        join_all((0..count).map(async |number| Self::new(store, number, &format!("{name}:{number}")).await)).await
    }

    /// The same record, by way of another handle.
    pub fn through(&self, store: &'a dyn Store) -> Self {
        Self { store, key: self.key.clone() }
    }

    pub async fn try_write(&self, write: Write) -> WriteOutcome {
        self.store.write(&self.key, &write).await.expect("write failed").0
    }

    pub async fn write(&self, write: Write) -> Version {
        match self.try_write(write).await {
            WriteOutcome::Written(version) => version,
            refusal => panic!("{:?}: a write whose conditions hold is made, and not {refusal:?}", self.key),
        }
    }

    /// Makes it a record with no log and this one label.
    pub async fn label(&self, label: &str, rank: u64) -> Version {
        self.write(only(Card::new("card", LONG).label(label, rank))).await
    }

    pub async fn read_from(&self, from: u64) -> Record {
        self.store.read(&self.key, from).await.expect("read failed")
    }

    pub async fn read(&self) -> Record {
        self.read_from(0).await
    }

    pub async fn remove(&self) {
        assert_eq!(self.write(Write::remove(None)).await, Version::ABSENT, "a removal leaves no version");
    }

    /// Waits until its log has expired.
    pub async fn log_expires(&self) {
        let expired = async {
            while self.read().await.version().log_len() > 0 {
                sleep(SHORT / 20).await;
            }
        };
        timeout(PATIENCE, expired).await.expect("a log expires, and a refused write does not renew it");
    }
}

pub async fn remove_all(probes: &[Probe<'_>]) {
    join_all(probes.iter().map(Probe::remove)).await;
}

/// A write that leaves this card and no log, at any version.
pub fn only(card: Card) -> Write {
    Write::replace(None, [], None).with_card(card)
}

pub async fn find(store: &dyn Store, search: &Search) -> Found {
    let found = store.find(search).await.expect("find failed");
    assert!(!found.shards().is_empty() && found.shards().iter().all(Result::is_ok), "every shard answers");
    found
}

/// The keys of a label that has only one page.
pub async fn keys_under(store: &dyn Store, label: &str) -> Vec<String> {
    let found = find(store, &Search::new(label)).await;
    let keys: Vec<_> = found.hits().iter().map(|hit| hit.key().to_owned()).collect();
    assert_eq!(found.total(), keys.len() as u64, "the total counts the records that are found, which are {keys:?}");
    keys
}

pub fn numbered(count: usize) -> Vec<Bytes> {
    (0..count).map(|number| number.to_string().into()).collect()
}
