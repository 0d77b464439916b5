//! JSON-RPC messages. One pass over a client's text finds its members, and each stays text until it is read.

mod field;
mod meta;
mod outline;
mod question;
#[cfg(test)]
mod tests;
pub mod write;

use std::borrow::Cow;

use mrtr_engine::{
    __private::serving::{Excess, TransportSettings, count_values, params_in},
    RawJson,
};
use rmcp::model::{ErrorCode, RequestId};
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::value::RawValue;

use self::field::Readable;
pub use self::{
    field::{Object, Raw, Text, optional, readable_object, required},
    meta::Meta,
    outline::{Outline, Role},
    question::Question,
};
use crate::rejection::{Rejection, Status, excerpt};

pub const INITIALIZE: &str = "initialize";

/// Each request in a batch runs at once, and all their results are held until the last has come.
const LONGEST_BATCH: usize = 256;

/// A line on stdio, or the body of a POST.
#[derive(Debug)]
pub enum Received {
    Whole(Vec<u8>),
    TooLong(Outline),
}

impl Received {
    pub fn parse(&self, limits: TransportSettings) -> Frame<'_> {
        match self {
            Self::Whole(text) => Frame::parse(text, limits.request_values),
            Self::TooLong(outline) => {
                Frame::One(Message::Unreadable(outline.clone(), Rejection::too_long(limits.request_bytes)))
            }
        }
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Frame<'a> {
    One(Message<'a>),
    Batch(Vec<Message<'a>>),
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Message<'a> {
    Request(Call<'a>),
    Notification {
        method: Cow<'a, str>,
        /// The request that it cancels, if it is a cancellation.
        cancels: Option<RequestId>,
    },
    /// A response's id, and either its result as JSON that is known to parse, or its error's message.
    Response(Option<RequestId>, Result<&'a str, String>),
    Unreadable(Outline, Rejection),
}

#[derive(Debug)]
pub struct Call<'a> {
    pub id: RequestId,
    pub method: Cow<'a, str>,
    pub meta: Meta<'a>,
    pub params: Params<'a>,
    /// The whole message.
    text: &'a str,
}

impl Call<'_> {
    /// Whether this is a legacy handshake. An `initialize` that names its version only in `_meta` is not: it is a
    /// modern request, for a method that the modern era lacks.
    pub fn is_handshake(&self) -> bool {
        self.method == INITIALIZE && (self.params.protocol_version.is_some() || self.meta.version.is_none())
    }

    /// The request's `params` as they were written. They are copied, so only a server that needs them asks.
    pub fn raw_params(&self) -> Option<RawJson> {
        params_in(self.text)
    }

    /// Whether it is a handshake that asks for this version.
    #[cfg(feature = "http")]
    pub fn wishes_for(&self, version: &str) -> bool {
        required(self.params.protocol_version, "").is_ok_and(|Text(wished)| wished == version)
    }
}

/// The parameters of every method in one struct, since `params` may come before `method` in the text.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params<'a> {
    #[serde(borrow, rename = "_meta")]
    meta: Raw<'a>,
    request_id: Raw<'a>,
    pub name: Raw<'a>,
    pub arguments: Raw<'a>,
    pub request_state: Raw<'a>,
    pub input_responses: Raw<'a>,
    pub task_id: Raw<'a>,
    pub uri: Raw<'a>,
    pub cursor: Raw<'a>,
    pub level: Raw<'a>,
    pub notifications: Raw<'a>,
    pub r#ref: Raw<'a>,
    pub argument: Raw<'a>,
    pub context: Raw<'a>,
    pub protocol_version: Raw<'a>,
    pub capabilities: Raw<'a>,
    pub client_info: Raw<'a>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<Text<'a>>,
    #[serde(default, deserialize_with = "even_if_null")]
    id: Raw<'a>,
    method: Option<Text<'a>>,
    params: Option<Object<Params<'a>>>,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Raw<'a>,
    error: Raw<'a>,
}

fn even_if_null<'a, D: Deserializer<'a>>(member: D) -> Result<Raw<'a>, D::Error> {
    <&RawValue>::deserialize(member).map(Some)
}

impl<'a> Frame<'a> {
    fn parse(bytes: &'a [u8], most_values: usize) -> Self {
        // Some programs on Windows start their output with a byte order mark.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        Self::try_parse(bytes, most_values)
            .unwrap_or_else(|rejection| Self::One(Message::Unreadable(Outline::of(bytes), rejection)))
    }

    fn try_parse(bytes: &'a [u8], most_values: usize) -> Result<Self, Rejection> {
        let text = str::from_utf8(bytes).map_err(|error| not_json(format!("UTF-8: {error}")))?;
        count_values(bytes, most_values).map_err(|excess| over_limit("The message", excess))?;
        if !text.trim_ascii_start().starts_with('[') {
            return Message::parse(text).map(Self::One);
        }
        let members: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| not_json(format!("JSON: {error}")))?;
        match members.len() {
            0 => Err(Rejection::invalid_request("The batch is empty.")),
            1..=LONGEST_BATCH => {
                let parse = |member: &'a RawValue| {
                    Message::parse(member.get())
                        .unwrap_or_else(|why| Message::Unreadable(Outline::of(member.get().as_bytes()), why))
                };
                Ok(Self::Batch(members.into_iter().map(parse).collect()))
            }
            _ => Err(Rejection::invalid_request(format!("The batch is over the limit of {LONGEST_BATCH} messages."))
                .with_status(Status::TooLarge)),
        }
    }
}

pub fn over_limit(what: &str, excess: Excess) -> Rejection {
    let status = if matches!(excess, Excess::Values(_)) { Status::TooLarge } else { Status::BadRequest };
    Rejection::invalid_request(format!("{what} {excess}.")).with_status(status)
}

fn not_json(why: String) -> Rejection {
    Rejection::new(Status::BadRequest, ErrorCode::PARSE_ERROR, format!("The message is not {why}."))
}

/// Explains why a text is not a JSON-RPC message. The text is parsed a second time, so that good messages do not pay
/// for keeping track of a path.
fn diagnose(text: &str) -> Rejection {
    if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
        return not_json(format!("JSON: {error}"));
    }
    let why = field::explain::<Object<Envelope<'_>>>(text, "");
    match why.starts_with("`params") {
        true => Rejection::invalid_params(why).with_status(Status::BadRequest),
        false => Rejection::invalid_request(why),
    }
}

impl<'a> Message<'a> {
    /// The message's outline, if it is an answer. When a batch is refused, this finds the questions that must stop
    /// waiting.
    pub fn into_answer(self) -> Option<Outline> {
        match self {
            Self::Response(id, _) => Some(Outline { id, role: Role::Response }),
            Self::Unreadable(outline, _) if outline.role == Role::Response => Some(outline),
            _ => None,
        }
    }

    fn parse(text: &'a str) -> Result<Self, Rejection> {
        let Object(Envelope { jsonrpc, id, method, params, result, error }) =
            serde_json::from_str(text).map_err(|_| diagnose(text))?;
        if jsonrpc.is_none_or(|Text(version)| version != "2.0") {
            return Err(Rejection::invalid_request("`jsonrpc` must be \"2.0\"."));
        }
        let bad_id = || Rejection::invalid_request("`id` must be a string or an integer.");
        let Some(Text(method)) = method else {
            // An error has a null id if the client could not read ours.
            let id = id.filter(|id| id.get() != "null").map(|id| request_id(id).ok_or_else(bad_id)).transpose()?;
            return Ok(Self::Response(id, outcome(result, error)?));
        };
        let params = params.map(|Object(params)| params).unwrap_or_default();
        match id {
            Some(id) => {
                let id = request_id(id).ok_or_else(bad_id)?;
                Ok(Self::Request(Call { id, method, meta: Meta::parse(params.meta)?, params, text }))
            }
            None if method == "notifications/cancelled" => {
                Ok(Self::Notification { method, cancels: params.request_id.and_then(request_id) })
            }
            None => Ok(Self::Notification { method, cancels: None }),
        }
    }
}

fn request_id(id: &RawValue) -> Option<RequestId> {
    match id.get().parse() {
        Ok(number) => Some(RequestId::Number(number)),
        Err(_) => serde_json::from_str(id.get()).ok().map(|Text(text)| RequestId::String(text.into())),
    }
}

/// A response that has both an error and a result counts as an error, so that it approves nothing.
fn outcome<'a>(result: Raw<'a>, error: Raw<'a>) -> Result<Result<&'a str, String>, Rejection> {
    #[derive(Deserialize)]
    struct Error {
        message: String,
    }

    match (result, error) {
        (_, Some(error)) => {
            let as_it_came = |_| excerpt(error.get()).into();
            Ok(Err(serde_json::from_str(error.get()).map_or_else(as_it_came, |Error { message }| message)))
        }
        (Some(json), None) => match optional::<Readable>(result, "result") {
            Ok(_) => Ok(Ok(json.get())),
            Err(rejection) => Err(Rejection::invalid_request(rejection.error.message)),
        },
        (None, None) => Err(Rejection::invalid_request("The message has no `method`, `result` or `error`.")),
    }
}
