//! The engine of mrtr: a call's state machine, resolvers, steps, questions and forms. It owns no
//! socket.
//!
//! Depend on the `mrtr` crate, which re-exports this one.

mod ask;
mod call;
mod content;
mod context;
#[cfg(feature = "crash-hook")]
mod crash;
mod error;
mod fleet;
mod form;
mod handler;
mod item;
mod items;
#[doc(hidden)]
mod json;
mod limits;
#[doc(hidden)]
mod log;
mod observe;
mod principal;
mod protocol;
mod quote;
mod request;
mod round;
mod server;
#[doc(hidden)]
mod storage;
mod timing;

pub use self::{
    ask::{Answerable, Completed, Confirmed, Elicit, Outcome, Root, Roots, Sampled, Sampling},
    content::{Content, Icon, Message, ResourceContent},
    context::{Audience, Context},
    error::{BuildError, Error, Result, ServerError},
    fleet::url::{UrlError, UrlQuestion},
    handler::{
        Args, Extract, Extractors, Handler, Resolution, Resolve, ResolverOutput, State, ToolCall, Verdict,
        confirm_destructive, confirm_tools,
    },
    item::{Item, ItemKind},
    items::{Completion, IntoMessages, IntoResourceContents, IntoToolOutput, Json, Prompt, Resource, Tool, ToolOutput},
    limits::Limits,
    observe::{Action, Event, EventKind, Refusal},
    principal::Principal,
    protocol::{Capability, LogLevel, ProtocolVersion, UnknownVersion},
    quote::quote,
    round::Step,
    server::{Server, ServerBuilder},
};

/// What mrtr's other crates need from this one. No promise.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "crash-hook")]
    pub use crate::crash::{CrashHook, StepPoint};
    pub use crate::{
        call::{Output, Reply, Response, Resume, Target},
        error::Failure,
        fleet::{
            POLL,
            hub::Watch,
            listener::{Filter, Listening},
            registry::Registration,
        },
        json::Hasher,
        log::{
            LocalLog,
            format::{Change, MailEvent, Method, Owner, SessionEvent, Signal},
            key, printable, random,
        },
        request::{Hello, KEEP_ALIVE, Link, Request},
        server::Replica,
        storage::{Contents, SharedLog, Update, trouble},
    };
}
