//! Reaching the server, and putting its failures into words.

use mrtr_client::{Capability, Client, Connector, Error, ProtocolVersion, Tools, Traffic};
use serde_json::Value;

use crate::{
    Stop,
    options::{self, Target},
    terminal::{self, safe_line},
};

impl Target {
    pub fn connector(&self) -> Result<Connector, Stop> {
        let mut connector = match &self.stdio {
            Some(command) => Connector::shell(command),
            None => Connector::http(self.url.iter().map(ToString::to_string)),
        };
        for (name, value) in options::headers(&self.header)? {
            connector = connector.header(name, value);
        }
        if self.trace {
            connector = connector.observe(trace);
        }
        Ok(connector.capabilities([Capability::Form, Capability::Url]).timeout(self.timeout))
    }
}

fn trace(traffic: Traffic<'_>) {
    let (mark, text) = match traffic {
        Traffic::Sent(text) => ("->", text),
        Traffic::Received(text) => ("<-", text),
        Traffic::Noise(text) => ("ignored", text),
        Traffic::Stderr(text) => ("stderr", text),
        _ => return,
    };
    terminal::note(&format!("{mark} {}", safe_line(text)));
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match &error {
            Error::Refused(_) => Self::Failed(error.to_string()),
            Error::Http(refusal) if refusal.status() == 401 => {
                Self::Usage(format!("{error}\nGive it a token with --header 'Authorization: Bearer TOKEN'"))
            }
            _ => Self::Usage(error.to_string()),
        }
    }
}

/// A client of this version, or else of the newest that the server offers.
pub async fn connect(connector: &Connector, version: Option<ProtocolVersion>) -> Result<Client, Stop> {
    let Some(version) = version else { return Ok(connector.connect().await?) };
    speaking(connector, version)
        .await?
        .map_err(|why| Stop::Usage(format!("the server does not speak {version}: {why}")))
}

/// A client of exactly this version, or why the server does not offer it.
pub async fn speaking(connector: &Connector, version: ProtocolVersion) -> Result<Result<Client, String>, Stop> {
    match connector.clone().version(version).connect().await {
        Ok(client) if client.version() == version => Ok(Ok(client)),
        Ok(other) => {
            other.close().await;
            Ok(Err(format!("the server offers {} in its place", other.version())))
        }
        Err(error @ (Error::Version(_) | Error::Handshake(_))) => Ok(Err(error.to_string())),
        Err(Error::Http(refusal)) if matches!(refusal.status(), 400 | 404 | 405) => Ok(Err(refusal.to_string())),
        Err(error) => Err(error.into()),
    }
}

pub const ENDLESS_LIST: &str = "the server's list of tools does not end, and only its start was read";

/// The input schema of a tool.
pub fn input_schema(tools: &Tools, name: &str) -> Result<Value, Stop> {
    let quoted = mrtr::quote_briefly(name);
    if let Some(tool) = tools.get(name) {
        let schema = tool.definition().get("inputSchema").map_or(Ok(Value::Null), |schema| schema.read());
        return schema.map_err(|error| Stop::Usage(format!("the schema of {quoted} cannot be read: {error}")));
    }
    if let Some((_, reason)) = tools.rejected().find(|(rejected, _)| *rejected == name) {
        return Err(Stop::Usage(format!("the tool {quoted} cannot be called: {}", safe_line(reason))));
    }
    let names: Vec<_> = tools.usable().iter().map(|tool| safe_line(tool.name())).take(200).collect();
    let caveat = if tools.is_whole() { String::new() } else { format!("; {ENDLESS_LIST}") };
    Err(Stop::Usage(format!("the server has no tool {quoted}; it has: {}{caveat}", names.join(", "))))
}
