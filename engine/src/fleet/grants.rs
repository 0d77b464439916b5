//! Remembered approvals. Each is a key that expires, and revoking it removes the key.

use std::sync::Arc;

use mrtr_store::{Store, StoreError};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    ask::Remembering,
    json::{Digest, Hasher},
    log::{
        self,
        format::{self, GrantEvent, Owner, StoredGrant},
    },
    principal::Principal,
    storage::{Logs, create_log, deadline, parse, remove, retry},
    subject::Terms,
    timing::{milliseconds, unix_ms},
};

pub struct Grants {
    server: String,
    store: Arc<dyn Store>,
    logs: Arc<dyn Logs>,
}

/// Everything that a grant is bound to.
pub struct Scope<'a> {
    pub principal: &'a Principal,
    pub tool: &'a Terms,
    pub question: &'a str,
    pub offer: &'a Remembering,
}

impl Grants {
    /// What the key of every grant starts with.
    pub const PREFIX: &str = "grant:";

    pub fn new(server: String, store: Arc<dyn Store>, logs: Arc<dyn Logs>) -> Self {
        Self { server, store, logs }
    }

    pub fn id_of(&self, Scope { principal, tool, question, offer }: &Scope<'_>) -> Digest {
        Hasher::new("grant")
            .json(&json!([self.server, principal.identity(), tool.item.name, tool.revision, question, offer.key]))
            .finish()
    }

    /// Returns the grant if it is in force and belongs to this server.
    pub async fn find(&self, id: &Digest, by: Instant) -> Result<Option<StoredGrant>, StoreError> {
        let key = log::key("grant", id);
        let tail = retry(by, || self.logs.read(&key, 0)).await?;
        let grant = parse(&tail.entries)?.events.pop().map(|GrantEvent::Given(grant)| grant);
        let is_of_this_epoch =
            |grant: &StoredGrant| grant.epoch.zip(tail.epoch).is_none_or(|(given, now)| given == now);
        Ok(grant.filter(|grant| grant.server == self.server && is_of_this_epoch(grant)))
    }

    /// Stores a grant, in place of any earlier one with the same scope.
    pub async fn give(&self, scope: &Scope<'_>, by: Instant) -> Result<(), StoreError> {
        let key = log::key("grant", &self.id_of(scope));
        let entries = |epoch| {
            let grant = StoredGrant {
                server: self.server.clone(),
                owner: Owner::of(Some(scope.principal)).expect("there is a principal"),
                tool: scope.tool.item.name.clone(),
                question: scope.question.into(),
                key: scope.offer.key.clone(),
                epoch,
                given_unix_ms: unix_ms(),
                lasts_ms: milliseconds(scope.offer.time),
            };
            vec![format::encode(0, &GrantEvent::Given(grant))]
        };
        let give = || async {
            remove(&*self.store, &key).await?;
            create_log(&*self.logs, &key, scope.offer.time, entries).await
        };
        retry(by, give).await.map(drop)
    }

    pub async fn revoke(&self, id: &Digest) -> Result<(), StoreError> {
        let key = log::key("grant", id);
        retry(deadline(), || remove(&*self.store, &key)).await
    }
}
