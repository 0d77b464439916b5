//! A server: its catalog, its settings, and the wiring of the layers below. It has no rule of its own.

mod builder;
mod catalog;
mod demands;
mod dispatch;
mod handle;
mod legacy;
mod lifecycle;
mod offer;

use std::sync::Arc;

use mrtr_store::Store;
use parking_lot::RwLock;

pub use self::{
    builder::ServerBuilder,
    demands::{Demands, lack_of_scopes},
    handle::Server,
    legacy::LegacyCall,
    offer::{Offer, Target},
};
use self::{catalog::Catalog, lifecycle::Lifecycle, offer::listed};
use crate::{
    call::Calls,
    context::Context,
    fleet::{hub::Hub, mark::Marks, switches::Switches},
    handler::{AnyValue, Provisions},
    item::{Item, ItemKind},
    protocol::Capability,
    runner::Environment,
    storage::Logs,
};

type Visibility = Box<dyn Fn(&Item, &Context) -> bool + Send + Sync>;
type ClientTest = Box<dyn Fn(&str, &str) -> bool + Send + Sync>;

/// One process's part of a server.
#[doc(hidden)]
pub struct Replica {
    pub env: Arc<Environment>,
    pub version: String,
    pub instructions: Option<String>,
    pub store: Arc<dyn Store>,
    pub hub: Arc<Hub>,
    pub trusts_store: bool,
    logs: Arc<dyn Logs>,
    marks: Arc<Marks>,
    switches: Arc<Switches>,
    calls: Calls,
    lifecycle: Lifecycle,
    provisions: Provisions,
    states: Vec<AnyValue>,
    catalog: RwLock<Catalog>,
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
    pub fn tools(&self) -> Vec<rmcp::model::Tool> {
        self.catalog.read().all(ItemKind::Tool).map(|tool| listed(tool)).collect()
    }

    pub fn notices_repeats(&self, tool: &str) -> bool {
        self.catalog.read().get(ItemKind::Tool, tool).is_some_and(|tool| tool.terms.notices_repeats)
    }

    /// Whether a tool's arguments are taken only as its schema has them.
    pub fn has_strict_arguments(&self) -> bool {
        self.provisions.has_strict_arguments
    }
}
