//! Reading a call, and the earlier calls that are identical to it.

use std::sync::Arc;

use futures::future::join_all;
use mrtr_store::{Hit, Record, Search, StoreError, Version};
use tokio::time::Instant;

use super::{Actor, Driver, Environment, Trouble};
use crate::{
    log::{
        Address,
        format::{CallEvent, Entry, Summary, Unreadable},
        state::Closed,
    },
    machine::CallRecord,
    storage::{PATIENCE, deadline, retry},
};

/// How many of the newest identical calls are looked at.
const MOST_EARLIER: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Card,
    Whole,
}

/// The calls under a label of identical ones.
#[derive(Default)]
pub struct Earlier {
    /// Newest first.
    pub calls: Vec<CallRecord>,
    pub has_unreadable: bool,
    pub total: u64,
}

/// `None` if no call is stored under the key.
async fn read_record(env: &Environment, key: &str, part: Part, by: Instant) -> Result<Option<Record>, StoreError> {
    let from = if part == Part::Whole { 0 } else { u64::MAX };
    Ok(Some(retry(by, || env.store.read(key, from)).await?).filter(|record| record.card().is_some()))
}

fn call_in(env: &Environment, address: Address, record: &Record) -> Result<CallRecord, Unreadable> {
    let summary = Summary::decode(record.card().expect("a call has a card").value())?;
    let mut call = CallRecord::of_card(address, summary, record.version().log_len(), env.store.epoch_of(record.now()));
    if !record.entries().is_empty() {
        call.read_log(record.entries())?;
    }
    // A log and its card are written together, so they disagree only if one is damaged.
    let agree = call.log.as_ref().is_none_or(|log| log.current_round() == call.summary.state.round);
    if agree { Ok(call) } else { Err(Unreadable::Order) }
}

impl Driver {
    pub async fn load(
        env: &Arc<Environment>,
        address: Address,
        part: Part,
        actor: Actor,
        by: Instant,
    ) -> Result<Self, Trouble> {
        let key = address.key();
        let record = match read_record(env, &key, part, by).await? {
            None if (env.upgrade)(env, address).await? => read_record(env, &key, part, deadline()).await?,
            record => record,
        };
        let record = record.ok_or(Trouble::Gone)?;
        Ok(Self::of(env.clone(), key.into(), call_in(env, address, &record)?, record.version().clone(), actor))
    }

    /// The call that a search has found. `None` if its card cannot be read.
    pub fn of_hit(env: &Arc<Environment>, hit: &Hit, actor: Actor) -> Option<Self> {
        let card = hit.card().map_err(ToString::to_string);
        let summary = card.and_then(|card| Summary::decode(card).map_err(|why| why.to_string()));
        let summary = summary.inspect_err(|why| tracing::debug!(key = hit.key(), why, "a card cannot be read")).ok()?;
        let (address, epoch) = (Address::in_key(hit.key())?, env.store.epoch_of(hit.now()));
        let call = CallRecord::of_card(address, summary, hit.version().log_len(), epoch);
        Some(Self::of(env.clone(), hit.key().into(), call, hit.version().clone(), actor))
    }

    /// Whether the call is as it was read or written, with no change that the store may lack.
    pub fn is_up_to_date(&self) -> bool {
        !self.is_stale
    }

    /// Has the call read again before the next decision.
    pub fn forget_what_was_seen(&mut self) {
        self.is_stale = true;
    }

    /// Returns whether the last write has turned out to have landed.
    pub(super) async fn read_again(&mut self, by: Instant) -> Result<bool, Trouble> {
        self.read(if self.unconfirmed.is_some() { Part::Whole } else { Part::Card }, by).await
    }

    pub async fn read(&mut self, part: Part, by: Instant) -> Result<bool, Trouble> {
        let read = read_record(&self.env, &self.key, part, by).await;
        let is_unconfirmed = self.unconfirmed.is_some();
        let Some(record) = read.map_err(|error| if is_unconfirmed { StoreError::uncertain(error) } else { error })?
        else {
            return self.start_afresh().then_some(false).ok_or(Trouble::Gone);
        };
        let is_unchanged = !self.is_stale
            && *record.version() == self.version
            && self.env.store.epoch_of(record.now()) == self.call.read_in;
        if !is_unchanged || (part == Part::Whole && self.call.log.is_none()) {
            self.call = call_in(&self.env, self.call.address, &record)?.into();
        }
        (self.version, self.is_stale, self.new_call) = (record.version().clone(), false, None);
        match self.unconfirmed.take_if(|sent| sent.is_in(record.entries())) {
            Some(sent) => self.follow_up(&sent).await,
            None => return Ok(false),
        }
        Ok(true)
    }

    /// Goes back to a call of which nothing is stored, unless it is known to have been.
    pub(super) fn start_afresh(&mut self) -> bool {
        let Some(new) = &self.new_call else { return false };
        self.call = self.env.begin_call(&self.key, new, self.attempt).into();
        (self.version, self.is_stale) = (Version::ABSENT, false);
        true
    }

    /// How a task's last round closed, at a cost that does not grow with its log.
    pub async fn last_reply(&mut self) -> Result<Option<Closed>, Trouble> {
        if let (None, Some(task)) = (&self.call.log, self.summary().task()) {
            let tail = retry(deadline(), || self.env.store.read(&self.key, task.reply_at)).await?;
            let first = tail.entries().first().filter(|_| *tail.version() == self.version);
            match first.map(|entry| Entry::decode(entry)).transpose()?.and_then(|(_, entry)| entry) {
                Some(Entry::Event(CallEvent::Ended(end))) => return Ok(Some(Closed::Ended(end.into()))),
                Some(Entry::Event(
                    CallEvent::Suspended { requests, .. } | CallEvent::AskedInPlace { requests, .. },
                )) if !task.is_at_doubt => {
                    return Ok(Some(Closed::Suspended { requests: requests.into(), branch: None }));
                }
                _ => _ = self.read(Part::Whole, deadline()).await?,
            }
        }
        Ok(self.call.log.as_ref().ok_or(Trouble::Gone)?.last_reply().cloned())
    }
}

impl Earlier {
    /// Each read gets half of `PATIENCE`, so that a failing store is still reported promptly.
    pub async fn read(env: &Arc<Environment>, label: Arc<str>, part: Part) -> Result<Self, StoreError> {
        let search = Search::new(label).descending().at_most(MOST_EARLIER);
        let found = retry(Instant::now() + PATIENCE / 2, || env.store.find(&search)).await?;
        let load = |address| Driver::load(env, address, part, Actor::Nobody, Instant::now() + PATIENCE / 2);
        let loading: Vec<_> = found.hits().iter().filter_map(|hit| Address::in_key(hit.key())).map(load).collect();
        let mut earlier = Self { total: found.total(), ..Self::default() };
        for loaded in join_all(loading).await {
            match loaded {
                Ok(driver) => earlier.calls.push(Arc::unwrap_or_clone(driver.call)),
                Err(Trouble::Gone) => {}
                Err(_) => earlier.has_unreadable = true,
            }
        }
        Ok(earlier)
    }
}
