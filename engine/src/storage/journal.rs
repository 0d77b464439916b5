//! One attempt's writes to a call's log.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use mrtr_store::StoreError;
use tokio::time::Instant;

use super::{Append, Logs, Tail, create_log_once, retry};
use crate::{
    log::{
        format::{self, Attempt, CallEvent, Entry, Epoch, Intervention, Note},
        state::CallState,
    },
    timing::unix_ms,
};

/// Why entries could not be written.
#[derive(Debug)]
pub enum Stop {
    /// Another attempt has claimed the round, or taken it over.
    Lost,
    /// The log has expired, or the store has lost it or this attempt's claim.
    Gone,
    Store(StoreError),
}

/// Turns the outcome of a flush into whether the entries were written. False means that the log has moved on or is
/// gone, so the caller must look at it again.
pub fn is_written<T>(outcome: Result<T, Stop>) -> Result<bool, StoreError> {
    match outcome {
        Ok(_) => Ok(true),
        Err(Stop::Lost | Stop::Gone) => Ok(false),
        Err(Stop::Store(error)) => Err(error),
    }
}

pub struct Journal {
    pub attempt: Attempt,
    logs: Arc<dyn Logs>,
    key: String,
    /// The epoch in which the log was last seen to be as this attempt believes.
    epoch: Option<Epoch>,
    /// The epoch that the round's entries name.
    noted_epoch: Option<Epoch>,
    /// `start` is the position of this attempt's first entry, and `len` is the position at which `pending` is appended.
    start: u64,
    len: u64,
    /// This attempt's entries that are in the log, without heartbeats. They are written again if the store loses them.
    written: Vec<Bytes>,
    /// Entries stay here until they are known to be in the log.
    pending: Vec<Bytes>,
    heartbeat: Bytes,
    is_task: bool,
    /// Whether the next flush renews the log even with nothing to write.
    must_renew: bool,
    /// Whether the task's cancellation is in the log, or pending.
    is_cancelled: bool,
    /// Whether this attempt added the cancellation itself, and observers have yet to hear of it.
    has_cancelled: bool,
    /// A revocation that an operator has appended since the log was read.
    pub revocation: Option<Intervention>,
    is_closing: bool,
    /// The pending `Suspended` entry, for as long as it is certain that no client has seen it or another question in
    /// its place. Only such a question may be moved to a new epoch.
    unseen_question: Option<Bytes>,
}

impl Journal {
    /// A journal that goes on from the log as it was read, and only in that epoch.
    pub fn after(log: &CallState, logs: Arc<dyn Logs>, key: String) -> Self {
        let attempt = format::new_attempt();
        Self {
            attempt,
            logs,
            key,
            epoch: log.read_in,
            noted_epoch: log.read_in,
            start: log.len,
            len: log.len,
            written: Vec::new(),
            pending: Vec::new(),
            heartbeat: format::encode(attempt, &CallEvent::Heartbeat),
            is_task: log.task.is_some(),
            must_renew: false,
            is_cancelled: false,
            has_cancelled: false,
            revocation: None,
            is_closing: false,
            unseen_question: None,
        }
    }

    /// Adds the entry that makes this attempt the writer of the log's next round, and its epoch. Returns their size.
    pub fn open(&mut self, log: &CallState, entry: &Entry) -> usize {
        let epoch = self.noted_epoch.filter(|_| log.next_round_names_epoch());
        self.push(entry) + epoch.map_or(0, |epoch| self.push(&Note::Epoch(epoch).into()))
    }

    /// Records the time, if the call is a task, so that clients can see when it last changed. While a round runs, the
    /// pulse shows that instead.
    fn stamp(&mut self) {
        if self.is_task {
            self.push(&Note::Time(unix_ms()).into());
        }
    }

    /// Writes under the attempt of a round's silent writer. That writer's heartbeats still count as someone else's
    /// entries, so the append fails if one arrives first.
    pub fn stand_in_for(&mut self, writer: Attempt) {
        self.attempt = writer;
    }

    /// Copies a log that only this process has to where every replica sees it, and goes on there.
    pub async fn move_to(&mut self, shared: &Arc<dyn Logs>, ttl: Duration, by: Instant) -> Result<(), StoreError> {
        if self.logs.is_shared() {
            return Ok(());
        }
        let entries = self.logs.read(&self.key, 0).await?.entries;
        let epoch = create_log_once(&**shared, (&self.key, ttl), by, || ready(Ok(())), |_| entries.clone()).await?;
        (self.logs, self.epoch, self.noted_epoch) = (shared.clone(), epoch, epoch);
        self.pending.splice(..0, epoch.map(|epoch| Entry::from(Note::Epoch(epoch)).encode(self.attempt)));
        Ok(())
    }

    /// Adds entries that need no claim, and that nothing of this attempt will follow.
    pub fn interject(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.stamp();
        entries.into_iter().for_each(|entry| _ = self.push(&entry));
        self.is_closing = true;
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    /// Adds the task's cancellation, unless it has been seen in the log.
    pub fn cancel(&mut self) {
        if !std::mem::replace(&mut self.is_cancelled, true) {
            self.push(&CallEvent::Cancelled.into());
            self.has_cancelled = true;
        }
    }

    /// Called after a flush. Returns true once if this attempt, and no other, recorded the cancellation.
    pub fn take_own_cancellation(&mut self) -> bool {
        std::mem::take(&mut self.has_cancelled)
    }

    /// Returns the entry's size.
    pub fn push(&mut self, entry: &Entry) -> usize {
        let entry = entry.encode(self.attempt);
        let size = entry.len();
        self.pending.push(entry);
        size
    }

    pub fn extend(&mut self, entries: Vec<Bytes>) {
        self.pending.extend(entries);
    }

    /// Adds a heartbeat, unless something else is about to show that this attempt lives. A task has its
    /// pulse for that, so its log is only renewed, which also shows what others have added to it.
    pub fn beat(&mut self) {
        if self.is_task {
            self.must_renew = true;
        } else if self.pending.is_empty() {
            self.pending.push(self.heartbeat.clone());
        }
    }

    /// Adds the event that closes the round.
    ///
    /// A question normally belongs to the epoch in which it is written. But the old epoch may have lost a takeover that
    /// asked the same question and got its answer. So if the round `can_be_taken_over`, the question keeps the epoch of
    /// the claim, and after a change of epoch it is in doubt from the start.
    ///
    /// A task's start always keeps the epoch of the claim. It needs no answer, so the task would otherwise run even
    /// after a revocation that the store has lost.
    pub fn close(&mut self, event: CallEvent, can_be_taken_over: bool) {
        let is_question = matches!(event, CallEvent::Suspended { .. });
        self.stamp();
        self.push(&event.into());
        self.unseen_question = self.pending.last().filter(|_| is_question && !can_be_taken_over).cloned();
        (self.is_closing, self.must_renew) = (true, false);
    }

    /// Writes what is pending. Cancel-safe, and can be called again after a store failure.
    ///
    /// An append whose reply was lost is sent again, and a conflict is settled by comparing the
    /// slot. A read alone could not settle it: the append may still be on its way.
    pub async fn flush(&mut self, ttl: Duration, deadline: Instant) -> Result<(), Stop> {
        while !self.flush_in_epoch(ttl, deadline).await? {}
        Ok(())
    }

    /// Like [`flush`](Self::flush), but stops at a new epoch, since the store may have lost something outside the log
    /// that the entries depend on. Returns whether everything is written.
    pub async fn flush_in_epoch(&mut self, ttl: Duration, deadline: Instant) -> Result<bool, Stop> {
        while !self.pending.is_empty() || self.must_renew {
            self.move_question_to_this_epoch();
            let outcome = self.append(ttl, deadline).await.map_err(Stop::Store)?;
            if outcome == Append::Written {
                (self.len, self.must_renew) = (self.len + self.pending.len() as u64, false);
                self.written.extend(self.pending.drain(..).filter(|entry| *entry != self.heartbeat));
                continue;
            }
            let from = if outcome == Append::Conflict { self.len } else { self.start };
            let mut tail = self.read(from, deadline).await?;
            match (tail.epoch == self.epoch || self.epoch.is_none(), outcome) {
                (true, Append::Conflict) => self.reconcile(&tail.entries)?,
                (true, _) => return Err(Stop::Store(StoreError::uncertain("the store is in two epochs at once"))),
                (false, _) => {
                    if from != self.start {
                        tail = self.read(self.start, deadline).await?;
                    }
                    self.enter_epoch(tail)?;
                    return Ok(self.pending.is_empty() && !self.must_renew);
                }
            }
        }
        Ok(true)
    }

    async fn append(&mut self, ttl: Duration, deadline: Instant) -> Result<Append, StoreError> {
        // The question stays unseen only if the append certainly did not land. If this future is dropped, or any try is
        // uncertain, a duplicate request may have read the question and given it to the client.
        let (question, may_have_landed) = (self.unseen_question.take(), AtomicBool::new(false));
        let append = || async {
            let outcome = self.logs.append(self.epoch, &self.key, self.len, &self.pending, ttl).await;
            outcome.inspect_err(|error| _ = may_have_landed.fetch_or(error.is_uncertain(), Relaxed))
        };
        let outcome = retry(deadline, append).await;
        if !may_have_landed.into_inner() && !outcome.as_ref().is_err_and(StoreError::is_uncertain) {
            self.unseen_question = question;
        }
        outcome
    }

    async fn read(&self, from: u64, deadline: Instant) -> Result<Tail, Stop> {
        let tail = retry(deadline, || self.logs.read(&self.key, from)).await;
        tail.map_err(|error| Stop::Store(StoreError::uncertain(error)))
    }

    fn move_question_to_this_epoch(&mut self) {
        if let Some(epoch) = self.epoch.filter(|_| self.epoch != self.noted_epoch)
            && let Some(at) = self.pending.iter().position(|entry| Some(entry) == self.unseen_question.as_ref())
        {
            self.pending.insert(at, Entry::from(Note::Epoch(epoch)).encode(self.attempt));
            self.noted_epoch = self.epoch;
        }
    }

    /// Continues in a new epoch if this attempt's claim has survived. Any of its entries that were lost become pending
    /// again, since later entries can depend on them.
    fn enter_epoch(&mut self, tail: Tail) -> Result<(), Stop> {
        if !self.written.first().or(self.pending.first()).is_some_and(|claim| tail.entries.contains(claim)) {
            return Err(Stop::Gone);
        }
        self.pending.splice(..0, self.written.drain(..));
        (self.epoch, self.len) = (tail.epoch, self.start);
        self.reconcile(&tail.entries)
    }

    /// Moves past the entries at our slot that are ours or skippable, and past a cancellation that came
    /// after our claim.
    fn reconcile(&mut self, tail: &[Bytes]) -> Result<(), Stop> {
        if tail.is_empty() {
            return Err(Stop::Gone);
        }
        let mut found = 0;
        let walked = tail.iter().try_for_each(|entry| {
            if self.pending.get(found) == Some(entry) {
                found += 1;
            } else if *entry != self.heartbeat {
                match Entry::decode(entry).map(|(_, entry)| entry) {
                    Ok(Some(Entry::Note(Note::Revoked(revocation)))) => self.revocation = Some(revocation),
                    Ok(None | Some(Entry::Note(_))) => {}
                    Ok(Some(Entry::Event(CallEvent::Cancelled))) if found > 0 || !self.written.is_empty() => {
                        (self.is_cancelled, self.has_cancelled) = (true, false);
                    }
                    _ => return Err(Stop::Lost),
                }
            }
            self.len += 1;
            Ok(())
        });
        self.written.extend(self.pending.drain(..found).filter(|entry| *entry != self.heartbeat));
        // If our entries are all in and they closed the round, what follows belongs to the next one.
        if self.is_closing && self.pending.is_empty() { Ok(()) } else { walked }
    }
}
