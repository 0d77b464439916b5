//! What tasks have beside their logs: pulses and slots in the store, and runners and waiters on this replica.

mod pulse;
mod slots;
mod sweep;

use std::{sync::Arc, time::Duration};

use mrtr_store::Store;
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use self::{
    pulse::{Pulse, PulseWriter},
    slots::Slots,
    sweep::{Need, Sweep},
};
use super::{
    hub::Hub,
    registry::{Registration, Registry},
};
use crate::{
    log::{CallId, format::Attempt},
    principal::Principal,
    reply::Final,
    storage::deadline,
};

pub struct Tasks {
    server: String,
    store: Arc<dyn Store>,
    pub hub: Arc<Hub>,
    most_open: usize,
    /// Runners and waiters are both filed under the key of their task's log.
    runners: Registry<Attempt>,
    waiters: Registry<Mutex<Option<oneshot::Sender<Handover>>>>,
}

/// A task's result, straight from its runner.
pub struct Handover {
    pub reply: Final,
    pub knows_outcome: bool,
}

/// Where a request that waits for a task can be handed its result.
pub struct Waiter {
    result: oneshot::Receiver<Handover>,
    _registration: Registration<Mutex<Option<oneshot::Sender<Handover>>>>,
}

impl Waiter {
    /// Cancel-safe. It returns at most once.
    pub async fn result(&mut self) -> Handover {
        match (&mut self.result).await {
            Ok(handover) => handover,
            Err(_) => unreachable!("its sender is dropped only with its registration"),
        }
    }

    pub fn try_result(&mut self) -> Option<Handover> {
        self.result.try_recv().ok()
    }
}

impl Tasks {
    pub fn new(server: String, store: Arc<dyn Store>, hub: Arc<Hub>, most_open: usize) -> Arc<Self> {
        Arc::new(Self { server, store, hub, most_open, runners: Registry::default(), waiters: Registry::default() })
    }

    pub fn pulse(&self, call: &CallId, writer: Attempt) -> Pulse<'_> {
        Pulse::new(&*self.store, call, writer)
    }

    /// The caller's slots for open tasks. Callers with no principal have none, because they cannot be told apart and
    /// one could use up the slots of all.
    pub fn slots(&self, principal: Option<&Principal>) -> Option<Slots<'_>> {
        Some(Slots::new(&*self.store, &self.server, principal?, self.most_open))
    }

    /// Keeps a task's slot for `ttl` from now, if it took one.
    pub async fn hold_slot(&self, principal: Option<&Principal>, slot: Option<u64>, call: &CallId, ttl: Duration) {
        if let Some((slots, slot)) = self.slots(principal).zip(slot) {
            slots.hold(slot, call, ttl).await;
        }
    }

    /// Frees the slot of a task that has ended, if it took one.
    pub async fn release_slot(&self, principal: Option<&Principal>, slot: Option<u64>, call: &CallId) {
        if let Some((slots, slot)) = self.slots(principal).zip(slot) {
            slots.release(slot, call, deadline()).await;
        }
    }

    pub fn register_runner(&self, key: String, attempt: Attempt) -> Registration<Attempt> {
        self.runners.register(key, attempt)
    }

    /// The attempts on this replica that run a round of this task, or are about to.
    pub fn runners(&self, key: &str) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        self.runners.visit(Some(key), |attempt| attempts.push(*attempt));
        attempts
    }

    pub fn register_waiter(&self, key: String) -> Waiter {
        let (sender, result) = oneshot::channel();
        Waiter { result, _registration: self.waiters.register(key, Mutex::new(Some(sender))) }
    }

    /// Gives a task's result to the request that has waited longest for it on this replica, if there is one.
    pub fn hand_over(&self, key: &str, handover: Handover) {
        if let Some(waiter) = self.waiters.find(key, |waiter| waiter.lock().take()) {
            waiter.send(handover).ok();
        }
    }
}
