//! Start-up, admission of rounds and streams, and shutdown.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use tokio::sync::OnceCell;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::Replica;
use crate::{
    error::{Failure, Result, ServerError},
    handler::{AnyValue, Type},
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

#[derive(Default)]
pub struct Lifecycle {
    lifespans: Vec<Lifespan>,
    started: OnceCell<()>,
    stopped: OnceCell<()>,
    rounds: TaskTracker,
    streams: TaskTracker,
    /// Cancelled first, to close streams, and last, to drop whatever still runs.
    closing: CancellationToken,
    halted: CancellationToken,
}

impl Lifecycle {
    pub fn new(lifespans: Vec<Lifespan>) -> Self {
        let halted = CancellationToken::new();
        Self { lifespans, closing: halted.child_token(), halted, ..Self::default() }
    }

    pub fn states(&self) -> impl Iterator<Item = &AnyValue> {
        self.lifespans.iter().filter_map(|lifespan| lifespan.state.get())
    }
}

/// Background tasks hold no `Replica`, and end with it.
impl Drop for Replica {
    fn drop(&mut self) {
        self.halt();
    }
}

fn shutting_down() -> Failure {
    Failure::new("This replica is shutting down, so this request ran nothing. Send it again.")
}

impl Replica {
    pub(super) async fn start(self: &Arc<Self>) -> Result<(), ServerError> {
        let starting = || async {
            if self.lifecycle.rounds.is_closed() {
                return Err(ServerError("the server has shut down".into()));
            }
            for lifespan in &self.lifecycle.lifespans {
                let started = lifespan.state.get_or_try_init(&lifespan.start).await;
                started.map_err(|error| {
                    ServerError(format!("the lifespan of `{}` failed to start: {error:?}", lifespan.of.name))
                })?;
            }
            // The bus is joined first, so that no switch is set unheard after it has been read.
            let (subscription, switches) = (self.hub.subscribe().await, self.hub.watch(self.switches.key.clone()));
            if self.has_switches() {
                let loaded = self.refresh_switches(crate::storage::deadline()).await;
                loaded.map_err(|error| ServerError(format!("the tools' switches cannot be read: {error}")))?;
            }
            let halted = &self.lifecycle.halted;
            tokio::spawn(halted.clone().run_until_cancelled_owned(self.hub.clone().follow(subscription)));
            tokio::spawn(
                halted.clone().run_until_cancelled_owned(Self::follow_switches(Arc::downgrade(self), switches)),
            );
            Ok(())
        };
        self.lifecycle.started.get_or_try_init(|| Box::pin(starting())).await.copied()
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

    pub(crate) fn admit_round(&self) -> Result<TaskTrackerToken, Failure> {
        // Taken before the check, so that a shutdown either refuses this round or waits for it.
        let (rounds, limit) = (&self.lifecycle.rounds, self.limits.running_rounds);
        let token = rounds.token();
        if rounds.is_closed() {
            Err(shutting_down())
        } else if rounds.len() > limit {
            Err(Failure::new(format!(
                "This replica is at its limit of {limit} running rounds (Limits::running_rounds), so this request ran \
                 nothing. Send it again later."
            )))
        } else {
            Ok(token)
        }
    }

    pub fn admit_stream(&self) -> Result<TaskTrackerToken, Failure> {
        let (streams, limit) = (&self.lifecycle.streams, self.limits.streams);
        let token = streams.token();
        if streams.len() > limit {
            return Err(Failure::new(format!(
                "This replica is at its limit of {limit} open streams (Limits::streams)."
            )));
        }
        Ok(token)
    }

    /// Cancelled when streams should close.
    pub fn closing(&self) -> &CancellationToken {
        &self.lifecycle.closing
    }

    pub(super) fn is_closing(&self) -> bool {
        self.lifecycle.closing.is_cancelled()
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.lifecycle.halted.is_cancelled()
    }

    /// Drops every round and background task, as a crash would.
    pub fn halt(&self) {
        self.lifecycle.rounds.close();
        self.lifecycle.halted.cancel();
    }

    pub(crate) async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.lifecycle.halted.cancelled() => None,
            result = work => Some(result),
        }
    }

    pub(super) async fn shutdown(&self) {
        let Lifecycle { lifespans, rounds, closing, stopped, .. } = &self.lifecycle;
        let stopping = || async {
            rounds.close();
            closing.cancel();
            if tokio::time::timeout(self.timing.shutdown_deadline, rounds.wait()).await.is_err() {
                tracing::warn!(rounds = rounds.len(), "the shutdown deadline has passed; dropping running rounds");
            }
            self.halt();
            tokio::time::timeout(crate::storage::PATIENCE, rounds.wait()).await.ok();
            for lifespan in lifespans.iter().rev() {
                if let Some(state) = lifespan.state.get() {
                    (lifespan.stop)(state).await;
                }
            }
        };
        stopped.get_or_init(stopping).await;
    }
}
