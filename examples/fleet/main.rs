//! Starts Redis, three replicas and a round-robin nginx, all on loopback, until Ctrl-C. It needs
//! `redis-server` and `nginx`.
//!
//! ```sh
//! cargo run --example fleet
//! mrtr call --url http://127.0.0.1:8080/mcp delete_rows table=orders --protocol 2025-11-25
//! ```

use std::{
    net::{SocketAddr, TcpListener},
    process::Stdio,
    time::Duration,
};

use clap::Parser;
use mrtr::{Args, Context, Error, RedisStore, Result, Server, Tool, quote};
use tokio::process::{Child, Command};

#[derive(Parser)]
struct Options {
    /// Where nginx listens
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Be one replica, on this Redis
    #[arg(long, hide = true)]
    replica_of: Option<String>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Table {
    table: String,
}

async fn delete_rows(Args(args): Args<Table>, ctx: Context) -> Result<String> {
    let (table, process) = (quote(&args.table), std::process::id());
    ctx.confirm("approval", format!("Delete every row from {table}?")).await?;
    println!("Replica {process} ran delete_rows on {table}");
    Ok(format!("Would delete every row from {table}"))
}

/// Any replica can finish it, so kill the one that its progress names.
async fn reindex(Args(args): Args<Table>, ctx: Context) -> Result<String> {
    let (table, process) = (quote(&args.table), std::process::id());
    ctx.confirm("approval", format!("Reindex {table}?")).await?;
    for part in 1..=5 {
        ctx.step(format!("part {part}"), |_| async {
            ctx.report_progress(part.into(), Some(5.0), Some(&format!("Replica {process} is at part {part}"))).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            println!("Replica {process} reindexed part {part} of {table}");
            Ok(())
        })
        .await?;
    }
    Ok(format!("Would have reindexed {table}"))
}

async fn replica(redis: String, address: SocketAddr) -> Result<()> {
    let server = Server::builder("fleet", "1.0")
        .tool(Tool::new("delete_rows", delete_rows).description("Deletes every row of a table").destructive(true))
        .tool(Tool::new("reindex", reindex).description("Rebuilds a table's indexes").task().resumable())
        .store(RedisStore::connect(redis).await?)
        .lease(Duration::from_secs(3))
        .build()?;
    Ok(mrtr::serve_http(server, address).await?)
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

/// Starts a process that is killed when it is dropped, and waits until it listens.
async fn start(command: &mut Command, address: SocketAddr) -> Result<Child> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let mut child = command
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("cannot start {program}; is it installed? {error}"))?;
    for _ in 0..1000 {
        if let Some(status) = child.try_wait()? {
            return Err(Error::new(format!("{program} ended with {status}")));
        } else if tokio::net::TcpStream::connect(address).await.is_ok() {
            return Ok(child);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Err(Error::new(format!("{program} does not listen on {address}")))
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(redis) = options.replica_of {
        return replica(redis, options.listen).await;
    }
    let (stop, folder) = (mrtr::shutdown_signal()?, tempfile::tempdir()?);
    drop(TcpListener::bind(options.listen).map_err(|error| format!("cannot listen on {}: {error}", options.listen))?);

    let redis = free_address()?;
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--port", &redis.port().to_string(), "--appendonly", "yes", "--save", ""]);
    let mut processes = vec![start(command.current_dir(&folder).stdout(Stdio::null()), redis).await?];

    let mut upstreams = String::new();
    for _ in 0..3 {
        let address = free_address()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--listen", &address.to_string(), "--replica-of", &format!("redis://{redis}")]);
        let child = start(&mut command, address).await?;
        println!("Replica {}: http://{address}/mcp", child.id().unwrap_or_default());
        processes.push(child);
        upstreams += &format!("server {address};");
    }

    let configuration =
        include_str!("nginx.conf").replace("REPLICAS", &upstreams).replace("ADDRESS", &options.listen.to_string());
    std::fs::write(folder.path().join("nginx.conf"), configuration)?;
    let mut command = Command::new("nginx");
    processes.push(
        start(command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path()), options.listen).await?,
    );

    println!("The fleet serves http://{}/mcp. Kill a replica if you like; Ctrl-C stops all.", options.listen);
    stop.await;
    for process in processes.iter_mut().rev() {
        process.kill().await.ok();
    }
    Ok(())
}
