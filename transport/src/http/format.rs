//! What sessions and mailboxes keep in the store; see docs/format.md. The engine frames each entry.
//!
//! bincode is positional. Never change, reorder or remove a field or variant here: add a variant at the end.

use bincode::{Decode, Encode};
use mrtr_engine::Principal;

#[derive(Debug, Encode, Decode)]
pub enum SessionEvent {
    Opened { owner: Option<Owner>, version: String, client: String, capabilities: String },
    Subscription { uri: String, subscribed: bool },
    LogLevel(String),
}

#[derive(Debug, Encode, Decode)]
pub struct Owner {
    user: String,
    client: Option<String>,
    tenant: Option<String>,
}

/// Which of a legacy session's streams carries its notifications: the last to have taken the turn.
#[derive(Debug, Encode, Decode)]
pub enum TurnEvent {
    Taken { stream: [u8; 16] },
}

/// What reaches a legacy call from other replicas.
#[derive(Debug, Encode, Decode)]
pub enum MailEvent {
    Asked { id: String },
    Answered { id: String, response: Result<String, String> },
    Cancelled,
}

/// The tag of the note that follows an `Answered`, and has the [`Rights`](crate::bridge::Rights) of the request that
/// brought it, as JSON.
pub const RIGHTS: &str = "grants";

impl From<&Principal> for Owner {
    fn from(who: &Principal) -> Self {
        Self { user: who.user().into(), client: who.client().map(Into::into), tenant: who.tenant().map(Into::into) }
    }
}

impl From<Owner> for Principal {
    fn from(Owner { user, client, tenant }: Owner) -> Self {
        tenant.into_iter().fold(client.into_iter().fold(Self::new(user), Self::with_client), Self::with_tenant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Texts have their length before them in 8 bytes, and variants their number in 4.
    #[test]
    fn every_event_keeps_its_bytes() {
        fn assert_bytes(event: impl Encode, parts: &[&str]) {
            let bytes = bincode::encode_to_vec(event, bincode::config::legacy()).unwrap();
            assert_eq!(String::from_utf8(bytes).unwrap(), parts.concat().replace('.', "\x01\0\0\0\0\0\0\0"));
        }
        let [first, second, third] = ["\0\0\0\0", "\x01\0\0\0", "\x02\0\0\0"];
        let owner = Some(Owner::from(&Principal::new("u").with_tenant("t")));
        let opened = SessionEvent::Opened { owner, version: "v".into(), client: "c".into(), capabilities: "a".into() };
        assert_bytes(opened, &[first, "\x01.u\0\x01.t", ".v.c.a"]);
        assert_bytes(SessionEvent::Subscription { uri: "u".into(), subscribed: true }, &[second, ".u\x01"]);
        assert_bytes(SessionEvent::LogLevel("l".into()), &[third, ".l"]);
        assert_bytes(TurnEvent::Taken { stream: [b's'; 16] }, &[first, &"s".repeat(16)]);
        assert_bytes(MailEvent::Asked { id: "i".into() }, &[first, ".i"]);
        assert_bytes(MailEvent::Answered { id: "i".into(), response: Ok("r".into()) }, &[second, ".i", first, ".r"]);
        assert_bytes(MailEvent::Cancelled, &[third]);
    }
}
