//! A store that gives a confirmation's three writes a card, labels and limits, as docs/benchmark.md describes.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use mrtr::store::{
    AnyStore, Card, Found, Keys, Moment, Record, Search, Store, StoreError, Version, Write, WriteOutcome, async_trait,
};
use parking_lot::Mutex;

const DAY: Duration = Duration::from_secs(86_400);
/// The sizes of the card while the call waits, while it runs, and when it has ended. They are about what this call's
/// id, names, arguments, message, times and outcome take in the log's encoding.
const CARD: [usize; 3] = [180, 180, 200];

pub struct Indexed {
    store: AnyStore,
    /// The server's calls, the caller's, the caller's open ones, and what is due. Each is as long as a digest.
    labels: [Arc<str>; 4],
    /// For each call that has not ended: how many writes it has had, its version, and its time of creation.
    open: Mutex<HashMap<String, (usize, Version, u64)>>,
}

fn grouped(key: &str) -> String {
    format!("{:x}:{key}", key.as_bytes().get(5).unwrap_or(&0) % 16)
}

impl Indexed {
    pub fn new(store: AnyStore) -> Self {
        let labels = ["C", "U", "O", "D"].map(|start| format!("{start}f3Jd0sXk7ZrT1mVb8LwYg").into());
        Self { store, labels, open: Mutex::default() }
    }
}

#[async_trait]
impl Store for Indexed {
    async fn read(&self, key: &str, from: u64) -> Result<Record, StoreError> {
        self.store.read(&grouped(key), from).await
    }

    async fn write(&self, key: &str, plain: &Write) -> Result<(WriteOutcome, Moment), StoreError> {
        let (key, now, [calls, user, open, due]) = (grouped(key), SystemTime::now(), self.labels.clone());
        let now_us = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let (stage, version, created) = self.open.lock().remove(&key).unwrap_or((0, Version::ABSENT, now_us));
        let (twins, has_ended) = (key.replacen("call:", "", 1), stage == 2);
        let kept = Some(if has_ended { DAY * 7 } else { DAY * 30 });
        let mut card = Card::new(vec![b'c'; CARD[stage]], kept).label(calls, created).label(user, created);
        if !has_ended {
            let wait = if stage == 0 { 900_000_000 } else { 15_000_000 };
            card = card.label(open.clone(), created).label(&*twins, created).label(due, now_us + wait);
        }
        let log_ttl = if has_ended { plain.log_ttl() } else { kept };
        let mut write = Write::append(&version, plain.entries(), log_ttl).with_card(card).if_in(plain.epoch());
        if stage == 0 {
            write =
                write.if_fewer_than(1, twins).if_fewer_than(10_000, open).if_not_after(now + Duration::from_secs(4));
        }
        let reply = self.store.write(&key, &write).await?;
        if let (WriteOutcome::Written(version), false) = (reply.0.clone(), has_ended) {
            self.open.lock().insert(key, (stage + 1, version, created));
        }
        Ok(reply)
    }

    async fn find(&self, search: &Search) -> Result<Found, StoreError> {
        self.store.find(search).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Keys, StoreError> {
        self.store.list(prefix, cursor).await
    }
}
