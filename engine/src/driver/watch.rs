//! Waiting for a call to change. All the requests on a replica that wait for the same thing share one watcher.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use mrtr_store::StoreError;
use tokio::time::timeout;

use super::{Actor, Driver, Environment, Part, Trouble, environment::Changed};
use crate::{
    log::{
        Handle, RoundId,
        format::{Stage, Summary},
    },
    machine::Input,
    storage::{BRIEFLY, deadline},
};

/// The first and the longest pause between reads of a running call's card.
const POLL: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));

fn name_of_round(key: &str, stage: Stage, round: RoundId) -> String {
    format!("{key} {stage:?} {round:?}")
}

impl Driver {
    /// How often a task that is waited for is looked at. The bus says only when a round has closed.
    pub const TICK: Duration = Duration::from_millis(400);

    /// The call as a watcher of this handle's running round has seen it, if there is one.
    pub fn of_watched(env: &Environment, handle: &Handle, actor: Actor) -> Option<Self> {
        let watchers = Some(&env.watchers).filter(|watchers| !watchers.is_empty())?;
        let (seen, _) = watchers.find(&name_of_round(&handle.address().key(), Stage::Running, handle.round))?;
        Some(Self { actor, ..seen }).filter(|seen| seen.call.log.is_some())
    }

    /// A text that differs between any two states to which a waiter would react differently.
    fn signature(&self, heeds_lease: bool) -> String {
        let (summary, state) = (self.summary(), &self.summary().state);
        let name = name_of_round(&self.key, state.stage, state.round) + if state.is_asking { " asks" } else { "" };
        match summary.task() {
            // A running round may append continuously.
            Some(task) => {
                let position = if state.stage == Stage::Running { task.activity.changed_ms } else { self.call.log_len };
                format!("{name} {position} {:?} {} {}", self.call.read_in, task.is_stopping, self.runs_here())
            }
            None if let Some(undos) = &state.undos => format!("{name} {} {}", undos.is_owed, undos.is_delayed),
            None if heeds_lease => format!("{name} {:?}", summary.lease),
            None => name,
        }
    }

    /// Waits until the call stands differently or, with `heeds_lease`, until its runner has shown that it lives.
    /// Meanwhile the watcher does what comes due.
    pub async fn wait_for_change(&mut self, heeds_lease: bool) -> Result<(), Trouble> {
        let seen = self.signature(heeds_lease);
        let watcher = self.for_nobody();
        let watching = watcher.clone().watch(seen.clone(), heeds_lease);
        let found = self.env.watchers.join(&seen, watcher, watching).await;
        let Changed { driver, is_heard } =
            found.map_err(|_| StoreError::refused("the store's code has panicked"))??;
        (self.call, self.version, self.is_stale) = (driver.call, driver.version, false);
        // Only one takeover can win, so the others give the first a moment to write it.
        let state = &self.summary().state;
        if state.stage == Stage::Interrupted && state.can_be_continued && is_heard.swap(true, Relaxed) {
            timeout(BRIEFLY, Box::pin(self.wait_for_change(false))).await.unwrap_or(Ok(()))?;
        }
        Ok(())
    }

    /// Waits for the undos of a call that has ended, until they have all run or one has to be tried again. It waits no
    /// longer than for a task.
    pub async fn wait_for_undos(&mut self) {
        let (longest, admission) = (self.env.timing.task_wait, self.env.admission.clone());
        let is_prompt =
            |call: &Summary| call.is_undoing() && call.state.undos.as_ref().is_some_and(|it| !it.is_delayed);
        let waiting = async { while is_prompt(self.summary()) && self.wait_for_change(false).await.is_ok() {} };
        admission.unless_halted(pin!(timeout(longest, waiting))).await;
    }

    async fn watch(mut self, seen: String, heeds_lease: bool) -> Result<Changed, Trouble> {
        let (bus, is_task) = (self.env.hub.watch(self.key.to_string()), self.summary().task().is_some());
        let (mut pause, longest) = if is_task { (Duration::ZERO, Self::TICK) } else { POLL };
        while self.signature(heeds_lease) == seen {
            bus.changed(pause).await;
            pause = if is_task { longest } else { (pause * 2).min(longest) };
            self.read(Part::Card, deadline()).await?;
            self.apply(Input::Time).await?;
        }
        // Every duplicate is about to need the round's reply.
        if !is_task && self.summary().state.stage != Stage::Running {
            self.read(Part::Whole, deadline()).await?;
        }
        Ok(Changed { driver: self, is_heard: Arc::default() })
    }
}
