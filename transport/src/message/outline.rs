//! The id and role of a message that cannot be read, so that its sender or the call that awaits it can still be told.

use std::{fmt, io::Read};

use rmcp::model::RequestId;
use serde::{
    Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub id: Option<RequestId>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Unknown,
    Request,
    Notification,
    Response,
}

#[derive(Default)]
struct Seen {
    id: Option<RequestId>,
    has_id: bool,
    has_method: bool,
    has_outcome: bool,
    is_id_last: bool,
}

impl Outline {
    /// Scans a message as a stream, holding little of it at a time. It passes over members that are not UTF-8 or are
    /// nested deeply, and at any other fault it keeps what it has found so far.
    pub fn of(message: impl Read) -> Self {
        let mut seen = Seen::default();
        let read = serde_json::Deserializer::from_reader(message).deserialize_map(&mut seen);
        let is_whole = read.is_ok();
        if read.is_err_and(|error| error.is_eof()) && seen.is_id_last {
            // The text ends in the id, so a number may have lost digits, and would then name another message.
            seen.id.take_if(|id| matches!(id, RequestId::Number(_)));
        }
        let role = match seen {
            Seen { has_method: true, has_id: false, .. } if is_whole => Role::Notification,
            Seen { has_method: true, .. } => Role::Request,
            Seen { has_outcome: true, .. } => Role::Response,
            _ => Role::Unknown,
        };
        Self { id: seen.id, role }
    }

    pub fn may_be_an_answer(&self) -> bool {
        matches!(self.role, Role::Response | Role::Unknown)
    }

    /// Responses and notifications get no error in reply, since that could start an endless exchange.
    pub fn gets_a_reply(&self) -> bool {
        matches!(self.role, Role::Request | Role::Unknown)
    }
}

impl<'de> Visitor<'de> for &mut Seen {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            self.is_id_last = key == "id";
            match key.as_str() {
                "id" => {
                    self.has_id = true;
                    self.id = super::request_id(&members.next_value::<Box<_>>()?);
                    continue;
                }
                "method" => self.has_method = true,
                "result" | "error" => self.has_outcome = true,
                _ => {}
            }
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
