//! The rules. [`next`] tries them in the order of these files, and the first that applies decides.
//!
//! | File | Rules |
//! |---|---|
//! | This one | What the card alone decides, and what every write that opens or ends a round has |
//! | `round.rs` | What a runner writes |
//! | `time.rs` | What is due, whatever has come |
//! | `client.rs` | How a call goes on: answers, polls, takeovers and doubts |
//! | `people.rs` | Votes, events, revocations and settlements |
//! | `undo.rs` | The undos of a call that has ended |
//! | `delivery.rs` | The audit records and notices that a call owes |

mod client;
mod delivery;
mod people;
mod round;
mod time;
mod undo;

pub use self::delivery::pause_after;
pub(super) use self::time::next_due_ms;
use super::{Abilities, CallRecord, Decision, Edit, Input, Then, Visit, card::digest_of};
use crate::{
    ending::{Addressee, Cause, Ending, Ran},
    log::{
        format::{CallEvent, CallOutcome, End, Epoch, Note, Open, Stage, Summary, Wait},
        review::longest_review_ms,
        state::Log,
        waits::patience_ms,
    },
    protocol::ProtocolVersion,
    subject::{Subject, Terms},
};

/// One decision about a call whose log has been read.
struct Rules<'a> {
    call: &'a CallRecord,
    log: &'a Log,
    now_ms: u64,
    with: Abilities<'a>,
}

/// Decides what `input` does to the call at `now_ms`, by the store's clock.
pub fn next(call: &CallRecord, now_ms: u64, input: Input<'_>, with: Abilities<'_>) -> Decision {
    if let Some(decision) = by_the_card(call, now_ms, input, with) {
        return decision;
    }
    let rules = match &call.log {
        Some(log) => Rules { call, log, now_ms, with },
        None if call.log_len > 0 => return Then::ReadLog.into(),
        None => return Then::Gone.into(),
    };
    match input {
        Input::Round(recorded, news) => rules.hear_runner(recorded, news),
        _ if let Some(decision) = rules.do_what_is_due() => decision,
        Input::Time => rules.go_on_with_no_client(),
        Input::Visit(visit) => rules.serve(visit),
        Input::Abandon(round) => rules.abandon(round),
        Input::ToolChanged(round) => rules.end_for_change(round),
        Input::Vote { review, voter, ballot } => rules.vote(review, voter, ballot),
        Input::Revoke { by, reason } => rules.revoke(by, reason),
        Input::Event { token, value } => rules.deliver(token, value),
        Input::Settle { by, note, undoes } => rules.settle(by, note, undoes),
        Input::Undo(news) => rules.undo(news),
        #[cfg(feature = "crash-hook")]
        Input::ExpireReviews => rules.expire_reviews(),
        Input::Delivered(_) | Input::Delivery(..) | Input::Forget => unreachable!("the card decides these"),
    }
}

fn by_the_card(call: &CallRecord, now_ms: u64, input: Input<'_>, with: Abilities<'_>) -> Option<Decision> {
    let summary = &call.summary;
    let (is_running, done) = (summary.state.stage == Stage::Running, Decision::from(Then::Done));
    let is_alive = is_running && (with.runs_here || summary.stage_at(now_ms, call.read_in) == Stage::Running);
    Some(match input {
        Input::Round(..) => return None,
        Input::Delivery(receiver, news) => delivery::deliver(summary, now_ms, receiver, news, with),
        Input::Delivered(is_delivered) if summary.is_done() && summary.identity.is_some() => {
            if summary.is_delivered == is_delivered { done } else { done.edit(Edit::Delivered(is_delivered)) }
        }
        Input::Forget if summary.is_done() && !summary.is_forgotten => done.edit(Edit::Forgotten),
        Input::Delivered(_) | Input::Forget => done,
        Input::Time if summary.is_done() => done,
        // A runner may have had no store to write to during a failover, so its lease starts again in the new epoch.
        _ if summary.has_lease_of_other(call.read_in) => {
            Decision::from(Then::Again).edit(Edit::LeaseUntil(now_ms + with.lease_ms))
        }
        Input::Time if is_alive || !needs_the_waker(summary, now_ms, call.read_in, with.code.is_some()) => done,
        _ if !is_alive && summary.state.due_ms.is_some_and(|due| due <= now_ms) => return None,
        Input::Visit(_) if !is_alive && summary.expires_ms <= now_ms => Then::Gone.into(),
        Input::Visit(visit) if summary.state.is_asking && (summary.task().is_none() || !visit.responses.is_empty()) => {
            return None;
        }
        Input::Visit(visit) if is_alive && !visit.cancels && visit.round.is_none_or(|it| it == summary.state.round) => {
            Then::Wait.into()
        }
        Input::Visit(visit) if visit.round.is_none() && is_mere_look(call, visit) => Then::ShowTask.into(),
        _ => return None,
    })
}

/// Whether a poll brings nothing, and finds a task that has ended or waits for someone else.
fn is_mere_look(call: &CallRecord, visit: &Visit) -> bool {
    let Some(task) = call.summary.task() else { return false };
    let is_waiting = call.summary.state.stage == Stage::Waiting && !task.is_ready && !call.is_in_doubt();
    let brings_nothing = visit.responses.is_empty() && visit.completions.is_empty() && !visit.cancels;
    call.summary.is_done() || (is_waiting && brings_nothing && visit.caller.as_ref().map(digest_of) == task.caller)
}

/// Whether the time alone may change the call, on a replica that has or lacks the code that needs no client: that of
/// an unattended task, or of the undos of a call that has ended.
pub fn needs_the_waker(summary: &Summary, now_ms: u64, epoch: Option<Epoch>, has_code: bool) -> bool {
    let needs_no_client = summary.is_unattended() || summary.task().is_some_and(|task| task.has_live_reviews);
    summary.state.due_ms.is_some_and(|due| due <= now_ms)
        || undo::is_due(summary, now_ms, has_code)
        || summary.has_lease_of_other(epoch)
        || (summary.is_in_doubt(epoch) && needs_no_client && summary.state.stage != Stage::Running)
        || (has_code && summary.is_unattended() && summary.task().is_some_and(|task| task.is_ready))
}

/// The outcome of a call that has not succeeded. If the engine has ended it, `cause` says why.
pub fn outcome_of(cause: Option<&Cause>, is_known: bool) -> CallOutcome {
    match cause {
        Some(Cause::Settled(_)) => CallOutcome::Settled,
        _ if !is_known => CallOutcome::Unknown,
        Some(Cause::Revoked { .. }) => CallOutcome::Revoked,
        Some(Cause::TaskCancelled { .. }) => CallOutcome::Cancelled,
        Some(Cause::Refused { .. }) => CallOutcome::Refused,
        Some(Cause::Abandoned) => CallOutcome::Abandoned,
        Some(Cause::Denied(_)) => CallOutcome::Denied,
        _ => CallOutcome::Failed,
    }
}

impl Rules<'_> {
    /// The record of the epoch in which a round opens, if the log does not have that already.
    fn stamp(&self) -> Option<Note> {
        self.call.read_in.filter(|epoch| self.log.written_in != Some(*epoch)).map(Note::Epoch)
    }

    fn lease(&self) -> Edit {
        Edit::LeaseUntil(self.now_ms + self.with.lease_ms)
    }

    /// Starts the call's time to live again, for a wait at these questions, sleeps or events.
    fn wait_at(&self, open: &[Open], waits: &[Wait], ttl_ms: u64, is_task: bool) -> Edit {
        let (now_ms, deadlines) = (self.now_ms, waits.iter().filter_map(Wait::until_ms));
        Edit::ExpiresAt(match (is_task, self.with.client_is_legacy) {
            (true, _) => deadlines.fold(now_ms, u64::max) + ttl_ms + longest_review_ms(open),
            // The questions are put one at a time, with the same time for each, and pages get that once more.
            (_, true) => now_ms + patience_ms(open, waits, ttl_ms) * (open.len() as u64 + 1) + self.with.lease_ms,
            _ => {
                deadlines.chain((waits.len() < open.len()).then_some(now_ms + ttl_ms)).min().unwrap_or(now_ms + ttl_ms)
            }
        })
    }

    /// Starts the time to live of a task again, at what it is waiting for.
    fn wait_on(&self) -> Edit {
        self.wait_at(self.log.open(), self.call.memory.waits.awaited(), self.call.summary.ttl_ms, true)
    }

    /// Ends the call with the engine's own words. They are the same for every client, so no request is needed for them.
    fn end(&self, cause: Cause, ran: Ran) -> Decision {
        self.end_after(Then::Again.into(), cause, ran)
    }

    fn end_after(&self, first: Decision, cause: Cause, ran: Ran) -> Decision {
        let summary = &self.call.summary;
        let is_cancelled = cause.cancels_after(&ran);
        let outcome = outcome_of(Some(&cause), ran.is_known());
        let kept_for = if matches!(cause, Cause::Abandoned) { 0 } else { summary.ttl_ms };
        let mut terms = Terms::of_stored(summary);
        terms.item.is_proxied = self.with.is_proxy;
        let subject = &Subject::bare(terms.into(), summary.name.clone());
        let (version, call) = (ProtocolVersion::V2026_07_28, Some(&self.call.id()));
        let addressee = Addressee { subject, version, call, is_resuming: true, has_run_a_round: true };
        let end = End {
            kept: Ending { cause, ran }.tell(&addressee).to_kept(|_| true),
            outcome,
            is_cancelled,
            is_returned: false,
            account: Default::default(),
        };
        self.closing_pages(first).add(CallEvent::Ended(end)).edit(Edit::ExpiresAt(self.now_ms + kept_for))
    }

    /// Nobody should pay on a page for a call that may never go on.
    fn closing_pages(&self, decision: Decision) -> Decision {
        Decision { closes_pages: self.call.memory.uncompleted_pages().into(), ..decision }
    }
}
