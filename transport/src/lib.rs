//! stdio and Streamable HTTP for mrtr, on rmcp, with the bridge to legacy clients.
//!
//! Depend on the `mrtr` crate, which re-exports this one.

mod binding;
mod bridge;
mod exchange;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "rmcp-3")]
pub mod rmcp_3;
mod signal;
mod stdio;
mod subscriptions;

#[cfg(feature = "http")]
pub use self::http::{HttpBody, HttpService, serve_http};
pub use self::{signal::shutdown_signal, stdio::serve_stdio};
