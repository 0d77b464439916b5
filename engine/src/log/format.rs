//! Everything that mrtr stores or publishes; see docs/format.md.
//!
//! bincode is positional. Never change, reorder or remove a field or variant here: add a variant at
//! the end, or, for data that old replicas can do without, a tag of [`Body::Skippable`].
//! Users' values are JSON text.

use bincode::{Decode, Encode, config};
use bytes::Bytes;

use crate::{json::Digest, principal::Principal};

const VERSION: u8 = 1;
const LONGEST_ENTRY: usize = 1 << 30;

/// The random id of one writer's attempt, by which it knows its own entries.
pub type Attempt = u64;

pub fn new_attempt() -> Attempt {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low
}

#[derive(Debug, Encode, Decode)]
enum Body<E> {
    Event(E),
    Skippable { tag: String, data: Vec<u8> },
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("an entry is in format {0}, and this replica reads format {VERSION}")]
    Version(u8),
    #[error("an entry is damaged")]
    Damaged,
    #[error("an entry holds an event that this replica does not know")]
    UnknownEvent,
    #[error("its events are in an impossible order")]
    Order,
}

/// The version byte, the attempt and the event in bincode, and a CRC-32 of all that.
pub fn encode<E: Encode>(attempt: Attempt, event: &E) -> Bytes {
    seal((VERSION, attempt, Body::Event(event)))
}

fn seal(entry: impl Encode) -> Bytes {
    let mut size = bincode::enc::write::SizeWriter::default();
    bincode::encode_into_writer(&entry, &mut size, config::legacy()).expect("counting cannot fail");
    let mut bytes = Vec::with_capacity(size.bytes_written + 4);
    bincode::encode_into_std_write(&entry, &mut bytes, config::legacy()).expect("a vector takes every write");
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.into()
}

fn unseal<E: Decode<()>>(entry: &[u8]) -> Result<(Attempt, Body<E>), Unreadable> {
    let (checked, checksum) = entry.split_last_chunk().ok_or(Unreadable::Damaged)?;
    let body = match checked.split_first() {
        Some((&VERSION, body)) if crc32fast::hash(checked) == u32::from_le_bytes(*checksum) => body,
        Some((&VERSION, _)) | None => return Err(Unreadable::Damaged),
        Some((&other, _)) => return Err(Unreadable::Version(other)),
    };
    match bincode::decode_from_slice(body, config::legacy().with_limit::<LONGEST_ENTRY>()) {
        Ok((decoded, read)) if read == body.len() => Ok(decoded),
        _ => Err(Unreadable::UnknownEvent),
    }
}

/// The entry's attempt, and its event unless it is one to skip.
pub fn decode<E: Decode<()>>(entry: &[u8]) -> Result<(Attempt, Option<E>), Unreadable> {
    Ok(match unseal(entry)? {
        (attempt, Body::Event(event)) => (attempt, Some(event)),
        (attempt, Body::Skippable { .. }) => (attempt, None),
    })
}

/// An entry of a call's log.
#[derive(Debug)]
pub enum Entry {
    Event(CallEvent),
    Note(Note),
}

/// What a call's log holds in skippable entries, so that a replica which does not know it still
/// reads the log.
#[derive(Debug)]
pub enum Note {
    /// The `StepFinished` under this name is a memo's, and so stands for no effect.
    Memo(String),
    /// A step has started since this memo's value was handed over, so it is final.
    MemoSettled(String),
    /// The round's writer has stopped, so nobody need wait out its lease.
    LeaseGivenUp,
}

impl Entry {
    pub fn encode(&self, attempt: Attempt) -> Bytes {
        let (tag, name) = match self {
            Self::Event(event) => return encode(attempt, event),
            Self::Note(Note::Memo(name)) => ("memo", name.as_str()),
            Self::Note(Note::MemoSettled(name)) => ("memo-settled", name.as_str()),
            Self::Note(Note::LeaseGivenUp) => ("lease-given-up", ""),
        };
        seal((VERSION, attempt, Body::<CallEvent>::Skippable { tag: tag.into(), data: name.into() }))
    }

    /// The entry's attempt, and the entry unless it is a note that this replica does not know.
    pub fn decode(entry: &[u8]) -> Result<(Attempt, Option<Self>), Unreadable> {
        let (attempt, body) = unseal(entry)?;
        let name = |data| String::from_utf8(data).map_err(|_| Unreadable::Damaged);
        let entry = match body {
            Body::Event(event) => Some(Self::Event(event)),
            Body::Skippable { tag, data } => match tag.as_str() {
                "memo" => Some(Self::Note(Note::Memo(name(data)?))),
                "memo-settled" => Some(Self::Note(Note::MemoSettled(name(data)?))),
                "lease-given-up" => Some(Self::Note(Note::LeaseGivenUp)),
                _ => None,
            },
        };
        Ok((attempt, entry))
    }
}

impl From<CallEvent> for Entry {
    fn from(event: CallEvent) -> Self {
        Self::Event(event)
    }
}

impl From<Note> for Entry {
    fn from(note: Note) -> Self {
        Self::Note(note)
    }
}

#[derive(Debug, Encode, Decode)]
pub enum CallEvent {
    /// Opens the log and its first round.
    Created(Header),
    /// Opens the next round. A round that is not `resumable` records no step until it closes, so it
    /// can never be taken over.
    Claimed {
        answers: Vec<(String, Answered)>,
        resumable: bool,
        lease_ms: u64,
    },
    Heartbeat,
    /// This entry's attempt is now the round's writer.
    TakenOver {
        lease_ms: u64,
    },
    /// With no `StepFinished` after it, the step was dropped or interrupted.
    StepStarted {
        name: String,
    },
    /// Of a step or a memo.
    StepFinished {
        name: String,
        result: Result<String, StoredError>,
    },
    /// The answer no longer counts: its question has `changed`, or else it was invalid.
    Reopened {
        name: String,
        changed: bool,
    },
    /// A step has started since this outcome was handed over, so it is final.
    Settled {
        name: String,
        outcome: Settlement,
    },
    /// Closes the round with questions. No handle leads to the first round's reply, so there
    /// `requests` is empty.
    Suspended {
        open: Vec<Open>,
        requests: String,
    },
    /// Closes the round and the call.
    Finished(Kept),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Header {
    pub id: [u8; 16],
    /// The secret behind the ids of URL questions.
    pub seed: [u8; 16],
    pub created_unix_ms: u64,
    pub server: String,
    pub principal: Option<Owner>,
    pub method: Method,
    /// For a resource template, the template.
    pub name: String,
    pub revision: Option<String>,
    /// Of the arguments and the URI, keyed by the handle's secret.
    pub arguments: Digest,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Owner {
    pub user: String,
    pub client: Option<String>,
    pub tenant: Option<String>,
}

impl Owner {
    pub fn of(principal: Option<&Principal>) -> Option<Self> {
        principal.cloned().map(|Principal { user, client, tenant }| Self { user, client, tenant })
    }

    pub fn to_principal(&self) -> Principal {
        let Self { user, client, tenant } = self.clone();
        Principal { user, client, tenant }
    }

    pub fn is(owner: Option<&Self>, principal: Option<&Principal>) -> bool {
        owner.map(|o| (&o.user, &o.client, &o.tenant)) == principal.map(|p| (&p.user, &p.client, &p.tenant))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Method {
    CallTool,
    GetPrompt,
    ReadResource,
}

/// A question that a round left open.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Open {
    pub name: String,
    pub kind: OpenKind,
    /// Whether a refusal ends the call.
    pub required: bool,
    /// What an accept is an accept of.
    pub fingerprint: Digest,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum OpenKind {
    Form,
    Confirmation,
    /// Once `consented` to, it is not sent again, and only its completion is awaited.
    Url {
        id: String,
        consented: bool,
    },
    /// Sampling or roots, whose result has no `action`.
    Request,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Answered {
    Accepted(String),
    /// The client accepted a URL question that is not complete yet.
    Consented,
    Malformed,
    Declined,
    /// "No" in a confirmation.
    ChoseNo,
    Cancelled,
    TimedOut,
    ClientError(String),
}

impl Answered {
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Accepted(_) | Self::Consented | Self::Malformed)
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Settlement {
    Accepted(String),
    Unsupported,
    Invalid(String),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct StoredError {
    pub code: i32,
    pub message: String,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Kept {
    /// A JSON-RPC `result`.
    Result(String),
    /// A JSON-RPC `error`.
    Error(String),
    /// The result was too large, or not to be kept.
    Marker { failed: bool },
}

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

#[cfg(test)]
#[path = "format_tests.rs"]
mod tests;
