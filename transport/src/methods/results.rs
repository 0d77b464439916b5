//! A result's members that depend on the era: its type, its cache hints and the server's name.

use bytes::Bytes;
use mrtr_engine::__private::{Final, InputRequests, Offer};
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Map, Value, json};

use crate::message::write;

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

/// Writes the response to one request.
#[derive(Clone, Copy)]
pub struct Results<'a> {
    offer: Offer<'a>,
    is_modern: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stamped<'a, Body> {
    #[serde(skip_serializing_if = "Option::is_none")]
    result_type: Option<&'a str>,
    #[serde(flatten)]
    body: Body,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta<'a>>,
}

struct Meta<'a> {
    own: Option<&'a Map<String, Value>>,
    server: Option<ServerInfo<'a>>,
}

#[derive(Serialize)]
struct ServerInfo<'a> {
    name: &'a str,
    version: &'a str,
}

impl Serialize for Meta<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut members = serializer.serialize_map(None)?;
        self.own.into_iter().flatten().try_for_each(|(key, value)| members.serialize_entry(key, value))?;
        if let Some(server) = self.server.as_ref().filter(|_| self.own.is_none_or(|own| !own.contains_key(SERVER_INFO)))
        {
            members.serialize_entry(SERVER_INFO, server)?;
        }
        members.end()
    }
}

impl<'a> Results<'a> {
    pub fn of(offer: Offer<'a>) -> Self {
        Self { offer, is_modern: !offer.request.version.is_legacy() }
    }

    pub fn as_modern(self) -> Self {
        Self { is_modern: true, ..self }
    }

    pub fn write(self, result_type: &str, body: impl Serialize, own: Option<&Map<String, Value>>) -> Bytes {
        let Offer { replica, request } = self.offer;
        let server = self.is_modern.then(|| ServerInfo { name: &replica.env.name, version: &replica.version });
        let meta = (server.is_some() || own.is_some()).then_some(Meta { own, server });
        write::result(&request.id, Stamped { result_type: self.is_modern.then_some(result_type), body, meta })
    }

    pub fn complete(self, body: Value) -> Bytes {
        self.complete_with(body, None)
    }

    pub fn complete_with(self, body: impl Serialize, meta: Option<&Map<String, Value>>) -> Bytes {
        self.write("complete", body, meta)
    }

    /// For a list, or the server's description.
    pub fn cacheable(self, mut body: Value) -> Bytes {
        if self.is_modern {
            let (ttl_ms, scope) = self.offer.list_cache_hints();
            (body["ttlMs"], body["cacheScope"]) = (ttl_ms.into(), json!(scope));
        }
        self.complete(body)
    }

    pub fn of_call(self, mut reply: Final) -> Bytes {
        // rmcp's types have places for the two members that are written here.
        let (_, meta) = match &mut reply {
            Final::Tool(result) => (result.result_type.take(), result.meta.take()),
            Final::Prompt(result) => (result.result_type.take(), result.meta.take()),
            Final::Resource(result) => (result.result_type.take(), result.meta.take()),
            Final::Error(_) => unreachable!("an error is no result"),
        };
        self.complete_with(reply, meta.as_deref())
    }

    pub fn input_required(self, handle: &str, requests: &InputRequests) -> Bytes {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Body<'a> {
            #[serde(skip_serializing_if = "InputRequests::is_empty")]
            input_requests: &'a InputRequests,
            request_state: &'a str,
        }

        self.write("input_required", Body { input_requests: requests, request_state: handle }, None)
    }
}
