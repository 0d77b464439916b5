//! An entry of a call's log: an event, or a note that a replica may skip.

use bincode::{Decode, Encode, config};
use bytes::Bytes;

use super::{Attempt, Body, CallEvent, Epoch, Outgoing, Unreadable, decode_whole, encode, encode_skippable, unseal};
use crate::json::Digest;

/// An entry of a call's log.
#[derive(Clone, Debug)]
pub enum Entry {
    Event(CallEvent),
    Note(Note),
}

/// What a call's log holds in skippable entries, so that a replica which does not know it still
/// reads the log.
#[derive(Clone, Debug)]
pub enum Note {
    /// The `StepFinished` under this name is a memo's, and so stands for no effect.
    Memo(String),
    /// A step has started since this memo's value was handed over, so it is final.
    MemoMadeFinal(String),
    /// The round's writer has stopped, so nobody need wait out its lease.
    LeaseGivenUp,
    /// Nothing of this round, or after it, can have been lost while the store is in this epoch.
    Epoch(Epoch),
    /// The first round is resumable. A later round says so in its claim.
    Resumable,
    /// This call repeats an earlier one, and its first question for a person ends with this text.
    Warning(String),
    /// An identical call has taken this one over, which its result will say.
    Adopted,
    /// The whole message of a question, as it is about to be sent. Only a server with an audit sink keeps it.
    Shown { question: String, message: String },
    /// The audit sink has the record of this question's answer, and any grant that came with it is stored.
    Counted { question: String, fingerprint: Digest },
    /// No round starts any code after this. Any attempt may write it, and a running round goes on.
    Revoked(Intervention),
    /// An operator's account of a call whose outcome was unknown.
    Settled(Intervention),
    /// What an unattended task's rounds run with when no request starts them.
    Caller(Caller),
    /// The parameters that a task's request had beside its arguments, as a JSON object.
    Extras(String),
    /// Where a task's arguments have secrets, as JSON, if their names alone do not say.
    Secrets(String),
    /// A question's own text, if a later round may have to say how that has changed.
    Wording { question: String, message: String },
    /// The step whose success comes next has an undo.
    Undoable(String),
    /// What the undos of a call that is no task take: its arguments and any extras, as JSON.
    Arguments(String, Option<String>),
    /// The audit has the record that the call was allowed with no approval.
    Allowed,
    /// Something for the server's sinks or notifiers. Any attempt may write it, with the events that it tells of.
    Outgoing(Outgoing),
}

/// What an operator did.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Intervention {
    pub by: String,
    /// The reason or the note.
    pub text: String,
    pub unix_ms: u64,
}

/// What a task's last request was allowed, and what its client can be asked.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Caller {
    pub scopes: Vec<String>,
    pub groups: Vec<String>,
    pub version: String,
    /// As the client declared them, in JSON, less those that do not count.
    pub capabilities: String,
}

impl Entry {
    pub fn encode(&self, attempt: Attempt) -> Bytes {
        let (tag, data): (_, Vec<u8>) = match self {
            Self::Event(event) => return encode(attempt, event),
            Self::Note(Note::Memo(name)) => ("memo", name.as_str().into()),
            Self::Note(Note::MemoMadeFinal(name)) => ("memo-settled", name.as_str().into()),
            Self::Note(Note::LeaseGivenUp) => ("lease-given-up", Vec::new()),
            Self::Note(Note::Epoch(epoch)) => ("epoch", epoch.to_le_bytes().into()),
            Self::Note(Note::Resumable) => ("resumable", Vec::new()),
            Self::Note(Note::Warning(warning)) => ("repeats", warning.as_str().into()),
            Self::Note(Note::Allowed) => ("allowed", Vec::new()),
            Self::Note(Note::Outgoing(outgoing)) => ("outgoing", packed(outgoing)),
            Self::Note(Note::Adopted) => ("adopted", Vec::new()),
            Self::Note(Note::Shown { question, message }) => ("shown", packed((question, message))),
            Self::Note(Note::Counted { question, fingerprint }) => ("counted", packed((question, fingerprint))),
            Self::Note(Note::Revoked(revocation)) => ("revoked", packed(revocation)),
            Self::Note(Note::Settled(settlement)) => ("settled", packed(settlement)),
            Self::Note(Note::Caller(caller)) => ("caller", packed(caller)),
            Self::Note(Note::Extras(extras)) => ("extras", extras.as_str().into()),
            Self::Note(Note::Undoable(step)) => ("undoable", step.as_str().into()),
            Self::Note(Note::Arguments(arguments, extras)) => ("arguments", packed((arguments, extras))),
            Self::Note(Note::Secrets(places)) => ("secrets", places.as_str().into()),
            Self::Note(Note::Wording { question, message }) => ("wording", packed((question, message))),
        };
        encode_skippable(attempt, tag, data)
    }

    /// The entry's attempt, and the entry unless it is a note that this replica does not know.
    pub fn decode(entry: &[u8]) -> Result<(Attempt, Option<Self>), Unreadable> {
        let (attempt, body) = unseal(entry)?;
        let text = |data| String::from_utf8(data).map_err(|_| Unreadable::Damaged);
        let entry = match body {
            Body::Event(event) => Some(Self::Event(event)),
            Body::Skippable { tag, data } => match tag.as_str() {
                "memo" => Some(Self::Note(Note::Memo(text(data)?))),
                "memo-settled" => Some(Self::Note(Note::MemoMadeFinal(text(data)?))),
                "lease-given-up" => Some(Self::Note(Note::LeaseGivenUp)),
                "epoch" => Some(Self::Note(Note::Epoch(Epoch::from_le_bytes(array(data)?)))),
                "resumable" => Some(Self::Note(Note::Resumable)),
                "repeats" => Some(Self::Note(Note::Warning(text(data)?))),
                "allowed" => Some(Self::Note(Note::Allowed)),
                "outgoing" => Some(Self::Note(Note::Outgoing(decode_whole(&data)?))),
                "adopted" => Some(Self::Note(Note::Adopted)),
                "shown" => {
                    let (question, message) = decode_whole(&data)?;
                    Some(Self::Note(Note::Shown { question, message }))
                }
                "counted" => {
                    let (question, fingerprint) = decode_whole(&data)?;
                    Some(Self::Note(Note::Counted { question, fingerprint }))
                }
                "revoked" => Some(Self::Note(Note::Revoked(decode_whole(&data)?))),
                "settled" => Some(Self::Note(Note::Settled(decode_whole(&data)?))),
                "caller" => Some(Self::Note(Note::Caller(decode_whole(&data)?))),
                "extras" => Some(Self::Note(Note::Extras(text(data)?))),
                "secrets" => Some(Self::Note(Note::Secrets(text(data)?))),
                "undoable" => Some(Self::Note(Note::Undoable(text(data)?))),
                "arguments" => {
                    let (arguments, extras) = decode_whole(&data)?;
                    Some(Self::Note(Note::Arguments(arguments, extras)))
                }
                "wording" => {
                    let (question, message) = decode_whole(&data)?;
                    Some(Self::Note(Note::Wording { question, message }))
                }
                _ => None,
            },
        };
        Ok((attempt, entry))
    }
}

fn packed(data: impl Encode) -> Vec<u8> {
    bincode::encode_to_vec(data, config::legacy()).expect("a vector takes every write")
}

fn array<const N: usize>(data: Vec<u8>) -> Result<[u8; N], Unreadable> {
    data.try_into().map_err(|_| Unreadable::Damaged)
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
