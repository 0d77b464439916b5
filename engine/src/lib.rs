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
    call::event::EventError,
    content::{Content, Icon, Message, ResourceContent},
    context::{Audience, Context, ExpectedEvent},
    error::{BuildError, Error, Result, ServerError},
    fleet::pages::{UrlError, UrlQuestion},
    handler::{
        Args, Extract, Extractors, Handler, Resolution, Resolve, ResolverOutput, State, ToolCall, Verdict,
        confirm_destructive, confirm_tools,
    },
    item::{Item, ItemKind},
    items::{
        Completion, IntoMessages, IntoResourceContents, IntoToolOutput, Json, Prompt, Resource, Tool, ToolOutput, Undo,
    },
    json::{RawJson, RawMembers},
    limits::Limits,
    observe::{Action, Event, EventKind, Refusal, ReviewStage},
    principal::Principal,
    protocol::{Capability, LogLevel, ProtocolVersion, UnknownVersion},
    quote::{is_invisible, quote, verbatim},
    runner::{Retries, Step},
    server::{Server, ServerBuilder},
};

/// What mrtr's other crates need from this one. No promise.
#[doc(hidden)]
pub mod __private {
    pub use crate::{
        ask::{THE_CALLER, votes_for},
        items::{Annotations, HeaderArgument},
        protocol::{TASKS, relayable_on},
        quote::{escape_invisible, quote_briefly},
        schema::Checker,
        subject::may_it_run,
        timing::{in_words, roughly},
    };

    /// How a transport serves a request: what it says of it, and what it gets back.
    pub mod serving {
        pub use crate::{
            ask::InputRequests,
            call::Resume,
            ending::Interruption,
            error::Failure,
            json::{Excess, Lazy, count_values, params_in},
            log::format::Method,
            machine::Response,
            protocol::Declared,
            reply::{Final, Reply, TaskReport, TaskStatus},
            request::{Hello, Introduction, KEEP_ALIVE, Link, Request},
            server::{LegacyCall, Offer, Replica, Target, TransportSettings, lack_of_scopes, lack_of_tasks},
        };
    }

    /// What a transport builds its sessions, mailboxes and listeners from; see `server/boundary.rs`.
    pub mod sharing {
        pub use crate::{
            fleet::{
                POLL,
                hub::Watch,
                listener::{Filter, Listening, News, SessionQuestion, resources_in, subscribe},
            },
            log::format::Change,
            server::{Cancellable, key_of},
            storage::{Contents, SharedLog, Update, deadline, trouble},
        };
    }

    /// For the test kit and the simulation.
    pub mod testing {
        pub use crate::json::Hasher;
        #[cfg(feature = "crash-hook")]
        pub use crate::{
            crash::{CrashHook, Recorded, StepPoint, call_of_task, gives_up_a_lease},
            log::make_secrets_guessable,
        };
    }
}
