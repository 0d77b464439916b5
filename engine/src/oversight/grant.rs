use std::time::SystemTime;

use crate::{
    json::Digest,
    log::{format::StoredGrant, printable},
    principal::Principal,
    timing::system_time,
};

/// A [remembered](crate::Elicit::offer_to_remember) approval that is in force.
#[derive(Clone, Debug)]
pub struct Grant {
    id: String,
    principal: Principal,
    stored: StoredGrant,
}

impl Grant {
    pub(super) fn of(id: &Digest, stored: StoredGrant) -> Self {
        Self { id: printable(id), principal: stored.owner.to_principal(), stored }
    }

    /// Its id in audit records, which can stand in a URL as it is.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The principal who gave it, and whose calls it covers.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// The name of the server whose tool it is for.
    pub fn server(&self) -> &str {
        &self.stored.server
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.stored.tool
    }

    /// The name of the question that it answers.
    pub fn question(&self) -> &str {
        &self.stored.question
    }

    /// The key that was given to [`offer_to_remember`](crate::Elicit::offer_to_remember).
    pub fn key(&self) -> &str {
        &self.stored.key
    }

    /// When it was given, by the store's clock.
    pub fn given_at(&self) -> SystemTime {
        system_time(self.stored.given_unix_ms)
    }

    /// When it ends.
    pub fn expires_at(&self) -> SystemTime {
        system_time(self.stored.given_unix_ms.saturating_add(self.stored.lasts_ms))
    }
}
