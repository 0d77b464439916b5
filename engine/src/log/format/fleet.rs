//! The small logs that any replica may write, and the bus.

use std::time::Duration;

use bincode::{Decode, Encode};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Attempt, Body, Epoch, Owner, encode_skippable, unseal};
use crate::{json, principal::Principal, timing::milliseconds};

#[derive(Debug, Encode, Decode)]
pub enum UrlEvent {
    Opened { owner: Option<Owner>, message: String },
    Completed(String),
    Refused(String),
}

/// How long a page is kept, if that is not the server's time to live. It is a skippable entry, written with `Opened`.
pub struct PageTtl(pub Duration);

impl PageTtl {
    const TAG: &str = "ttl";

    pub fn encode(&self, attempt: Attempt) -> Bytes {
        encode_skippable(attempt, Self::TAG, milliseconds(self.0).to_le_bytes().into())
    }

    pub fn among(entries: &[Bytes]) -> Option<Self> {
        entries.iter().find_map(|entry| match unseal::<UrlEvent>(entry).ok()?.1 {
            Body::Skippable { tag, data } if tag == Self::TAG => {
                Some(Self(Duration::from_millis(u64::from_le_bytes(data.try_into().ok()?))))
            }
            _ => None,
        })
    }
}

#[derive(Debug, Encode, Decode)]
pub enum SessionEvent {
    Opened { owner: Option<Owner>, version: String, client: String, capabilities: String },
    Subscription { uri: String, subscribed: bool },
    LogLevel(String),
}

/// What reaches a legacy call from other replicas.
#[derive(Debug, Encode, Decode)]
pub enum MailEvent {
    Asked { id: String },
    Answered { id: String, response: Result<String, String> },
    Cancelled,
}

/// What the request that brought an answer was allowed. It is a skippable entry, written with its `Answered`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rights {
    scopes: Vec<String>,
    groups: Vec<String>,
}

impl Rights {
    const TAG: &str = "grants";

    pub fn of(principal: Option<&Principal>) -> Self {
        principal.map_or_else(Self::default, |who| Self {
            scopes: who.scopes().map(Into::into).collect(),
            groups: who.groups().map(Into::into).collect(),
        })
    }

    /// The same identity, with these in place of its own.
    pub fn give(self, who: &Principal) -> Principal {
        let identity = Principal::of(who.user.clone(), who.client.clone(), who.tenant.clone());
        identity.with_scopes(self.scopes).with_groups(self.groups)
    }

    pub fn encode(&self, attempt: Attempt) -> Bytes {
        encode_skippable(attempt, Self::TAG, json::text(self).into())
    }

    /// Those that follow a mailbox's last answer. An answer that has none has no rights.
    pub fn of_last_answer(entries: &[Bytes]) -> Self {
        let found = entries.iter().rev().find_map(|entry| match unseal(entry).ok()?.1 {
            Body::Skippable { tag, data } if tag == Self::TAG => serde_json::from_slice(&data).ok(),
            Body::Event(MailEvent::Answered { .. }) => Some(Self::default()),
            _ => None,
        });
        found.unwrap_or_default()
    }
}

/// Which of a legacy session's streams carries its notifications: the last to have taken the turn.
#[derive(Debug, Encode, Decode)]
pub enum TurnEvent {
    Taken { stream: [u8; 16] },
}

#[derive(Debug, Encode, Decode)]
pub enum SwitchEvent {
    Set { tool: String, on: bool },
}

/// A remembered approval, as the value of a card that expires with it.
#[derive(Debug, Encode, Decode)]
pub enum GrantEvent {
    Given(StoredGrant),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct StoredGrant {
    pub server: String,
    pub owner: Owner,
    pub tool: String,
    pub question: String,
    pub key: String,
    /// In any other epoch the store may have lost its revocation, so it is void.
    pub epoch: Option<Epoch>,
    /// These two are only ever shown.
    pub given_unix_ms: u64,
    pub lasts_ms: u64,
}

/// A message on the bus. Its attempt is the id of the replica that sent it.
#[derive(Debug, Encode, Decode)]
pub enum Signal {
    /// The log under this key has changed.
    Wake(String),
    /// The legacy request whose mailbox has this key is cancelled, or every request of the session that has it. With a
    /// call's key, its running round is to stop.
    Cancel(String),
    Changed {
        change: Change,
        audience: Option<String>,
    },
    Subscription {
        connection: String,
        uri: String,
        subscribed: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Change {
    Tools,
    Prompts,
    Resources,
    Resource(String),
}
