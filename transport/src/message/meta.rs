//! The members of a request's `_meta` that the protocol defines.

use std::borrow::Cow;

use mrtr_engine::{__private::serving::Declared, LogLevel};
use serde::Deserialize;

use super::{Raw, Text, optional, readable_object};
use crate::rejection::{Rejection, Status};

#[derive(Debug, Default)]
pub struct Meta<'a> {
    /// The text of the whole `_meta`, which is known to parse. It is empty if the request has none.
    pub json: &'a str,
    pub version: Option<Cow<'a, str>>,
    capabilities: Raw<'a>,
    log_level: Raw<'a>,
}

#[derive(Deserialize)]
struct Members<'a> {
    #[serde(borrow, rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<Text<'a>>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Raw<'a>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    log_level: Raw<'a>,
}

fn malformed(rejection: Rejection) -> Rejection {
    rejection.with_status(Status::BadRequest)
}

impl<'a> Meta<'a> {
    pub(super) fn parse(member: Raw<'a>) -> Result<Self, Rejection> {
        let Some(raw) = member else { return Ok(Self::default()) };
        let json = readable_object(raw, "params._meta").map_err(malformed)?;
        let Members { version, capabilities, log_level } =
            super::required(member, "params._meta").map_err(malformed)?;
        Ok(Self { json, version: version.map(|Text(version)| version), capabilities, log_level })
    }

    /// The refusal of a request that has no session, and so must name its version and capabilities itself.
    pub fn lack(&self) -> Rejection {
        let members =
            [(self.version.is_none(), "protocolVersion"), (self.capabilities.is_none(), "clientCapabilities")];
        let lacking = members.iter().filter(|(lacks, _)| *lacks);
        let names: Vec<_> = lacking.map(|(_, name)| format!("`io.modelcontextprotocol/{name}`")).collect();
        malformed(Rejection::invalid_params(format!("`params._meta` lacks {}.", names.join(" and "))))
    }

    pub fn capabilities(&self) -> Result<Declared, Rejection> {
        match self.capabilities.ok_or_else(|| self.lack())?.get() {
            json if json.starts_with('{') => Ok(Declared::of(json)),
            _ => Err(malformed(Rejection::invalid_params(
                "`params._meta.io.modelcontextprotocol/clientCapabilities` must be an object.",
            ))),
        }
    }

    pub fn log_level(&self) -> Result<Option<LogLevel>, Rejection> {
        optional(self.log_level, "params._meta.io.modelcontextprotocol/logLevel").map_err(malformed)
    }
}
