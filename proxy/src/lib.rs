//! `mrtr proxy`: approval in front of any MCP server, in any language.
//!
//! The `mrtr` command runs it, and `docs/proxy/` in mrtr's repository describes its settings and its behaviour. It
//! reports through `tracing`, under the target `mrtr_proxy`.
//!
//! This crate is for that command alone, and its Rust API is no promise. To put a Rust server in front of another
//! server, use `mrtr::upstream`.

mod error;
mod explanation;
mod gateway;
mod name;
mod policy;
mod proxy;
mod serve;
mod settings;
mod sign_in;
mod storage;

#[doc(hidden)]
pub use self::{
    error::Error,
    explanation::Explanation,
    proxy::Proxy,
    settings::{header_flag, secret_flag, url_flag},
};
