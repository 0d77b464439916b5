//! Tools for the Model Context Protocol that stop to ask a person. On any protocol version and behind any load
//! balancer, **one approval runs the tool at most once**.
//!
//! ```no_run
//! use mrtr::{Context, Result, Server, Tool};
//!
//! async fn clear_cache(ctx: Context) -> Result<&'static str> {
//!     ctx.confirm("approval", "Clear the cache?").await?;
//!     Ok("Cleared")
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<()> {
//!     let server = Server::builder("ops", "1.0").tool(Tool::new("clear_cache", clear_cache)).build()?;
//!     Ok(mrtr::serve_stdio(server).await?)
//! }
//! ```
//!
//! Start from [`Server`], [`Tool`], [`Elicit`] and [`Context`]. The repository has a tutorial and how-tos in
//! `docs/rust/`, and what is promised in `docs/guarantees.md`.
//!
//! # Cargo features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `http` | yes | `HttpService`, `serve_http` and `mrtr::auth`. Without it and `redis`, a stdio server links no HTTP or Redis code |
//! | `redis` | yes | `RedisStore` |
//! | `preserve_order` | yes | Form fields in their declared order. It turns on the same feature of `serde_json` for your whole build |
//! | `redis-sentinel`, `redis-cluster`, `redis-tls` | no | Those ways to reach Redis |
//! | `sqlite`, `postgres` | no | `SqliteStore` and `PostgresStore` |
//! | `encryption` | no | `mrtr::store::Encrypted`, for any store and bus |
//! | `jwt` | no | `mrtr::auth::Jwt`, a verifier of signed tokens |
//! | `console` | no | `Console`, the pages and API for reviewers and operators |
//! | `webhook` | no | `Webhook`, which posts notices of reviews to a chat or any URL |
//! | `metrics` | no | Counters of events, through the crate `metrics` |
//! | `opentelemetry-0_33` | no | A round's span as a child of the client's |
//! | `redis-1` | no | `mrtr::redis_1`: a store from your own client of the `redis` crate |
//! | `rmcp-3` | no | `mrtr::rmcp_3`: mrtr tools inside an rmcp server |

#[cfg(feature = "console")]
pub use mrtr_console::Console;
#[doc(hidden)]
pub use mrtr_engine::__private::{
    Checker, THE_CALLER, escape_invisible, may_it_run, quote_briefly, relayable_on, roughly,
};
pub use mrtr_engine::{
    Action, Answerable, Args, Audience, BuildError, Capability, Completed, Completion, Confirmed, Content, Context,
    Elicit, Error, Event, EventError, EventKind, ExpectedEvent, Extract, Extractors, Handler, Icon, IntoMessages,
    IntoResourceContents, IntoToolOutput, Item, ItemKind, Json, Limits, LogLevel, Message, Outcome, Principal, Prompt,
    ProtocolVersion, RawJson, RawMembers, Refusal, Resolution, Resolve, ResolverOutput, Resource, ResourceContent,
    Result, Retries, ReviewStage, Reviewers, Root, Roots, Sampled, Sampling, Server, ServerBuilder, ServerError, State,
    Step, Tool, ToolCall, ToolOutput, Undo, UnknownVersion, UrlError, UrlQuestion, Verdict, audit, confirm_destructive,
    confirm_tools, is_invisible, oversight, quote, upstream, verbatim,
};
pub use mrtr_store::MemoryStore;
#[cfg(feature = "postgres")]
pub use mrtr_store::PostgresStore;
#[cfg(feature = "sqlite")]
pub use mrtr_store::SqliteStore;
#[cfg(feature = "redis-1")]
pub use mrtr_store::redis_1;
#[cfg(feature = "redis")]
pub use mrtr_store::{RedisConnector, RedisStore};
#[cfg(feature = "rmcp-3")]
pub use mrtr_transport::rmcp_3;
#[cfg(feature = "http")]
pub use mrtr_transport::{HttpBody, HttpService, RequestBody, auth, serve_http};
#[cfg(feature = "webhook")]
pub use mrtr_transport::{Webhook, WebhookError, WebhookFormat};
pub use mrtr_transport::{serve_stdio, serve_stdio_as, shutdown_signal};

/// What replicas share: opening a store by its URL, encrypting one, and writing a backend.
pub mod store {
    pub use mrtr_store::{
        AnyStore, Bus, Bytes, Card, Cursor, Epoch, Found, Hit, Keys, Label, Limit, Moment, Record, Search, Store,
        StoreError, Subscription, Version, Write, WriteOutcome, async_trait, conformance, open,
    };
    #[cfg(feature = "encryption")]
    pub use mrtr_store::{Encrypted, EncryptionKey, InvalidKey, Plaintext};
}

/// For `mrtr-testing`. No promise.
#[cfg(feature = "__crash-hook")]
#[doc(hidden)]
pub mod __private {
    pub use mrtr_engine::__private::testing::{CrashHook, Recorded, StepPoint, call_of_task, gives_up_a_lease};
}
