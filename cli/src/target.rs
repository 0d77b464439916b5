//! Reaching the server, and agreeing on a version with it.

use mrtr::{Capability, ProtocolVersion};
use mrtr_testing::{Client, Fault, Round};
use serde_json::{Value, json};

use crate::{
    Stop,
    options::{self, Target},
    terminal,
};

const MODERN: ProtocolVersion = ProtocolVersion::V2026_07_28;

impl Target {
    pub fn client(&self, shows_progress: bool) -> Result<Client, Stop> {
        let mut client = match &self.stdio {
            Some(command) => Client::stdio(command, MODERN),
            None => Client::http(&self.url, MODERN),
        };
        for header in &self.header {
            let (name, value) = options::header(header)
                .ok_or_else(|| Stop::Usage("write --header as 'Name: value', on one line".into()))?;
            client = client.with_header(name, value);
        }
        if shows_progress {
            client = client.with_meta("progressToken", "mrtr");
        }
        let traces = self.trace;
        let watcher = move |direction: &str, message: &Value| {
            if traces {
                terminal::note(&format!("{direction} {message}"));
            }
            if shows_progress && message["method"] == "notifications/progress" {
                show_progress(&message["params"]);
            }
        };
        Ok(client
            .with_capabilities([Capability::Form, Capability::Url])
            .with_timeout(self.timeout)
            .with_watcher(watcher))
    }
}

fn show_progress(params: &Value) {
    let number = |value: &Value| value.as_f64().map(|number| (number * 100.0).round() / 100.0);
    let total = number(&params["total"]).map(|total| format!("/{total}")).unwrap_or_default();
    let message = terminal::safe_line(params["message"].as_str().unwrap_or_default());
    terminal::note(format!("progress {}{total} {message}", number(&params["progress"]).unwrap_or_default()).trim_end());
}

/// A client of exactly this version, or why the server does not offer it.
pub async fn speaking(base: &Client, version: ProtocolVersion) -> Result<Result<Client, String>, Stop> {
    let client = base.with_version(version);
    let refusal = match agree(&client, version).await {
        Ok(agreed) if agreed == version => return Ok(Ok(client)),
        Ok(other) => Ok(Err(format!("the server offers {other} in its place"))),
        Err(Stop::Failed(why)) => Ok(Err(why)),
        Err(stop) => Err(stop),
    };
    client.close().await;
    refusal
}

/// A client of the newest version that the server offers.
pub async fn negotiate(base: &Client) -> Result<Client, Stop> {
    // An old server may ignore `server/discover`, or die of it.
    if let Ok(Ok(client)) = speaking(base, MODERN).await {
        return Ok(client);
    }
    let client = base.with_version(ProtocolVersion::V2025_11_25);
    client.connect().await.map_err(|fault| Stop::Usage(fault.to_string()))?;
    Ok(client)
}

async fn agree(client: &Client, version: ProtocolVersion) -> Result<ProtocolVersion, Stop> {
    let stop = |fault: &Fault| match fault {
        Fault::Unreachable(_) | Fault::Http(401 | 403 | 500.., _) => Stop::Usage(fault.to_string()),
        _ => Stop::Failed(fault.to_string()),
    };
    if version.is_legacy() {
        return client.connect().await.map_err(|fault| stop(&fault));
    }
    let discovery = client.request("server/discover", json!({})).await;
    let offered = discovery.result().and_then(|result| result["supportedVersions"].as_array());
    match (offered, discovery.fault()) {
        (Some(offered), _) if offered.iter().any(|offered| offered == version.as_str()) => Ok(version),
        (_, Some(fault)) => Err(stop(fault)),
        _ => Err(Stop::Failed(format!("server/discover gave {}", describe(&discovery)))),
    }
}

/// One line of evidence.
pub fn describe(round: &Round) -> String {
    format!("{round:?}").replace("<- ", "").replace('\n', "; ").chars().take(300).collect()
}

/// Why a request that was no tool call got no result.
pub fn stop(round: &Round) -> Stop {
    round.fault().map_or_else(|| Stop::Failed(describe(round)), |fault| Stop::Usage(fault.to_string()))
}

/// The input schema of a tool.
pub async fn input_schema(client: &Client, tool: &str) -> Result<Value, Stop> {
    let tools = client.list_tools().await.map_err(|round| stop(&round))?;
    let found = tools.iter().find(|listed| listed["name"] == tool).ok_or_else(|| {
        let names: Vec<_> =
            tools.iter().filter_map(|listed| listed["name"].as_str()).map(terminal::safe_line).collect();
        Stop::Usage(format!("the server has no tool {}; it has: {}", mrtr::quote(tool), names.join(", ")))
    })?;
    Ok(found["inputSchema"].clone())
}
