//! What is due. Whoever comes to a call does this first, and the waker does it if nobody comes.

use super::Rules;
use crate::{
    ending::Cause,
    log::{
        format::{Answered, CallEvent, Happened, Open, Wait, WaitKind},
        review::Review,
        state::Log,
    },
    machine::{CallRecord, Decision, Edit, Then, takeover::obstacle_to_takeover},
};

enum Due {
    /// The running round's lease is over.
    Interruption,
    /// Nobody has taken the interrupted round over within the call's time to live.
    LastInterruption,
    /// A review, or its unused approval, is past its deadline.
    ReviewExpiry(u64),
    /// The time of a task's sleep, event or question is over.
    Timeout(Wait),
    End(Cause),
}

/// The next thing that needs no client and no code, and when it is due.
fn due(call: &CallRecord, log: &Log) -> Option<(u64, Due)> {
    let summary = &call.summary;
    let refusal = || log.reviews().new_refusals().find(|review| review.required);
    Some(match log.writer() {
        _ if log.is_done() => return None,
        Some(writer) if !writer.is_interrupted => (summary.lease.map_or(0, |it| it.until_ms), Due::Interruption),
        _ if let Some(cause) = call.cause_to_stop() => (0, Due::End(cause)),
        Some(writer) if writer.is_interrupted_for_good => return None,
        Some(_) => (summary.expires_ms, Due::LastInterruption),
        None if let Some(review) = refusal() => (0, Due::End(refusal_by(review))),
        None => {
            let review = next_deadline(log).map(|(at, review)| (at, Due::ReviewExpiry(review)));
            let wait = log.task.as_ref().and_then(|_| call.memory.waits.next_deadline());
            let deadlines = review.into_iter().chain(wait.map(|(at, wait)| (at, Due::Timeout(wait.clone()))));
            deadlines.chain([(summary.expires_ms, Due::End(Cause::Abandoned))]).min_by_key(|(at, _)| *at)?
        }
    })
}

pub fn next_due_ms(call: &CallRecord) -> Option<u64> {
    match &call.log {
        Some(log) => due(call, log).map(|(at, _)| at),
        None => call.summary.lease.map(|lease| lease.until_ms).or(call.summary.state.due_ms),
    }
}

/// The earliest deadline of a review, and that review's number.
fn next_deadline(log: &Log) -> Option<(u64, u64)> {
    log.reviews().all().iter().filter_map(|review| Some((review.deadline_ms()?, review.terms.number))).min()
}

pub(super) fn refusal_by(review: &Review) -> Cause {
    Cause::Refused { question: review.question.clone(), answer: review.answer().expect("it is decided") }
}

impl Rules<'_> {
    pub(super) fn do_what_is_due(&self) -> Option<Decision> {
        let (_, due) = due(self.call, self.log).filter(|(at, _)| *at <= self.now_ms)?;
        let again = Decision::from(Then::Again);
        Some(match due {
            Due::Interruption if self.with.runs_here => return None,
            // This does not oust the runner, which may only be paused. A call in doubt can still be approved anew.
            Due::Interruption => {
                let is_hopeless = self.log.writer().is_some_and(|it| obstacle_to_takeover(&it, true).is_some());
                self.interrupt(is_hopeless && !self.call.is_in_doubt())
            }
            Due::LastInterruption => self.interrupt(true),
            Due::ReviewExpiry(review) => again.add(CallEvent::Expired { review }).edit(self.wait_on()),
            Due::Timeout(wait) => self.time_out(wait),
            Due::End(Cause::TaskCancelled { .. }) if self.log.writer().is_some_and(|writer| !writer.resumable) => {
                self.end(Cause::TaskInterrupted, self.call.ran())
            }
            Due::End(Cause::Abandoned) => {
                let expired = |question: Open| Edit::Also(Happened::Expired { question: question.name });
                let expiries = self.log.unanswered().into_iter().rev().map(expired);
                expiries.fold(self.end(Cause::Abandoned, self.call.ran()), Decision::edit)
            }
            Due::End(cause) => self.end(cause, self.call.ran()),
        })
    }

    /// A required question ends its task here, since no round could do anything else, and none may be coming.
    fn time_out(&self, Wait { name, kind, .. }: Wait) -> Decision {
        let (again, answer) = (Decision::from(Then::Again), Answered::TimedOut);
        if kind != WaitKind::Question {
            return again.add(CallEvent::WaitOver { name }).edit(self.wait_on());
        }
        if !self.log.open().iter().any(|question| question.name == name && question.required) {
            return again.add(CallEvent::Answered { name, answer }).edit(self.wait_on());
        }
        let expiry = Edit::Also(Happened::Expired { question: name.clone() });
        self.end(Cause::Refused { question: name, answer }, self.call.ran()).edit(expiry)
    }

    fn interrupt(&self, is_final: bool) -> Decision {
        let decision = Decision::from(Then::Again).add(CallEvent::Interrupted { is_final });
        if is_final { self.closing_pages(decision) } else { decision }
    }

    /// The expiries of the approvals that are past their deadlines, and that no step has used.
    pub(super) fn lapsed_approvals(&self) -> impl Iterator<Item = CallEvent> {
        let is_lapsed = |review: &&Review| review.deadline_ms().is_some_and(|deadline| deadline <= self.now_ms);
        self.log.reviews().all().iter().filter(is_lapsed).map(|it| CallEvent::Expired { review: it.terms.number })
    }

    #[cfg(feature = "crash-hook")]
    pub(super) fn expire_reviews(&self) -> Decision {
        match next_deadline(self.log).filter(|_| !self.log.is_done() && self.log.writer().is_none()) {
            Some((_, review)) => Decision::from(Then::Again).add(CallEvent::Expired { review }),
            None => Then::Done.into(),
        }
    }
}
