//! Start-up and shutdown.

use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, join3},
};
use tokio::{sync::OnceCell, time::Instant};

use super::Replica;
use crate::{
    call::waker,
    error::{Failure, Result, ServerError},
    handler::{AnyValue, Type},
    item::ItemKind,
    items::Endpoint,
    storage::{BRIEFLY, deadline},
    upgrade,
};

type CleanUp = Box<dyn Fn(&AnyValue) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Lifespan {
    of: Type,
    start: Box<dyn Fn() -> BoxFuture<'static, Result<AnyValue>> + Send + Sync>,
    stop: CleanUp,
    state: OnceCell<AnyValue>,
}

impl Lifespan {
    pub fn new<T, Start, Stop>(
        start: impl Fn() -> Start + Send + Sync + 'static,
        stop: impl Fn(T) -> Stop + Send + Sync + 'static,
    ) -> Self
    where
        T: Clone + Send + Sync + 'static,
        Start: Future<Output = Result<T>> + Send + 'static,
        Stop: Future<Output = ()> + Send + 'static,
    {
        Self {
            of: Type::of::<T>(),
            start: Box::new(move || start().map(|state| Ok(Arc::new(state?) as AnyValue)).boxed()),
            stop: Box::new(move |state| stop(state.downcast_ref::<T>().expect("`start` made it").clone()).boxed()),
            state: OnceCell::new(),
        }
    }
}

pub struct Lifecycle {
    lifespans: Vec<Lifespan>,
    started: OnceCell<()>,
    stopped: OnceCell<()>,
}

impl Lifecycle {
    pub fn new(lifespans: Vec<Lifespan>) -> Self {
        Self { lifespans, started: OnceCell::new(), stopped: OnceCell::new() }
    }

    pub fn states(&self) -> impl Iterator<Item = &AnyValue> {
        self.lifespans.iter().filter_map(|lifespan| lifespan.state.get())
    }
}

/// Background tasks hold no `Replica`, and end with it.
impl Drop for Replica {
    fn drop(&mut self) {
        self.env.admission.halt();
    }
}

impl Replica {
    pub(super) async fn start(self: &Arc<Self>) -> Result<(), ServerError> {
        let starting = || async {
            let admission = &self.env.admission;
            if admission.has_shut_down() {
                return Err(ServerError("the server has shut down".into()));
            }
            for lifespan in &self.lifecycle.lifespans {
                let started = lifespan.state.get_or_try_init(&lifespan.start).await;
                started.map_err(|error| {
                    ServerError(format!("the lifespan of `{}` failed to start: {error:?}", lifespan.of.name))
                })?;
            }
            // The bus is joined first, so that no switch is set unheard after it has been read.
            let (env, following_blocks) = (&self.env, self.env.blocks.clone().follow());
            let starting =
                join3(env.hub.subscribe(), upgrade::at_start(env), env.blocks.refresh(Instant::now() + BRIEFLY / 2));
            // A store that is down keeps no plain tool from running, so the blocks may have to be read later.
            let (subscription, rest_of_upgrade, _) = starting.await;
            let following_switches = self.switches.clone().follow();
            let loaded = self.switches.refresh(deadline()).await;
            loaded.map_err(|error| ServerError(format!("the tools' switches cannot be read: {error}")))?;
            admission.spawn_until_halted(self.env.hub.clone().follow(subscription));
            admission.spawn_until_halted(following_switches);
            admission.spawn_until_halted(following_blocks);
            admission.spawn_until_halted(rest_of_upgrade);
            admission.spawn_until_halted(waker::run(Arc::<Self>::downgrade(self)));
            self.warn_of_unknown_tools();
            self.warn_of_unasked_tools();
            Ok(())
        };
        self.lifecycle.started.get_or_try_init(|| Box::pin(starting())).await.copied()
    }

    /// Not an error, since the tool may be added later.
    fn warn_of_unknown_tools(&self) {
        let catalog = self.catalog.read();
        for guard in &self.provisions.guards {
            for tool in guard.named_tools.iter().filter(|tool| catalog.get(ItemKind::Tool, tool).is_none()) {
                tracing::warn!(
                    guard = guard.name,
                    tool,
                    "the guard is to confirm a tool that this server does not have"
                );
            }
        }
    }

    /// Not an error, since the client's own prompt may be all that the author wants.
    fn warn_of_unasked_tools(&self) {
        let catalog = self.catalog.read();
        let is_marked = |tool: &&Arc<Endpoint>| tool.terms.item.listing["annotations"]["destructiveHint"] == true;
        let unasked = catalog.all(ItemKind::Tool).filter(is_marked).filter(|tool| !tool.can_ask());
        let tools: Vec<_> = unasked.map(|tool| tool.terms.item.name()).collect();
        if !tools.is_empty() {
            tracing::warn!(
                ?tools,
                "these tools are marked destructive and can never ask: give each a confirmation, or add the guard \
                 `confirm_destructive`"
            );
        }
    }

    pub async fn ensure_started(self: &Arc<Self>) -> Result<(), Failure> {
        if self.lifecycle.started.initialized() {
            return Ok(());
        }
        Box::pin(self.start()).await.map_err(|error| {
            tracing::error!(%error, "the server cannot start");
            Failure::new("The server could not start; its trace says why.")
        })
    }

    pub(super) async fn shutdown(&self) {
        let stopping = || async {
            self.env.admission.shut_down(self.env.timing.shutdown_deadline).await;
            for lifespan in self.lifecycle.lifespans.iter().rev() {
                if let Some(state) = lifespan.state.get() {
                    (lifespan.stop)(state).await;
                }
            }
        };
        self.lifecycle.stopped.get_or_init(stopping).await;
    }
}
