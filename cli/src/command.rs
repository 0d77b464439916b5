//! The whole command line: every subcommand, each with its own options.

use clap::{Parser, Subcommand};

use crate::{
    audit, console,
    options::{Call, Check, List},
    proxy,
};

/// List, call and check the tools of any MCP server, put approval in front of it, and work with a console.
#[derive(Parser)]
#[command(
    name = "mrtr",
    version,
    after_help = "Exit status: 0 for success, 1 for a tool error, a failed case, a console's refusal or a \
                  broken audit chain, 2 for wrong usage or a server that gives no usable reply, \
                  130 for Ctrl-C."
)]
pub struct Options {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the server's tools
    List(List),
    /// Call a tool, and answer its questions
    Call(Call),
    /// Run a tool many times, to see that one approval runs it once and a refusal never
    Check(Check),
    /// Stand in front of a server, and have its tools confirmed or reviewed before they run
    Proxy(proxy::Options),
    #[command(flatten)]
    Console(console::Command),
    /// Merge and filter audit files, or check that none of their lines has been changed
    Audit(audit::Options),
    /// Print a script with which a shell completes this command
    Completions {
        /// The shell that will run it
        shell: clap_complete::Shell,
    },
}
