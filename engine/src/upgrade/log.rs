//! A log of format 1, and what it becomes.

use std::time::Duration;

use bytes::Bytes;
use mrtr_store::{Record, Write};

use crate::{
    driver::Environment,
    ending::Cause,
    log::{
        Address,
        format::{
            self, Attempt, CallEvent, CallOutcome, End, Entry, Epoch, Happenings, Kept, Lease, Note, OpenKind,
            ReviewTerms, Unreadable, Vote, shortened_arguments,
        },
        review::{Decision, edit_reviews},
        state::Log,
    },
    machine::{CallRecord, NewCall, outcome_of},
    reply::Final,
    secrets,
    timing::milliseconds,
};

pub struct OldLog {
    /// In format 2, and with no stamp.
    entries: Vec<Bytes>,
    call: CallRecord,
    /// The epoch in which its last round was opened or, if it has none, that of its seal.
    stamp: Option<Epoch>,
    lease_ms: u64,
    is_sealed: bool,
}

/// Folds a log that has no card.
fn fold(address: Address, entries: &[Bytes], ttl_ms: u64) -> Result<CallRecord, Unreadable> {
    let first = entries.iter().find_map(|entry| format::decode(entry).map(|(_, event)| event).transpose());
    let Some(CallEvent::Created(header)) = first.transpose()? else { return Err(Unreadable::Order) };
    let (arguments, created_us) = ("null".into(), header.created_unix_ms.saturating_mul(1000));
    let mut call = CallRecord::new(NewCall { address, header, arguments, created_us, ttl_ms, identity: None }, 0, None);
    call.is_stored = true;
    call.read_log(entries).map(|()| call)
}

impl OldLog {
    pub fn read(address: Address, old: &[Bytes]) -> Result<Self, Unreadable> {
        let (mut entries, mut stamp, mut lease_ms, mut is_sealed) = (Vec::new(), None, 0, false);
        let (mut is_task, mut is_unknown) = (false, false);
        for bytes in old {
            let (attempt, entry) = Entry::decode(bytes)?;
            is_unknown |= entry.is_none() && format::skippable(bytes).is_some_and(|(tag, _)| tag == "outcome-unknown");
            let of_reviews = entry.as_ref().and_then(with_groups).map(|event| format::encode(attempt, &event));
            let ending = match entry {
                Some(Entry::Event(CallEvent::Format1Finished(kept))) => Some((kept, !is_unknown, false)),
                Some(Entry::Event(CallEvent::Format1Ended { kept, knows_outcome, is_cancelled })) => {
                    Some((kept, knows_outcome, is_cancelled))
                }
                Some(Entry::Event(CallEvent::Format1Sealed(epoch))) => {
                    (stamp, is_sealed) = (stamp.or(epoch), true);
                    continue;
                }
                Some(Entry::Note(Note::Epoch(epoch))) => {
                    stamp = Some(epoch);
                    continue;
                }
                // A claim or a takeover with no lease ran nothing. It only let an operator end the call.
                Some(Entry::Event(
                    CallEvent::Heartbeat
                    | CallEvent::Claimed { lease_ms: 0, .. }
                    | CallEvent::TakenOver { lease_ms: 0 },
                )) => continue,
                Some(Entry::Event(
                    CallEvent::Claimed { lease_ms: own, .. } | CallEvent::TakenOver { lease_ms: own },
                )) => {
                    (lease_ms, stamp) = (own, stamp.filter(|_| is_task));
                    None
                }
                Some(Entry::Event(CallEvent::BecameTask(_) | CallEvent::BecameTaskAtReviews(..))) => {
                    is_task = true;
                    None
                }
                _ => None,
            };
            entries.push(match ending {
                Some((kept, is_known, is_cancelled)) => {
                    let outcome = outcome(&fold(address, &entries, 0)?, &kept, is_known, is_cancelled);
                    let end = End { kept, outcome, is_cancelled, is_returned: false, account: Default::default() };
                    format::encode(attempt, &CallEvent::Ended(end))
                }
                None => of_reviews.unwrap_or_else(|| bytes.clone()),
            });
        }
        Ok(Self { call: fold(address, &entries, 0)?, entries, stamp, lease_ms, is_sealed })
    }

    fn log(&self) -> &Log {
        self.call.log.as_ref().expect("it has been folded")
    }

    pub fn address(&self) -> Address {
        self.call.address
    }

    pub fn id(&self) -> [u8; 16] {
        self.log().header.id
    }

    pub fn server(&self) -> &str {
        &self.log().header.server
    }

    pub fn is_task(&self) -> bool {
        self.log().task.is_some()
    }

    pub fn is_sealed(&self) -> bool {
        self.is_sealed
    }

    pub fn is_in_doubt(&self, epoch: Option<Epoch>) -> bool {
        self.stamp.zip(epoch).is_some_and(|(written, read)| written != read)
    }

    /// The writer of a round that has neither closed nor been given up, and its lease.
    pub fn running(&self) -> Option<(Attempt, Duration)> {
        let writer = self.log().writer().filter(|writer| !writer.has_given_up)?;
        Some((writer.attempt, Duration::from_millis(self.lease_ms)))
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = (usize, Attempt, CallEvent)> {
        let decoded = self.entries.iter().enumerate().map(|(at, entry)| (at, format::decode(entry)));
        decoded.filter_map(|(at, decoded)| decoded.ok().and_then(|(attempt, event)| Some((at, attempt, event?))))
    }

    /// Each review that has a deadline, with the number that names that deadline's key: its own, or once it is approved
    /// the deciding vote's attempt.
    pub fn deadlines(&self) -> Vec<(u64, u64)> {
        let reviews =
            self.log().reviews().all().iter().filter(|it| it.deadline_ms().is_some() && !self.log().is_done());
        let named = reviews.map(|review| {
            let number = review.terms.number;
            let mut votes =
                self.events().filter(|(.., it)| matches!(it, CallEvent::Voted { review, .. } if *review == number));
            (
                number,
                votes.next_back().filter(|_| review.decision == Decision::Approved).map_or(number, |(_, by, _)| by),
            )
        });
        named.collect()
    }

    /// Format 1 dated reviews and votes by replicas' clocks, and kept deadlines apart. This dates them by the store's,
    /// so that the deadline has `left_ms` to go, or has passed.
    pub fn set_deadline(&mut self, number: u64, now_ms: u64, left_ms: Option<u64>) {
        let review = self.log().reviews().get(number).expect("it has a deadline");
        let (is_approved, start) = (
            review.decision == Decision::Approved,
            (now_ms + left_ms.unwrap_or(0)).saturating_sub(review.terms.lasts_ms),
        );
        let date = |old: u64| if left_ms.is_some() { start } else { old.min(start) };
        let redated = self.events().rev().find_map(|(at, attempt, mut event)| {
            match &mut event {
                CallEvent::Voted { review, vote } if is_approved && *review == number => {
                    vote.unix_ms = date(vote.unix_ms)
                }
                CallEvent::Suspended { open, .. } | CallEvent::BecameTaskAtReviews(_, open)
                    if open.iter().filter_map(|it| it.review()).any(|terms| terms.number == number) =>
                {
                    edit_reviews(open, |terms| {
                        terms.opened_unix_ms =
                            if terms.number == number { date(terms.opened_unix_ms) } else { terms.opened_unix_ms };
                    });
                }
                _ => return None,
            }
            Some((at, format::encode(attempt, &event)))
        });
        redated.into_iter().for_each(|(at, entry)| self.entries[at] = entry);
    }

    /// The entries, stamped with the new key's epoch unless the call was in doubt under its old one.
    pub fn in_format_2(mut self, old_epoch: Option<Epoch>, new_epoch: Option<Epoch>) -> Vec<Bytes> {
        let stamp = new_epoch.map(|epoch| if self.is_in_doubt(old_epoch) { !epoch } else { epoch });
        let (at, attempt, _) = self.events().next().expect("it has been created");
        self.entries.splice(at + 1..at + 1, stamp.map(|epoch| Entry::from(Note::Epoch(epoch)).encode(attempt)));
        self.entries
    }
}

/// The event as format 2 has it, if it may hold a review or is a vote. In format 1 a review has one group.
fn with_groups(entry: &Entry) -> Option<CallEvent> {
    let Entry::Event(mut event) = entry.clone() else { return None };
    match &mut event {
        CallEvent::Suspended { open, .. } | CallEvent::BecameTaskAtReviews(_, open) => {
            for question in open {
                let OpenKind::Format1Review(old) = question.kind.clone() else { continue };
                let (number, group, quorum, text, notes, lasts_ms, opened_unix_ms) = *old;
                let (groups, open_ms) = (vec![(group, quorum)], lasts_ms);
                question.kind = OpenKind::Review(
                    ReviewTerms { number, groups, text, notes, open_ms, lasts_ms, opened_unix_ms, offer: None }.into(),
                );
            }
            Some(event)
        }
        CallEvent::Format1Voted { review, vote } => {
            let (user, rejection, unix_ms) = vote.clone();
            let (rejects, reason) = (rejection.is_some(), rejection.unwrap_or_default());
            Some(CallEvent::Voted {
                review: *review,
                vote: Vote { user, groups: vec![0], rejects, reason, remembers: false, unix_ms },
            })
        }
        _ => None,
    }
}

/// `call` is as it stood just before it ended.
fn outcome(call: &CallRecord, kept: &Kept, is_known: bool, is_cancelled: bool) -> CallOutcome {
    let settlement =
        call.log.as_ref().and_then(|log| log.settlement.as_ref()).map(|it| Cause::Settled(it.text.clone()));
    let stop = call.cause_to_stop().filter(|cause| is_cancelled || matches!(cause, Cause::Revoked { .. }));
    match Final::is_kept_success(kept) {
        true => CallOutcome::Succeeded,
        false => outcome_of(settlement.or(stop).or_else(|| call.memory.refusal()).as_ref(), is_known),
    }
}

/// The write that gives a copy its card and labels. A round that was running has been found silent.
pub fn with_card(env: &Environment, address: Address, copy: &Record) -> Result<Write, Unreadable> {
    let mut call = fold(address, copy.entries(), milliseconds(env.timing.ttl))?;
    let (now_ms, summary) = (env.store.now_ms(&address.key()), &mut call.summary);
    let (created_ms, mut happenings) = (summary.created_us / 1000, Happenings::default());
    let mut at_ms = created_ms;
    for bytes in copy.entries() {
        let time = format::skippable(bytes).filter(|(tag, _)| tag == "time").and_then(|(_, data)| data.try_into().ok());
        at_ms = time.map_or(at_ms, u64::from_le_bytes);
        Entry::decode(bytes)?.1.iter().for_each(|entry| happenings.read(entry));
        summary.history.extend(at_ms.saturating_sub(created_ms), &std::mem::take(&mut happenings.all));
    }
    if let Some(Log { arguments: Some(arguments), secrets, .. }) = &call.log {
        summary.arguments = shortened_arguments(secrets::masked(arguments, secrets.as_deref()).to_string());
    }
    (summary.updated_ms, summary.expires_ms) = (now_ms, now_ms + copy.log_ttl().map_or(summary.ttl_ms, milliseconds));
    summary.lease = Some(Lease { until_ms: 0, renewed_in: None });
    call.read_in = env.store.epoch_of(copy.now());
    call.summarize();
    Ok(env.write_of(&call, copy.version(), Vec::new(), now_ms))
}
