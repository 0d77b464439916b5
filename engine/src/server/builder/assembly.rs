//! Checks a builder's settings, and wires a replica from them.

use std::sync::{Arc, Weak};

use serde_json::json;

use super::ServerBuilder;
use crate::{
    admission::Admission,
    call::waker::wake_soon,
    driver::Environment,
    error::BuildError,
    fleet::{followed::Followed, grants::Grants, hub::Hub, pages::Pages, switches::Switches},
    handler::Provisions,
    log::format::ReceiverId,
    machine::Labels,
    report::{Receiver, Reporter},
    server::{Replica, Server, WaitTool, catalog::Catalog, lifecycle::Lifecycle, relay::Relay},
    storage::ClockedStore,
    timing::{self, Timing},
    upgrade,
};

/// # Building
impl ServerBuilder {
    /// Checks the server and makes it.
    ///
    /// # Errors
    ///
    /// A missing resolver or state, a cycle of resolvers, a name used twice, a resolver that wants
    /// arguments that its tool lacks, a handler's own resolver that nothing uses, an answer's
    /// type that cannot be a form, an invalid input schema, or a scope that OAuth does not allow.
    pub fn build(mut self) -> Result<Server, BuildError> {
        self.check_timing()?;
        if !(self.limits.share_of_replica > 0.0 && self.limits.share_of_replica <= 1.0) {
            let share = self.limits.share_of_replica;
            return Err(BuildError(format!("`share_of_replica` is {share}, and must be above 0 and at most 1")));
        }
        if self.audits_every_call && self.sinks.is_empty() {
            return Err(BuildError("`audit_every_call` needs a sink; add one with `.audit(sink)`".into()));
        }
        self.provisions.request_values = self.limits.request_values;
        let states = &self.provisions.states;
        if let Some((_, twice)) =
            states.iter().enumerate().find(|(index, state)| states[..*index].iter().any(|other| other.id == state.id))
        {
            return Err(BuildError(format!(
                "there are two states of type `{}`; wrap one in a type of its own",
                twice.name
            )));
        }
        for replacement in self.provisions.replacements.iter().rev() {
            let mut all = self.provisions.resolvers.iter().chain(self.drafts.iter().flat_map(|draft| &draft.resolvers));
            if !all.any(|resolver| resolver.provides.id == replacement.provides.id) {
                return Err(BuildError(format!(
                    "no resolver provides `{}`, so there is none to replace",
                    replacement.provides.name
                )));
            }
        }
        Provisions::check_distinct(&self.provisions.resolvers)
            .and(self.provisions.check_acyclic())
            .map_err(BuildError)?;
        let mut catalog = Catalog::new(match &self.upstream {
            Some(proxy) if proxy.is_proxy() => false,
            upstream => self.provisions.has_reviews || upstream.as_ref().is_some_and(|it| it.has_tasks()),
        });
        for draft in self.drafts {
            catalog.insert(draft.compile(&self.provisions, &self.timing)?)?;
        }
        let upstream =
            self.upstream.map(|upstream| Relay::new(upstream, &self.provisions, &self.timing)).transpose()?;
        let Self { name, store, timing, limits, .. } = self;
        let admission = Arc::new(Admission::new(&limits));
        let hub = Hub::new(self.bus, &name, admission.clone());
        let switches = Switches::new(&name, store.clone(), hub.clone());
        let blocks =
            Followed::new("blocks", self.blocks_of.as_ref().unwrap_or(&name), store.clone(), hub.clone()).into();
        if catalog.has_switches() {
            switches.put_in_use();
        }
        let tools_ttls = catalog.tools_in_every_revision().map(|tool| tool.terms.ttl.max(tool.terms.task_ttl));
        let pages = Arc::new(Pages {
            server: name.clone(),
            store: store.clone(),
            hub: hub.clone(),
            admission: admission.clone(),
            ttl: timing.ttl,
            longest_ttl: tools_ttls.fold(timing.ttl.max(timing.task_ttl), Ord::max),
            limits: limits.clone(),
            watchers: Default::default(),
        });
        let (clocked, labels) =
            (Arc::new(ClockedStore::new(store.clone(), !self.is_store_trusted)), Labels::new(&name));
        let grants = Grants { server: name.clone(), store: clocked.clone(), label: labels.grants.clone() };
        let sinks = (0..).map(ReceiverId::Sink).zip(self.sinks);
        let receivers = sinks.chain((0..).map(ReceiverId::Notifier).zip(self.notifiers));
        let reporter = Reporter {
            server: name.clone(),
            observers: self.observers.into(),
            map_error: self.map_error,
            receivers: receivers.map(|(id, code)| Receiver::new(id, code, admission.clone()).into()).collect(),
            audits_every_call: self.audits_every_call,
            admission: admission.clone(),
        };
        let signature = json!({"io.modelcontextprotocol/serverInfo": {"name": name, "version": self.version}}).into();
        let crash_hook = Default::default();
        Ok(Server(Arc::new_cyclic(|replica: &Weak<Replica>| Replica {
            wait_tool: WaitTool::new(self.provisions.tool_reading()),
            env: Arc::new(Environment {
                spare_secrets: Default::default(),
                name,
                is_proxy: upstream.as_ref().is_some_and(Relay::is_proxy),
                console: upstream.as_ref().and_then(Relay::console),
                timing,
                limits,
                admission,
                crash_hook,
                retention: self.retention,
                store: clocked,
                labels,
                hub: hub.clone(),
                grants,
                blocks,
                pages,
                watchers: Default::default(),
                running_tasks: Default::default(),
                renewals: Default::default(),
                waiters: Default::default(),
                deliveries: Default::default(),
                upgrade: |env, address| Box::pin(upgrade::when_touched(env, address)),
                start_undos: {
                    let replica = replica.clone();
                    Box::new(move |call| replica.upgrade().map_or((), |replica| wake_soon(replica, call)))
                },
                reporter,
            }),
            signature,
            instructions: self.instructions,
            trusts_store: self.is_store_trusted,
            switches,
            lifecycle: Lifecycle::new(self.lifespans),
            catalog: catalog.into(),
            upstream,
            anonymous_urls: self.anonymous_urls,
            provisions: self.provisions,
            states: self.states,
            visibility: self.visibility,
            ignored_capabilities: self.ignored_capabilities,
        })))
    }

    fn check_timing(&self) -> Result<(), BuildError> {
        let Timing { ttl, task_ttl, task_wait, review_ttl, lease, url_wait, session_ttl, .. } = self.timing;
        let times = [
            ("ttl", ttl),
            ("task_ttl", task_ttl),
            ("task_wait", task_wait),
            ("review_ttl", review_ttl),
            ("lease", lease),
            ("url_wait", url_wait),
            ("session_ttl", session_ttl),
        ];
        times.into_iter().try_for_each(|(name, time)| timing::check(name, time)).map_err(BuildError)
    }
}
