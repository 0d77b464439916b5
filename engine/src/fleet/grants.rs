//! Remembered approvals. Each is a card that expires, and revoking it removes the record.

use std::{sync::Arc, time::Duration};

use mrtr_store::{Card, StoreError, Write, WriteOutcome};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    ask::Remembering,
    json::{Digest, Hasher},
    log::{
        self,
        format::{self, Epoch, GrantEvent, Owner, StoredGrant},
    },
    principal::Principal,
    storage::{ClockedStore, deadline, remove, retry},
    subject::Terms,
    timing::milliseconds,
};

pub struct Grants {
    pub server: String,
    pub store: Arc<ClockedStore>,
    /// The label of the server's grants, which are ranked by when they were given.
    pub label: Arc<str>,
}

/// Everything that a grant is bound to.
pub struct Scope<'a> {
    pub principal: &'a Principal,
    pub tool: &'a Terms,
    pub question: &'a str,
    pub offer: &'a Remembering,
}

fn key(id: &Digest) -> String {
    log::grouped_key("grant", id)
}

impl Grants {
    pub fn id_of(&self, Scope { principal, tool, question, offer }: &Scope<'_>) -> Digest {
        Hasher::new(if offer.is_in_review { "grant in a review" } else { "grant" })
            .json(&json!([self.server, principal.identity(), tool.item.name, tool.revision, question, offer.key]))
            .finish()
    }

    /// The grant that is stored in these bytes, if it is in force in this epoch and belongs to this server.
    pub fn in_force(&self, stored: &[u8], epoch: Option<Epoch>) -> Option<StoredGrant> {
        let GrantEvent::Given(grant) = format::decode(stored).ok()?.1?;
        (grant.server == self.server && grant.epoch.zip(epoch).is_none_or(|(given, now)| given == now)).then_some(grant)
    }

    pub async fn find(&self, id: &Digest, by: Instant) -> Result<Option<StoredGrant>, StoreError> {
        let key = key(id);
        let record = retry(by, || self.store.read(&key, 0)).await?;
        Ok(record.card().and_then(|card| self.in_force(card.value(), self.store.epoch_of(record.now()))))
    }

    /// Stores a grant, in place of any earlier one with the same scope.
    pub async fn give(&self, scope: &Scope<'_>, by: Instant) -> Result<(), StoreError> {
        let id = self.id_of(scope);
        let grant = StoredGrant {
            server: self.server.clone(),
            owner: Owner::of(Some(scope.principal)).expect("there is a principal"),
            tool: scope.tool.item.name.clone(),
            question: scope.question.into(),
            key: scope.offer.key.clone(),
            epoch: None,
            given_unix_ms: self.store.now_ms(&key(&id)),
            lasts_ms: milliseconds(scope.offer.time),
        };
        self.put(&id, &grant, scope.offer.time, by).await
    }

    /// Stores a grant for the epoch that it is written in.
    pub async fn put(&self, id: &Digest, grant: &StoredGrant, ttl: Duration, by: Instant) -> Result<(), StoreError> {
        let key = key(id);
        let put = || async {
            let epoch = self.store.likely_epoch(&key);
            let value = format::encode(0, &GrantEvent::Given(StoredGrant { epoch, ..grant.clone() }));
            let card = Card::new(value, Some(ttl)).label(self.label.clone(), grant.given_unix_ms);
            let write = Write::replace(None, [], Some(ttl)).with_card(card).if_in(epoch.map(mrtr_store::Epoch::new));
            match self.store.write(&key, &write).await? {
                WriteOutcome::Written(_) => Ok(()),
                _ => Err(StoreError::refused("the store's epoch has changed")),
            }
        };
        retry(by, put).await
    }

    pub async fn revoke(&self, id: &Digest) -> Result<(), StoreError> {
        let key = key(id);
        retry(deadline(), || remove(&*self.store.inner, &key)).await
    }
}
