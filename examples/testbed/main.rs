//! A server for black-box checks and benchmarks. Its effects are lines appended to `DIR/<id>.log`,
//! so that they can be counted across replicas.

mod effects;
mod steps;
mod tools;
mod web;

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::Parser;
use mrtr::{Result, audit::JsonLines, store};
use mrtr_store::{Encrypted, EncryptionKey};
use tracing_subscriber::{filter::Targets, prelude::*};

#[derive(Parser)]
struct Options {
    /// Serve HTTP here, with MCP at /mcp and, if there are tokens, the console at /console
    #[arg(long, required_unless_present = "stdio", conflicts_with = "stdio")]
    listen: Option<SocketAddr>,
    /// Serve on standard input and output
    #[arg(long)]
    stdio: bool,
    /// `memory`, or the URL of Redis, a SQLite file or, with the feature `postgres`, Postgres
    #[arg(long, default_value = "memory")]
    store: String,
    /// Encrypt the store. The first key writes, and all of them read
    #[arg(long, value_name = "HEX")]
    key: Vec<EncryptionKey>,
    /// Where effects go
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// How long a running round may be silent
    #[arg(long)]
    lease_ms: Option<u64>,
    /// How long a question or a reply is kept
    #[arg(long)]
    ttl_ms: Option<u64>,
    /// How long a request waits for a task
    #[arg(long)]
    wait_ms: Option<u64>,
    /// How long a review stays open
    #[arg(long)]
    review_ms: Option<u64>,
    /// Append audit records to this file, one JSON object a line
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    /// Require `Authorization: Bearer SECRET`, which makes NAME the principal: USER or USER@TENANT
    #[arg(long, value_name = "NAME=SECRET", value_parser = web::parse_assignment)]
    token: Vec<web::Assignment>,
    /// Give NAME these groups, and scopes of the same names. The group `operator` operates the console
    #[arg(long, value_name = "NAME=A,B", value_parser = web::parse_assignment)]
    role: Vec<web::Assignment>,
    /// Take the store never to lose a write
    #[arg(long)]
    trust_store: bool,
    /// Have every tool notice repeats, as it does anyway
    #[arg(long)]
    notice_repeats: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let filter: Targets = std::env::var("RUST_LOG").as_deref().unwrap_or("warn").parse()?;
    tracing_subscriber::registry()
        .with(filter)
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .init();

    let store = store::open(&options.store).await?;
    let mut builder = tools::server(options.dir, options.listen).store(store.clone());
    if let Some((first, others)) = options.key.split_first() {
        builder = builder.store(Encrypted::new(store, first.clone()).also_read_with(others.to_vec()));
    }
    if let Some(ms) = options.lease_ms {
        builder = builder.lease(Duration::from_millis(ms));
    }
    if let Some(ms) = options.ttl_ms {
        builder = builder.ttl(Duration::from_millis(ms));
    }
    if let Some(ms) = options.wait_ms {
        builder = builder.task_wait(Duration::from_millis(ms));
    }
    if let Some(ms) = options.review_ms {
        builder = builder.review_ttl(Duration::from_millis(ms));
    }
    if let Some(file) = options.audit {
        builder = builder.audit(JsonLines::open(file)?);
    }
    if options.trust_store {
        builder = builder.trust_store();
    }
    if options.token.is_empty() {
        builder = builder.allow_anonymous_url_completion();
    }
    let server = builder.build()?;
    match options.listen {
        Some(address) => web::serve(server, address, web::principals(&options.token, &options.role)).await,
        None => Ok(mrtr::serve_stdio(server).await?),
    }
}
