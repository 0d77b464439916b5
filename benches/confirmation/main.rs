//! Whole two-round confirmations, tasks, inboxes, stores and the proxy, against real server processes. `scripts/bench`
//! runs it, and docs/benchmark.md gives the method. It reads `/proc`, so it needs Linux.

mod contestant;
mod features;
mod handwritten;
mod inbox;
mod load;
mod measures;
mod people;
mod process;
mod proxy;
mod server;
mod steps;
mod stores;
mod tasks;

use std::net::SocketAddr;

use clap::{Parser, Subcommand, ValueEnum};
use mrtr::Result;

#[derive(Parser)]
struct Options {
    /// Cargo passes this.
    #[arg(long, hide = true, global = true)]
    bench: bool,
    /// By default, all
    parts: Vec<Part>,
    #[command(subcommand)]
    role: Option<Role>,
}

/// Each prints its tables.
#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// A confirmation against rmcp, in both builds
    Compare,
    /// A confirmation on every store
    Servers,
    /// Each kind of call through each interface
    Features,
    /// The console's pages and the command
    People,
    /// What the proxy adds to a call that it allows
    Proxy,
    /// The memory of calls that wait
    Waiting,
    /// Long calls, polls, retries, undos and events
    Steps,
    /// A reviewer's inbox, and the stores' index
    Index,
}

#[derive(Subcommand)]
enum Role {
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
        #[arg(long, default_value_t = 16)]
        connections: usize,
    },
}

fn main() -> Result<()> {
    let Options { parts, role, .. } = Options::parse();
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
            Some(Role::Load { address, count, allowed, connections }) => {
                let mut load = load::Load::new(address);
                load.connections = connections;
                if allowed { load.read(count).await } else { load.confirm(count).await }.map(drop)
            }
            None => {
                for part in if parts.is_empty() { Part::value_variants() } else { &parts } {
                    measure(*part).await?;
                }
                Ok(())
            }
        }
    })
}

async fn measure(part: Part) -> Result<()> {
    match part {
        Part::Compare => measures::compare().await,
        Part::Servers => measures::servers().await,
        Part::Features => features::calls().await,
        Part::People => people::waits().await,
        Part::Proxy => proxy::allowed_calls().await,
        Part::Waiting => {
            measures::waiting_modern().await?;
            measures::waiting_legacy().await?;
            tasks::waiting().await?;
            steps::sleeping().await
        }
        Part::Steps => {
            measures::long_calls().await?;
            tasks::polls().await?;
            steps::costs().await
        }
        Part::Index => {
            inbox::opening().await?;
            stores::growth().await
        }
    }
}
