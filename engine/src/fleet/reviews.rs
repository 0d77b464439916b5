//! What a review stores outside its call's log: a deadline, and an entry in an inbox. Both are written before the log
//! has the review, so that no review is ever without them.

use std::{sync::Arc, time::Duration};

use futures::future::{try_join, try_join_all};
use mrtr_store::{Store, StoreError};
use tokio::time::Instant;

use super::roster::Rosters;
use crate::{
    json::Hasher,
    log::{
        self, Address,
        format::{self, DeadlineEvent, Open, Pointer},
        review::Reviews,
    },
    storage::{PATIENCE, append, read_entries, retry},
    subject::Terms,
};

/// The kind of key that a deadline is.
pub const DEADLINES: &str = "deadline";

pub struct ReviewDesk {
    store: Arc<dyn Store>,
    pub rosters: Rosters,
}

fn deadline_key(call: Address, name: u64) -> String {
    log::key(DEADLINES, &Hasher::keyed("deadline", &call.0).part(name.to_le_bytes()).finish())
}

impl ReviewDesk {
    pub fn new(store: Arc<dyn Store>, rosters: Rosters) -> Arc<Self> {
        Arc::new(Self { store, rosters })
    }

    /// A deadline is a key that expires, so that only the store's clock decides. One that is there already is
    /// left as it is.
    pub async fn set_deadline(&self, call: Address, name: u64, time: Duration, by: Instant) -> Result<(), StoreError> {
        let (key, entry) = (deadline_key(call, name), [format::encode(0, &DeadlineEvent::Set)]);
        retry(by, || append(&*self.store, &key, 0, &entry, Some(time))).await.map(drop)
    }

    /// Writes the deadline and the inbox entry of each review among `open`. This must precede the append that opens
    /// them.
    pub async fn prepare(
        &self,
        call: Address,
        tenant: Option<&str>,
        open: &[Open],
        by: Instant,
    ) -> Result<(), StoreError> {
        let preparing = open.iter().filter_map(Open::review).map(async |review| {
            let (inbox, entry) =
                (self.rosters.inbox(tenant, &review.group), Pointer { address: call.0, number: review.number });
            // The entry lasts twice as long as the review. An approval can stay unused for as long again, and if a
            // doubt reopens the review in that time, the inbox finds it through this entry.
            let entering = inbox.enter(entry, review.lasts() * 2 + PATIENCE, by);
            try_join(entering, self.set_deadline(call, review.number, review.lasts(), by)).await
        });
        try_join_all(preparing.collect::<Vec<_>>()).await.map(drop)
    }

    /// The numbers of the reviews that are past a deadline.
    pub async fn lapsed(&self, call: Address, reviews: &Reviews, by: Instant) -> Result<Vec<u64>, StoreError> {
        let mut lapsed = Vec::new();
        for review in reviews.all() {
            let Some(key) = review.deadline().map(|name| deadline_key(call, name)) else { continue };
            if retry(by, || read_entries(&*self.store, &key, 0)).await?.is_empty() {
                lapsed.push(review.terms.number);
            }
        }
        Ok(lapsed)
    }

    /// Enters an unattended task in its tool's roster. This must precede any write that makes a round due, and is
    /// repeated while a round runs.
    pub async fn list_if_unattended(&self, tool: &Terms, call: Address, by: Instant) -> Result<(), StoreError> {
        match tool.is_unattended {
            true => self.list_as_unattended(tool.item.name(), call, tool.longest_ttl(), by).await,
            false => Ok(()),
        }
    }

    /// Enters a task in the roster by its tool's name, for a replica that may not have the tool.
    pub async fn list_as_unattended(
        &self,
        tool: &str,
        call: Address,
        ttl: Duration,
        by: Instant,
    ) -> Result<(), StoreError> {
        let entry = Pointer { address: call.0, number: format::new_attempt() };
        self.rosters.unattended(tool).enter(entry, ttl, by).await
    }
}
