//! `mrtr proxy`: approval in front of any MCP server, in any language.
//!
//! The `mrtr` command runs it, and `docs/proxy.md` in mrtr's repository describes its settings and its behaviour. It
//! reports through `tracing`, under the target `mrtr_proxy`.
//!
//! ```no_run
//! # async fn run() -> Result<(), mrtr_proxy::Error> {
//! mrtr_proxy::Proxy::new().command(["python3", "server.py"]).serve().await
//! # }
//! ```

mod error;
mod gateway;
mod policy;
mod proxy;
mod serve;
mod settings;
mod sign_in;

pub use self::{error::Error, proxy::Proxy};
