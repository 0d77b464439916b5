//! A call as it is stored: its card's summary and, if that has been read, its log.

use std::time::Duration;

use bytes::Bytes;

use crate::{
    ending::{Cause, Ran},
    json::Hasher,
    log::{
        Address, CallId,
        format::{Answered, Attempt, CallEvent, Entry, Epoch, Header, Identity, Summary, Unreadable},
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
            server: short_digest("server", &header.server),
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

    pub(super) fn fold(&mut self, attempt: Attempt, entry: Option<Entry>, size: usize) -> Result<(), Unreadable> {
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

pub(super) fn short_digest(purpose: &str, bytes: impl AsRef<[u8]>) -> [u8; 8] {
    *Hasher::new(purpose).part(bytes).finish().first_chunk().expect("a digest has 16 bytes")
}
