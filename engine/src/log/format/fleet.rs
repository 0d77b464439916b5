//! The small logs that any replica may write, and the bus.

use bincode::{Decode, Encode};

use super::Owner;

#[derive(Debug, Encode, Decode)]
pub enum UrlEvent {
    Opened { owner: Option<Owner>, message: String },
    Completed(String),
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

/// A message on the bus. Its attempt is the id of the replica that sent it.
#[derive(Debug, Encode, Decode)]
pub enum Signal {
    /// The log under this key has changed.
    Wake(String),
    /// The legacy request whose mailbox has this key is cancelled, or every request of the session that has it.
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
