//! The engine of mrtr: a call's state machine, resolvers, steps, questions and forms. It owns no
//! socket.
//!
//! Depend on the `mrtr` crate, which re-exports this one.

#[doc(hidden)]
mod admission;
mod ask;
pub mod audit;
#[doc(hidden)]
mod call;
mod content;
mod context;
#[doc(hidden)]
mod crash;
#[doc(hidden)]
mod driver;
#[doc(hidden)]
mod ending;
mod error;
mod fleet;
mod form;
mod handler;
mod item;
mod items;
mod json;
mod limits;
#[doc(hidden)]
mod log;
#[doc(hidden)]
mod machine;
mod observe;
pub mod oversight;
mod principal;
mod protocol;
mod quote;
mod replay;
#[doc(hidden)]
mod reply;
mod report;
mod request;
mod runner;
mod schema;
mod secrets;
mod server;
#[doc(hidden)]
mod storage;
mod subject;
mod timing;
mod trace;
mod upgrade;
pub mod upstream;

pub use self::{
    ask::{Answerable, Completed, Confirmed, Elicit, Outcome, Reviewers, Root, Roots, Sampled, Sampling},
    content::{Content, Icon, Message, ResourceContent},
    context::{Audience, Context},
    error::{BuildError, Error, Result, ServerError},
    fleet::pages::{UrlError, UrlQuestion},
    handler::{
        Args, Extract, Extractors, Handler, Resolution, Resolve, ResolverOutput, State, ToolCall, Verdict,
        confirm_destructive, confirm_tools,
    },
    item::{Item, ItemKind},
    items::{Completion, IntoMessages, IntoResourceContents, IntoToolOutput, Json, Prompt, Resource, Tool, ToolOutput},
    json::{RawJson, RawMembers},
    limits::Limits,
    observe::{Action, Event, EventKind, Refusal, ReviewStage},
    principal::Principal,
    protocol::{Capability, LogLevel, ProtocolVersion, UnknownVersion},
    quote::{is_invisible, quote, verbatim},
    runner::Step,
    server::{Server, ServerBuilder},
};

/// What mrtr's other crates need from this one. No promise.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "crash-hook")]
    pub use crate::crash::{CrashHook, StepPoint, call_of_task, gives_up_a_lease};
    pub use crate::{
        ask::{InputRequest, InputRequests},
        call::Resume,
        ending::Interruption,
        error::Failure,
        fleet::{
            POLL,
            hub::Watch,
            listener::{Filter, Listening, News, resources_in, subscribe},
            registry::Registration,
        },
        items::{Annotations, HeaderArgument},
        json::{Excess, Hasher, Lazy, count_values},
        limits::WireLimits,
        log::{
            format::{Change, MailEvent, Method, Owner, Rights, SessionEvent, Signal, TurnEvent},
            key, printable, random,
        },
        machine::{Response, is_refusal},
        protocol::{Declared, TASKS},
        quote::quote_briefly,
        reply::{CallResult, Final, Reply, TaskReport, TaskStatus},
        request::{Hello, Introduction, KEEP_ALIVE, Link, Request},
        server::{Demands, LegacyCall, Offer, Replica, Target, lack_of_scopes, lack_of_tasks},
        storage::{Contents, SharedLog, Update, deadline, parse, trouble},
    };
}
