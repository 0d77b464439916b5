//! How a decision changes a call: its log, its summary and its outboxes.

use bytes::Bytes;

use super::{CallRecord, Decision, Edit, card::summarize};
use crate::log::format::{
    self, Attempt, CallEvent, Entry, Happened, Happenings, Lease, Note, Outbox, Outgoing, ReceiverId, Unreadable,
};

impl CallRecord {
    /// Makes the decision's change. Returns the entries to append for it, and what has happened in it.
    pub fn apply(
        &mut self,
        decision: &mut Decision,
        attempt: Attempt,
        now_ms: u64,
    ) -> Result<(Vec<Bytes>, Vec<Happened>), Unreadable> {
        let (mut written, mut happenings) = (Vec::new(), Happenings::default());
        if let (Some(log), false) = (&self.log, self.is_stored) {
            written.push(format::encode(attempt, &CallEvent::Created(log.header.clone())));
            (self.log_len, self.log_bytes, self.is_stored) = (1, written[0].len(), true);
        }
        let decoded = decision.recorded.drain(..).map(|bytes| Ok((Entry::decode(&bytes)?.1, bytes)));
        let encoded = decision.entries.drain(..).map(|entry| (entry.encode(attempt), entry));
        for both in decoded.chain(encoded.map(|(bytes, entry)| Ok((Some(entry), bytes)))) {
            let (entry, bytes): (Option<Entry>, Bytes) = both?;
            entry.iter().for_each(|entry| happenings.read(entry));
            self.fold(attempt, entry, bytes.len())?;
            written.push(bytes);
        }
        if !written.is_empty() {
            self.summary.updated_ms = now_ms;
        }
        self.summarize();
        for edit in decision.edits.drain(..) {
            self.edit(edit, &mut happenings)?;
        }
        // What is due depends on the edits, and some edits on what the log says.
        self.summary.state.due_ms = super::rules::next_due_ms(self);
        self.summary.history.extend(now_ms.saturating_sub(self.summary.created_us / 1000), &happenings.all);
        Ok((written, happenings.all))
    }

    /// Gives the call an outbox for each of these receivers that has none.
    pub fn open_outboxes(&mut self, receivers: impl Iterator<Item = ReceiverId>) {
        for receiver in receivers {
            if self.summary.outboxes.iter().all(|outbox| outbox.receiver != receiver) {
                self.summary.outboxes.push(Outbox { receiver, from: 0, until: 0, at_ms: 0, failures: 0 });
            }
        }
    }

    /// Adds something to the log and to the outboxes that take it, and returns its entry. `start_ms` gives the time of
    /// an outbox that was empty.
    pub fn post(&mut self, outgoing: &Outgoing, attempt: Attempt, start_ms: impl Fn(ReceiverId) -> u64) -> Bytes {
        let (entry, position) = (Entry::Note(Note::Outgoing(outgoing.clone())).encode(attempt), self.log_len);
        (self.log_len, self.log_bytes) = (position + 1, self.log_bytes + entry.len());
        for outbox in self.summary.outboxes.iter_mut().filter(|outbox| outbox.receiver.takes(outgoing)) {
            if !outbox.is_owed() {
                (outbox.from, outbox.at_ms) = (position, start_ms(outbox.receiver));
            }
            outbox.until = self.log_len;
        }
        entry
    }

    /// Brings the summary up to date with the log, if that has been read.
    pub fn summarize(&mut self) {
        let Some(log) = &self.log else { return };
        self.summary.state = summarize(self, log);
        self.summary.ttl_ms = log.task.as_ref().map_or(self.summary.ttl_ms, |task| task.ttl_ms);
        self.summary.lease.take_if(|_| log.writer().is_none_or(|writer| writer.is_interrupted));
        self.summary.state.due_ms = super::rules::next_due_ms(self);
    }

    fn edit(&mut self, edit: Edit, happenings: &mut Happenings) -> Result<(), Unreadable> {
        let summary = &mut self.summary;
        match edit {
            Edit::LeaseUntil(until_ms) => {
                let renewed_in = self.read_in.filter(|epoch| summary.state.written_in != Some(*epoch));
                summary.lease = Some(Lease { until_ms, renewed_in });
                if until_ms > 0 {
                    summary.expires_ms = until_ms + summary.ttl_ms;
                }
            }
            Edit::ExpiresAt(expires_ms) => summary.expires_ms = expires_ms,
            Edit::UndoAt(at_ms) => summary.undo_at_ms = at_ms,
            Edit::TimeToLive(ttl_ms) => summary.ttl_ms = ttl_ms,
            Edit::Activity(activity) => summary.state.task.iter_mut().for_each(|task| task.activity = activity.clone()),
            Edit::SealedSecret(secret) => summary.identity.iter_mut().for_each(|it| it.sealed_secret = secret),
            Edit::Large => summary.is_large = true,
            Edit::Delivered(is_delivered) => summary.is_delivered = is_delivered,
            Edit::Rule(rule) => summary.rule = Some(rule),
            Edit::Outbox(new) => {
                summary.outboxes.iter_mut().filter(|it| it.receiver == new.receiver).for_each(|it| *it = new)
            }
            Edit::Forgotten => summary.is_forgotten = true,
            Edit::Shown(question, text) => happenings.show(&question, &text),
            Edit::Also(happened) => happenings.all.insert(0, happened),
            Edit::Unlogged(entries) => {
                let mut earlier = Happenings::default();
                for entry in entries {
                    Entry::decode(&entry)?.1.iter().for_each(|entry| earlier.read(entry));
                }
                happenings.all.splice(..0, earlier.all);
            }
        }
        Ok(())
    }
}
