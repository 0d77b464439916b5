//! Each kind of call through each interface, by the size of its arguments.

use mrtr::{Capability, ProtocolVersion, Result};
use mrtr_client::{Answer, Client, Connector};
use serde_json::json;

use crate::{
    contestant::median,
    process::{Process, child_upstream, cpu_of},
};

const SIZES: [usize; 3] = [10, 10_000, 100_000];
const TURNS: usize = 5;

/// What each is, its tool, and the tool that does the same behind a proxy.
const KINDS: [(&str, &str, &str); 5] = [
    ("Asks nothing", "read", "read"),
    ("Confirms, showing its arguments", "write", "append"),
    ("Asks a form", "form", "form"),
    ("Ten steps with undos", "steps", "steps"),
    ("A task of ten steps", "waits", "waits"),
];

/// About so many bytes of a file, with the line breaks, quotes and accents that real ones have.
pub fn text_of(size: usize) -> String {
    let line = |nth| format!("    let naïve_{nth} = render(\"row {nth}\", &columns[..{}]);\n", nth % 7);
    (0..).map(line).flat_map(|line| Vec::from_iter(line.chars())).take(size).collect()
}

struct Interface {
    client: Client,
    /// The server or the proxy, unless the client has started it.
    process: Option<Process>,
    is_proxy: bool,
}

impl Interface {
    async fn connect(version: ProtocolVersion, process: Option<Process>, is_proxy: bool) -> Result<Self> {
        let connector = match &process {
            Some(process) => Connector::http([format!("http://{}/mcp", process.address)]),
            None => {
                let program = std::env::current_exe()?;
                Connector::shell(format!("TOKIO_WORKER_THREADS=1 exec '{}' stdio", program.display()))
            }
        };
        let client = connector.version(version).capabilities([Capability::Form]).connect().await?;
        Ok(Self { client, process, is_proxy })
    }

    async fn cpu(&self) -> Result<f64> {
        match &self.process {
            Some(process) => process.cpu(),
            None => cpu_of(&self.client.call("process_id", json!({})).await?.text().unwrap_or_default()),
        }
    }

    /// The CPU of one call, in microseconds.
    async fn turn(&self, tool: &str, text: &str, turn: usize) -> Result<f64> {
        let (before, count) = (self.cpu().await?, 2_000_000 / (text.len() + 10_000));
        for nth in 0..count {
            let arguments = json!({"id": format!("{turn}.{nth}"), "text": text, "kind": "plain", "count": 10});
            let mut round = self.client.call(tool, arguments).await?;
            while round.is_waiting() {
                let answer = |_| Answer::accept(json!({"confirm": "yes", "value": "None"}));
                round = round.answer(round.questions().iter().map(answer)).await?;
            }
            if !round.is_success() {
                return Err(format!("`{tool}` has failed: {round:?}").into());
            }
        }
        Ok((self.cpu().await? - before) / count as f64)
    }
}

pub async fn calls() -> Result<()> {
    let (modern, legacy) = (ProtocolVersion::V2026_07_28, ProtocolVersion::V2025_11_25);
    let server = || Process::role(&["mrtr", "ADDRESS", "memory"]).map(Some);
    let rules = "[[rule]]\ntools = 'append'\naction = 'confirm'\n[[rule]]\ntools = '*'\naction = 'allow'";
    let proxy = || Process::proxy(&format!("{}\n{rules}", child_upstream()?)).map(Some);
    println!("\n| The call | stdio | HTTP | HTTP, legacy | The proxy | The proxy, legacy |\n|---|---|---|---|---|---|");
    for (kind, tool, behind_a_proxy) in KINDS {
        let mut row = format!("| {kind} |");
        for interface in [
            Interface::connect(modern, None, false).await?,
            Interface::connect(modern, server()?, false).await?,
            Interface::connect(legacy, server()?, false).await?,
            Interface::connect(modern, proxy()?, true).await?,
            Interface::connect(legacy, proxy()?, true).await?,
        ] {
            let (tool, mut costs) = (if interface.is_proxy { behind_a_proxy } else { tool }, Vec::new());
            for text in SIZES.map(text_of) {
                let mut turns = Vec::new();
                for turn in 0..TURNS {
                    turns.push(interface.turn(tool, &text, turn).await?);
                }
                costs.push(format!("{:.0}", median(&turns)));
            }
            row += &format!(" {} |", costs.join(" / "));
            interface.client.close().await;
        }
        println!("{row}");
    }
    Ok(())
}
