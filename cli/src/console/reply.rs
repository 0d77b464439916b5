//! What a reply means: a document, a console's refusal, or a sign that the URL is not a console's.

use http::{
    HeaderMap, StatusCode,
    header::{CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE},
};
use mrtr_web::shown;
use reqwest::{Response, Url};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{
    Stop,
    terminal::{self, json, text},
};

/// What the console sent, and the part of it that this command understands.
pub struct Document<T> {
    pub raw: Box<RawValue>,
    pub fields: T,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Document<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let fields = serde_json::from_str(raw.get()).map_err(serde::de::Error::custom)?;
        Ok(Self { raw, fields })
    }
}

impl<T> Document<T> {
    pub fn print(&self, as_json: bool, describe: impl FnOnce(&T) -> String) {
        if as_json { json::print(self.raw.get()) } else { terminal::print(&describe(&self.fields)) }
    }
}

/// Why a request gave no document.
pub enum Setback {
    /// The console understood, and said no.
    Refused(String),
    /// The request did not get through to a console, so it changed nothing.
    NotReached(String),
    /// A console may have acted on the request.
    Unclear(String),
}

impl From<Setback> for Stop {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Refused(why) => Self::Failed(why),
            Setback::NotReached(why) | Setback::Unclear(why) => Self::Usage(why),
        }
    }
}

pub struct Reply {
    url: Url,
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    pub async fn receive(response: Response) -> reqwest::Result<Self> {
        let (url, status, headers) = (response.url().clone(), response.status(), response.headers().clone());
        Ok(Self { url, status, headers, body: response.bytes().await?.into() })
    }

    /// Every console has its lists, so a 404 for one is about the URL, whatever its body says.
    pub fn list<T: DeserializeOwned>(&self) -> Result<T, Setback> {
        if self.status == StatusCode::NOT_FOUND { Err(Setback::NotReached(self.not_a_console())) } else { self.read() }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Setback> {
        let (status, url) = (self.status, shown(&self.url));
        if status.is_success() {
            return serde_json::from_slice(&self.body).map_err(|_| Setback::Unclear(self.not_a_console()));
        }
        Err(match (status.as_u16(), self.reason()) {
            (300..=399, _) => Setback::NotReached(self.redirect()),
            (401, reason) => Setback::NotReached(format!(
                "{url} answered {status}{}{}\nSign in with --header, such as --header 'Authorization: Bearer TOKEN'.",
                self.challenge(),
                reason.map(|reason| format!(": {reason}")).unwrap_or_default()
            )),
            (400..=499 | 501, Some(reason)) => {
                Setback::Refused(format!("the console refused ({status}{}): {reason}", self.challenge()))
            }
            (400..=499, None) => Setback::NotReached(self.not_a_console()),
            (_, Some(reason)) => Setback::Unclear(format!("{url} answered {status}: {reason}")),
            (_, None) => Setback::Unclear(format!("{url} answered {status}")),
        })
    }

    /// The body's member of this name, if the body is a JSON object.
    fn member(&self, name: &str) -> Option<Value> {
        serde_json::from_slice::<Value>(&self.body).ok()?.get(name).cloned()
    }

    fn reason(&self) -> Option<String> {
        self.member("error")?.as_str().map(text::line)
    }

    fn challenge(&self) -> String {
        let challenges = self.headers.get_all(WWW_AUTHENTICATE).iter();
        challenges
            .map(|value| format!(", and asks for {}", text::line(&String::from_utf8_lossy(value.as_bytes()))))
            .collect()
    }

    fn redirect(&self) -> String {
        let location = self.headers.get(LOCATION).and_then(|value| self.url.join(value.to_str().ok()?).ok());
        format!(
            "{} answered with a redirect ({}){}, which is not followed, since your headers would go with it\n\
             If that is a sign-in page, sign in with --header. If the console is there, give that as --url.",
            shown(&self.url),
            self.status,
            location.map(|location| format!(" to {}", text::line(&shown(&location)))).unwrap_or_default(),
        )
    }

    fn not_a_console(&self) -> String {
        let is_html = self.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        let hint = if self.url.path().contains("/mcp/api/") || self.member("jsonrpc").is_some() {
            "That looks like an MCP endpoint. Give --url the console's URL, which usually ends in /console."
        } else if self.status == StatusCode::FORBIDDEN || (is_html && self.status.is_success()) {
            "A sign-in may stand in front of the console. Sign in with --header, or check --url."
        } else {
            "Check --url, which usually ends in /console."
        };
        let content = if is_html { " with an HTML page" } else { "" };
        format!("{} answered {}{content}, and not as a console's API does\n{hint}", shown(&self.url), self.status)
    }
}
