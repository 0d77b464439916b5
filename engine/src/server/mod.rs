//! A server: its catalog, its settings, and the wiring of the layers below. It has no rule of its own.

mod boundary;
mod builder;
mod catalog;
mod demands;
mod dispatch;
mod handle;
mod host;
mod lacks;
mod legacy;
mod lifecycle;
mod offer;
mod oversight;
mod relay;
mod results;
mod task;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::RwLock;

pub use self::{
    boundary::{Cancellable, TransportSettings, key_of},
    builder::ServerBuilder,
    handle::Server,
    lacks::{lack_of_scopes, lack_of_tasks},
    legacy::LegacyCall,
    offer::{Offer, Target},
};
use self::{catalog::Catalog, lifecycle::Lifecycle, relay::Relay, task::WaitTool};
use crate::{
    context::Context,
    driver::Environment,
    error::{Error, Failure, Result},
    fleet::switches::Switches,
    handler::{AnyValue, Provisions},
    item::{Item, ItemKind},
    json::RawJson,
    log::CallId,
    protocol::Capability,
};

type Visibility = Box<dyn Fn(&Item, &Context) -> bool + Send + Sync>;
type ClientTest = Box<dyn Fn(&str, &str) -> bool + Send + Sync>;

/// One process's part of a server.
#[doc(hidden)]
pub struct Replica {
    env: Arc<Environment>,
    signature: RawJson,
    instructions: Option<String>,
    #[cfg_attr(not(feature = "crash-hook"), expect(dead_code))]
    trusts_store: bool,
    switches: Arc<Switches>,
    wait_tool: WaitTool,
    lifecycle: Lifecycle,
    provisions: Provisions,
    states: Vec<AnyValue>,
    catalog: RwLock<Catalog>,
    upstream: Option<Relay>,
    visibility: Vec<Visibility>,
    ignored_capabilities: Vec<(Capability, ClientTest)>,
    anonymous_urls: bool,
}

impl std::fmt::Debug for Replica {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Replica").field("name", &self.env.name).finish_non_exhaustive()
    }
}

impl Replica {
    /// Every tool, whoever may see it.
    pub fn tools(&self) -> Vec<RawJson> {
        let built_in = self.built_in_tool();
        self.catalog.read().all(ItemKind::Tool).map(|tool| tool.listing.clone()).chain(built_in).collect()
    }

    fn built_in_tool(&self) -> Option<RawJson> {
        self.has_tasks().then(|| self.wait_tool.item.listed())
    }

    /// Whether any call can become a task.
    pub fn has_tasks(&self) -> bool {
        self.catalog.read().has_tasks() || self.upstream.as_ref().is_some_and(Relay::is_a_proxy_with_tasks)
    }

    pub fn has_upstream(&self) -> bool {
        self.upstream.is_some()
    }

    /// Whether any of its code takes the text of a request's parameters.
    pub fn takes_raw_params(&self) -> bool {
        self.has_upstream() || self.catalog.read().has_had_raw_items
    }

    pub fn is_task(&self, tool: &str) -> bool {
        self.catalog.read().get(ItemKind::Tool, tool).is_some_and(|tool| tool.terms.is_task())
    }

    pub fn notices_repeats(&self, tool: &str) -> bool {
        self.catalog.read().get(ItemKind::Tool, tool).is_some_and(|tool| tool.terms.notices_repeats)
    }

    /// The longest time to live that a question can have.
    pub fn longest_ttl(&self) -> Duration {
        self.catalog
            .read()
            .tools_in_every_revision()
            .map(|tool| tool.terms.ttl)
            .fold(self.env.timing.ttl, Duration::max)
    }

    /// The longest time to live that a task can have.
    pub fn longest_task_ttl(&self) -> Duration {
        let (catalog, of_server) = (self.catalog.read(), self.env.timing.task_ttl);
        catalog.tools_in_every_revision().map(|tool| tool.terms.task_ttl).fold(of_server, Duration::max)
    }

    /// Whether a tool's arguments are taken only as its schema has them.
    pub fn has_strict_arguments(&self) -> bool {
        self.provisions.has_strict_arguments
    }

    /// Runs the user's code outside any round, and turns its error or panic into what the client is told.
    async fn exposing<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T, Failure> {
        let outcome = AssertUnwindSafe(work).catch_unwind().await;
        let outcome = outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
        outcome.map_err(|error| self.env.reporter.expose(&CallId::fresh(), error))
    }
}
