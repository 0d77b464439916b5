//! What reviewers, operators and the senders of events do to a call. Each act is one conditional write, so it and a
//! claim cannot both win.

use super::Rules;
use crate::{
    ask::votes_for,
    ending::Cause,
    log::{
        EventToken,
        format::{CallEvent, Intervention, Note, UndoEvent, Vote},
    },
    machine::{Ballot, Decision, Edit, Then, Visit},
    principal::Principal,
};

impl Rules<'_> {
    /// Whether the voter is one of the review's reviewers has been checked, since that never changes.
    pub(super) fn vote(&self, number: u64, voter: &Principal, ballot: &Ballot) -> Decision {
        let is_waiting = !self.log.is_done() && self.log.writer().is_none();
        match self.log.reviews().undecided().find(|review| is_waiting && review.terms.number == number) {
            // The vote was meant for a review that may have been decided already.
            Some(_) if self.call.is_in_doubt() => self.raise_doubt(&Visit::default(), Vec::new()),
            Some(review) if review.takes_vote(|user| voter.is_person(user), ballot.rejects) => {
                let caller = self.log.header.principal.as_ref().map_or("", |caller| &caller.user);
                let groups = review.groups().enumerate().filter(|(_, (name, ..))| votes_for(voter, name, caller));
                let (user, groups) = (voter.user.clone(), groups.map(|(position, _)| position).collect());
                let Ballot { rejects, reason, remembers, approvals_seen } = ballot.clone();
                let vote = Vote { user, groups, rejects, reason, remembers, unix_ms: self.now_ms };
                if approvals_seen.is_some_and(|seen| seen != review.approvals()) && review.is_approved_by(&vote) {
                    return Then::Outdated.into();
                }
                Decision::from(Then::Done).add(CallEvent::Voted { review: number, vote }).edit(self.wait_on())
            }
            _ => Then::Declined.into(),
        }
    }

    /// An event takes one value, and none once its time is over, so that every round sees the same.
    pub(super) fn deliver(&self, EventToken { event, .. }: &EventToken, value: &str) -> Decision {
        let is_waiting = self.log.task.is_some() && self.log.writer().is_none();
        if self.log.is_done() || self.call.memory.waits.came(event).is_some() {
            return Then::Declined.into();
        }
        let mut delivery = Decision::from(Then::Done).add(CallEvent::Delivered { event: *event, value: value.into() });
        delivery.edits.extend(is_waiting.then(|| self.wait_on()));
        delivery
    }

    /// A running round is only asked to stop. It ends the call itself, unless it is interrupted first.
    pub(super) fn revoke(&self, by: &str, reason: &str) -> Decision {
        let (revocation, writer) = (self.words(by, reason), self.log.writer());
        let cause = Cause::revoked(&revocation, writer.is_some());
        let recorded = Decision::from(Then::Done).add(Note::Revoked(revocation));
        match writer {
            _ if self.log.is_done() => Then::Declined.into(),
            _ if self.log.revocation.is_some() => Then::Done.into(),
            Some(writer) if !writer.is_interrupted => recorded,
            _ => self.end_after(recorded, cause, self.call.ran()),
        }
    }

    pub(super) fn settle(&self, by: &str, note: &str, undoes: bool) -> Decision {
        let recorded = Decision::from(Then::Done).add(Note::Settled(self.words(by, note)));
        let settled = match self.call.summary.awaits_an_operator() && !(undoes && self.log.undos.pending.is_empty()) {
            false => return Then::Declined.into(),
            true if self.log.is_done() => recorded,
            true => self.end_after(recorded, Cause::Settled(note.into()), self.call.ran()),
        };
        if undoes { settled.add(CallEvent::Undo(UndoEvent::Asked)).edit(Edit::UndoAt(0)) } else { settled }
    }

    fn words(&self, by: &str, text: &str) -> Intervention {
        Intervention { by: by.into(), text: text.into(), unix_ms: self.now_ms }
    }
}
