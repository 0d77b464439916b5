//! JSON-RPC on stdio and Streamable HTTP for mrtr, with authorisation and the bridge to legacy clients.
//!
//! Depend on the `mrtr` crate, which re-exports this one.

mod admit;
#[cfg(feature = "http")]
pub mod auth;
// Hidden, because `__private` exports items of it that have no documentation.
#[doc(hidden)]
mod bridge;
#[cfg(feature = "http")]
mod causes;
#[cfg(feature = "http")]
mod http;
mod lower;
mod message;
mod methods;
mod operation;
#[cfg(any(feature = "jwt", feature = "webhook"))]
mod outbound;
mod rejection;
#[cfg(feature = "rmcp-3")]
pub mod rmcp_3;
mod signal;
mod stdio;
mod subscriptions;
mod terms;
#[cfg(feature = "webhook")]
mod webhook;

#[cfg(feature = "http")]
pub use self::http::{HttpBody, HttpService, RequestBody, serve_http};
#[cfg(feature = "webhook")]
pub use self::webhook::{Webhook, WebhookError, WebhookFormat};
pub use self::{
    signal::shutdown_signal,
    stdio::{serve_stdio, serve_stdio_as},
};

/// For the engine's simulation. No promise.
#[doc(hidden)]
pub mod __private {
    pub use crate::{
        bridge::{Askable, Heard, call as bridge},
        message::Question,
    };
}
