//! The fixtures that the official conformance suite expects of a server, on the public API alone.
//! `scripts/interop` runs the suite against it.

mod asking;
mod content;
mod tasks;

use std::net::SocketAddr;

use clap::Parser;
use mrtr::{Result, Server};

#[derive(Parser)]
struct Options {
    /// Serve HTTP here, with MCP at /mcp
    #[arg(long)]
    listen: SocketAddr,
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut builder = Server::builder("mrtr-conformance", "1.0");
    for tool in content::tools().into_iter().chain(asking::tools()).chain(tasks::tools()) {
        builder = builder.tool(tool.description("A fixture of the conformance suite"));
    }
    for prompt in content::prompts().into_iter().chain([asking::prompt()]) {
        builder = builder.prompt(prompt.description("A fixture of the conformance suite"));
    }
    for resource in content::resources() {
        builder = builder.resource(resource.description("A fixture of the conformance suite"));
    }
    Ok(mrtr::serve_http(builder.build()?, Options::parse().listen).await?)
}
