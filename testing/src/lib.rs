//! Tests for mrtr servers that need no socket, no Redis and no sleeping.
//!
//! A [`Fleet`] runs real servers in this process, a [`Client`] talks to them through the real HTTP
//! transport, and a [`Matrix`] runs one call on every protocol version and under every fault.
//!
//! ```
//! use mrtr::{Context, ProtocolVersion, Server, Tool};
//! use mrtr_testing::{Answer, Fleet};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! async fn reset(ctx: Context) -> mrtr::Result<&'static str> {
//!     ctx.confirm("approval", "Reset everything?").await?;
//!     Ok("Reset")
//! }
//!
//! let fleet = Fleet::new(2, || Server::builder("ops", "1.0").tool(Tool::new("reset", reset)));
//! for &version in ProtocolVersion::ASKABLE {
//!     assert_eq!(fleet.client(version).call("reset", json!({}), [Answer::yes()]).await.text(), "Reset");
//! }
//! # }
//! ```

mod answer;
mod client;
mod fault;
mod fleet;
mod matrix;
mod replicas;
mod report;
mod requests;
mod round;
mod transcript;

pub use mrtr_client::Question;

pub use self::{
    answer::Answer,
    client::Client,
    fault::Fault,
    fleet::Fleet,
    matrix::{Effect, Matrix},
    replicas::Crash,
    report::{Case, Report, Verdict},
    requests::Listener,
    round::Round,
};
