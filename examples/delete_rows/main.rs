//! Two replicas, one approval sent twice, one deletion. The server is in `server.rs`; this file is
//! the demonstration.

mod database;
mod server;

use std::{io::Write, net::SocketAddr};

use clap::Parser;
use mrtr::{Error, HttpService, ProtocolVersion, Result, Server};
use mrtr_testing::{Answer, Client, Round};
use serde_json::json;
use tokio::net::TcpListener;

use self::database::Database;

#[derive(Parser)]
struct Options {
    /// Answer yes without asking
    #[arg(long)]
    yes: bool,
    /// `memory`, or the URL of Redis, a SQLite file or, with the feature `postgres`, Postgres
    #[arg(long, value_name = "URL", default_value = "memory")]
    store: String,
    /// Leave a server up for a real host
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:8000")]
    serve: Option<SocketAddr>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let (database, store) = (Database::scratch()?, mrtr::store::open(&options.store).await?);
    let replica = || server::server(database.clone()).store(store.clone()).build();
    if options.serve.is_none() || options.yes {
        let urls = [start(replica()?).await?, start(replica()?).await?];
        println!("Replica 1: {}\nReplica 2: {}", urls[0], urls[1]);
        demonstrate(urls, &database, options.yes).await?;
    }
    if let Some(address) = options.serve {
        database.refill()?;
        let listener =
            TcpListener::bind(address).await.map_err(|error| format!("cannot listen on {address}: {error}"))?;
        let stop = mrtr::shutdown_signal()?;
        println!("Serving http://{}/mcp with the table `orders`. Ctrl-C stops it.", listener.local_addr()?);
        HttpService::new(replica()?).serve(listener, stop).await?;
    }
    Ok(())
}

async fn start(server: Server) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    tokio::spawn(HttpService::new(server).serve(listener, std::future::pending()));
    Ok(url)
}

async fn demonstrate(urls: [String; 2], database: &Database, yes: bool) -> Result<()> {
    let report = || {
        database.count("orders").map(|rows| println!("Rows left: {rows}. Runs of the tool: {}.", database.deletions()))
    };
    let modern = Client::http(urls, ProtocolVersion::V2026_07_28);

    println!("\nA 2026-07-28 client calls delete_rows on replica 1.");
    let (asked, answer) = call(&modern, yes).await?;
    println!("The answer goes to replica 2: {}", outcome(&asked.on(1).answer([answer.clone()]).await)?);
    println!("The same answer is sent again: {}", outcome(&asked.on(1).answer([answer]).await)?);
    report()?;

    database.refill()?;
    println!("\nThe rows are put back, and a 2025-11-25 client calls the same tool on replica 1.");
    let (asked, answer) = call(&modern.with_version(ProtocolVersion::V2025_11_25), yes).await?;
    println!("The answer goes to replica 2: {}", outcome(&asked.on(1).answer([answer]).await)?);
    report()
}

async fn call(client: &Client, yes: bool) -> Result<(Round, Answer)> {
    let asked = client.on(0).begin("delete_rows", json!({"table": "orders"})).await;
    let [question] = asked.questions() else { return Err(Error::new(format!("The server did not ask: {asked:?}"))) };
    let approved = tokio::task::block_in_place(|| ask(question.message(), yes))?;
    Ok((asked, if approved { Answer::yes() } else { Answer::no() }))
}

fn ask(message: &str, yes: bool) -> Result<bool> {
    loop {
        print!("  {message} [y/N] ");
        std::io::stdout().flush()?;
        let mut line = String::new();
        if yes || std::io::stdin().read_line(&mut line)? == 0 {
            println!("{}", if yes { "y" } else { "n (the input has ended)" });
            return Ok(yes);
        }
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(true),
            "" | "n" | "no" => return Ok(false),
            _ => println!("  Answer y or n."),
        }
    }
}

fn outcome(round: &Round) -> Result<String> {
    match round.result() {
        Some(_) if round.is_success() => Ok(round.text()),
        Some(_) => Ok(round.failure()),
        None => Err(Error::new(format!("The call did not end with a result: {round:?}"))),
    }
}
