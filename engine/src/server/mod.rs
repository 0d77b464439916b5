//! A server: what it offers, and what its requests share.

mod builder;
mod catalog;
mod handle;
mod lifecycle;

use std::sync::Arc;

use mrtr_store::Store;
use parking_lot::RwLock;

pub use self::{builder::ServerBuilder, handle::Server};
use self::{catalog::Catalog, lifecycle::Lifecycle};
use crate::{
    context::Context,
    error::Error,
    fleet::{hub::Hub, switches::Switches},
    handler::{AnyValue, Provisions},
    item::Item,
    limits::Limits,
    observe::Event,
    protocol::Capability,
    request::Request,
    timing::Timing,
};

type Observer = Box<dyn Fn(&Event<'_>) + Send + Sync>;
type ErrorMap = Box<dyn Fn(&Error) -> Option<String> + Send + Sync>;
type Visibility = Box<dyn Fn(&Item, &Context) -> bool + Send + Sync>;
type ClientTest = Box<dyn Fn(&str, &str) -> bool + Send + Sync>;

/// One process's part of a server.
#[doc(hidden)]
pub struct Replica {
    pub name: String,
    pub version: String,
    pub instructions: Option<String>,
    pub store: Arc<dyn Store>,
    pub hub: Arc<Hub>,
    pub timing: Timing,
    pub limits: Limits,
    pub(crate) anonymous_urls: bool,
    pub(crate) observers: Vec<Observer>,
    pub(crate) map_error: Option<ErrorMap>,
    pub(crate) switches: Switches,
    #[cfg(feature = "crash-hook")]
    pub crash_hook: std::sync::OnceLock<Arc<dyn crate::crash::CrashHook>>,
    lifecycle: Lifecycle,
    provisions: Provisions,
    states: Vec<AnyValue>,
    catalog: RwLock<Catalog>,
    visibility: Vec<Visibility>,
    ignored_capabilities: Vec<(Capability, ClientTest)>,
}

impl std::fmt::Debug for Replica {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Replica").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Replica {
    pub(crate) fn state<T: 'static>(&self) -> Option<&T> {
        self.states.iter().chain(self.lifecycle.states()).find_map(|state| state.downcast_ref())
    }

    pub(crate) fn supports(&self, request: &Request, capability: Capability) -> bool {
        let about = |key| request.client()[key].as_str().unwrap_or_default();
        let is_ignored =
            |(ignored, applies): &(_, ClientTest)| *ignored == capability && applies(about("name"), about("version"));
        request.answerable
            && capability.is_in(request.capabilities(), request.version)
            && !self.ignored_capabilities.iter().any(is_ignored)
    }

    pub fn request_limit(&self) -> usize {
        self.limits.request_bytes
    }

    /// Ends when a legacy question that is sent now has waited long enough.
    pub fn question_timeout(&self) -> impl Future<Output = ()> + use<> {
        let timeout = tokio::time::sleep(self.timing.ttl);
        #[cfg(feature = "crash-hook")]
        let timeout = {
            let early = futures::future::OptionFuture::from(self.crash_hook.get().map(|hook| hook.question_timeout()));
            async {
                tokio::select! {
                    biased;
                    Some(()) = early => {}
                    () = timeout => {}
                }
            }
        };
        timeout
    }
}
