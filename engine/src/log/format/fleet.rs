//! The small logs that any replica may write, and the bus.

use std::{fmt, time::Duration};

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
pub struct Grants {
    scopes: Vec<String>,
    groups: Vec<String>,
}

impl Grants {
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

    /// Those that follow a mailbox's last answer. A replica of 0.1.0 writes none, and so grants nothing.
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

/// The comings and goings of identical calls.
#[derive(Debug, Encode, Decode)]
pub enum MarkEvent {
    Entered(Entrant),
    Left { call: [u8; 16] },
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Entrant {
    pub call: [u8; 16],
    /// The secret of its handles, which only a caller who has its arguments can unseal.
    pub sealed_secret: [u8; 16],
    /// Only ever shown to a person.
    pub answered_unix_ms: u64,
}

/// How a task's running round stands. Its log expires a lease after its writer last renewed it.
#[derive(Debug, Encode, Decode)]
pub enum PulseEvent {
    Beat(Beat),
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Beat {
    pub progress: Option<Progress>,
    /// In words, the steps that have run and are running.
    pub steps: String,
    /// When either last changed. Only ever shown.
    pub changed_unix_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Progress {
    pub done: f64,
    pub total: Option<f64>,
    pub message: Option<String>,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { message: Some(message), .. } => f.write_str(message),
            Self { done, total: Some(total), .. } => write!(f, "{done} of {total}"),
            Self { done, .. } => write!(f, "{done}"),
        }
    }
}

/// One of the places for a principal's open tasks.
#[derive(Debug, Encode, Decode)]
pub enum SlotEvent {
    Taken { call: [u8; 16] },
}

/// A remembered approval. Its log expires with it.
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
    /// The legacy request whose mailbox has this key is cancelled, or every request of the session that has it,
    /// or the task whose log has it.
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
