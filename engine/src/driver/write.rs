//! Writing a decision: its entries, the card and the labels, all or nothing, at the version and in the epoch that the
//! decision was made for.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use mrtr_store::{Card, Epoch, Version, Write, WriteOutcome};
use tokio::time::Instant;

use super::{Driver, Environment, Trouble, delivery::Posted};
use crate::{
    log::{
        format::{Attempt, Happened, Outbox, Signal, Stage},
        state::{Log, Writer},
    },
    machine::{CREATED_WITHIN_MS, CallRecord, Decision, Input, NewCall, News, Then},
    storage::retry,
    timing::system_time,
};

/// A write, with all that is needed to recognise it in the log and to follow it up.
pub struct Sent {
    /// The position of its last entry, and that entry.
    last: Option<(usize, Bytes)>,
    pub happened: Vec<Happened>,
    pub closes_pages: Vec<String>,
    /// The round's writer before it, and whether the call was a task.
    pub writer: Option<Writer>,
    pub was_task: bool,
    pub is_by_runner: bool,
    /// Whether it has added to a round that began with a question in place.
    pub is_awaited: bool,
    /// Its audit records and notices, and the outboxes that it has leased to this replica for them.
    pub posted: Posted,
    pub leases: Vec<Outbox>,
}

impl Sent {
    /// Every entry has its attempt's random id, so no other write has the same.
    pub fn is_in(&self, log: &[Bytes]) -> bool {
        self.last.as_ref().is_some_and(|(position, entry)| log.get(*position) == Some(entry))
    }
}

impl Environment {
    /// A call that begins now, of which nothing is stored.
    pub(super) fn begin_call(&self, key: &str, new: &NewCall, attempt: Attempt) -> CallRecord {
        let mut new = NewCall { created_us: self.store.unique_now_us(key), ..new.clone() };
        new.header.created_unix_ms = new.created_us / 1000;
        CallRecord::new(new, attempt, self.store.likely_epoch(key))
    }

    /// The write that adds `entries` to a record at `version`, and gives it this call's card and labels.
    pub(crate) fn write_of(&self, call: &CallRecord, version: &Version, entries: Vec<Bytes>, now_ms: u64) -> Write {
        let keeping = self.labels.keeping(call, now_ms, self.retention);
        let time = |ms: u64| Some(Duration::from_millis(ms.max(1)));
        let card = Card::new(call.summary.encode(), time(keeping.card_ms));
        let card = keeping.labels.into_iter().fold(card, |card, (name, rank)| card.label(name, rank));
        let write = match keeping.card_ms {
            0 => Write::remove(Some(version)),
            _ => Write::append(version, entries, time(keeping.log_ms)).with_card(card),
        };
        write.if_in(call.read_in.map(Epoch::new))
    }
}

impl Driver {
    /// Adds the audit records and notices of what has happened to the call and to `entries`.
    fn post(
        &mut self,
        happened: &[Happened],
        writer: Option<Writer>,
        entries: &mut Vec<Bytes>,
        now_ms: u64,
    ) -> (Posted, Vec<Outbox>) {
        let own = || self.env.reporter.receivers.iter().map(|receiver| receiver.id);
        Arc::make_mut(&mut self.call).open_outboxes(own());
        let outgoing = self.outgoing(happened, writer);
        let (call, lease_end_ms) = (Arc::make_mut(&mut self.call), now_ms + self.env.timing.lease_ms());
        let (first, mut posted) = (call.log_len, Vec::new());
        let start_ms = |receiver| if own().any(|own| own == receiver) { lease_end_ms } else { now_ms };
        for outgoing in outgoing {
            entries.push(call.post(&outgoing, self.attempt, start_ms));
            posted.push((call.log_len - 1, outgoing));
        }
        let leases = call.summary.owed_outboxes().filter(|outbox| outbox.from >= first && outbox.at_ms == lease_end_ms);
        (posted, leases.copied().collect())
    }

    /// Returns what follows the decision, or `None` if the call has changed and the machine must decide again.
    pub(super) async fn write(
        &mut self,
        mut decision: Decision,
        input: Input<'_>,
        by: Instant,
    ) -> Result<Option<Then>, Trouble> {
        let (now_ms, epoch, creates) = (self.now_ms(), self.call.read_in, !self.call.is_stored);
        let (writer, was_task) = (self.call.log.as_ref().and_then(Log::writer), self.summary().task().is_some());
        let was_running = self.summary().state.stage == Stage::Running;
        let was_in_place = self.call.log.as_ref().is_some_and(|log| log.in_place.is_some());
        self.is_stale = true;
        let (mut entries, happened) = Arc::make_mut(&mut self.call).apply(&mut decision, self.attempt, now_ms)?;
        let (posted, leases) = self.post(&happened, writer, &mut entries, now_ms);
        let sent = Arc::new(Sent {
            last: entries.last().map(|entry| (self.call.log_len as usize - 1, entry.clone())),
            happened,
            closes_pages: decision.closes_pages,
            writer,
            was_task,
            is_by_runner: matches!(input, Input::Round(..)),
            is_awaited: was_in_place && !entries.is_empty(),
            posted,
            leases,
        });
        let (mut write, mut limits) = (self.env.write_of(&self.call, &self.version, entries, now_ms), Vec::new());
        for (limit, most) in decision.limits {
            if let Some(label) = self.env.labels.of_limit(limit, &self.call) {
                write = write.if_fewer_than(most, label);
                limits.push(limit);
            }
        }
        if creates {
            write = write.if_not_after(system_time(self.summary().created_us / 1000 + CREATED_WITHIN_MS));
        }

        // Until the reply shows otherwise, the write may land unseen, since this future can be dropped.
        let before = (self.unconfirmed.clone(), self.may_have_landed_in);
        self.unconfirmed = sent.last.as_ref().map(|_| sent.clone()).or(self.unconfirmed.take());
        if creates || matches!(input, Input::Round(_, News::Suspended { .. })) {
            self.may_have_landed_in.get_or_insert(epoch);
        }
        let has_lost_a_reply = AtomicBool::new(false);
        let send = || async {
            let outcome = self.env.store.write(&self.key, &write).await;
            outcome.inspect_err(|error| _ = has_lost_a_reply.fetch_or(error.is_uncertain(), Relaxed))
        };
        let outcome = retry(by, send).await;
        let is_certain = !has_lost_a_reply.into_inner() && !outcome.as_ref().is_err_and(|error| error.is_uncertain());
        if is_certain {
            (self.unconfirmed, self.may_have_landed_in) = before;
        }
        if !outcome.as_ref().is_ok_and(WriteOutcome::is_written) && !self.may_be_stored() {
            self.start_afresh();
        }
        match outcome? {
            WriteOutcome::Written(version) => {
                (self.version, self.is_stale, self.new_call, self.unconfirmed) = (version, false, None, None);
                self.follow_up(&sent).await;
                Ok(Some(decision.then))
            }
            WriteOutcome::AtLimit(index) => Err(Trouble::AtLimit(limits[index])),
            // A read alone could not tell whether a lost try has landed, since it may be on its way. After this reply
            // it no longer can land.
            _ if !is_certain && sent.last.is_some() => Ok(self.read_again(by).await?.then_some(decision.then)),
            _ => {
                // A runner that records steps without a pause could make this write conflict for ever.
                let stops = |it: &Happened| matches!(it, Happened::Cancelled | Happened::Revoked { .. });
                if was_running && sent.happened.iter().any(stops) {
                    self.env.hub.send(Signal::Cancel(self.key.to_string())).await;
                }
                Ok(None)
            }
        }
    }
}
