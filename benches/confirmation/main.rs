//! Whole two-round confirmations, tasks, inboxes, stores and the proxy, against real server processes. `scripts/bench`
//! runs it, and docs/benchmark.md gives the method. It reads `/proc`, so it needs Linux.

mod contestant;
mod handwritten;
mod inbox;
mod load;
mod measures;
mod process;
mod proxy;
mod server;
mod steps;
mod stores;
mod tasks;

use std::net::SocketAddr;

use clap::{Parser, Subcommand};
use mrtr::Result;

#[derive(Parser)]
struct Options {
    /// Cargo passes this.
    #[arg(long, hide = true, global = true)]
    bench: bool,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// Only compare the contestants
    Compare,
    /// Only measure tasks
    Tasks,
    /// Only measure retries, undos, sleeps and events
    Steps,
    /// Only measure a reviewer's inbox
    Inbox,
    /// Only measure what a confirmation costs the stores
    Stores,
    /// Only measure the proxy
    Proxy,
    /// Be the mrtr server, on standard input and output
    Stdio,
    /// Be the mrtr server
    Mrtr(server::Options),
    /// Be the hand-written rmcp server
    Rmcp { address: SocketAddr },
    /// Send confirmations to a server that is under a profiler
    Load {
        address: SocketAddr,
        count: usize,
        /// Send calls that ask nothing
        #[arg(long)]
        allowed: bool,
    },
}

fn main() -> Result<()> {
    let role = Options::parse().role;
    let is_server = matches!(role, Some(Role::Mrtr(_) | Role::Stdio | Role::Rmcp { .. }));
    // Servers get the testbed's runtime, whose thread count the driver sets.
    let mut runtime = if is_server {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    runtime.enable_all().build()?.block_on(async {
        match role {
            Some(Role::Mrtr(options)) => server::serve(options).await,
            Some(Role::Stdio) => server::serve_stdio().await,
            Some(Role::Rmcp { address }) => handwritten::serve(address).await,
            Some(Role::Load { address, count, allowed: true }) => load::Load::new(address).read(count).await.map(drop),
            Some(Role::Load { address, count, .. }) => load::Load::new(address).confirm(count).await.map(drop),
            Some(Role::Compare) => measures::compare().await,
            Some(Role::Tasks) => measure_tasks().await,
            Some(Role::Steps) => measure_steps().await,
            Some(Role::Inbox) => inbox::opening().await,
            Some(Role::Stores) => measure_stores().await,
            Some(Role::Proxy) => proxy::allowed_calls().await,
            None => {
                measures::compare().await?;
                measures::waiting_modern().await?;
                measures::waiting_legacy().await?;
                measures::long_calls().await?;
                measure_tasks().await?;
                measure_steps().await?;
                inbox::opening().await?;
                measure_stores().await?;
                proxy::allowed_calls().await
            }
        }
    })
}

async fn measure_tasks() -> Result<()> {
    tasks::polls().await?;
    tasks::waiting().await
}

async fn measure_steps() -> Result<()> {
    steps::costs().await?;
    steps::sleeping().await
}

async fn measure_stores() -> Result<()> {
    stores::confirmations().await?;
    stores::growth().await
}
