//! What replicas share beside calls: URL questions, switches, blocks, grants and the bus.

use bincode::{Decode, Encode};

use super::{Epoch, Owner};
use crate::json::Digest;

#[derive(Debug, Encode, Decode)]
pub enum UrlEvent {
    Opened { owner: Option<Owner>, message: String },
    Completed(String),
    Refused(String),
}

/// The tag of the note that follows `Opened` if a page is not kept for the server's time to live. It has the page's
/// own, in milliseconds, as 8 bytes.
pub const PAGE_TTL: &str = "ttl";

#[derive(Debug, Encode, Decode)]
pub enum SwitchEvent {
    Set { tool: String, on: bool },
}

#[derive(Debug, Encode, Decode)]
pub enum BlockEvent {
    Set(StoredBlock),
    Lifted(Digest),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct StoredBlock {
    pub id: Digest,
    pub target: Blocked,
    /// If there is none, it holds in every tenant.
    pub tenant: Option<String>,
    pub by: String,
    pub reason: String,
    pub unix_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Blocked {
    User(String),
    Tool(String),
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
    /// A notification from the running round of the call with this key, for the request that has answered it.
    Relayed {
        key: String,
        method: String,
        params: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Change {
    Tools,
    Prompts,
    Resources,
    Resource(String),
}
