#![doc = include_str!("../docs/guide.md")]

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
