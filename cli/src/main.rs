//! The `mrtr` command: try any MCP server, put approval in front of it, and work with a console.

mod audit;
mod call;
mod check;
mod command;
mod completions;
mod console;
mod distinct;
mod form;
mod list;
mod options;
mod proxy;
mod stop;
mod target;
mod terminal;
mod values;

use std::process::ExitCode;

use clap::Parser;
use serde_json::json;

use self::{
    command::{Command, Options},
    stop::Stop,
};

/// With glibc's allocator, a sixth of the proxy's time went to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|word| word == "--json") {
            terminal::print_json(
                &json!({"error": {"message": error.to_string().trim_start_matches("error: ").trim()}}),
            );
        }
        error.exit()
    });
    let (succeeded, is_json) = match &options.command {
        Command::List(options) => (list::run(options).await, options.target.json),
        Command::Call(options) => (call::run(options).await, options.target.json),
        Command::Check(options) => (check::run(options).await, options.target.json),
        Command::Proxy(options) => (proxy::run(options).await, false),
        Command::Console(command) => (console::run(command).await, command.is_json()),
        Command::Audit(options) => (audit::run(options), options.json),
        Command::Completions { shell } => {
            completions::print(*shell);
            (Ok(true), false)
        }
    };
    let (message, status) = match succeeded {
        Ok(succeeded) => return ExitCode::from(u8::from(!succeeded)),
        Err(Stop::Reported) => return ExitCode::from(2),
        Err(Stop::Failed(message)) => (message, 1),
        Err(Stop::Usage(message)) => (message, 2),
        Err(Stop::Interrupted) => ("interrupted".into(), 130),
    };
    terminal::note(&format!("error: {message}"));
    if is_json {
        terminal::print_json(&json!({"error": {"message": message}}));
    }
    ExitCode::from(status)
}
