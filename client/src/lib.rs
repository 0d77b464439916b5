//! An MCP client for every protocol version, on stdio and Streamable HTTP.
//!
//! It keeps what a server sends as [text](RawJson), so nothing that it does not understand is lost, and it never sends
//! a call twice by itself. A [`Connector`] makes a [`Client`], whose requests give [`Round`]s: the same in both eras,
//! and for tasks.
//!
//! ```no_run
//! use mrtr_client::{Answer, Capability, Connector};
//! use serde_json::json;
//!
//! # async fn run() -> Result<(), mrtr_client::Error> {
//! let client = Connector::shell("python3 server.py").capabilities([Capability::Form]).connect().await?;
//! let mut round = client.call("delete_rows", json!({"table": "orders"})).await?;
//! while round.is_waiting() {
//!     round = round.answer(round.questions().iter().map(|_| Answer::decline())).await?;
//! }
//! println!("{}", round.text().unwrap_or_default());
//! client.close().await;
//! # Ok(()) }
//! ```

mod answer;
mod client;
mod connector;
mod endpoint;
mod error;
mod handshake;
mod http;
mod link;
mod listener;
mod message;
mod mirror;
mod question;
mod relay;
mod renewal;
mod round;
mod router;
mod stdio;
mod tool;
mod tool_list;

pub use bytes::Bytes;
pub use mrtr_engine::{Capability, ProtocolVersion, RawJson, RawMembers};

pub use self::{
    answer::Answer,
    client::{Canceller, Client},
    connector::{Connector, Traffic},
    endpoint::{Body, Endpoint},
    error::{Error, Exit, HttpError},
    listener::Listener,
    message::Notification,
    question::Question,
    round::Round,
    tool::Tool,
    tool_list::Tools,
};
#[doc(hidden)]
pub use self::{connector::shell_command, question::FormFault, router::Callers, stdio::group::Group};
