//! Revoking and settling. Each is one conditional append, so it and a client's claim cannot both win.
//!
//! A call that is not a task is ended with events that version 0.1.0 can read, and the operator's own words go in a
//! skippable note.

use tokio::time::sleep;

use super::{
    Call, CallState, Operator, OperatorError,
    stored::{Stored, check_time},
};
use crate::{
    audit::{Details, RecordKind},
    ending::{Cause, Ending, Hearer, Ran},
    log::{
        Address,
        format::{Attempt, CallEvent, Entry, Intervention, Note, Signal},
    },
    observe::EventKind,
    protocol::ProtocolVersion,
    report::Outcome,
    runner::{LISTENS_AFTER, bell_of},
    storage::{Journal, deadline, is_written},
    subject::Subject,
    timing::unix_ms,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Deed {
    Revoke,
    Settle,
}

impl Operator {
    pub(super) async fn intervene(&self, address: Address, deed: Deed, text: String) -> Result<Call, OperatorError> {
        let mut by = None;
        loop {
            let mut stored = self.read(address).await?.ok_or(OperatorError::Unknown)?;
            let state = stored.standing(&*self.premises).await?.state;
            // The deadline starts only here, since learning how the call stands can take a lease.
            check_time(*by.get_or_insert_with(deadline))?;
            let words = Intervention { by: self.principal.user.clone(), text: text.clone(), unix_ms: unix_ms() };
            let state_after = match (deed, state) {
                (Deed::Revoke, CallState::Running) => self.ask_to_stop(&stored, words).await?.then_some(state),
                (Deed::Revoke, CallState::Waiting) | (_, CallState::Interrupted) => {
                    self.end(&mut stored, deed, words).await?.then_some(CallState::Done)
                }
                _ => return Err(OperatorError::WrongState(state)),
            };
            if let Some(state) = state_after {
                let after = self.read(address).await.ok().flatten().unwrap_or(stored);
                return Ok(Call::of(&after, if after.log.is_done() { CallState::Done } else { state }));
            }
        }
    }

    fn journal(&self, stored: &Stored) -> Journal {
        Journal::after(&stored.log, self.premises.env().logs.clone(), stored.address.key())
    }

    /// False if the log has moved on first.
    async fn ask_to_stop(&self, stored: &Stored, words: Intervention) -> Result<bool, OperatorError> {
        let (env, log) = (self.premises.env(), &stored.log);
        let mut is_recorded = log.revocation.is_some();
        if !is_recorded {
            let mut journal = self.journal(stored);
            let cancellation = log.task.as_ref().filter(|task| !task.is_cancelled).map(|_| CallEvent::Cancelled.into());
            journal.interject([Note::Revoked(words.clone()).into()].into_iter().chain(cancellation));
            let lease = log.writer().expect("it is running").lease;
            is_recorded = is_written(journal.flush(stored.ttl() + lease, deadline()).await)?;
            if is_recorded {
                self.tell_of(stored, Deed::Revoke, words, journal.attempt);
            }
        }
        // The runner's bell is rung even if the append conflicted, since the runner's own writes may be the cause.
        let (hub, bell) = (env.tasks.hub.clone(), bell_of(stored.address));
        hub.send(Signal::Wake(bell.clone())).await;
        if is_recorded {
            // The bell is rung a second time, since a round that has only just started is not listening yet.
            env.admission.spawn(async move {
                sleep(LISTENS_AFTER * 2).await;
                hub.send(Signal::Wake(bell)).await;
            });
        }
        Ok(is_recorded)
    }

    /// False if the log has moved on first.
    async fn end(&self, stored: &mut Stored, deed: Deed, words: Intervention) -> Result<bool, OperatorError> {
        let memory = std::mem::take(&mut stored.memory);
        let (log, writer, mut journal) = (&stored.log, stored.log.writer(), self.journal(stored));
        // A round that is not resumable records nothing until it closes, so it may have run all of its steps.
        let ran = if writer.is_some_and(|writer| !writer.resumable) { Ran::Unknown } else { memory.ran() };
        let (note, cause) = match deed {
            Deed::Revoke => (Note::Revoked(words.clone()), Cause::revoked(&words, writer.is_some())),
            Deed::Settle => (Note::Settled(words.clone()), Cause::Settled(words.text.clone())),
        };
        let knows_outcome = deed == Deed::Settle || ran.is_known();
        let subject = &Subject::bare(stored.terms.clone(), log.header.name.clone());
        let version = ProtocolVersion::V2026_07_28;
        let hearer = Hearer { subject, version, call: Some(&stored.id), is_resuming: true, has_run_a_round: true };
        let kept = Ending { cause, ran }.tell(&hearer).to_kept(|_| true);
        let mut entries: Vec<Entry> = vec![note.into()];
        if log.task.is_some() {
            entries.push(CallEvent::Ended { kept, knows_outcome, is_cancelled: false }.into());
        } else {
            match writer {
                None => entries.push(CallEvent::Claimed { answers: Vec::new(), resumable: false, lease_ms: 0 }.into()),
                Some(writer) if writer.resumable => entries.push(CallEvent::TakenOver { lease_ms: 0 }.into()),
                Some(writer) => journal.stand_in_for(writer.attempt),
            }
            entries.extend((!knows_outcome).then(|| Note::OutcomeUnknown.into()));
            entries.push(CallEvent::Finished(kept).into());
        }
        journal.interject(entries);
        if !is_written(journal.flush(stored.ttl(), deadline()).await)? {
            return Ok(false);
        }
        self.tell_of(stored, deed, words, journal.attempt);
        // A settlement's own record says how the call ended.
        if deed == Deed::Revoke {
            stored.witness(&*self.premises, &self.principal).ended(journal.attempt, Outcome::of(true, knows_outcome));
        }
        stored.clean_up(&*self.premises, memory.into_uncompleted_pages()).await;
        Ok(true)
    }

    fn tell_of(&self, stored: &Stored, deed: Deed, Intervention { by, text, .. }: Intervention, attempt: Attempt) {
        let (event, record) = match deed {
            Deed::Revoke => (EventKind::Revoked, RecordKind::Revoked),
            Deed::Settle => (EventKind::Settled, RecordKind::Settled),
        };
        let witness = stored.witness(&*self.premises, &self.principal);
        witness.observe(event);
        witness.audit(record, attempt.to_le_bytes(), || Details {
            by: vec![by],
            reason: Some(text),
            ..Details::default()
        });
    }
}
