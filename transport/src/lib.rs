//! stdio and Streamable HTTP for mrtr, on rmcp, with the bridge to legacy clients.
//!
//! Depend on the `mrtr` crate, which re-exports this one.

mod binding;
#[doc(hidden)]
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

/// For the engine's simulation. No promise.
#[doc(hidden)]
pub mod __private {
    pub use crate::bridge::{Askable, Heard, call as bridge};
}
