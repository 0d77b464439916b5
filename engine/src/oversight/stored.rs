//! A call as the store has it now, read by someone who has no handle.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::join;
use mrtr_store::StoreError;
use serde_json::Value;
use tokio::time::Instant;

use super::{CallState, Premises};
use crate::{
    call::{Sighting, Watcher},
    log::{
        Address, CallId,
        format::{Beat, Owner, Signal, Unreadable},
        state::{self, Writer},
    },
    principal::Principal,
    replay::Memory,
    report::Witness,
    secrets,
    storage::{PATIENCE, deadline, retry},
    subject::Terms,
};

pub struct Stored {
    pub address: Address,
    pub entries: Vec<Bytes>,
    pub log: state::CallState,
    pub memory: Memory,
    pub id: CallId,
    pub caller: Option<Principal>,
    pub terms: Arc<Terms>,
    /// Whether this replica has the call's item, and so knows its time to live.
    is_familiar: bool,
}

/// A call's state, and what its running round last said if it is a task.
pub struct Standing {
    pub state: CallState,
    pub beat: Option<Beat>,
}

pub fn unreadable(why: Unreadable) -> StoreError {
    StoreError::lasting(format!("this replica cannot read the call's log ({why})"))
}

/// Ends a loop of conditional appends that has lost too many races.
pub fn check_time(by: Instant) -> Result<(), StoreError> {
    if Instant::now() + PATIENCE / 8 < by { Ok(()) } else { Err(StoreError::refused("too many writers at once")) }
}

/// Runs `work` in a spawned task, so that an append and its follow-up both happen even if the visitor's request is
/// dropped.
pub async fn detached<T: Send + 'static>(
    premises: &dyn Premises,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, StoreError> {
    premises
        .env()
        .admission
        .spawn(work)
        .await
        .ok()
        .flatten()
        .ok_or_else(|| StoreError::uncertain("the replica stopped"))
}

impl Stored {
    /// Returns `None` if there is no such call, or it is another server's.
    pub async fn read(premises: &dyn Premises, address: Address) -> Result<Option<Self>, StoreError> {
        let (env, key) = (premises.env(), address.key());
        let tail = retry(deadline(), || env.logs.read(&key, 0)).await?;
        let log = state::CallState::fold(tail.entries.clone(), tail.epoch).map_err(unreadable)?;
        let Some(mut log) = log.filter(|log| log.header.server == env.name) else { return Ok(None) };
        let terms = premises.terms_of(&log.header);
        Ok(Some(Self {
            address,
            entries: tail.entries,
            memory: Memory::of(&mut log).map_err(unreadable)?,
            id: CallId::of(&log.header),
            caller: log.header.principal.as_ref().map(Owner::to_principal),
            is_familiar: terms.is_some(),
            terms: terms.unwrap_or_else(|| Terms::of_stranger(&log.header, &env.timing).into()),
            log,
        }))
    }

    /// The call's arguments, which only a task stores, with their secrets masked.
    pub fn arguments(&self) -> Option<Value> {
        Some(secrets::masked(self.log.task.as_ref()?.arguments.as_deref()?, self.log.secrets.as_deref()))
    }

    /// How long it is kept once it is done.
    pub fn ttl(&self) -> Duration {
        self.log.task.as_ref().map_or(self.terms.ttl, |task| task.ttl)
    }

    pub fn witness<'a>(&'a self, premises: &'a dyn Premises, visitor: &'a Principal) -> Witness<'a> {
        let (reporter, item, caller) = (&premises.env().reporter, &self.terms.item, self.caller.as_ref());
        Witness { reporter, call: Some(&self.id), item, caller, visitor: Some(visitor), arguments: None }
    }

    /// The numbers of its reviews that are past a deadline.
    pub async fn lapsed(&self, premises: &dyn Premises) -> Result<Vec<u64>, StoreError> {
        match self.log.task.as_ref().filter(|_| !self.log.is_done() && self.log.writer().is_none()) {
            Some(task) => premises.env().reviews.lapsed(self.address, &task.reviews, deadline()).await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn wake_waiters(&self, premises: &dyn Premises) {
        premises.env().tasks.hub.send(Signal::Wake(self.address.key())).await;
    }

    pub async fn standing(&self, premises: &dyn Premises) -> Result<Standing, StoreError> {
        let (state, beat) = match self.log.writer() {
            None if self.log.is_done() => (CallState::Done, None),
            None => (CallState::Waiting, None),
            Some(writer) if writer.has_given_up => (CallState::Interrupted, None),
            Some(writer) => match self.sign_of_life(premises, writer).await? {
                // A round that has just closed looks silent too, and its log then has more.
                None if !self.has_grown(premises).await? => (CallState::Interrupted, None),
                beat => (CallState::Running, beat),
            },
        };
        Ok(Standing { state, beat })
    }

    async fn has_grown(&self, premises: &dyn Premises) -> Result<bool, StoreError> {
        let key = self.address.key();
        Ok(!retry(deadline(), || premises.env().logs.read(&key, self.log.len)).await?.entries.is_empty())
    }

    async fn sign_of_life(&self, premises: &dyn Premises, writer: Writer) -> Result<Option<Beat>, StoreError> {
        let (env, key) = (premises.env(), self.address.key());
        if self.log.task.is_some() {
            let beat = env.tasks.pulse(&self.id, writer.attempt).read().await?;
            return Ok(beat.or_else(|| env.tasks.runners(&key).contains(&writer.attempt).then(Beat::default)));
        }
        // Each write of a running round renews its log for the time to live plus a lease. So if no more than the time
        // to live is left, a lease has passed since the last write. This needs no waiting, and no extra write by the
        // round.
        let is_silent = match retry(deadline(), || premises.store().read(&key, u64::MAX)).await?.log_ttl() {
            Some(left) if self.is_familiar => left <= self.terms.ttl,
            _ => {
                let (logs, round, lease) = (env.logs.clone(), self.log.current_round(), env.timing.lease);
                let sighting = Watcher { logs, key, round, lease, ends_at_progress: true }.watch(None).await;
                matches!(*sighting, Sighting::Silent { .. })
            }
        };
        Ok((!is_silent).then(Beat::default))
    }

    /// Closes the pages, frees the slot and wakes the waiters of a call that an operator has ended.
    pub async fn clean_up(&self, premises: &dyn Premises, pages: Vec<String>) {
        let env = premises.env();
        let closing = env.pages.close_briefly(pages);
        let slot = self.log.task.as_ref().and_then(|task| task.slot);
        join(closing, env.tasks.release_slot(self.caller.as_ref(), slot, &self.id)).await;
        self.wake_waiters(premises).await;
    }
}
