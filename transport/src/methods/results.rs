//! A result's members that depend on the era: its type, its cache hints and the server's name.

use bytes::Bytes;
use mrtr_engine::{
    __private::serving::{InputRequests, Offer},
    RawJson, RawMembers,
};
use serde::Serialize;

use crate::{lower, message::write};

pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

/// Writes the response to one request.
#[derive(Clone, Copy)]
pub struct Results<'a> {
    offer: Offer<'a>,
    is_modern: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stamped<'a, Body> {
    result_type: &'a str,
    #[serde(flatten)]
    body: Body,
    #[serde(rename = "_meta")]
    meta: &'a RawJson,
}

impl<'a> Results<'a> {
    pub fn of(offer: Offer<'a>) -> Self {
        Self { offer, is_modern: !offer.request.version.is_legacy() }
    }

    pub fn as_modern(self) -> Self {
        Self { is_modern: true, ..self }
    }

    /// For a result that only 2026-07-28 has, and whose `body` has no `_meta`.
    pub fn write(self, result_type: &str, body: impl Serialize) -> Bytes {
        let Offer { replica, request } = self.offer;
        write::result(&request.id, Stamped { result_type, body, meta: replica.signature() })
    }

    pub fn complete(self, result: impl Into<RawJson>) -> Bytes {
        self.of_members(result.into().members())
    }

    /// For a list, or the server's description.
    pub fn cacheable(self, members: RawMembers<'_>) -> Bytes {
        self.of_members(match self.is_modern {
            true => self.offer.with_cache_hints(members),
            false => lower::without_cache_hints(members),
        })
    }

    /// Adds the result's type and the server's name for a modern client, and removes them for a legacy one. A result
    /// that already names a server, as a relayed one does, keeps that name.
    fn of_members(self, members: RawMembers<'_>) -> Bytes {
        let Offer { replica, request } = self.offer;
        let signature = Some(replica.signature()).filter(|_| self.is_modern);
        let given = members.get("_meta");
        let members = match given.as_ref().map(RawJson::members) {
            None => members.with("_meta", signature.cloned()),
            Some(meta) if meta.text(SERVER_INFO).is_some() == self.is_modern => members,
            Some(meta) => {
                let meta = meta.with(SERVER_INFO, signature.and_then(|own| own.get(SERVER_INFO)));
                members.with("_meta", (!meta.is_empty()).then(|| meta.to_json()))
            }
        };
        let is_stamped = self.is_modern && members.text("resultType") == Some(r#""complete""#);
        let members =
            if is_stamped { members } else { members.with("resultType", self.is_modern.then_some("complete")) };
        write::raw_result(&request.id, &members.to_json())
    }

    pub fn input_required(self, handle: &str, requests: &InputRequests) -> Bytes {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Body<'a> {
            #[serde(skip_serializing_if = "InputRequests::is_empty")]
            input_requests: &'a InputRequests,
            request_state: &'a str,
        }

        self.write("input_required", Body { input_requests: requests, request_state: handle })
    }
}
