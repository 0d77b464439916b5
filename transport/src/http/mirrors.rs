//! The `Mcp-*` headers, which mirror a request's body. Proxies act on the headers and the server acts on the body, so
//! the two must agree: see "Server Validation" in the specification's Streamable HTTP.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use http::{HeaderMap, HeaderName, HeaderValue};
use rmcp::model::ErrorCode;
use serde_json::{Number, Value};

use super::{VERSION_HEADER, relay::VERSIONS};
use crate::{
    admit::parse_version,
    message::Call,
    rejection::{Rejection, Status, excerpt},
};

static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");

fn mismatch(why: String) -> Rejection {
    Rejection::new(Status::BadRequest, ErrorCode::HEADER_MISMATCH, format!("Header mismatch: {why}."))
}

/// A header's only value. A repeated header is refused, since a proxy might act on a different value than the server.
pub fn single<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a HeaderValue>, Rejection> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (first, None) => Ok(first),
        _ if name.as_str().starts_with("mcp-") => Err(mismatch(format!("{} is given more than once", title(name)))),
        _ => Err(Rejection::invalid_request(format!("The header {} is given more than once.", title(name)))),
    }
}

/// A header's name, capitalised as the specification writes it.
fn title(name: &HeaderName) -> String {
    let words = name.as_str().split('-').map(|word| word.split_at(word.len().min(1)));
    let title = words.map(|(first, rest)| first.to_ascii_uppercase() + rest).collect::<Vec<_>>().join("-");
    title.replace("Mcp-Protocol", "MCP-Protocol")
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, Rejection> {
    let invalid = |_| mismatch(format!("{} has characters that a header cannot have", title(name)));
    single(headers, name)?.map(|value| value.to_str().map_err(invalid)).transpose()
}

/// The text of a header that may be wrapped in Base64, with the wrapper taken off.
fn unwrapped<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<Cow<'a, str>>, Rejection> {
    let Some(text) = text(headers, name)? else { return Ok(None) };
    let Some(encoded) = text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) else {
        return Ok(Some(text.into()));
    };
    let decoded = BASE64.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.map(|text| Some(text.into())).ok_or_else(|| mismatch(format!("{} is not UTF-8 in Base64", title(name))))
}

fn compare(name: &HeaderName, header: Option<&str>, body: &str, is_required: bool) -> Result<(), Rejection> {
    match header {
        None if is_required => Err(mismatch(format!("{} is missing", title(name)))),
        Some(header) if header != body => {
            Err(mismatch(format!("{} is {:?}, and the body has {:?}", title(name), excerpt(header), excerpt(body))))
        }
        _ => Ok(()),
    }
}

/// A request's headers. A legacy client need not mirror anything, but what it does mirror must be true.
#[derive(Clone, Copy)]
pub struct Mirrors<'a> {
    headers: &'a HeaderMap,
    pub is_modern: bool,
}

impl<'a> Mirrors<'a> {
    /// Checks that the version's header agrees with the body, if that is a single request, and names a known version.
    pub fn of(headers: &'a HeaderMap, call: Option<&Call<'_>>) -> Result<Self, Rejection> {
        let header = text(headers, &VERSION_HEADER)?;
        match call {
            // No version has been agreed yet, and a client may wish for one that this server does not know.
            Some(call) if call.is_handshake() && header.is_none_or(|header| call.wishes_for(header)) => {
                return Ok(Self { headers, is_modern: false });
            }
            Some(Call { meta, .. }) if let Some(named) = &meta.version => {
                compare(&VERSION_HEADER, header, named, true)?
            }
            _ => {}
        }
        let parse = |named| parse_version(named, VERSIONS);
        let is_modern = header.map(parse).transpose()?.is_some_and(|version| !version.is_legacy());
        match call {
            Some(call) if call.is_handshake() => Ok(Self { headers, is_modern: false }),
            Some(call) if is_modern && call.meta.version.is_none() => Err(call.meta.lack()),
            _ => Ok(Self { headers, is_modern }),
        }
    }

    /// For headers whose version has been checked.
    pub fn checked(headers: &'a HeaderMap, is_modern: bool) -> Self {
        Self { headers, is_modern }
    }

    pub fn check_method(self, method: &str) -> Result<(), Rejection> {
        compare(&METHOD, text(self.headers, &METHOD)?, method, self.is_modern)
    }

    /// The specification requires no header of a notification.
    pub fn check_notification(self, method: &str) -> Result<(), Rejection> {
        Self { is_modern: false, ..self }.check_method(method)
    }

    pub fn check_name(self, name: &str) -> Result<(), Rejection> {
        compare(&NAME, unwrapped(self.headers, &NAME)?.as_deref(), name, self.is_modern)
    }

    /// Checks the `Mcp-Param-*` headers. Each item of `mirrored` is a header's name and the argument that it must
    /// mirror.
    pub fn check_arguments(self, mirrored: &[(String, Value)]) -> Result<(), Rejection> {
        mirrored.iter().try_for_each(|(header, value)| self.check_argument(header, value))
    }

    fn check_argument(self, header: &str, value: &Value) -> Result<(), Rejection> {
        let name = HeaderName::try_from(header).expect("the engine has checked that it is a token");
        let header = unwrapped(self.headers, &name)?;
        let body = match value {
            Value::String(text) => Cow::from(text),
            Value::Number(number) if header.as_deref().is_some_and(|text| is_number(text, number)) => return Ok(()),
            other => other.to_string().into(),
        };
        let can_be_mirrored = value.is_string() || value.is_number() || value.is_boolean();
        match (&header, value) {
            (Some(_), Value::Null) => Err(mismatch(format!("{} mirrors an argument that is absent", title(&name)))),
            _ => compare(&name, header.as_deref(), &body, self.is_modern && can_be_mirrored),
        }
    }
}

/// Whether a header's text is this number, taking `42.0` for 42. An integer is compared by its digits, since large ones
/// that differ can be the same float.
fn is_number(text: &str, number: &Number) -> bool {
    if number.is_f64() {
        return text.parse().ok() == number.as_f64();
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole == number.to_string() && fraction.bytes().all(|digit| digit == b'0')
}
