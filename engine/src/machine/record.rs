//! A call as it is stored: its card's summary and, if that has been read, its log.

use std::time::Duration;

use bytes::Bytes;

use super::{Decision, Edit, card::summarize};
use crate::{
    ending::{Cause, Ran},
    log::{
        Address, CallId,
        format::{
            self, Answered, Attempt, CallEvent, Entry, Epoch, Happened, Happenings, Header, Identity, Lease, Note,
            Outbox, Outgoing, ReceiverId, Summary, Unreadable,
        },
        state::Log,
        waits::patience_ms,
    },
    replay::Memory,
};

#[derive(Clone)]
pub struct CallRecord {
    pub address: Address,
    pub summary: Summary,
    /// Absent if only the card has been read, or the card has outlived the log. `memory` is then empty.
    pub log: Option<Log>,
    pub memory: Memory,
    /// How many entries the stored log has.
    pub log_len: u64,
    /// The size of the entries that have been read.
    pub log_bytes: usize,
    /// The position of the last event that closed a round.
    pub(super) reply_at: u64,
    /// The store's epoch when it was read.
    pub read_in: Option<Epoch>,
    pub is_stored: bool,
}

/// What a call starts with.
#[derive(Clone)]
pub struct NewCall {
    pub address: Address,
    pub header: Header,
    /// As its card has them.
    pub arguments: String,
    pub created_us: u64,
    pub ttl_ms: u64,
    pub identity: Option<Identity>,
}

impl CallRecord {
    /// A call in its first round, which `attempt` runs, and of which nothing is stored.
    pub fn new(call: NewCall, attempt: Attempt, epoch: Option<Epoch>) -> Self {
        let NewCall { address, header, arguments, created_us, ttl_ms, identity } = call;
        let summary = Summary {
            server: super::card::short_digest("server", &header.server),
            method: header.method,
            name: header.name.clone(),
            revision: header.revision.clone(),
            owner: header.principal.clone(),
            arguments,
            created_us,
            updated_ms: created_us / 1000,
            expires_ms: created_us / 1000 + ttl_ms,
            ttl_ms,
            lease: None,
            undo_at_ms: 0,
            identity,
            is_delivered: false,
            is_large: false,
            is_forgotten: false,
            rule: None,
            outboxes: Vec::new(),
            history: Default::default(),
            state: Default::default(),
        };
        Self { log: Some(Log::new(attempt, header)), is_stored: false, ..Self::of_card(address, summary, 0, epoch) }
    }

    pub fn of_card(address: Address, summary: Summary, log_len: u64, read_in: Option<Epoch>) -> Self {
        let (log, memory, log_bytes, reply_at) = Default::default();
        Self { address, summary, log, memory, log_len, log_bytes, reply_at, read_in, is_stored: true }
    }

    /// Folds the call's whole log.
    pub fn read_log(&mut self, entries: &[Bytes]) -> Result<(), Unreadable> {
        (self.log, self.memory, self.log_len, self.log_bytes) = Default::default();
        for entry in entries {
            let (attempt, decoded) = Entry::decode(entry)?;
            self.fold(attempt, decoded, entry.len())?;
        }
        if self.log.is_some() { Ok(()) } else { Err(Unreadable::Order) }
    }

    fn fold(&mut self, attempt: Attempt, entry: Option<Entry>, size: usize) -> Result<(), Unreadable> {
        match (&mut self.log, entry) {
            (_, None) => {}
            (None, Some(Entry::Event(CallEvent::Created(header)))) => self.log = Some(Log::new(attempt, header)),
            (None, Some(_)) => return Err(Unreadable::Order),
            (Some(log), Some(entry)) => {
                if matches!(
                    entry,
                    Entry::Event(CallEvent::Suspended { .. } | CallEvent::AskedInPlace { .. } | CallEvent::Ended(_))
                ) {
                    self.reply_at = self.log_len;
                }
                log.apply(attempt, entry)?.map_or(Ok(()), |remembered| self.memory.apply(remembered))?;
            }
        }
        (self.log_len, self.log_bytes) = (self.log_len + 1, self.log_bytes + size);
        Ok(())
    }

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

    pub fn id(&self) -> CallId {
        CallId::of(self.address, self.log.as_ref().map(|log| &log.header))
    }

    pub fn is_in_doubt(&self) -> bool {
        self.summary.is_in_doubt(self.read_in)
    }

    /// Whether a waiting call's next round can be claimed, given these new answers. It needs the log.
    pub(super) fn can_go_on(&self, answers: &[(String, Answered)]) -> bool {
        let has_answers = |log: &Log| log.task.as_ref().is_none_or(|task| task.can_go_on(log.open(), answers));
        self.log.as_ref().is_some_and(has_answers) && self.memory.waits.holding().is_empty()
    }

    /// How long a legacy client has for each open question, if some have their own deadlines. It needs the log.
    pub fn own_patience(&self) -> Option<Duration> {
        let (open, waits) = (self.log.as_ref()?.open(), self.memory.waits.awaited());
        (!waits.is_empty()).then(|| Duration::from_millis(patience_ms(open, waits, self.summary.ttl_ms)))
    }

    /// What is known to have run. It needs the log.
    pub fn ran(&self) -> Ran {
        // A round that is not resumable records nothing until it closes, so it may have run all of its steps.
        match self.log.as_ref().and_then(Log::writer) {
            Some(writer) if !writer.resumable => Ran::Unknown,
            _ => self.ran_on_record(),
        }
    }

    /// The same, apart from what a running round has not recorded.
    pub fn ran_on_record(&self) -> Ran {
        match self.memory.ran() {
            ran @ Ran::AtLeast(_) => ran,
            ran if self.is_in_doubt() => Ran::AtLeast(ran.into()),
            ran => ran,
        }
    }

    /// Why the call is to stop, if an operator has revoked it or its client has cancelled it. It needs the log.
    pub fn cause_to_stop(&self) -> Option<Cause> {
        let log = self.log.as_ref()?;
        match (&log.revocation, &log.task) {
            (Some(revocation), _) => Some(Cause::revoked(revocation, log.writer().is_some())),
            (_, Some(task)) if task.is_cancelled => Some(Cause::TaskCancelled { has_started: task.has_started }),
            _ => None,
        }
    }
}
